"""Keeps a door's own records, such as Docker's containers, sealed and shared among the servers."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from sqlalchemy import Connection

from sandlot.control.context import Context, log_event
from sandlot.model.access.team import Caller
from sandlot.store import door_records
from sandlot.store.door_records import DoorRecord, NameTaken

__all__ = ["DoorRecord", "DoorRecords", "Entry", "NameTaken"]

Entry = tuple[str, Mapping[str, object]]  # an event's type and data
_CHANGED = "door record"


class DoorRecords:
    def __init__(self, context: Context) -> None:
        self._db, self._peers = context.db, context.peers

    async def get(self, caller: Caller, record_id: str) -> DoorRecord | None:
        return await self._db.read(lambda c: door_records.by_id(c, caller.project_id, record_id))

    async def matching(self, caller: Caller, kind: str, text: str) -> list[DoorRecord]:
        """Looks for an id, a name, and the start of an id. Several results mean `text` is ambiguous."""
        return await self._db.read(
            lambda c: door_records.matching(c, caller.project_id, kind, text)
        )

    async def of_kind(self, caller: Caller | None, kind: str) -> list[DoorRecord]:
        """Newest first. Without a caller, those of all projects."""
        project_id = caller.project_id if caller else None
        return await self._db.read(lambda c: door_records.of_kind(c, project_id, kind))

    async def put(
        self,
        caller: Caller,
        record: DoorRecord,
        events: Sequence[Entry] = (),
        *,
        is_new: bool = False,
        flush: bool = True,
    ) -> None:
        """Also appends `events` to the project's log. Raises NameTaken, with the other record's id."""

        def write(connection: Connection) -> None:
            door_records.put(connection, record, is_new=is_new)
            _log(connection, caller, events)

        await self._db.write(write, _scope(caller), flush=flush)
        self._peers.announce(_CHANGED, record.id)

    async def delete(
        self, caller: Caller, record_id: str, events: Sequence[Entry] = (), *, flush: bool = True
    ) -> None:
        def write(connection: Connection) -> None:
            door_records.delete(connection, record_id)
            _log(connection, caller, events)

        await self._db.write(write, _scope(caller), flush=flush)
        self._peers.announce(_CHANGED, record_id)

    async def log(self, caller: Caller, *events: Entry) -> None:
        await self._db.write(lambda c: _log(c, caller, events), [], flush=False)

    def next_change(self, record_id: str) -> asyncio.Event:
        """Call it before reading the record."""
        return self._peers.next_announcement(_CHANGED, record_id)

    def next_takeover(self) -> asyncio.Event:
        """Is set when another server may have died, and left its locks."""
        return self._peers.next_resync()

    async def lock(self, name: str) -> ExitStack:
        """Takes a lock among all servers. Closing the result releases it."""
        return await self._peers.acquire(f"door/{name}")

    async def try_lock(self, name: str) -> ExitStack | None:
        return await self._peers.try_lock(f"door/{name}")


def _scope(caller: Caller) -> list[str]:
    return [f"door records of {caller.project_id}"]


def _log(connection: Connection, caller: Caller, events: Sequence[Entry]) -> None:
    for kind, data in events:
        log_event(connection, caller, kind, **data)
