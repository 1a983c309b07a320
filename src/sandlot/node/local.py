"""The `Node` for this machine, inside the server's process."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import os
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from sandlot.model import codec
from sandlot.model.access import Access
from sandlot.model.command import Pty
from sandlot.model.duplex import Duplex
from sandlot.model.errors import NoCapacity, Unavailable
from sandlot.model.network import Connection, Mirrors, Network
from sandlot.model.node import Batch, Ending, Holding, Launch, Motion, Placement, Ref
from sandlot.model.runtime import BootPlan
from sandlot.model.sandbox import EndReason, Metrics, Resources
from sandlot.model.snapshot import Checkpoint
from sandlot.model.template import Template
from sandlot.node import digests, identity, layer, parts, ports, processes
from sandlot.node.admission import Capacity
from sandlot.node.checkpoints import Checkpoints
from sandlot.node.egress.proxy import EgressSettings, Proxy
from sandlot.node.guest import Guest, Visit
from sandlot.node.guests import Guests
from sandlot.node.keeper.protocol import Claim
from sandlot.node.link import Link
from sandlot.node.parts import Parts
from sandlot.node.pools import Pools
from sandlot.node.saving import Saving
from sandlot.node.survey import LayerDisk
from sandlot.node.trees import GuestFiles
from sandlot.node.volume_files import VolumeFiles
from sandlot.node.volumes import Volumes
from sandlot.node.wire import Op


class LocalNode:
    _runsc: Path

    def __init__(
        self,
        folder: Path,
        cached_templates: Path,
        own_templates: Path,
        capacity: Capacity,
        *,
        use_cgroups: bool,
    ) -> None:
        self.guests = Guests(folder, capacity, self._on_unclaimed_gone, use_cgroups=use_cgroups)
        self.pools = Pools(self.guests)
        self._proxy: Proxy | None = None
        self._folder, self._guest = folder, self.guests.get
        self._parts = Parts(folder / "parts", cached_templates, own_templates)
        self._volumes = Volumes(folder)
        self._checkpoints = Checkpoints(folder / "checkpoints", self._parts)
        self._saving = Saving(
            self.guests, self.pools, self._checkpoints, self._parts, capacity.min_free_disk_mib
        )

    async def open(self) -> None:
        await self.guests.open()
        self._tools = await self._parts.hold_init()

    async def close(self) -> None:
        await self.pools.close()
        await self.guests.close()
        if self._proxy:
            self._proxy.close()

    async def use_runsc(self, program: Path, version: str) -> None:
        """Before the first start."""
        self._runsc = await self._parts.hold_runsc(program, version)

    def start_proxy(self, settings: EgressSettings, mirrors: Mirrors) -> None:
        """Sandboxes that start before this get neither certificates nor mirrors."""
        self._proxy = Proxy(self._folder, settings, mirrors)

    def set_mirrors(self, mirrors: Mirrors) -> None:
        assert self._proxy
        self._proxy.set_mirrors(mirrors)

    def _files_for(self, template: Template) -> dict[str, bytes]:
        root = self._parts.template_root(template)
        return self._proxy.files_for(template, root) if self._proxy else {}

    async def furnishings(self, template: Template) -> dict[str, bytes]:
        return self._files_for(template)

    async def template_digest(self, template: Template) -> str | None:
        return await asyncio.to_thread(digests.of_template, self._parts.template_root(template))

    async def keep_warm(self, pool: str, like: Placement | None, size: int) -> None:
        if not like or not size:
            self.pools.dissolve(pool)
            return

        async def make() -> Guest:
            guest = await self._make(like, ahead=True)
            if like.checkpoint_id:
                await guest.suspend()  # or its processes would run on while it is frozen
            return guest

        self.pools.keep(pool, self._pooled_plan(like), size, make)

    def _on_unclaimed_gone(self) -> None:
        for pool in self.pools.all:
            pool.note_change()

    async def remove_unused_parts(self, current: Template | None) -> None:
        """While nothing is being started or saved."""
        await asyncio.to_thread(self._volumes.empty_bin)
        if (wanted := await asyncio.to_thread(self._checkpoints.needed_parts)) is None:
            return
        wanted |= {current.version if current else "", self._runsc.parent.name, self._tools.name}
        for plan in (guest.plan for guest in self.guests.by_slot.values()):
            wanted |= {Path(plan.runtime).parent.name, Path(plan.root).parent.name}
            wanted.add(Path(plan.tools).name)
        await asyncio.to_thread(self._parts.remove_all_but, wanted)

    async def try_runtime(self, runsc: Path, template: Template) -> None:
        """Raises unless `runsc` can boot a sandbox, stop it and checkpoint it."""
        guest = await self.pools.boot(self._plan(template, Resources(), runsc), template, {})
        try:
            await guest.suspend()
            trial = self._folder / "slots" / guest.slot / "trial"
            trial.mkdir()
            await guest.ask_keeper("checkpoint", folder=str(trial))
        finally:
            guest.end(EndReason.KILLED)
            await guest.gone.wait()

    def _plan(
        self, template: Template, resources: Resources, runsc: Path | None = None
    ) -> BootPlan:
        root = self._parts.template_root(template)
        return BootPlan(str(runsc or self._runsc), str(self._tools), str(root), resources)

    def _plan_for(self, placement: Placement) -> BootPlan:
        binds = [
            self._volumes.bind(mount, rootless=self.guests.rootless) for mount in placement.mounts
        ]
        return dataclasses.replace(self._plan(placement.template, placement.resources), binds=binds)

    def _pooled_plan(self, placement: Placement) -> BootPlan:
        return dataclasses.replace(self._plan_for(placement), checkpoint=placement.checkpoint_id)

    async def _make(self, placement: Placement, *, ahead: bool = False) -> Guest:
        template, plan = placement.template, self._plan_for(placement)
        if not placement.checkpoint_id:
            return await self.pools.boot(plan, template, self._files_for(template), ahead=ahead)
        with self._checkpoints.open(placement.checkpoint_id) as opened:
            guest = await self._saving.restore(opened, plan, template)
        guest.former_name = opened.manifest.hostname
        return guest

    async def _obtain(self, placement: Placement) -> Guest:
        guest = self.pools.take(self._pooled_plan(placement)) or await self._make(placement)
        if guest.motion == Motion.SUSPENDED:
            await guest.proceed()
        return guest

    async def start(self, ref: Ref, placement: Placement) -> Holding:
        admission, resources = self.guests.admission, placement.resources
        if replaced := placement.replaces and self.guests.by_ref.get(placement.replaces):
            admission.count(resources)
        else:
            await admission.enter(resources, placement.wait)
        try:
            guest = await self._obtain(placement)
            if guest.ending:
                raise Unavailable("the sandbox died as it started")
        except BaseException:
            admission.leave(resources)
            raise
        expires_at = None if placement.ttl is None else time.time() + placement.ttl
        token, version = os.urandom(16).hex(), placement.template.version
        claim = Claim(ref, token, expires_at, placement.idle_timeout, placement.pauses, version)
        self.guests.by_ref[ref] = guest
        try:
            await guest.take(claim)
        except BaseException:
            if not guest.ending or guest.ending.reason != EndReason.EXPIRED:
                await self.end(ref, EndReason.KILLED)
                await self.forget(ref)
                raise
        if replaced:
            replaced.replaced = True
        runsc = parts.runsc_version(Path(guest.plan.runtime).parent.name)
        return Holding(ref, expires_at, runsc_version=runsc)

    async def end(self, ref: Ref, reason: EndReason) -> Ending:
        guest = self.guests.by_ref.get(ref)
        if guest:
            guest.end(reason)
            await guest.gone.wait()
            await guest.cut_connections("the sandbox ended")  # and waits for their records
        return (guest and guest.ending) or Ending(reason, time.time())

    async def retire(self, ref: Ref, reason: EndReason) -> Ending:
        if not (guest := self.guests.by_ref.get(ref)) or guest.motion != Motion.MOVING:
            return await self.end(ref, reason)
        guest.retire(reason)
        await guest.stopped.wait()
        await guest.cut_connections("the sandbox ended")
        assert guest.ending
        return guest.ending

    async def dismiss(self, ref: Ref) -> None:
        if guest := self.guests.retired.get(ref):
            guest.end(EndReason.KILLED)
            await guest.gone.wait()

    def _disk(self, link: Link, name: str, template: Template) -> LayerDisk:
        furnished = self._files_for(template) | identity.own_files(name)
        return LayerDisk(link, self._parts.template_root(template), furnished)

    @contextlib.asynccontextmanager
    async def examine(self, ref: Ref, template: Template) -> AsyncIterator[LayerDisk]:
        if (guest := self.guests.retired.get(ref)) and guest.last_link:
            yield self._disk(guest.last_link, guest.name, template)
        else:
            with (guest := self._guest(ref)).visit(Visit.LOOK):
                yield self._disk(guest.link, guest.name, template)

    @contextlib.asynccontextmanager
    async def examine_saved(self, placement: Placement) -> AsyncIterator[LayerDisk]:
        if shortage := self.guests.admission.host_shortage():
            raise NoCapacity(f"this machine has no room: {shortage}")
        guest = await self._make(placement)
        try:
            if (await guest.link.call(Op.RETIRE)).error:
                raise Unavailable("the saved processes could not be ended")
            yield self._disk(guest.link, guest.former_name or "", placement.template)
        finally:
            guest.end(EndReason.KILLED)
            await guest.gone.wait()

    async def forget(self, ref: Ref) -> None:
        self.guests.forget(ref)

    async def holdings(self) -> list[Holding]:
        return [guest.holding() for guest in self.guests.by_ref.values()]

    async def holding(self, ref: Ref) -> Holding | None:
        return guest.holding() if (guest := self.guests.by_ref.get(ref)) else None

    async def wait_for_news(self) -> None:
        await self.guests.news.wait()
        self.guests.news.clear()

    async def set_expiry(self, ref: Ref, expires_at: float | None) -> None:
        await self._guest(ref).set_expiry(expires_at)

    async def suspend(self, ref: Ref) -> None:
        await self._guest(ref).suspend()

    async def save(self, ref: Ref, checkpoint_id: str, *, memory: bool, grace: float = 0) -> None:
        await self._saving.save(self._guest(ref), checkpoint_id, memory=memory, grace=grace)

    async def seal(self, checkpoint_id: str) -> Checkpoint:
        return await self._checkpoints.seal(checkpoint_id)

    async def park(self, ref: Ref, *, keep: bool) -> None:
        await self.guests.park(ref, keep=keep)

    async def proceed(self, ref: Ref) -> bool:
        return await self.guests.proceed(ref)

    async def copy_checkpoint(self, source_id: str, target_id: str) -> None:
        await self._checkpoints.copy(source_id, target_id)

    async def delete_checkpoint(self, checkpoint_id: str) -> None:
        await self._checkpoints.delete(checkpoint_id)

    async def checkpoint_ids(self) -> list[str]:
        return await asyncio.to_thread(self._checkpoints.ids)

    async def read_disk(self, ref: Ref) -> AsyncGenerator[bytes]:
        await (guest := self._guest(ref)).suspend(by_init=True)
        async with contextlib.aclosing(
            layer.batches(guest.link, guest.plan.resources.disk_mib)
        ) as source:
            async for batch in source:
                yield batch

    async def make_volume(self, volume: str, size_mib: int) -> None:
        await self._volumes.make(volume, size_mib)

    async def delete_volume(self, volume: str) -> None:
        await self._volumes.delete(volume)

    async def volume_usage(self, volume: str) -> int:
        return await asyncio.to_thread(self._volumes.used, volume, fresh=True)

    def volume_files(self, volume: str) -> VolumeFiles:
        return VolumeFiles(self._volumes, volume)

    async def metrics(self, ref: Ref) -> Metrics:
        guest = self._guest(ref)
        status, memory = await guest.glance(), await guest.ask_keeper("memory")
        now = codec.moment(time.time())
        return Metrics(now, status.cpu_seconds, memory, status.disk_used_bytes, status.processes)

    async def port_is_open(self, ref: Ref, port: int) -> bool:
        return await ports.is_open(self._guest(ref), port)

    def dial(self, ref: Ref, port: int) -> AbstractAsyncContextManager[Duplex]:
        return ports.dial(self._guest(ref), port)

    async def check_network(self, network: Network) -> None:
        assert self._proxy
        self._proxy.bounds.check_presets(network)

    async def check_url(self, url: str) -> None:
        assert self._proxy
        await self._proxy.courier().check(url)

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> int:
        assert self._proxy
        return await self._proxy.courier().post(url, headers, body)

    async def set_access(self, ref: Ref, access: Access) -> None:
        assert self._proxy
        if (guest := self.guests.by_ref.get(ref)) and guest.gate and guest.motion != Motion.PARKED:
            await self._proxy.apply(guest.gate, ref.sandbox_id, access)

    async def next_connections(self) -> dict[str, list[Connection]]:
        assert self._proxy
        await self._proxy.journal.wait()
        return self._proxy.journal.take_settled()

    async def take_connections(self, ref: Ref) -> list[Connection]:
        assert self._proxy
        if (guest := self.guests.by_ref.get(ref)) and guest.gate:
            guest.gate.report()
        return self._proxy.journal.take(ref.sandbox_id)

    def files(self, ref: Ref, user: str, *, override_modes: bool = False) -> GuestFiles:
        return GuestFiles(self._guest(ref), user, override_modes=override_modes)

    async def spawn(self, ref: Ref, launch: Launch, input: bytes | None = None) -> int:
        if self._proxy:
            launch = dataclasses.replace(launch, env={**self._proxy.env, **launch.env})
        with (guest := self._guest(ref)).visit():
            return await processes.spawn(guest, launch, input)

    async def set_deadline(self, ref: Ref, command_id: str, at: float) -> None:
        self._guest(ref).tell_keeper("set_deadline", command_id=command_id, at=at)

    def follow(self, ref: Ref, command_id: str, start: int, limit: int) -> AsyncGenerator[Batch]:
        return processes.follow(self._guest(ref), command_id, start, limit)

    async def release(self, ref: Ref, command_id: str) -> None:
        with (guest := self._guest(ref)).visit():
            await processes.release(guest, command_id)

    async def write_stdin(
        self, ref: Ref, command_id: str, data: bytes, *, offset: int | None, close: bool
    ) -> None:
        with (guest := self._guest(ref)).visit(Visit.WAIT):
            await processes.write_stdin(guest, command_id, data, offset, close)

    async def resize(self, ref: Ref, command_id: str, size: Pty) -> None:
        with (guest := self._guest(ref)).visit():
            await processes.resize(guest, command_id, size)

    async def signal(self, ref: Ref, command_id: str, signal: int) -> None:
        with (guest := self._guest(ref)).visit():
            await processes.signal(guest, command_id, signal)
