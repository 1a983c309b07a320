"""The routes of volumes."""

from __future__ import annotations

import contextlib
import re
import secrets

from sandlot.doors.docker import views
from sandlot.doors.docker.bodies import Body
from sandlot.doors.docker.errors import refuse
from sandlot.doors.docker.records import Container, Volume
from sandlot.doors.docker.routing import Request, Router
from sandlot.doors.docker.volumes import own_name
from sandlot.doors.docker.wire import Reply, json_reply
from sandlot.model.access.team import Scope
from sandlot.model.errors import Conflict, NotFound

router = Router()


class NewVolume(Body):
    Name: str = ""
    Driver: str = ""
    Labels: dict[str, str] = {}


def _view(volume: Volume) -> views.Json:
    return {
        "Name": volume.name,
        "Driver": "local",
        "Mountpoint": "",
        "CreatedAt": views.moment(volume.created_at),
        "Labels": volume.labels or None,
        "Scope": "local",
        "Options": None,
    }


async def _users(request: Request) -> dict[str, str]:
    """For each volume that is in use, a container that has it."""
    containers = await request.records.all(request.caller, Container)
    return {m.source: each.id for each in containers for m in each.mounts if m.type == "volume"}


@router.route("GET /volumes")
async def listing(request: Request) -> Reply:
    filters = request.filters("name", "label", "driver", "dangling")
    used = await _users(request) if filters.values("dangling") else {}
    found = [
        _view(each)
        for each in await request.engine.volumes.all(request.caller)
        if filters.named(each.name)
        and filters.labelled(each.labels)
        and filters.among("driver", "local")
        and filters.flag("dangling", each.name not in used)
    ]
    return json_reply({"Volumes": found, "Warnings": None})


@router.route("GET /volumes/{}")
async def inspect(request: Request) -> Reply:
    return json_reply(_view(await request.engine.volumes.find(request.caller, request.name)))


@router.route("POST /volumes/create", Scope.CONFIGURE)
async def create(request: Request) -> Reply:
    body = await request.body(NewVolume)
    if body.Driver not in ("", "local"):
        raise refuse(f"the volume driver {body.Driver}", "it has only local")
    if others := body.unknown():
        raise refuse(f"a volume's {min(others)}", "a volume is a folder in the server's home")
    name = body.Name or secrets.token_hex(32)
    volume = await request.engine.volumes.ensure(request.caller, name, body.Labels)
    return json_reply(_view(volume), 201)


@router.route("DELETE /volumes/{}", Scope.CONFIGURE)
async def remove(request: Request) -> Reply:
    with contextlib.suppress(*[NotFound] * request.flag("force")):
        volume = await request.engine.volumes.find(request.caller, request.name)
        if user := (await _users(request)).get(volume.name):
            raise Conflict(f"remove {volume.name}: volume is in use - [{user}]")
        await request.engine.volumes.remove(request.caller, volume.name)
    return Reply()


@router.route("POST /volumes/prune", Scope.CONFIGURE)
async def prune(request: Request) -> Reply:
    """Leaves the volumes that were not made through this door, and without `all` the named ones."""
    filters, caller = request.filters("label", "label!", "all"), request.caller
    takes_named = bool(filters.values("all")) and filters.flag("all", True)
    used, removed, freed = await _users(request), [], 0
    for each in await request.records.all(caller, Volume):
        is_chosen = takes_named or re.fullmatch("[0-9a-f]{64}", each.name)
        if is_chosen and each.name not in used and filters.labelled(each.labels):
            with contextlib.suppress(Conflict, NotFound):  # a sandbox has it
                info = await request.control.volumes.get(caller, own_name(each.name))
                await request.engine.volumes.remove(caller, each.name)
                removed.append(each.name)
                freed += info.used_bytes or 0
    return json_reply({"VolumesDeleted": removed, "SpaceReclaimed": freed})
