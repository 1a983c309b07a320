"""Git in a sandbox, with typed results."""

from __future__ import annotations

from sandlot.control.lot import Lot


class Git:
    def __init__(self, lot: Lot) -> None:
        self._lot = lot
