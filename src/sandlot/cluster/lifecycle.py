"""Implements `Lifecycle` for a cluster, by sending each call to the sandbox's node."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager

from sandlot.cluster.link.client import NodeUnreachable
from sandlot.cluster.node_client import NodeClient
from sandlot.cluster.pools import ClusterPools
from sandlot.cluster.sandbox_locations import NotOnAnyNode, SandboxLocations
from sandlot.cluster.scheduler import Scheduler
from sandlot.cluster.storage import ClusterStorage
from sandlot.cluster.surveys import ClusterSurveys
from sandlot.model.errors import SaveFailed
from sandlot.model.protocols.node import (
    Disk,
    Lifecycle,
    Placement,
    RecoveredState,
    SandboxRef,
    SandboxReport,
    Termination,
)
from sandlot.model.sandboxes.sandbox import EndReason
from sandlot.model.templates.template import Template


class ClusterLifecycle:
    def __init__(
        self,
        locations: SandboxLocations,
        scheduler: Scheduler,
        storage: ClusterStorage,
        pools: ClusterPools,
        surveys: ClusterSurveys,
    ) -> None:
        self._locations, self._storage, self._scheduler = locations, storage, scheduler
        self.start, self.check_sizes = scheduler.start, scheduler.check_sizes
        self.set_pool, self.survey = pools.set_pool, surveys.survey
        self._surveys, self._changed = surveys, asyncio.Event()

    def _local(self, ref: SandboxRef, *, strict: bool = True) -> Lifecycle:
        return self._locations.service(ref, strict=strict).local.lifecycle

    async def save(
        self, ref: SandboxRef, checkpoint_id: str, *, memory: bool, pausing: bool = False
    ) -> None:
        await self._local(ref).save(ref, checkpoint_id, memory=memory, pausing=pausing)
        if not (member := self._locations.known(ref)):
            raise SaveFailed("the sandbox's node was lost")
        self._storage.not_durable[checkpoint_id] = member

    async def mark_paused(self, ref: SandboxRef, *, keep: bool) -> None:
        # The pause is already stored, and repair deals with a node that has missed this call.
        with contextlib.suppress(NotOnAnyNode, NodeUnreachable):
            await self._locations.service(ref).lifecycle.mark_paused(ref, keep=keep)

    async def unsuspend(self, ref: SandboxRef) -> bool:
        """A silent node fails this only if it is known to have the sandbox, which may run there."""
        with contextlib.suppress(NotOnAnyNode):
            return await self._local(ref, strict=False).unsuspend(ref)
        return False

    async def end(self, ref: SandboxRef, reason: EndReason) -> Termination:
        with contextlib.suppress(NotOnAnyNode):
            return await self._local(ref).end(ref, reason)
        return Termination(reason, time.time())

    async def end_keeping_disk(self, ref: SandboxRef, reason: EndReason) -> Termination:
        with contextlib.suppress(NotOnAnyNode):
            return await self._local(ref).end_keeping_disk(ref, reason)
        return Termination(reason, time.time())

    async def discard_disk(self, ref: SandboxRef) -> None:
        with contextlib.suppress(NotOnAnyNode, NodeUnreachable):  # it goes after a minute anyway
            await self._local(ref, strict=False).discard_disk(ref)

    def open_disk(
        self, ref: SandboxRef, template: Template, is_use: bool = False
    ) -> AbstractAsyncContextManager[Disk]:
        return self._local(ref).open_disk(ref, template, is_use)

    @contextlib.asynccontextmanager
    async def open_saved_disk(self, placement: Placement) -> AsyncIterator[Disk]:
        member = await self._scheduler.any_node_for(placement)
        async with member.service.lifecycle.open_saved_disk(placement) as disk:
            yield disk

    async def recover(
        self, ref: SandboxRef, template: Template, checkpoint_id: str, *, persistent: bool
    ) -> RecoveredState | None:
        """Asks the sandbox's node first, since the copy in the blob store lags behind."""
        with contextlib.suppress(NotOnAnyNode):
            node = self._locations.service(ref).lifecycle
            if recovered := await node.recover(ref, template, checkpoint_id, persistent=persistent):
                return recovered
        if not persistent:
            return None
        return await self._storage.checkpoints.recover(ref.autosave_id, checkpoint_id)

    async def forget(self, ref: SandboxRef) -> None:
        with contextlib.suppress(NotOnAnyNode, NodeUnreachable):  # the node will report it again
            await self._local(ref, strict=False).forget(ref)

    async def report(self, ref: SandboxRef) -> SandboxReport | None:
        with contextlib.suppress(NotOnAnyNode):
            return await self._locations.service(ref).lifecycle.report(ref)
        return None

    async def last_heard(self, ref: SandboxRef) -> float | None:
        member = self._locations.lost_with(ref)
        return member.heard_at if member else None

    async def wait_for_change(self) -> None:
        await self._changed.wait()
        self._changed.clear()

    def on_membership_change(self) -> None:
        self._surveys.list_all_next()
        self._changed.set()

    async def relay_changes(self, member: NodeClient) -> None:
        self.on_membership_change()  # the node may have started anew
        while True:
            await member.service.local.lifecycle.wait_for_change()
            self._changed.set()
