"""Writes bundles."""

from __future__ import annotations

from sandlot.control.lot import Lot
from sandlot.tools.changes.differ import Differ


class Bundler:
    def __init__(self, lot: Lot, differ: Differ) -> None:
        self._lot, self._differ = lot, differ
