"""Makes templates without a build: of every image in an archive, and of a sandbox's disk."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterable, Sequence

from sandlot.control.builds.uploads import within_budget
from sandlot.control.context import Context, require_alive
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.limits import quotas
from sandlot.control.templates.images import Images
from sandlot.control.templates.templates import Templates, refuse_built_in
from sandlot.images.dockerfile import builder, syntax
from sandlot.images.dockerfile.stage import Stage
from sandlot.images.oci import archives, pull
from sandlot.images.rootfs.layers import LayerWriter
from sandlot.images.rootfs.unpack import DiskUnpacker
from sandlot.images.template_store import TemplateStore, digest
from sandlot.model.access.team import Caller
from sandlot.model.errors import Conflict, InvalidRequest
from sandlot.model.templates import names
from sandlot.model.templates.template import LATEST, ImageInfo, Template, check_tag
from sandlot.store import events
from sandlot.store.sandboxes import SandboxRecord
from sandlot.store.templates import VersionRecord

UNTAGGED = "untagged"
_CHANGES = (*syntax.SETTINGS, "ENV", "USER", "WORKDIR")


class ImageImports:
    def __init__(
        self,
        context: Context,
        lock: LifecycleLock,
        store: TemplateStore,
        images: Images,
        catalog: Templates,
    ) -> None:
        self._context, self._lock, self._store = context, lock, store
        self._images, self._catalog = images, catalog

    async def _begin(self, caller: Caller, held: contextlib.AsyncExitStack) -> None:
        await self._context.db.read(lambda c: quotas.check_storage(c, caller.project_id))
        held.callback(self._images.sweep_soon)

    async def _add(
        self, caller: Caller, template: Template, name: str, tags: list[str], source: str
    ) -> None:
        info = template.as_version(tags, source)
        await self._catalog.add(VersionRecord(caller.project_id, name, info, None), None)
        data = {"name": name, "version": template.version, "tags": tags, "source": source}
        await self._context.log_event(caller, "template.imported", **data)

    async def load(self, caller: Caller, content: AsyncIterable[bytes]) -> list[ImageInfo]:
        """Each image gets the names that the archive has for it. A failure adds none."""
        store, found = self._store, []
        async with contextlib.AsyncExitStack() as held:
            await self._begin(caller, held)
            packed = await held.enter_async_context(store.work_folder()) / "input"
            with packed.open("wb") as file:
                async for data in within_budget(content, store):
                    await asyncio.to_thread(file.write, data)
            for given, image in await archives.open_all(store, packed):
                tagged = [names.parse(text) for text in given]
                for name, _, _ in tagged:
                    refuse_built_in(name)
                pulled = await pull.unpack_image(
                    store, held, caller.project_id, image, UNTAGGED, lambda _: None
                )
                found.append((pulled.template, [(n, [tag or LATEST]) for n, tag, _ in tagged]))
            for template, places in found:
                for name, tags in places or [(UNTAGGED, [])]:
                    await self._add(caller, template, name, tags, "archive")
        return [await self._catalog.image(caller, f"@{each.version}") for each, _ in found]

    async def commit(
        self,
        caller: Caller,
        sandbox_id: str,
        name: str,
        tag: str | None = LATEST,
        *,
        changes: Sequence[str] = (),
    ) -> ImageInfo:
        """Makes a template of a sandbox's files, without its mounts. `changes` are Dockerfile lines."""
        refuse_built_in(name := names.checked(name))
        if tag is not None:
            check_tag(tag)
        _, *steps = syntax.parse("\n".join(["FROM scratch", *changes])).instructions
        if wrong := [step.name for step in steps if step.name not in _CHANGES]:
            raise InvalidRequest(f"{wrong[0]} cannot be a change", f"use {', '.join(_CHANGES)}")
        store = self._store
        async with contextlib.AsyncExitStack() as held:
            await self._begin(caller, held)
            folder = await held.enter_async_context(store.work_folder())
            (folder / "changes").mkdir()
            layer = LayerWriter(folder / "changes", store.budget())
            async with self._lock.hold_for(caller, sandbox_id) as record:
                require_alive(record)
                held.enter_context(store.holding(record.template.version))
                stage = Stage(store, folder, await self._catalog.whole(record.template))
                stage.has_own_cmd = True  # a new ENTRYPOINT keeps CMD here, as in Docker
                for step in steps:
                    builder.configure(stage, step)
                await self._read_disk(record, layer)
            stage.add(await store.work(layer.finish))
            stage.configure(version="t" + digest(os.urandom(16).hex()), service=None)
            held.enter_context(store.holding(stage.config.version))
            template = await store.put(stage.config, stage.move_to)
            await self._add(caller, template, name, [tag] if tag else [], "sandbox")
        data = {"name": name, "version": template.version}
        await self._context.db.write(
            lambda c: events.append(c, record, caller.key_id, "sandbox.committed", **data)
        )
        return await self._catalog.image(caller, f"{name}@{template.version}")

    async def _read_disk(self, record: SandboxRecord, layer: LayerWriter) -> None:
        """Needs the lifecycle lock. A paused sandbox's disk is read in a copy, where nothing runs."""
        node, ref = self._context.node, record.ref
        unpacker = DiskUnpacker(layer, await node.storage.boot_files(record.template))
        async with contextlib.AsyncExitStack() as undo:
            if record.pause:
                ref, disk_id = record.next_ref, f"commit-{record.id}"
                undo.push_async_callback(node.storage.delete_checkpoint, disk_id)
                if not await node.storage.copy_disk(record.pause.checkpoint, disk_id):
                    message = "this pause has the disk only within the memory"
                    raise Conflict(message, "resume the sandbox first")
                undo.push_async_callback(self._lock.discard, ref)
                await node.lifecycle.start(ref, record.bare_placement(disk_id))
            else:
                undo.push_async_callback(node.lifecycle.unsuspend, ref)
            async with contextlib.aclosing(node.sandbox(ref).read_disk()) as batches:
                async for batch in batches:
                    await asyncio.to_thread(unpacker.feed, batch)
