"""Implements `Egress` for a cluster: sends policies to nodes, and gathers their connection records."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager

from sandlot.cluster.link.client import NodeUnreachable
from sandlot.cluster.membership import Membership
from sandlot.cluster.node_client import NodeClient
from sandlot.cluster.sandbox_locations import NotOnAnyNode, SandboxLocations
from sandlot.model.network.peers import Peer, PeerQuery
from sandlot.model.network.policy import Connection
from sandlot.model.protocols.duplex import Duplex
from sandlot.model.protocols.egress import EgressPolicy
from sandlot.model.protocols.node import Egress, SandboxRef


class ClusterEgress:
    def __init__(self, membership: Membership, locations: SandboxLocations) -> None:
        self._membership, self._locations = membership, locations
        self._connections: dict[str, list[Connection]] = {}
        self._wanted, self._arrived = asyncio.Event(), asyncio.Event()
        self._peer_queries: asyncio.Queue[list[PeerQuery]] = asyncio.Queue(1)

    async def set_policy(self, ref: SandboxRef, policy: EgressPolicy) -> None:
        # Control also sets the policy of the next generation, which no silent node can have yet.
        previous = self._locations.known(SandboxRef(ref.sandbox_id, ref.generation - 1))
        strict = not previous or bool(self._locations.known(ref))
        with contextlib.suppress(NotOnAnyNode):
            await self._locations.service(ref, strict=strict).local.egress.set_policy(ref, policy)

    async def relay_connections(self, member: NodeClient) -> None:
        """Asks the node only while control waits for records, so that they do not pile up here."""
        while await self._wanted.wait():
            fresh = await member.service.local.egress.next_connections()
            for sandbox_id, records in fresh.items():
                self._connections.setdefault(sandbox_id, []).extend(records)
            self._wanted.clear()
            self._arrived.set()

    async def next_connections(self) -> dict[str, list[Connection]]:
        self._wanted.set()
        await self._arrived.wait()
        self._arrived.clear()
        taken, self._connections = self._connections, {}
        return taken

    async def take_connections(self, ref: SandboxRef) -> list[Connection]:
        fresh = []
        if member := self._locations.known(ref) or await self._locations.search(ref, strict=False):
            with contextlib.suppress(NodeUnreachable):
                fresh = await member.service.local.egress.take_connections(ref)
        return [*self._connections.pop(ref.sandbox_id, ()), *fresh]

    async def relay_peer_queries(self, member: NodeClient) -> None:
        while True:
            await self._peer_queries.put(await member.service.local.egress.next_peer_queries())

    async def next_peer_queries(self) -> list[PeerQuery]:
        return await self._peer_queries.get()

    def _of_asker(self, query: PeerQuery) -> Egress:
        return self._locations.service(SandboxRef(query.sandbox_id, query.generation)).local.egress

    async def answer_peer_query(self, query: PeerQuery, peer: Peer | None) -> None:
        await self._of_asker(query).answer_peer_query(query, peer)

    def accept(self, query: PeerQuery, peer: Peer) -> AbstractAsyncContextManager[Duplex]:
        return self._of_asker(query).accept(query, peer)

    async def check_url(self, url: str, addresses: Sequence[str] = ()) -> None:
        await self._membership.any().service.local.egress.check_url(url, list(addresses))

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> int:
        return await self._membership.any().service.local.egress.post(url, headers, body)
