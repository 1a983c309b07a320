"""The object that a node serves on its link: its `LocalNode`, and what a cluster adds to that."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol

from sandlot.cluster.link import frames
from sandlot.cluster.node.autosaves import AutosaveUploads
from sandlot.cluster.node.cache import NodeCache
from sandlot.cluster.node.lifecycle import NodeLifecycle
from sandlot.cluster.node.storage import NodeStorage
from sandlot.cluster.node.surveys import NodeSurveys
from sandlot.cluster.node_info import NodeProfile, NodeReport, NotHere
from sandlot.model.errors import HostNotReady
from sandlot.model.protocols.node import Node, SandboxRef
from sandlot.model.status import ServerStatus
from sandlot.node.local import LocalNode


class Machine(Protocol):
    """The node's set-up, which the `server` package provides."""

    node: LocalNode

    async def serve(self, authority: bytes, exposed: str | None) -> None:
        """Called for each server that connects. `authority` is the proxy's CA, which all nodes share."""

    async def note_base(self, root: Path) -> None:
        """Reads pip's and npm's defaults from the files of `base`."""

    async def status(self) -> ServerStatus: ...


class NodeService:
    """`lifecycle` and `storage` hold the calls that differ in a cluster. The rest go to `local`."""

    # Proxies are typed from these annotations.
    local: Node
    lifecycle: NodeLifecycle
    storage: NodeStorage
    cache: NodeCache
    surveys: NodeSurveys

    def __init__(
        self, machine: Machine, cache: NodeCache, profile: NodeProfile, draining_file: Path
    ) -> None:
        node = machine.node
        self._machine, self._guests, self._profile = machine, node.guests, profile
        self.local, self.cache, self.storage = node, cache, NodeStorage(node.storage, cache)
        self.autosaves = AutosaveUploads(node, cache)
        self.lifecycle = NodeLifecycle(
            node, cache, self.autosaves, profile, draining_file, machine.note_base
        )
        self.surveys = NodeSurveys(self.lifecycle.reports)

    async def greet(self, version: int, authority: bytes, exposed: str | None) -> NodeProfile:
        """Its name and arguments never change, so that any two releases can compare versions."""
        if version != frames.VERSION:
            raise HostNotReady(
                "the server and the node run versions of Sandlot that do not fit",
                f"upgrade the {'server' if version < frames.VERSION else 'node'}",
            )
        await self._machine.serve(authority, exposed)
        return self._profile

    async def report(self) -> NodeReport:
        return NodeReport(
            await self._machine.status(), self.lifecycle.draining, [*self.cache.fetched]
        )

    def _has(self, ref: SandboxRef) -> bool:
        return ref in self._guests.by_ref or ref in self._guests.retired

    async def has(self, ref: SandboxRef) -> bool:
        return self._has(ref)

    def require(self, ref: SandboxRef) -> NodeService:
        """Begins a chain of calls that must reach the sandbox's own node."""
        if not self._has(ref):
            raise NotHere(f"sandbox {ref.sandbox_id} is no longer running")
        return self
