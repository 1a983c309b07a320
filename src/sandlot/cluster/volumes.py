"""Implements `Volumes` for a cluster. A volume is in the folder that nodes share, or on one node."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Sequence

from sandlot.cluster import volume_locations
from sandlot.cluster.link.client import Exchange
from sandlot.cluster.link.frames import Step
from sandlot.cluster.link.proxy import proxy
from sandlot.cluster.membership import Membership
from sandlot.cluster.node.service import NodeService
from sandlot.cluster.node_client import NodeClient
from sandlot.model.errors import Conflict, NoCapacity, Unavailable, Unsupported
from sandlot.model.protocols.blobs import SharedBlobs
from sandlot.model.protocols.node import Files, Volumes
from sandlot.model.sandboxes.volume import HostBind, Mount


class ClusterVolumes:
    def __init__(self, membership: Membership, blobs: SharedBlobs) -> None:
        self._membership, self._blobs = membership, blobs

    def _member(self, node_id: str | None) -> NodeClient:
        sharing = (member for member in self._membership.up if member.profile.shares_volumes)
        if member := self._membership.named(node_id) if node_id else next(sharing, None):
            return member
        where = f"the node {node_id}" if node_id else "a node with shared_volumes"
        raise Unavailable(f"the volume needs {where}, which is not there", "sandlot node ls")

    async def node_for(self, mounts: Sequence[Mount]) -> NodeClient | None:
        """The node that has these volumes, or None if any node with the shared folder will do."""
        node_ids = {await volume_locations.find(self._blobs, mount.volume) for mount in mounts}
        if len(node_ids) > 1:
            raise Conflict(
                "these volumes lie on different nodes, so no sandbox can have them all",
                "with shared_volumes, new volumes are on all nodes",
            )
        return self._member(node_id) if node_ids and (node_id := node_ids.pop()) else None

    def _local(self, volume: str) -> Volumes:
        async def open(steps: Sequence[Step]) -> Exchange:
            return await self._member(await volume_locations.find(self._blobs, volume)).open(steps)

        return proxy(NodeService, open).local.volumes

    def files(self, volume: str) -> Files:
        return self._local(volume).files(volume)

    async def resolve_bind(self, bind: HostBind) -> str:
        raise Unsupported(
            f"a cluster has no one host whose {bind.source} it could mount", "use a volume"
        )

    async def used_bytes(self, volume: str) -> int:
        return await self._local(volume).used_bytes(volume)

    async def make(self, volume: str, size_mib: int) -> None:
        """A project's volumes stay together, so that a sandbox can have several."""
        if not (free := [member for member in self._membership.up if not member.draining]):
            raise NoCapacity("the cluster has no node for a volume", "sandlot node ls")
        if member := next((m for m in free if m.profile.shares_volumes), None):
            await volume_locations.unpin(self._blobs, volume)
        else:
            sibling = await volume_locations.find_sibling(self._blobs, volume)
            member = next((m for m in free if m.id == sibling), None) or random.choice(free)
            await volume_locations.pin(self._blobs, volume, member.id)
        await member.service.local.volumes.make(volume, size_mib)

    async def delete(self, volume: str) -> None:
        """If the volume's node is down, the files stay there and are never used again."""
        with contextlib.suppress(Unavailable):
            await self._local(volume).delete(volume)
        await volume_locations.unpin(self._blobs, volume)
