"""Finds the node that has a sandbox. The nodes are the source of truth, and this caches their answers."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Sequence

from sandlot.cluster import ray_api
from sandlot.cluster.link.client import Exchange, NodeUnreachable
from sandlot.cluster.link.frames import Step
from sandlot.cluster.link.proxy import proxy
from sandlot.cluster.membership import Membership
from sandlot.cluster.node.service import NodeService
from sandlot.cluster.node_client import NodeClient
from sandlot.cluster.node_info import NotHere
from sandlot.model.errors import SandboxEnded
from sandlot.model.protocols.node import SandboxRef

_REMEMBERED_SECONDS = 120  # no node lists an ended sandbox whose disk it still keeps
_LOST_SECONDS = 3600  # for repair to end all the sandboxes of a lost node


class NotOnAnyNode(SandboxEnded):
    """No node has this generation of the sandbox, and none ever will again."""


class SandboxLocations:
    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._last_seen: dict[SandboxRef, tuple[NodeClient, float]] = {}

    def note(self, ref: SandboxRef, member: NodeClient) -> None:
        self._last_seen[ref] = member, time.monotonic()

    def known(self, ref: SandboxRef | None) -> NodeClient | None:
        found = self._last_seen.get(ref) if ref else None
        return found[0] if found and not found[0].lost else None

    def lost_with(self, ref: SandboxRef) -> NodeClient | None:
        found = self._last_seen.get(ref)
        return found[0] if found and found[0].lost else None

    def note_all(self, refs: Iterable[SandboxRef], member: NodeClient) -> None:
        self._last_seen.update(dict.fromkeys(refs, (member, time.monotonic())))

    def forget_old(self) -> None:
        """Call it right after all that the nodes have has been noted."""
        since = time.monotonic() - _REMEMBERED_SECONDS
        self._last_seen = {
            ref: (member, at)
            for ref, (member, at) in self._last_seen.items()
            if at > since or (member.lost and member.heard_at > time.time() - _LOST_SECONDS)
        }

    async def search(self, ref: SandboxRef, *, strict: bool) -> NodeClient | None:
        """Asks every node. If `strict`, raises while a silent node might still have the sandbox."""
        answers = await self._membership.ask_all(lambda member: member.service.has(ref))
        for member, has in answers.items():
            if has:
                self.note(ref, member)
                return member
        if strict:
            await self._membership.refresh()
            for member in set(self._membership.members.values()) - answers.keys():
                if member.has_served or await ray_api.has_served(member.node.id):
                    raise NodeUnreachable.node(member.id)
        return None

    def service(self, ref: SandboxRef, *, strict: bool = True) -> NodeService:
        """A proxy whose calls go to whichever node has the sandbox, or raise NotOnAnyNode."""

        async def open(steps: Sequence[Step]) -> Exchange:
            if member := self.known(ref):
                with contextlib.suppress(NotHere):  # a failed start may be retried on another node
                    return await member.open(steps)
            if member := await self.search(ref, strict=strict):
                with contextlib.suppress(NotHere):
                    return await member.open(steps)
            raise NotOnAnyNode(f"sandbox {ref.sandbox_id} is no longer running")

        return proxy(NodeService, open).require(ref)
