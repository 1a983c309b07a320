"""Wraps Ray's blocking calls: listing machines, running an actor on each, and reserving room."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
import os
import sys
import time
from collections.abc import AsyncIterator, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import ray
from ray._common.utils import reset_ray_address
from ray.exceptions import RayError
from ray.experimental import internal_kv
from ray.util.placement_group import PlacementGroup, placement_group, placement_group_table
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sandlot.model.errors import HostNotReady, Unavailable
from sandlot.model.sandboxes.sandbox import MIB, Resources

T = TypeVar("T")

RESOURCE = "sandlot"  # marks a machine as a node. Each sandbox takes one.
START = sys.executable, "-P", "-m", "ray.scripts.scripts", "start", "--block"
# For each of Ray's processes. By default they exit after a minute without the head, and the sandboxes end.
VARIABLES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_gcs_rpc_server_reconnect_timeout_s": "3600"}
_NAMESPACE = "sandlot"
_NODE_ID = "ray.io/node-id"
_TIMEOUT_SECONDS = 20
_LEAST_CPU = 0.0001  # Ray's unit
_NO_ROOM = ("NO_RESOURCES", "INFEASIBLE")
# A node reserves room for a new sandbox within half a second. Until then the scheduler's hold stays.
_HANDOVER_SECONDS = 0.6

_threads = ThreadPoolExecutor(8, "ray")
_ray: Any = ray  # its annotations are partial


@dataclass(frozen=True)
class RayNode:
    id: str  # a machine gets a new one each time it joins
    address: str
    hostname: str


def _while_connected(work: Callable[[], T]) -> T:
    if not _ray.is_initialized():  # or the call would start a cluster of its own
        raise Unavailable("this server has left the cluster", "try again")
    return work()


async def _in_thread(work: Callable[[], T]) -> T:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            return await asyncio.wrap_future(_threads.submit(_while_connected, work))
    except (TimeoutError, RayError) as error:
        cause = "".join(str(error).strip().splitlines()[-1:]) or "no answer"
        raise Unavailable(f"Ray cannot be used just now: {cause}", "try again") from error


def forget_last_head() -> None:
    """Or Ray would take a node that runs on this machine for a sign that the head still does."""
    reset_ray_address()


async def connect(address: str) -> None:
    def join() -> None:
        os.environ.update(VARIABLES | os.environ)
        # Or Ray would take the SIGTERM that stops a server for a crash, and log a stack.
        _ray._private.ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER = True
        try:
            options = {"log_to_driver": False, "logging_level": logging.ERROR}
            _ray.init(address, namespace=_NAMESPACE, **options)
        except (RayError, OSError, RuntimeError, ValueError) as error:
            raise HostNotReady(
                f"Ray at {address} cannot be used: {str(error).strip().splitlines()[0]}",
                "a server must run on a machine of the Ray cluster, and have its token",
            ) from None

    await asyncio.to_thread(join)


async def disconnect() -> None:
    with contextlib.suppress(Unavailable):
        await _in_thread(_ray.shutdown)


async def nodes() -> list[RayNode]:
    return [
        RayNode(node["NodeID"], node["NodeManagerAddress"], node["NodeManagerHostname"])
        for node in await _in_thread(_ray.nodes)
        if node["Alive"] and RESOURCE in node["Resources"]
    ]


def here() -> tuple[str, str]:
    """Returns the id and address of the machine on which this actor runs."""
    return _ray.get_runtime_context().get_node_id(), _ray.util.get_node_ip_address()


async def call_actor(kind: type, node: RayNode, method: str, *arguments: object) -> Any:
    """The first call starts the actor, which outlives the server and which Ray restarts."""

    def send() -> Any:
        actor = (
            _ray.remote(kind)
            .options(
                name=f"node-{node.id}",
                get_if_exists=True,
                lifetime="detached",
                num_cpus=0,
                max_restarts=-1,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False),
            )
            .remote()
        )
        return getattr(actor, method).remote(*arguments)

    try:
        return await (await _in_thread(send))
    except (RayError, ValueError) as error:  # the second, if it died while it was looked up
        raise Unavailable(f"its actor failed: {str(error).strip().splitlines()[-1]}") from None


async def note_serving(node_id: str) -> None:
    """Records that a node may have sandboxes. Called before it takes its first."""
    await _in_thread(lambda: internal_kv._internal_kv_put(node_id, b"1", namespace=_NAMESPACE))


async def has_served(node_id: str) -> bool:
    return bool(
        await _in_thread(lambda: internal_kv._internal_kv_exists(node_id, namespace=_NAMESPACE))
    )


def _new_group(resources: Resources, overcommit: float, among: str, name: str = "") -> Any:
    overcommit = min(overcommit, 1) if resources.reserved else overcommit
    bundle = {
        RESOURCE: 1,
        "CPU": max(_LEAST_CPU, resources.cpus / overcommit // _LEAST_CPU * _LEAST_CPU),
        "memory": max(1, int(resources.memory_mib * MIB / overcommit)),
        **({"GPU": resources.gpus} if resources.gpus else {}),
    }
    selector = {_NODE_ID: among} if among else {}
    return placement_group([bundle], "SPREAD", name, bundle_label_selector=[selector])


def release(group: Any) -> None:
    _threads.submit(_while_connected, lambda: _ray.util.remove_placement_group(group))


async def reserve(node_id: str, name: str, resources: Resources, overcommit: float) -> Any:
    """Reserves room for a sandbox that already runs on the node."""
    return await _in_thread(lambda: _new_group(resources, overcommit, node_id, f"{node_id}/{name}"))


async def release_reservations(node_id: str) -> None:
    """Releases the reservations that this actor made before Ray restarted it."""

    def remove() -> None:
        for group_id, group in placement_group_table().items():
            if group["name"].startswith(f"{node_id}/") and group["state"] != "REMOVED":
                found = PlacementGroup(_ray.PlacementGroupID.from_hex(group_id))
                _ray.util.remove_placement_group(found)

    if _ray.get_runtime_context().was_current_actor_reconstructed:
        await _in_thread(remove)


@contextlib.asynccontextmanager
async def hold_room(
    resources: Resources, overcommit: float, excluded: Collection[str], seconds: float
) -> AsyncIterator[str | None]:
    """Yields the machine on which room is held, or None. Ray's autoscaler sees a request that waits."""
    among = f"!in({','.join(excluded)})" if excluded else ""
    group = await _in_thread(lambda: _new_group(resources, overcommit, among))
    look_up = functools.partial(placement_group_table, group)
    give_up, delay, node_id = time.monotonic() + seconds, 0.002, None
    try:
        while (found := await _in_thread(look_up))["state"] != "CREATED":
            grace = 0 if found["stats"]["scheduling_state"] in _NO_ROOM else _TIMEOUT_SECONDS
            if time.monotonic() > give_up + grace:
                break
            await asyncio.sleep(delay := min(2 * delay, 0.25))
        else:
            node_id = found["bundles_to_node_id"][0]
        yield node_id
    except BaseException:
        node_id = None
        raise
    finally:
        asyncio.get_running_loop().call_later(_HANDOVER_SECONDS if node_id else 0, release, group)
