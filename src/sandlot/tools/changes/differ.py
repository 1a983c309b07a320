"""Turns a survey of a sandbox's disk into a list and a patch."""

from __future__ import annotations

from sandlot.control.lot import Lot
from sandlot.model.changes import Changes
from sandlot.model.team import Caller
from sandlot.tools.confined.workers import Workers


class Differ:
    def __init__(self, lot: Lot, workers: Workers) -> None:
        self._lot, self._workers = lot, workers

    async def changes(
        self,
        caller: Caller,
        sandbox_id: str,
        *,
        since: str | None = None,
        path: str | None = None,
        gitignore: bool = True,
    ) -> Changes:
        return Changes(path or "/", [], "", unavailable="changes are not kept")
