"""Volumes."""

from __future__ import annotations

import asyncio
import dataclasses

from sandlot.control.context import Context
from sandlot.control.files import ManagedFiles
from sandlot.model.checks import check_name
from sandlot.model.events import Caller
from sandlot.model.paging import Page
from sandlot.model.volume import VolumeInfo, VolumeSpec
from sandlot.store import volumes


def _key(caller: Caller, name: str) -> str:
    check_name("volume", name)
    return f"{caller.project_id}/{name}"


class Volumes:
    def __init__(self, context: Context) -> None:
        self._db, self._node = context.db, context.node
        self._changing = asyncio.Lock()

    async def create(
        self, caller: Caller, spec: VolumeSpec, idempotency_key: str | None = None
    ) -> VolumeInfo:
        facts = caller.project_id, spec, idempotency_key
        async with self._changing:
            if await self._db.read(lambda c: volumes.is_new(c, *facts)):
                await self._node.make_volume(_key(caller, spec.name), spec.size_mib)
                await self._db.write(lambda c: volumes.insert(c, *facts))
        return await self.get(caller, spec.name)

    async def get(self, caller: Caller, name: str) -> VolumeInfo:
        key = _key(caller, name)
        info = await self._db.read(lambda c: volumes.get(c, caller.project_id, name))
        return dataclasses.replace(info, used_bytes=await self._node.volume_usage(key))

    async def page(self, caller: Caller, cursor: str | None, limit: int) -> Page[VolumeInfo]:
        return await self._db.read(lambda c: volumes.page(c, caller.project_id, cursor, limit))

    async def delete(self, caller: Caller, name: str) -> None:
        key = _key(caller, name)
        async with self._changing:
            await self._db.write(lambda c: volumes.delete(c, caller.project_id, name))
            await self._node.delete_volume(key)

    async def files(self, caller: Caller, name: str) -> ManagedFiles:
        key = _key(caller, name)
        info = await self._db.read(lambda c: volumes.get(c, caller.project_id, name))
        return ManagedFiles(self._node.volume_files(key), "/", ("the volume", info.size_mib), None)
