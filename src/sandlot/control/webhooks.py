"""Webhooks."""

from __future__ import annotations

from sandlot.control.context import Context


class Webhooks:
    def __init__(self, context: Context) -> None:
        self._context = context

    async def forever(self) -> None:
        pass
