"""Runs `sandlot node join`: keeps Ray running here, so that the servers can start the node's actor."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence

from sandlot.cache import Progress
from sandlot.home import Home
from sandlot.model.errors import HostNotReady, InvalidSetting
from sandlot.model.sandboxes.sandbox import EndReason
from sandlot.node.keeper.client import end_all
from sandlot.server import settings
from sandlot.server.host import private_folder
from sandlot.server.settings import Settings
from sandlot.server.storage import backends
from sandlot.system import linux, nvidia

_RAY_VARIABLES = {
    # Sandboxes descend from the actor, and would inherit these two.
    "RAY_worker_niceness": "0",
    "RAY_worker_oom_score_adjustment": "0",
    "RAY_memory_monitor_refresh_ms": "0",  # the keeper watches memory; Ray would kill the actor
    "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",  # it would wait for the actor, which never leaves
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
_OBJECT_STORE_BYTES = 80 << 20  # the least that Ray takes; nothing is put there
_POLL_SECONDS = 0.2
_LEAVING_SECONDS = 30
_FIRST_ATTEMPTS = 3  # Ray gives its agents 15 s to start, which a busy machine can miss


def _ray_start(config: Settings, more: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The command line and its variables."""
    with backends.needing_the_extra("ray_address"):
        from sandlot.cluster.ray_api import RESOURCE, START, VARIABLES

    options = {
        "address": config.ray_address,
        "num-cpus": len(os.sched_getaffinity(0)),
        "num-gpus": len(nvidia.find(config.cdi_folders).gpus),
        "memory": linux.meminfo_bytes("MemTotal"),
        "object-store-memory": _OBJECT_STORE_BYTES,
        "resources": json.dumps({RESOURCE: config.max_sandboxes}),
    }
    argv = [*START, *(f"--{name}={value}" for name, value in options.items()), *more]
    return argv, {**VARIABLES, **_RAY_VARIABLES, **os.environ}


def _actor_is_running(own: Home) -> bool:
    return own.server_pid() is not None


def join(ray_options: Sequence[str], progress: Progress) -> None:
    """Returns after a signal. Whenever Ray stops here, the sandboxes end and the machine rejoins."""
    home = Home()
    settings.check_cluster(config := settings.load(home.config, os.environ), "blob_url")
    if config.ray_address == "auto":
        raise InvalidSetting("to join, ray_address must be the HOST:PORT of Ray's head")
    private_folder(home.folder)
    (argv, env), own = _ray_start(config, ray_options), Home(private_folder(home.member))
    if _actor_is_running(own):
        raise HostNotReady(f"a node is already running in {home.folder}")
    leaving, has_joined, attempts = threading.Event(), False, 0
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: leaving.set())
    while not leaving.is_set():
        progress(f"Joining the cluster at {config.ray_address}. The node's log is {own.log}")
        with subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, process_group=0) as ray:
            while ray.poll() is None and not leaving.wait(_POLL_SECONDS):
                has_joined = has_joined or _actor_is_running(own)
            ray.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                ray.wait(_LEAVING_SECONDS)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(ray.pid, signal.SIGKILL)
        if actor := own.server_pid():
            with contextlib.suppress(ProcessLookupError):
                os.kill(actor, signal.SIGKILL)
        asyncio.run(end_all(own.node, EndReason.NODE_LOST))
        if (attempts := attempts + 1) >= _FIRST_ATTEMPTS and not (has_joined or leaving.is_set()):
            raise HostNotReady("Ray has stopped before this machine became a node", "see above")
        time.sleep(_POLL_SECONDS)
