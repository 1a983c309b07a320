"""This machine's `Storage` and `Volumes`."""

from __future__ import annotations

import asyncio

from sandlot.model.sandboxes.snapshot import Checkpoint
from sandlot.model.sandboxes.volume import HostBind
from sandlot.model.templates.template import Template
from sandlot.node import template_digest
from sandlot.node.checkpoints.pinned_files import PinnedFiles
from sandlot.node.checkpoints.store import Checkpoints
from sandlot.node.egress import LocalEgress
from sandlot.node.volumes.folders import VolumeFolders
from sandlot.node.volumes.host_paths import HostPaths
from sandlot.node.volumes.store import Volumes


class LocalStorage:
    def __init__(
        self, checkpoints: Checkpoints, pinned_files: PinnedFiles, egress: LocalEgress
    ) -> None:
        self._checkpoints, self._pinned_files, self._egress = checkpoints, pinned_files, egress

    async def make_durable(self, checkpoint_id: str) -> Checkpoint:
        return await self._checkpoints.make_durable(checkpoint_id)

    async def copy_checkpoint(self, source_id: str, target_id: str) -> None:
        await self._checkpoints.copy(source_id, target_id)

    async def copy_disk(self, source: Checkpoint, target_id: str) -> Checkpoint | None:
        return await self._checkpoints.copy_disk(source.id, target_id)

    async def delete_checkpoint(self, checkpoint_id: str) -> None:
        await self._checkpoints.delete(checkpoint_id)

    async def checkpoint_ids(self) -> list[str]:
        return await asyncio.to_thread(self._checkpoints.ids)

    async def boot_files(self, template: Template) -> dict[str, bytes]:
        return self._egress.boot_files(template)

    async def template_digest(self, template: Template) -> str | None:
        root = self._pinned_files.template_root(template)
        return await asyncio.to_thread(template_digest.digest_of, root)


class LocalVolumes:
    def __init__(self, store: Volumes, host_paths: HostPaths) -> None:
        self._store, self._host_paths = store, host_paths

    async def resolve_bind(self, bind: HostBind) -> str:
        return await asyncio.to_thread(self._host_paths.resolve, bind)

    async def make(self, volume: str, size_mib: int) -> None:
        await self._store.make(volume, size_mib)

    async def delete(self, volume: str) -> None:
        await self._store.delete(volume)

    async def used_bytes(self, volume: str) -> int:
        return await asyncio.to_thread(self._store.used, volume, fresh=True)

    def files(self, volume: str) -> VolumeFolders:
        return VolumeFolders(self._store, volume)
