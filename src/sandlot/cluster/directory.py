"""Which node has a sandbox. The nodes themselves are the truth, and this is what was last heard."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Sequence

from sandlot.cluster import rays
from sandlot.cluster.facts import NotHere
from sandlot.cluster.link import Exchange, Remote, Silent, Step
from sandlot.cluster.member import Member
from sandlot.cluster.roster import Roster
from sandlot.model.errors import SandboxEnded
from sandlot.model.node import Holding, Ref

_REMEMBERED_SECONDS = 120  # a retired sandbox is listed by no node


class Nowhere(SandboxEnded):
    """No node has it, and none ever will again."""


class Directory:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._heard: dict[Ref, tuple[Member, float]] = {}

    def note(self, ref: Ref, member: Member) -> None:
        self._heard[ref] = member, time.monotonic()

    def known(self, ref: Ref | None) -> Member | None:
        found = self._heard.get(ref) if ref else None
        return found[0] if found and not found[0].lost else None

    async def holdings(self) -> list[Holding]:
        answers = await self._roster.ask_all(lambda member: member.agent.call("holdings"))
        for member, holdings in answers.items():
            for holding in holdings:
                self.note(holding.ref, member)
        since = time.monotonic() - _REMEMBERED_SECONDS
        self._heard = {ref: heard for ref, heard in self._heard.items() if heard[1] > since}
        return [holding for holdings in answers.values() for holding in holdings]

    async def search(self, ref: Ref, *, surely: bool) -> Member | None:
        """With `surely`, raises while a node that might have it is silent and not yet declared dead."""
        answers = await self._roster.ask_all(lambda member: member.agent.call("has", ref))
        for member, has in answers.items():
            if has:
                self.note(ref, member)
                return member
        if surely:
            await self._roster.refresh()
            for member in set(self._roster.members.values()) - answers.keys():
                if member.has_served or await rays.has_served(member.node.id):
                    raise Silent.node(member.id)
        return None

    async def _open(self, ref: Ref, surely: bool, steps: Sequence[Step]) -> Exchange:
        if member := self.known(ref):
            with contextlib.suppress(NotHere):  # after a failed start, it may have gone elsewhere
                return await member.open(steps)
        if member := await self.search(ref, surely=surely):
            with contextlib.suppress(NotHere):
                return await member.open(steps)
        raise Nowhere(f"sandbox {ref.sandbox_id} is no longer running")

    def agent(self, ref: Ref, *, surely: bool = True) -> Remote:
        return Remote(functools.partial(self._open, ref, surely)).part("at", ref)

    def local(self, ref: Ref, *, surely: bool = True) -> Remote:
        return self.agent(ref, surely=surely).part("local")
