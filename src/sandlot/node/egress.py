"""This machine's `Egress`: the proxy, and what sandboxes need in order to use it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from sandlot.model.network.peers import Peer, PeerQuery
from sandlot.model.network.policy import Connection, Mirrors
from sandlot.model.protocols.duplex import Duplex
from sandlot.model.protocols.egress import EgressPolicy
from sandlot.model.protocols.node import (
    SandboxRef,
)
from sandlot.model.templates.template import Template
from sandlot.node.checkpoints.pinned_files import PinnedFiles
from sandlot.node.guest.guests import Guests
from sandlot.node.network.proxy.proxy import EgressSettings, Proxy


class LocalEgress:
    def __init__(self, folder: Path, guests: Guests, pinned_files: PinnedFiles) -> None:
        self._folder, self._guests, self._pinned_files = folder, guests, pinned_files
        self._started: Proxy | None = None

    def start_proxy(self, settings: EgressSettings, mirrors: Mirrors) -> None:
        """Sandboxes that start before this get neither certificates nor mirrors."""
        self._started = Proxy(self._folder, settings, mirrors)

    def close(self) -> None:
        if self._started:
            self._started.close()

    @property
    def _proxy(self) -> Proxy:
        assert self._started
        return self._started

    def set_mirrors(self, mirrors: Mirrors) -> None:
        self._proxy.set_mirrors(mirrors)

    @property
    def env(self) -> Mapping[str, str]:
        """The variables that every command gets."""
        return self._started.env if self._started else {}

    def boot_files(self, template: Template) -> dict[str, bytes]:
        """Certificates, and the package managers' settings."""
        root = self._pinned_files.template_root(template)
        return self._started.files_for(template, root) if self._started else {}

    async def set_policy(self, ref: SandboxRef, policy: EgressPolicy) -> None:
        if (guest := self._guests.by_ref.get(ref)) and guest.proxy_listener and not guest.paused:
            await self._proxy.apply(guest.proxy_listener, ref, policy)

    async def next_connections(self) -> dict[str, list[Connection]]:
        await self._proxy.connection_log.wait()
        return self._proxy.connection_log.take_settled()

    async def take_connections(self, ref: SandboxRef) -> list[Connection]:
        if (guest := self._guests.by_ref.get(ref)) and guest.proxy_listener:
            guest.proxy_listener.report()
        return self._proxy.connection_log.take(ref.sandbox_id)

    async def next_peer_queries(self) -> list[PeerQuery]:
        return await self._proxy.peer_queries.next()

    async def answer_peer_query(self, query: PeerQuery, peer: Peer | None) -> None:
        self._proxy.peer_queries.answer(query, peer)

    def accept(self, query: PeerQuery, peer: Peer) -> AbstractAsyncContextManager[Duplex]:
        return self._proxy.peer_queries.accept(query, peer)

    async def check_url(self, url: str, addresses: Sequence[str] = ()) -> None:
        await self._proxy.guarded_client().check(url, addresses)

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> int:
        return await self._proxy.guarded_client().post(url, headers, body)
