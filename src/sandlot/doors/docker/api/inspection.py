"""The routes that list and describe containers: their state, use of resources, processes and changes."""

from __future__ import annotations

import asyncio
import contextlib
import posixpath
import time
from collections.abc import AsyncGenerator, Callable

from sandlot.control.files.files import AuditedFiles
from sandlot.doors.docker import images, views
from sandlot.doors.docker.containers.lifecycle import not_running
from sandlot.doors.docker.errors import refuse
from sandlot.doors.docker.filters import Filters
from sandlot.doors.docker.records import Container, Status
from sandlot.doors.docker.routing import Request, Router
from sandlot.doors.docker.wire import Reply, Response, Streamed, json_line, json_reply
from sandlot.model.access.team import Scope
from sandlot.model.errors import Conflict, FileError, InvalidRequest, NotFound, TooLarge
from sandlot.model.sandboxes.files import printable
from sandlot.model.sandboxes.sandbox import MIB

router = Router()

_FILTERS = (
    *("id", "name", "label", "status", "exited", "health"),
    *("ancestor", "network", "volume", "before", "since"),
)
_STATS_SECONDS = 1.0
_MAX_PROCESSES, _MAX_COMMAND_BYTES = 1000, 4096
_MODIFIED, _ADDED, _DELETED = range(3)


async def _test_of(request: Request, filters: Filters) -> Callable[[Container], bool]:
    versions = set()
    for name in filters.values("ancestor"):
        with contextlib.suppress(NotFound):
            versions.add((await images.find(request.control, request.caller, name)).version)
    for status in set(filters.values("status")) - {*Status, "dead"}:
        raise InvalidRequest(f"invalid filter 'status={status}'")
    times = {
        text: (await request.records.find(request.caller, Container, text)).created_at
        for text in (*filters.values("before"), *filters.values("since"))
    }

    def test(each: Container) -> bool:
        ids = [place.network_id for place in each.networks.values()]
        return (
            filters.labelled(each.config.Labels)
            and filters.passes("id", each.id.startswith)
            and filters.named(each.name, f"/{each.name}")
            and filters.among("status", each.status)
            and filters.among("exited", *[str(each.exit_code)] * (each.status == Status.EXITED))
            and filters.among("health", views.health_of(each))
            and filters.passes("ancestor", lambda _: each.version in versions)
            and filters.among("network", *each.networks, *ids, *(id[:12] for id in ids))
            and filters.among("volume", *(x for m in each.mounts for x in (m.source, m.path)))
            and filters.passes("before", lambda text: each.created_at < times[text])
            and filters.passes("since", lambda text: each.created_at > times[text])
        )

    return test


@router.route("GET /containers/json", Scope.RUN)
async def listing(request: Request) -> Reply:
    filters, limit = request.filters(*_FILTERS), max(0, request.number("limit") or 0)
    test = await _test_of(request, filters)
    with_stopped = request.flag("all") or limit or filters.values("status")
    found = [
        each
        for each in await request.records.all(request.caller, Container)
        if (each.is_active or with_stopped) and test(each)
    ]
    return json_reply([views.summary(each) for each in found[: limit or None]])


@router.route("GET /containers/{}/json", Scope.RUN)
async def inspect(request: Request) -> Reply:
    return json_reply(views.details(await request.container()))


async def _reading(request: Request, container: Container, before: views.Json) -> views.Json:
    """A container that does not run reads as zeros."""
    used = None
    if container.sandbox_id:
        with contextlib.suppress(Conflict, NotFound):
            used = await request.control.metrics.now(request.caller, container.sandbox_id)
    sizes, now = container.resources, time.time()
    cpu = {
        "cpu_usage": {"total_usage": round(used.cpu_seconds * 1e9) if used else 0},
        "system_cpu_usage": round(now * 1e9) * sizes.cpus % (1 << 64),
        "online_cpus": sizes.cpus,
    }
    return {
        "id": container.id,
        "name": f"/{container.name}",
        "read": views.moment(now),
        "preread": before.get("read", views.moment(None)),
        "cpu_stats": cpu,
        "precpu_stats": before.get("cpu_stats", {"cpu_usage": {"total_usage": 0}}),
        "memory_stats": {
            "usage": used.memory_used_bytes if used else 0,
            "limit": sizes.memory_mib * MIB,
            "stats": {},
        },
        "pids_stats": {"current": used.processes if used else 0, "limit": sizes.processes},
        "blkio_stats": {},
        "networks": {},
    }


@router.route("GET /containers/{}/stats")
async def stats(request: Request) -> Response:
    container = await request.container()
    first = await _reading(request, container, {})

    async def readings() -> AsyncGenerator[bytes]:
        reading, current = first, container
        while current.status != Status.REMOVED:
            yield json_line(reading)
            await asyncio.sleep(_STATS_SECONDS)
            current = await request.records.reload(request.caller, container)
            reading = await _reading(request, current, reading)

    if request.flag("stream", True):
        return Streamed(readings())
    if request.flag("one-shot"):
        return json_reply(first)
    await asyncio.sleep(_STATS_SECONDS)  # the use of CPU is a difference of two readings
    return json_reply(await _reading(request, container, first))


async def _command_line(files: AuditedFiles, pid: str) -> str:
    async with contextlib.aclosing(files.read(f"/proc/{pid}/cmdline")) as pieces:
        data = await anext(pieces, b"")
    return data[:_MAX_COMMAND_BYTES].replace(b"\0", b" ").decode("utf-8", "replace").strip()


@router.route("GET /containers/{}/top", Scope.RUN)
async def top(request: Request) -> Reply:
    container = await request.container()
    if request.text("ps_args") not in ("", "-ef"):
        raise refuse("options for ps", "run ps in the container")
    if container.status != Status.RUNNING or not container.sandbox_id:
        raise not_running(container)
    files, rows = await request.control.files(request.caller, container.sandbox_id, "root"), []
    found = [e for e in await files.entries("/proc") if e.name.isdecimal() and e.name != "1"]
    for entry in sorted(found, key=lambda e: (len(e.name), e.name))[:_MAX_PROCESSES]:
        with contextlib.suppress(FileError):  # it has exited
            rows.append([str(entry.uid), entry.name, await _command_line(files, entry.name)])
    return json_reply({"Titles": ["UID", "PID", "CMD"], "Processes": rows})


@router.route("GET /containers/{}/changes", Scope.RUN, Scope.MANAGE)
async def changes(request: Request) -> Reply:
    """The folders above a changed file count as modified, even if they are new."""
    container = await request.container()
    if not container.sandbox_id:
        return json_reply([])
    async with request.lifecycle.files_awake(request.caller, container) as sandbox_id:
        _, found = await request.control.changes.take(request.caller, sandbox_id, None, "/", None)
    if found.truncated:
        raise TooLarge("too many files have changed to list them all")
    kinds = {}
    for each in found.differences:
        kinds[each.path] = _MODIFIED if each.old and each.new else _ADDED if each.new else _DELETED
        folder = each.path
        while (folder := posixpath.dirname(folder)).strip("/"):
            kinds.setdefault(folder, _MODIFIED)
    return json_reply([{"Path": printable(path), "Kind": kinds[path]} for path in sorted(kinds)])
