"""Implements `Node` for a whole cluster. Each server has its own, and reaches every sandbox."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from sandlot.cluster.egress import ClusterEgress
from sandlot.cluster.lifecycle import ClusterLifecycle
from sandlot.cluster.membership import Membership
from sandlot.cluster.node_client import Credentials, NodeClient
from sandlot.cluster.pools import ClusterPools
from sandlot.cluster.sandbox_locations import SandboxLocations
from sandlot.cluster.scheduler import Scheduler
from sandlot.cluster.storage import ClusterStorage
from sandlot.cluster.surveys import ClusterSurveys
from sandlot.cluster.volumes import ClusterVolumes
from sandlot.model.protocols.blobs import SharedBlobs
from sandlot.model.protocols.node import RunningSandbox, SandboxRef
from sandlot.model.tasks import together


class ClusterNode:
    def __init__(
        self,
        credentials: Credentials,
        blobs: SharedBlobs,
        overcommit: float,
        root_of: Callable[[str], Path],
    ) -> None:
        """`root_of` gives the folder of a template's version on this server."""
        membership = self.membership = Membership(credentials, self._follow, self._on_loss)
        locations = self._locations = SandboxLocations(membership)
        pools = self._pools = ClusterPools(membership)
        self.storage = ClusterStorage(membership, blobs, root_of)
        self.volumes = ClusterVolumes(membership, blobs)
        self.egress = ClusterEgress(membership, locations)
        scheduler = Scheduler(membership, locations, self.storage, self.volumes, pools, overcommit)
        surveys = ClusterSurveys(membership, locations)
        self.lifecycle = ClusterLifecycle(locations, scheduler, self.storage, pools, surveys)

    def sandbox(self, ref: SandboxRef) -> RunningSandbox:
        return self._locations.service(ref).local.sandbox(ref)

    async def close(self) -> None:
        await self._pools.close()
        await self.membership.close()

    async def _follow(self, member: NodeClient) -> None:
        self._pools.send_all(member)
        await together(
            self.lifecycle.relay_changes(member),
            self.egress.relay_connections(member),
            self.egress.relay_peer_queries(member),
        )

    def _on_loss(self) -> None:
        self.lifecycle.on_membership_change()
