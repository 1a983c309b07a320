"""All that is on record of a sandbox."""

from __future__ import annotations

from sandlot.control.context import Context


class Dossiers:
    def __init__(self, context: Context) -> None:
        self._context = context
