"""Applies an edit to the files of a sandbox."""

from __future__ import annotations

from sandlot.control.lot import Lot
from sandlot.tools.confined.workers import Workers


class Editor:
    def __init__(self, lot: Lot, workers: Workers) -> None:
        self._lot, self._workers = lot, workers
