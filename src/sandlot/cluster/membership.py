"""Tracks the nodes that Ray lists as alive. A node that Ray declares dead never returns under its id."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from sandlot.cluster import ray_api
from sandlot.cluster.node_client import Credentials, NodeClient, WhileLinked
from sandlot.model.errors import Unavailable
from sandlot.model.tasks import Tasks

T = TypeVar("T")
log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 1.0
_ANSWER_SECONDS = 15
_HEAD_SILENCE_SECONDS = 10


class Membership:
    def __init__(
        self,
        credentials: Credentials,
        while_linked: WhileLinked,
        on_loss: Callable[[], None],
    ) -> None:
        self.members: dict[str, NodeClient] = {}  # by Ray's id
        self._credentials, self._while_linked, self._on_loss = credentials, while_linked, on_loss
        self._tasks = Tasks()
        self._links: dict[str, asyncio.Task[None]] = {}
        self._refresh_lock, self._refreshed_at = asyncio.Lock(), 0.0

    async def open(self) -> None:
        await self.refresh()
        self._tasks.start(self._poll())

    async def close(self) -> None:
        await self._tasks.stop()

    @property
    def up(self) -> list[NodeClient]:
        return [member for member in self.members.values() if member.up.is_set()]

    @property
    def head_is_away(self) -> bool:
        return time.monotonic() - self._refreshed_at > _HEAD_SILENCE_SECONDS

    def any(self) -> NodeClient:
        """Picks the same node while it stays up, so that few nodes fetch what such calls need."""
        if not (up := self.up):
            raise Unavailable("the cluster has no node just now", "sandlot node ls")
        return min(up, key=lambda member: member.draining)

    def named(self, node_id: str) -> NodeClient | None:
        return next((member for member in self.up if member.id == node_id), None)

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL_SECONDS)
            try:
                await self.refresh()
            except Unavailable as error:
                log.warning("the list of nodes is old: %s", error)

    async def refresh(self) -> None:
        """Afterwards the list is no older than this call."""
        asked_at = time.monotonic()
        async with self._refresh_lock:
            if self._refreshed_at >= asked_at:
                return
            began = time.monotonic()
            alive = {node.id: node for node in await ray_api.nodes()}
            self._refreshed_at = began
        for ray_id in alive.keys() - self.members.keys():
            member = self.members[ray_id] = NodeClient(alive[ray_id], self._credentials)
            self._links[ray_id] = self._tasks.start(member.keep_linked(self._while_linked))
        for ray_id in self.members.keys() - alive.keys():
            (member := self.members.pop(ray_id)).lost = True
            log.warning("node %s at %s has left the cluster", member.id, member.node.address)
            self._links.pop(ray_id).cancel()
            self._on_loss()

    async def ask_all(
        self, ask: Callable[[NodeClient], Awaitable[T]], among: Iterable[NodeClient] | None = None
    ) -> dict[NodeClient, T]:
        """Leaves out the nodes that do not answer."""
        answers: dict[NodeClient, T] = {}

        async def one(member: NodeClient) -> None:
            with contextlib.suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(_ANSWER_SECONDS):
                    answers[member] = await ask(member)

        await asyncio.gather(*map(one, self.up if among is None else among))
        return answers
