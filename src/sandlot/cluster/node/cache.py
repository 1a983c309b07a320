"""Caches templates and checkpoints on a node: fetches them on demand, and drops those long unused."""

from __future__ import annotations

import asyncio
import dataclasses
import logging
import os
import time
from collections.abc import AsyncIterable, Awaitable, Callable
from pathlib import Path

from sandlot import cache
from sandlot.cluster.checkpoint_store import CheckpointMetadata, CheckpointStore
from sandlot.cluster.node_info import NodeProfile
from sandlot.images.rootfs import folder_stream
from sandlot.images.shared_templates import SharedTemplates
from sandlot.model.protocols.blobs import SharedBlobs
from sandlot.model.templates.template import Template
from sandlot.node.checkpoints import store
from sandlot.node.checkpoints.store import Manifest
from sandlot.node.local import LocalNode

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 60
_KEPT_SECONDS = 86400
_BRIEFLY_SECONDS = 600  # for a build's drafts, and for everything while the host is short of room


class NodeCache:
    def __init__(
        self, node: LocalNode, blobs: SharedBlobs, profile: NodeProfile, incoming: Path
    ) -> None:
        self._node, self._profile, self._incoming = node, profile, incoming
        self._shared_templates, self.stored = SharedTemplates(blobs), CheckpointStore(blobs)
        self._used: dict[str, float] = {}
        self._transfers: dict[str, asyncio.Future[None]] = {}
        self._uploaded: set[str] = set()
        self.fetched: set[str] = set()  # templates' versions and checkpoints' ids
        cache.remove_tree(incoming)
        incoming.mkdir()
        node.checkpoints.folder.mkdir(exist_ok=True)

    async def _once(self, checkpoint_id: str, work: Callable[[], Awaitable[None]]) -> None:
        """Simultaneous starts share one transfer."""
        if not (task := self._transfers.get(checkpoint_id)):
            task = self._transfers[checkpoint_id] = asyncio.ensure_future(work())
            task.add_done_callback(lambda _: self._transfers.pop(checkpoint_id))
        await asyncio.shield(task)

    def _use(self, name: str) -> Path:
        self._used[name] = time.monotonic()
        return self._node.pinned_files.folder / name

    async def fetch_template(self, template: Template) -> Path:
        """Returns the folder with the template's files."""
        entry = self._use(template.version)
        if not (root := self._node.pinned_files.template_root(template)).exists():
            await self._shared_templates.fetch(template.version, entry)
        self.fetched.add(template.version)
        return root

    async def receive_draft(self, template: Template, content: AsyncIterable[bytes]) -> None:
        """`content` holds the files that a build has changed since the version `began_as`."""
        base = None
        if version := template.began_as:
            base = await self.fetch_template(dataclasses.replace(template, version=version))

        async def make(scratch: Path) -> None:
            await folder_stream.unpack(content, scratch / "result" / "root", base)

        await cache.ensure(self._use(template.version), make, lambda _: None)

    async def fetch_checkpoint(self, checkpoint_id: str) -> None:
        self._use(checkpoint_id)
        if not self._node.checkpoints.has(checkpoint_id):
            await self._once(checkpoint_id, lambda: self._fetch(checkpoint_id))
        with self._node.checkpoints.open(checkpoint_id) as opened:
            for name in opened.manifest.pinned_files:
                await self.stored.fetch_pinned(self._use(name))
        self.fetched.add(checkpoint_id)

    async def _fetch(self, checkpoint_id: str) -> None:
        """Needs no fsync: after a power cut the machine joins anew, and deletes its checkpoints."""
        metadata, folder = await self.stored.metadata(checkpoint_id), self._incoming / checkpoint_id
        try:
            await self.stored.fetch(checkpoint_id, metadata, folder)
            store.write_manifest(folder, metadata.manifest)
            folder.rename(self._node.checkpoints.folder / checkpoint_id)
        finally:
            await asyncio.to_thread(cache.remove_tree, folder)

    def metadata(self, manifest: Manifest) -> CheckpointMetadata:
        return CheckpointMetadata(
            self._profile.id, self._profile.processor.needed_for(manifest), manifest
        )

    async def upload_checkpoint(self, checkpoint_id: str) -> None:
        """Also works for a checkpoint that is not yet durable."""

        async def publish() -> None:
            with self._node.checkpoints.open(checkpoint_id) as opened:
                metadata, pinned = self.metadata(opened.manifest), self._node.pinned_files.folder
                await self.stored.publish(checkpoint_id, opened.folder, metadata, pinned)
            self._uploaded.add(checkpoint_id)

        if checkpoint_id not in self._uploaded:
            await self._once(checkpoint_id, publish)

    async def drop_checkpoint(self, checkpoint_id: str) -> None:
        if task := self._transfers.get(checkpoint_id):
            await asyncio.wait([task])
        self._uploaded.discard(checkpoint_id)
        self.fetched.discard(checkpoint_id)
        self._used.pop(checkpoint_id, None)
        await self._node.storage.delete_checkpoint(checkpoint_id)

    async def sweep_forever(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            try:
                await self._sweep()
            except OSError as error:
                log.warning("unused templates and checkpoints could not be dropped: %s", error)

    def _is_stale(self, name: str) -> bool:
        is_brief = Template.is_draft(name) or self._node.guests.admission.host_shortage()
        age = time.monotonic() - self._used.setdefault(name, time.monotonic())
        return age > (_BRIEFLY_SECONDS if is_brief else _KEPT_SECONDS)

    async def _sweep(self) -> None:
        node = self._node
        for name in node.pinned_files_in_use():
            self._use(name)
        for ref in node.guests.by_ref:
            self._use(ref.autosave_id)
            self._use(ref.shutdown_id)
        for pool in node.pools.all:
            for name in Path(pool.plan.root).parent.name, pool.plan.checkpoint or "":
                self._use(name)
        for checkpoint_id in await node.storage.checkpoint_ids():
            if self._is_stale(checkpoint_id):
                await self.drop_checkpoint(checkpoint_id)
        for entry in list(node.pinned_files.folder.iterdir()):
            if entry.is_dir() and self._is_stale(entry.name):
                del self._used[entry.name]
                self.fetched.discard(entry.name)
                entry.with_name(f"{entry.name}.lock").unlink(missing_ok=True)
                doomed = entry.rename(self._incoming / os.urandom(8).hex())
                await asyncio.to_thread(cache.remove_tree, doomed)
