"""Picks a sandbox's node: one with a pooled sandbox, one with its data, or else one where Ray finds room."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import itertools
import platform
import time

from sandlot.cluster import ray_api
from sandlot.cluster.membership import Membership
from sandlot.cluster.node_client import NodeClient
from sandlot.cluster.node_info import Draining, Processor
from sandlot.cluster.pools import ClusterPools
from sandlot.cluster.sandbox_locations import SandboxLocations
from sandlot.cluster.storage import ClusterStorage
from sandlot.cluster.volumes import ClusterVolumes
from sandlot.model.errors import InvalidRequest, NoCapacity
from sandlot.model.protocols.node import Placement, SandboxRef, SandboxReport
from sandlot.model.sandboxes.sandbox import Resources, for_reading
from sandlot.model.tasks import wait_at_most

_NODES_TRIED = 3
_LAG_SECONDS = 1.5  # until Ray has heard of a sandbox that has just ended
_ROUND_SECONDS = 10.0


def _is_too_large(resources: Resources, member: NodeClient) -> bool:
    has = member.profile
    return (
        resources.cpus > has.cpus - resources.reserved  # one CPU is never reserved
        or resources.memory_mib > has.memory_mib
        or resources.gpus > max(has.runtimes.values(), default=0)
    )


def _files_of(placement: Placement) -> set[str]:
    return {placement.template.version, *filter(None, [placement.checkpoint_id])}


@dataclasses.dataclass
class _Needs:
    placement: Placement
    processor: Processor
    pinned: NodeClient | None = None
    preferred: list[NodeClient] = dataclasses.field(default_factory=list)

    def fits(self, member: NodeClient) -> bool:
        return (
            member.up.is_set()
            and not _is_too_large(self.placement.resources, member)
            and member.profile.runtimes.get(self.placement.runtime, -1)
            >= self.placement.resources.gpus
            and member.profile.processor.can_restore_from(self.processor)
            and (member.profile.shares_volumes or not self.placement.mounts)
        )


class Scheduler:
    def __init__(
        self,
        membership: Membership,
        locations: SandboxLocations,
        storage: ClusterStorage,
        volumes: ClusterVolumes,
        pools: ClusterPools,
        overcommit: float,
    ) -> None:
        self._membership, self._locations, self._storage = membership, locations, storage
        self._volumes, self._pools, self._overcommit = volumes, pools, overcommit
        self._round_robin = itertools.count()

    async def _needs(self, placement: Placement) -> _Needs:
        needs = _Needs(placement, Processor(platform.machine(), []))
        needs.pinned = await self._volumes.node_for(placement.mounts)
        if origin := self._storage.not_durable.get(placement.checkpoint_id or ""):
            needs.processor = origin.profile.processor
        elif placement.checkpoint_id:
            saved = await self._storage.checkpoints.metadata(placement.checkpoint_id)
            needs.processor, origin = saved.processor, self._membership.named(saved.node_id)
        with_data = self._locations.known(placement.replaces), origin
        needs.preferred = [member for member in with_data if member and needs.fits(member)]
        needs.preferred += self._spared_a_download(needs)
        return needs

    def _spared_a_download(self, needs: _Needs) -> list[NodeClient]:
        """Where only some nodes have the files, those of them that have a CPU to spare, idlest first."""
        fitting = [m for m in self._membership.up if needs.fits(m) and not m.draining]
        files, cpus = _files_of(needs.placement), needs.placement.resources.cpus
        if len(have := [member for member in fitting if files <= member.cached]) == len(fitting):
            return []
        spare = {m: m.profile.cpus - m.running - m.starting for m in have}
        return sorted((m for m in have if spare[m] >= cpus), key=lambda m: -spare[m])[:_NODES_TRIED]

    async def any_node_for(self, placement: Placement) -> NodeClient:
        """Picks a node for reading a checkpoint, which reserves no room."""
        sizes = for_reading(placement.resources)
        needs = await self._needs(dataclasses.replace(placement, resources=sizes))
        fitting = [*needs.preferred, *filter(needs.fits, self._membership.up)]
        if member := needs.pinned or next(iter(fitting), None):
            return member
        raise await self._no_room(needs, None)

    async def start(self, ref: SandboxRef, placement: Placement) -> SandboxReport:
        no_wait = dataclasses.replace(placement, wait=0)
        for member in self._with_pool(placement):
            with contextlib.suppress(NoCapacity):
                return await self._start_on(member, ref, no_wait, pooled_only=True)
        needs = await self._needs(placement)
        if needs.pinned:
            return await self._start_on(needs.pinned, ref, placement)
        for member in needs.preferred:
            if member.starting < member.profile.cpus:  # more starts would compete for its CPUs
                with contextlib.suppress(NoCapacity):
                    return await self._start_on(member, ref, no_wait)
        if self._membership.head_is_away:
            return await self._start_without_ray(ref, needs)
        return await self._start_by_ray(ref, needs)

    async def _start_without_ray(self, ref: SandboxRef, needs: _Needs) -> SandboxReport:
        """Each node admits for itself, so without Ray only the choice among them is worse."""
        give_up = time.monotonic() + needs.placement.wait
        no_wait, refusal = dataclasses.replace(needs.placement, wait=0), None
        while True:
            for member in filter(needs.fits, self._in_turn()):
                try:
                    return await self._start_on(member, ref, no_wait)
                except NoCapacity as error:
                    refusal = error
            if (left := give_up - time.monotonic()) <= 0:
                raise await self._no_room(needs, refusal)
            await asyncio.sleep(min(left, _LAG_SECONDS))

    def _in_turn(self) -> list[NodeClient]:
        members = [member for member in self._membership.up if not member.draining]
        first = next(self._round_robin) % (len(members) or 1)
        return members[first:] + members[:first]

    def _with_pool(self, placement: Placement) -> list[NodeClient]:
        return self._in_turn()[:_NODES_TRIED] if self._pools.has_pool_for(placement) else []

    async def _start_by_ray(self, ref: SandboxRef, needs: _Needs) -> SandboxReport:
        placement, members = needs.placement, self._membership.members
        give_up, no_wait = time.monotonic() + placement.wait, dataclasses.replace(placement, wait=0)
        refusals: dict[str, NoCapacity] = {}
        while True:
            unfit = {id for id, m in members.items() if m.draining or not needs.fits(m)}
            excluded, left = unfit | refusals.keys(), give_up - time.monotonic()
            if left <= 0 and excluded >= members.keys():
                break
            # Nodes that refused, or are not up yet, are worth another try soon.
            seconds = _LAG_SECONDS if excluded else min(max(left, _LAG_SECONDS), _ROUND_SECONDS)
            ray_id = None
            try:
                async with ray_api.hold_room(
                    placement.resources, self._overcommit, excluded, seconds
                ) as ray_id:
                    if ray_id:
                        return await self._start_on(await self._ready(ray_id, needs), ref, no_wait)
            except NoCapacity as refusal:
                refusals[ray_id or ""] = refusal
                continue
            if time.monotonic() >= give_up:
                break
            refusals.clear()
        raise await self._no_room(needs, next(iter(refusals.values()), None))

    async def _ready(self, ray_id: str, needs: _Needs) -> NodeClient:
        """Waits for the node, which Ray's autoscaler may only just have added."""
        if ray_id not in self._membership.members:
            await self._membership.refresh()
        if member := self._membership.members.get(ray_id):
            await wait_at_most(_ROUND_SECONDS, member.up)
            if needs.fits(member):
                return member
        raise NoCapacity("the only node with room is not ready")

    async def check_sizes(self, resources: Resources) -> None:
        if (up := self._membership.up) and all(_is_too_large(resources, member) for member in up):
            raise InvalidRequest(
                f"no node has {resources.cpus} cpus and {resources.memory_mib} MiB"
                + " to reserve" * resources.reserved
                + f" and {resources.gpus} GPUs" * bool(resources.gpus)
            )

    async def _no_room(self, needs: _Needs, refusal: NoCapacity | None) -> NoCapacity:
        await self.check_sizes(needs.placement.resources)
        up = self._membership.up
        if refusal:
            cause = f"on the last node that was asked, {refusal.message}"
        elif not any(needs.fits(member) and not member.draining for member in up):
            cause = "no node is ready that has the runtime, the processor and the volumes for it"
        else:
            cause = "all its CPUs, memory or places are promised (overcommit, max_sandboxes)"
        return NoCapacity(
            f"the cluster has no room: {cause}", "add a node, or pass wait= to queue for room"
        )

    async def _start_on(
        self,
        member: NodeClient,
        ref: SandboxRef,
        placement: Placement,
        *,
        pooled_only: bool = False,
    ) -> SandboxReport:
        member.starting += 1
        try:
            await self._storage.prepare_start(member, placement)
            self._locations.note(ref, member)
            report = await member.service.lifecycle.start(ref, placement, pooled_only=pooled_only)
            self._locations.note(ref, member)
            member.running += 1
            member.cached |= _files_of(placement)
            return report
        except Draining as refusal:
            member.draining = True
            raise NoCapacity(refusal.message) from None
        finally:
            member.starting -= 1
