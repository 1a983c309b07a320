"""The routes by which clients learn what they are talking to."""

from __future__ import annotations

import json
import os
import platform
import time

import sandlot
from sandlot.doors.docker import views
from sandlot.doors.docker.records import Container, Status
from sandlot.doors.docker.routing import Request, Router
from sandlot.doors.docker.wire import API_VERSION, MIN_API_VERSION, Reply, json_reply
from sandlot.model.templates.platforms import ARCHITECTURE

router = Router()

# Clients choose their features by the engine's version. This is the release that has API_VERSION.
_VERSION = "27.5.1"
# A bind leaves out what is mounted below it, so a read-only one is so throughout ("rro").
# Inspect shares no folder with a runtime that does not say that.
_FEATURES = {"org.opencontainers.runtime-spec.features": json.dumps({"mountOptions": ["rro"]})}


@router.route("HEAD /_ping")
@router.route("GET /_ping")
async def ping(request: Request) -> Reply:
    return Reply(200, b"OK", "text/plain", {"Builder-Version": "1", "Swarm": "inactive"})


@router.route("GET /version")
async def version(request: Request) -> Reply:
    facts = {
        "ApiVersion": API_VERSION,
        "MinAPIVersion": MIN_API_VERSION,
        "Os": "linux",
        "Arch": ARCHITECTURE,
        "KernelVersion": platform.release(),
        **dict.fromkeys(("GitCommit", "GoVersion"), ""),
    }
    components = [
        {"Name": "Engine", "Version": _VERSION, "Details": {**facts, "Experimental": "false"}},
        {"Name": "Sandlot", "Version": sandlot.__version__},
    ]
    name = {"Name": f"Sandlot {sandlot.__version__}"}
    return json_reply({"Platform": name, "Version": _VERSION, "Components": components, **facts})


@router.route("GET /info")
async def info(request: Request) -> Reply:
    settings = request.engine.settings
    states = [each.status for each in await request.records.all(request.caller, Container)]
    running, paused = states.count(Status.RUNNING), states.count(Status.PAUSED)
    return json_reply(
        {
            "ID": "sandlot",
            "Name": "sandlot",
            "ServerVersion": _VERSION,
            "OperatingSystem": f"Sandlot {sandlot.__version__}",
            "OSType": "linux",
            "KernelVersion": platform.release(),
            "Architecture": platform.machine(),
            "NCPU": len(os.sched_getaffinity(0)),
            "MemTotal": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
            "SystemTime": views.moment(time.time()),
            "Containers": len(states),
            "ContainersRunning": running,
            "ContainersPaused": paused,
            "ContainersStopped": len(states) - running - paused,
            "Images": len(await request.control.templates.images(request.caller)),
            "Driver": "sandlot",
            "LoggingDriver": "json-file",
            "Plugins": {"Volume": ["local"], "Network": ["bridge", "null"], "Log": ["json-file"]},
            **dict.fromkeys(("MemoryLimit", "CpuCfsPeriod", "CpuCfsQuota", "PidsLimit"), True),
            "Runtimes": {name: {"status": _FEATURES} for name in settings.runtimes},
            "DefaultRuntime": settings.runtime or settings.default_runtime,
            "IndexServerAddress": "https://index.docker.io/v1/",
            "Swarm": {"LocalNodeState": "inactive"},
            "LiveRestoreEnabled": True,
            "ExperimentalBuild": False,
            # It tells clients that a container's root is the server's user in a bind.
            "SecurityOptions": ["name=rootless"] if os.geteuid() else [],
        }
    )


@router.route("POST /auth")
async def log_in(request: Request) -> Reply:
    """The client stores the login, and sends it with each pull."""
    return json_reply({"Status": "Login saved. Sandlot checks it at the first pull."})
