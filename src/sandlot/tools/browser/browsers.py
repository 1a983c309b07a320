"""The browser of each sandbox."""

from __future__ import annotations

from sandlot.control.lot import Lot


class Browsers:
    def __init__(self, lot: Lot) -> None:
        self._lot = lot
