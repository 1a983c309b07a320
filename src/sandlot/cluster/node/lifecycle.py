"""A node's lifecycle calls that need the blob store, or that differ while the node is drained."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from sandlot.cluster.node.autosaves import AutosaveUploads
from sandlot.cluster.node.cache import NodeCache
from sandlot.cluster.node_info import Draining, NodeProfile
from sandlot.model.errors import NoCapacity, SandlotError
from sandlot.model.protocols.node import (
    Disk,
    Placement,
    RecoveredState,
    RunState,
    SandboxRef,
    SandboxReport,
)
from sandlot.model.protocols.runtime import RuntimeNotInstalled
from sandlot.model.sandboxes.sandbox import EndReason
from sandlot.model.templates.template import Template
from sandlot.node.local import LocalNode


class NodeLifecycle:
    def __init__(
        self,
        node: LocalNode,
        cache: NodeCache,
        autosaves: AutosaveUploads,
        profile: NodeProfile,
        draining_file: Path,
        note_base: Callable[[Path], Awaitable[None]],
    ) -> None:
        """`draining_file` exists while the node is drained, so that a restart remembers it."""
        self._node, self._local, self._guests = node, node.lifecycle, node.guests
        self._cache, self._autosaves, self._profile = cache, autosaves, profile
        self._draining_file, self.draining = draining_file, draining_file.exists()
        self._note_base = note_base
        self._base_version: str | None = None
        self._pools: dict[str, tuple[Placement | None, int]] = {}
        self._standby_size = node.pools.standby_size

    async def _fetch(self, placement: Placement) -> None:
        root = await self._cache.fetch_template(template := placement.template)
        if placement.checkpoint_id:
            await self._cache.fetch_checkpoint(placement.checkpoint_id)
        is_base = template.name == "base" and not template.began_as
        if is_base and template.version != self._base_version:
            await self._note_base(root)
            self._base_version = template.version

    async def _check_runtime(self, placement: Placement) -> None:
        """Refuses with `NoCapacity`, so that another node is asked and no saved memory is lost."""
        runtime = placement.runtime
        try:
            capabilities = await self._node.use_runtime(runtime)
        except RuntimeNotInstalled as error:
            raise NoCapacity(f"{runtime} could not be installed: {error.message}") from None
        if placement.checkpoint_id and not capabilities.memory_snapshots:
            with self._node.checkpoints.open(placement.checkpoint_id) as opened:
                if opened.manifest.pinned_files:
                    raise NoCapacity(f"the runtime {runtime} cannot restore memory")

    async def start(
        self, ref: SandboxRef, placement: Placement, *, pooled_only: bool
    ) -> SandboxReport:
        if self.draining and placement.replaces not in self._guests.by_ref:
            raise Draining(f"the node {self._profile.id} is being drained")
        if not pooled_only:
            await self._fetch(placement)
            await self._check_runtime(placement)
        elif not self._local.has_ready(placement):
            raise NoCapacity("the pool is empty")
        report = await self._local.start(ref, placement)
        if report.saved_at:  # control may now delete the checkpoint that it started from
            try:
                await self._autosaves.upload(ref)
            except BaseException:
                await self._local.end(ref, EndReason.KILLED)
                await self._local.forget(ref)
                raise
        return report

    async def set_pool(self, pool: str, like: Placement | None, size: int) -> None:
        wanted = self._pools[pool] = like, size
        if like and size and not self.draining:
            await self._fetch(like)
        if self._pools[pool] == wanted:
            await self._local.set_pool(pool, like, 0 if self.draining else size)

    async def mark_paused(self, ref: SandboxRef, *, keep: bool) -> None:
        keep = keep and not self.draining
        if keep and self._guests.get(ref).persistent:
            try:
                await self._autosaves.upload(ref)  # a resume from memory deletes the checkpoint
            except SandlotError:
                keep = False
        await self._local.mark_paused(ref, keep=keep)

    @contextlib.asynccontextmanager
    async def open_saved_disk(self, placement: Placement) -> AsyncIterator[Disk]:
        await self._fetch(placement)
        async with self._local.open_saved_disk(placement) as disk:
            yield disk

    async def recover(
        self, ref: SandboxRef, template: Template, checkpoint_id: str, *, persistent: bool
    ) -> RecoveredState | None:
        recovered = await self._local.recover(ref, template, checkpoint_id, persistent=persistent)
        if recovered:
            await self._cache.upload_checkpoint(checkpoint_id)
        return recovered

    def _for_cluster(self, report: SandboxReport) -> SandboxReport:
        """A save counts once it is uploaded."""
        return dataclasses.replace(report, saved_at=self._autosaves.uploaded_save(report.ref))

    async def reports(self) -> list[SandboxReport]:
        return [self._for_cluster(report) for report in await self._local.reports()]

    async def report(self, ref: SandboxRef) -> SandboxReport | None:
        return self._for_cluster(report) if (report := await self._local.report(ref)) else None

    async def set_draining(self, draining: bool) -> dict[str, str | None]:
        """As `Fleet.set_draining`."""
        self.draining = draining
        self._node.pools.set_standby_size(0 if draining else self._standby_size)
        self._draining_file.touch() if draining else self._draining_file.unlink(missing_ok=True)
        for pool in list(self._pools):
            await self.set_pool(pool, *self._pools[pool])
        if draining:
            await self._guests.evict_all()
        running: dict[str, str | None] = {}
        for ref, guest in self._guests.by_ref.items():
            if guest.run_state != RunState.PAUSED and guest.claim and not guest.ending:
                obstacle = None
                if guest.plan.binds and not self._profile.shares_volumes:
                    obstacle = "it has a volume that lies on this node"
                elif Template.is_draft(guest.claim.template_version):
                    obstacle = "it runs a step of a build"
                running[ref.sandbox_id] = obstacle
        return running
