"""This machine's `Lifecycle`: starts, saves and ends sandboxes."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import time
from collections.abc import AsyncIterator
from pathlib import Path

from sandlot.model.errors import NoCapacity, Unavailable
from sandlot.model.protocols.node import (
    Placement,
    RecoveredState,
    RunState,
    SandboxRef,
    SandboxReport,
    Survey,
    Termination,
)
from sandlot.model.sandboxes.sandbox import EndReason, Resources, for_reading
from sandlot.model.tasks import Tasks
from sandlot.model.templates.template import Template
from sandlot.node.checkpoints.pinned_files import PinnedFiles
from sandlot.node.checkpoints.store import Checkpoints, failing_as_save
from sandlot.node.egress import LocalEgress
from sandlot.node.guest import identity, tmpfs
from sandlot.node.guest.disk_diff import DiskDiff
from sandlot.node.guest.guest import Use
from sandlot.node.guest.guests import Guests
from sandlot.node.keeper.protocol import Claim
from sandlot.node.launcher import Launcher
from sandlot.node.link.connection import Link
from sandlot.node.link.wire import Op
from sandlot.node.saving import Saving
from sandlot.runtimes import pinned_names


class LocalLifecycle:
    def __init__(
        self,
        guests: Guests,
        launcher: Launcher,
        saving: Saving,
        checkpoints: Checkpoints,
        pinned_files: PinnedFiles,
        egress: LocalEgress,
    ) -> None:
        self._guests, self._launcher, self._saving = guests, launcher, saving
        self._checkpoints, self._pinned_files, self._egress = checkpoints, pinned_files, egress
        self.tasks = Tasks()

    async def set_pool(self, pool: str, like: Placement | None, size: int) -> None:
        await self._launcher.set_pool(pool, like, size)

    def has_ready(self, placement: Placement) -> bool:
        """Whether a pool has a sandbox for it now."""
        return self._launcher.has_ready(placement)

    async def check_sizes(self, resources: Resources) -> None:
        self._guests.admission.check_sizes(resources)

    async def start(self, ref: SandboxRef, placement: Placement) -> SandboxReport:
        admission, resources = self._guests.admission, placement.resources
        if replaced := placement.replaces and self._guests.by_ref.get(placement.replaces):
            admission.count(resources)
        else:
            await admission.enter(resources, placement.wait)
        try:
            guest = await self._launcher.take_or_launch(placement)
            if guest.ending:
                raise Unavailable("the sandbox died as it started")
        except BaseException:
            admission.leave(resources)
            raise
        expires_at = None if placement.ttl is None else time.time() + placement.ttl
        token, version = os.urandom(16).hex(), placement.template.version
        claim = Claim(
            ref,
            token,
            expires_at,
            placement.idle_timeout,
            placement.pauses,
            version,
            spare_disk_bytes=self._saving.spare_bytes,
        )
        self._guests.by_ref[ref] = guest
        try:
            await guest.assign(claim)
            await tmpfs.mount(guest, placement.tmpfs)
            if placement.persistent:
                guest.persistent = True
                await self._saving.begin_autosave(guest, placement)
                self.tasks.start(self._pin_template(placement.template))
            if placement.autosave:
                await guest.start_autosave()
        except BaseException:
            if not guest.ending or guest.ending.reason != EndReason.EXPIRED:
                await self.end(ref, EndReason.KILLED)
                await self.forget(ref)
                raise
        if replaced:
            replaced.replaced = True
        runtime_version = pinned_names.version_of(Path(guest.plan.runtime).parent.name)
        return SandboxReport(
            ref, expires_at, runtime_version=runtime_version, saved_at=guest.saved_at
        )

    async def end(self, ref: SandboxRef, reason: EndReason) -> Termination:
        guest = self._guests.by_ref.get(ref)
        if guest:
            guest.end(reason)
            await guest.gone.wait()
            await guest.cut_connections("the sandbox ended")  # and waits for their records
        return (guest and guest.ending) or Termination(reason, time.time())

    async def end_keeping_disk(self, ref: SandboxRef, reason: EndReason) -> Termination:
        if not (guest := self._guests.by_ref.get(ref)) or guest.run_state != RunState.RUNNING:
            return await self.end(ref, reason)
        guest.end_keeping_disk(reason)
        await guest.stopped.wait()
        await guest.cut_connections("the sandbox ended")
        assert guest.ending
        return guest.ending

    async def discard_disk(self, ref: SandboxRef) -> None:
        if guest := self._guests.retired.get(ref):
            guest.end(EndReason.KILLED)
            await guest.gone.wait()

    def _disk(self, link: Link, name: str, template: Template) -> DiskDiff:
        boot_files = self._egress.boot_files(template) | identity.own_files(name)
        root, owned = self._pinned_files.template_root(template), template.owners
        return DiskDiff(link, root, boot_files, [owner.path for owner in owned])

    @contextlib.asynccontextmanager
    async def open_disk(
        self, ref: SandboxRef, template: Template, is_use: bool = False
    ) -> AsyncIterator[DiskDiff]:
        if (guest := self._guests.retired.get(ref)) and guest.last_link:
            yield self._disk(guest.last_link, guest.name, template)
        else:
            with (guest := self._guests.get(ref)).use(Use.WORK if is_use else Use.LOOK):
                yield self._disk(guest.link, guest.name, template)

    @contextlib.asynccontextmanager
    async def open_saved_disk(self, placement: Placement) -> AsyncIterator[DiskDiff]:
        if shortage := self._guests.admission.host_shortage():
            raise NoCapacity(f"this machine has no room: {shortage}")
        sizes = for_reading(placement.resources)
        guest = await self._launcher.launch(dataclasses.replace(placement, resources=sizes))
        try:
            if (await guest.link.call(Op.RETIRE)).error:
                raise Unavailable("the saved processes could not be ended")
            yield self._disk(guest.link, guest.former_name or "", placement.template)
        finally:
            guest.end(EndReason.KILLED)
            await guest.gone.wait()

    async def forget(self, ref: SandboxRef) -> None:
        self._guests.forget(ref)
        for checkpoint_id in ref.autosave_id, ref.shutdown_id:
            await self._checkpoints.delete(checkpoint_id)
        self._guests.saves.set()

    async def _pin_template(self, template: Template) -> None:
        """For an autosave, which must outlast a cleared cache and an upgrade."""
        with failing_as_save():
            if (root := self._pinned_files.template_root(template)).exists():
                await self._pinned_files.pin_template(template.version, root)

    async def recover(
        self, ref: SandboxRef, template: Template, checkpoint_id: str, *, persistent: bool
    ) -> RecoveredState | None:
        if recovered := await self._saving.recover(ref, checkpoint_id, persistent=persistent):
            await self._pin_template(template)
        return recovered

    async def reports(self) -> list[SandboxReport]:
        return [guest.report() for guest in self._guests.by_ref.values()]

    async def survey(self) -> Survey:
        return Survey(await self.reports(), set(self._guests.by_ref))

    async def report(self, ref: SandboxRef) -> SandboxReport | None:
        return guest.report() if (guest := self._guests.by_ref.get(ref)) else None

    async def last_heard(self, ref: SandboxRef) -> float | None:
        return None

    async def wait_for_change(self) -> None:
        await self._guests.changed.wait()
        self._guests.changed.clear()

    async def save(
        self, ref: SandboxRef, checkpoint_id: str, *, memory: bool, pausing: bool = False
    ) -> None:
        await self._saving.save(
            self._guests.get(ref), checkpoint_id, memory=memory, pausing=pausing
        )

    async def mark_paused(self, ref: SandboxRef, *, keep: bool) -> None:
        await self._guests.mark_paused(ref, keep=keep)

    async def unsuspend(self, ref: SandboxRef) -> bool:
        return await self._guests.unsuspend(ref)
