"""A server's client for one node. It reconnects whenever the link breaks."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any

from sandlot.cluster import ray_api
from sandlot.cluster.link import frames
from sandlot.cluster.link.client import Exchange, LinkClient, NodeUnreachable
from sandlot.cluster.link.frames import Step
from sandlot.cluster.link.identity import Identity
from sandlot.cluster.link.proxy import proxy
from sandlot.cluster.node.service import NodeService
from sandlot.cluster.node_info import NodeProfile, NodeReport
from sandlot.cluster.ray_api import RayNode
from sandlot.model.errors import SandlotError
from sandlot.model.tasks import together

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 10
_REPORT_SECONDS = 5.0
_LONGEST_RETRY_SECONDS = 5.0

WhileLinked = Callable[["NodeClient"], Coroutine[Any, Any, None]]


@dataclass(frozen=True)
class Credentials:
    """What a server needs to connect to a node.

    `actor` is the class that Ray runs there, `authority` is the proxy's CA, and `exposed` is the
    server's address if it listens beyond loopback.
    """

    actor: type
    identity: Identity
    authority: bytes
    exposed: str | None


class NodeClient:
    profile: NodeProfile  # set once the node has answered

    def __init__(self, node: RayNode, credentials: Credentials) -> None:
        self.node, self._credentials = node, credentials
        self.id = node.id
        self.service = proxy(NodeService, self.open)
        self.up = asyncio.Event()
        self.has_served = self.draining = self.lost = False
        self.problem: SandlotError | None = None
        self.starting = 0  # starts in flight
        # As of its last report, with this server's starts since then.
        self.running, self.cached = 0, set[str]()
        self.heard_at = 0.0
        self._link: LinkClient | None = None

    async def open(self, steps: Sequence[Step]) -> Exchange:
        if not self._link:
            raise NodeUnreachable.node(self.id)
        return await self._link.open(steps)

    async def report(self) -> NodeReport:
        report = await self.service.report()
        self.draining, self.heard_at = report.draining, time.time()
        self.running, self.cached = report.status.running, set(report.cached)
        return report

    async def _connect(self) -> LinkClient:
        identity = self._credentials.identity
        answer = await ray_api.call_actor(
            self._credentials.actor, self.node, "admit", identity.certificate
        )
        if "error" in answer:
            raise SandlotError.from_json(answer["error"])
        context = identity.context(listening=False)
        context.load_verify_locations(cadata=answer["certificate"])
        async with asyncio.timeout(_CONNECT_SECONDS):
            _, link = await asyncio.get_running_loop().create_connection(
                lambda: LinkClient(self.id), self.node.address, answer["port"], ssl=context
            )
        return link

    async def _poll_reports(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            await self.report()

    async def keep_linked(self, while_linked: WhileLinked) -> None:
        delay, greeting = 0.1, (self._credentials.authority, self._credentials.exposed)
        while True:
            try:
                with contextlib.closing(link := await self._connect()):
                    self.profile = await proxy(NodeService, link.open).greet(
                        frames.VERSION, *greeting
                    )
                    self.id = link.name = self.profile.id
                    self._link, self.has_served, self.problem, delay = link, True, None, 0.1
                    await self.report()
                    self.up.set()
                    await together(
                        link.closed.wait(),
                        self._poll_reports(),
                        while_linked(self),
                        until_first=True,
                    )
            except (SandlotError, OSError) as error:
                unreachable = NodeUnreachable(f"it cannot be reached: {error!r}")
                problem = error if isinstance(error, SandlotError) else unreachable
                if str(problem) != str(self.problem):
                    log.warning("node %s at %s: %s", self.id, self.node.address, problem)
                self.problem = problem
            except Exception:
                log.exception("the link to node %s failed", self.id)
            finally:
                self._link = None
                self.up.clear()
            await asyncio.sleep(delay := min(2 * delay, _LONGEST_RETRY_SECONDS))
