"""Cells and contexts."""

from __future__ import annotations

from sandlot.control.lot import Lot


class Interpreter:
    def __init__(self, lot: Lot) -> None:
        self._lot = lot
