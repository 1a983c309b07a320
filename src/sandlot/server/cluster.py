"""Wires a server to the nodes of a cluster."""

from __future__ import annotations

import asyncio
import contextlib
from functools import partial
from typing import cast

from sandlot.cache import Progress
from sandlot.cluster import rays
from sandlot.cluster.fleet import RayFleet
from sandlot.cluster.identity import Identity
from sandlot.cluster.member import Credentials
from sandlot.cluster.node import ClusterNode
from sandlot.cluster.roster import Roster
from sandlot.control.lot import Lot, Stock
from sandlot.home import Home, cache_folder
from sandlot.images import apt, base
from sandlot.images.depot import Depot
from sandlot.images.shelf import Shelf
from sandlot.model.blobs import SharedBlobs
from sandlot.model.errors import HostNotReady
from sandlot.model.fleet import Fleet
from sandlot.model.node import Node
from sandlot.model.status import ServerStatus
from sandlot.server import machine, publishing
from sandlot.server.actor import NodeActor
from sandlot.server.host import private_folder
from sandlot.server.settings import Settings
from sandlot.server.storage import Storage

_POLL_SECONDS = 0.1


async def _first_node(roster: Roster, progress: Progress) -> None:
    """Without one, `base` could not be built, and the version of runsc would be unknown."""
    if not roster.members:
        progress("Waiting for a node: run `sandlot node join` on a machine")
    while not roster.up:
        problems = [member.problem for member in roster.members.values()]
        if problems and all(isinstance(problem, HostNotReady) for problem in problems):
            raise HostNotReady(f"no node can run sandboxes: {problems[0]}")
        await asyncio.sleep(_POLL_SECONDS)


class ManyMachines:
    def __init__(self, node: Node, fleet: RayFleet, stock: Stock, warnings: list[str]) -> None:
        self.node, self.stock, self.warnings = node, stock, warnings
        self.fleet: Fleet | None = fleet
        self._fleet = fleet

    @staticmethod
    async def open(
        config: Settings,
        home: Home,
        parts: contextlib.AsyncExitStack,
        exposed: str | None,
        stored: Storage,
        progress: Progress,
    ) -> machine.Machines:
        assert config.ray_address
        blobs, lock = cast(SharedBlobs, stored.blobs), stored.db.peers.lock
        async with lock("authority"):
            authority = await publishing.shared_authority(blobs, stored.vault)
        limits = machine.terms(config, home, rootless=False)
        built_in = private_folder(cache_folder()) / "templates"
        shelf = Shelf(home.folder / "templates", built_in, limits, Depot(blobs, lock))

        await rays.connect(config.ray_address)
        parts.push_async_callback(rays.disconnect)
        credentials = Credentials(NodeActor, Identity(), authority, exposed)
        node = ClusterNode(credentials, blobs, config.overcommit, shelf.root_of)
        parts.push_async_callback(node.close)
        await node.roster.open()
        await _first_node(node.roster, progress)

        image = base.image_to_use(config.base_image, mirror_only=config.mirror_only)
        made_of = image or await shelf.built_in_once(
            base.recipe_name(apt.host_release()), partial(base.ensure, built_in, node, progress)
        )
        assert made_of
        status = await (fleet := RayFleet(node.roster)).status()
        stock = machine.stock(config, shelf, made_of, status.runsc_version)
        return ManyMachines(node, fleet, stock, status.warnings)

    async def take_over(self, lot: Lot) -> None:
        """Each node clears away its own leftovers."""

    async def note_base(self) -> None:
        """Each node notes it when it fetches it."""

    async def status(self) -> ServerStatus:
        return await self._fleet.status()

    async def let_go(self) -> None:
        """The nodes hold the sandboxes' connections, which go on."""
