"""Lists and follows the event log."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator

from sandlot.control.context import Context
from sandlot.model.access.team import Caller
from sandlot.model.checks import check_int
from sandlot.model.outage import retry_for_a_minute
from sandlot.model.paging import Page
from sandlot.model.records.events import Event, EventQuery
from sandlot.model.tasks import wait_at_most
from sandlot.store import events

_BATCH_SIZE = 500
_PACE_SECONDS, _KEEPALIVE_SECONDS = 0.05, 15.0


class EventLog:
    def __init__(self, context: Context) -> None:
        self._context, self._db = context, context.db

    async def _check(self, caller: Caller, query: EventQuery) -> None:
        if query.sandbox_id is not None:
            await self._context.sandbox(caller, query.sandbox_id)

    async def page(
        self,
        caller: Caller,
        query: EventQuery,
        cursor: str | None,
        limit: int,
        *,
        newest_first: bool = False,
    ) -> Page[Event]:
        await self._check(caller, query)
        last = None if query.sandbox_id else await events.settled_number(self._db)
        return await self._db.read(
            lambda c: events.page(c, caller.project_id, query, cursor, limit, newest_first, last)
        )

    async def read(
        self, caller: Caller, query: EventQuery, after: int | None = 0, *, follow: bool = False
    ) -> AsyncGenerator[list[Event]]:
        """Yields events after number `after`, or from now if None. The first list and keep-alives are empty."""
        check_int("after", after or 0, 0, 1 << 62)
        await self._check(caller, query)
        seen = await events.settled_number(self._db) if after is None else after
        yield []
        yielded_at = time.monotonic()

        async def fetch() -> tuple[Page[Event], int]:
            last = await events.settled_number(self._db)
            which = caller.project_id, query, str(seen), _BATCH_SIZE
            return await self._db.read(lambda c: events.page(c, *which, up_to=last)), last

        while True:
            written = self._db.next_write()
            batch, last = await retry_for_a_minute(fetch)
            seen = batch.items[-1].number if batch.next_cursor else max(seen, last)
            if batch.items or time.monotonic() - yielded_at >= _KEEPALIVE_SECONDS:
                yield batch.items
                yielded_at = time.monotonic()
            if not batch.next_cursor:
                if not follow:
                    return
                await wait_at_most(_KEEPALIVE_SECONDS, written)
                await asyncio.sleep(_PACE_SECONDS)
