"""The routes of networks."""

from __future__ import annotations

from typing import Any

from sandlot.doors.docker import networks, views
from sandlot.doors.docker.bodies import Body, Endpoint
from sandlot.doors.docker.errors import ignored, refuse
from sandlot.doors.docker.records import Container, Network
from sandlot.doors.docker.routing import Request, Router
from sandlot.doors.docker.wire import Reply, json_reply
from sandlot.model.access.team import Scope
from sandlot.model.checks import check_text
from sandlot.model.errors import Conflict, Forbidden, InvalidRequest

router = Router()


class NewNetwork(Body):
    Name: str = ""
    Driver: str = ""
    Internal: bool = False
    Attachable: bool = False
    CheckDuplicate: bool = True
    EnableIPv4: bool = True
    Labels: dict[str, str] = {}
    IPAM: dict[str, Any] = {}


class Connection(Body):
    Container: str = ""
    EndpointConfig: Endpoint = Endpoint()


def _members(network: Network, containers: list[Container]) -> list[Container]:
    return [
        each
        for each in containers
        if each.is_active and network.id in (place.network_id for place in each.networks.values())
    ]


def _view(network: Network, members: list[Container]) -> views.Json:
    def member(each: Container) -> views.Json:
        address = views.address(each, network.name)
        places = {"IPv4Address": address and f"{address}/32", "IPv6Address": "", "MacAddress": ""}
        return {"Name": each.name, "EndpointID": each.id, **places}

    return {
        "Name": network.name,
        "Id": network.id,
        "Created": views.moment(network.created_at),
        "Scope": "local",
        "Driver": network.driver,
        "EnableIPv6": False,
        "IPAM": {"Driver": "default", "Options": None, "Config": []},
        "Internal": network.internal,
        "Attachable": network.attachable,
        "Ingress": False,
        "Containers": {each.id: member(each) for each in members},
        "Options": {},
        "Labels": network.labels,
    }


@router.route("GET /networks/?")
async def listing(request: Request) -> Reply:
    filters = request.filters("name", "id", "label", "driver", "scope", "type", "dangling")
    own = await request.records.all(request.caller, Network)
    asks_use = filters.values("dangling")
    containers = await request.records.all(request.caller, Container) if asks_use else []
    return json_reply(
        [
            _view(each, [])
            for each in (*networks.predefined(request.caller), *own)
            if filters.named(each.name)
            and filters.passes("id", each.id.startswith)
            and filters.labelled(each.labels)
            and filters.among("driver", each.driver)
            and filters.among("scope", "local")
            and filters.among("type", "builtin" if networks.is_predefined(each.name) else "custom")
            and filters.flag("dangling", each in own and not _members(each, containers))
        ]
    )


@router.route("GET /networks/{}")
async def inspect(request: Request) -> Reply:
    network = await networks.find(request.records, request.caller, request.name)
    containers = await request.records.all(request.caller, Container)
    return json_reply(_view(network, _members(network, containers)))


@router.route("POST /networks/create", Scope.MANAGE)
async def create(request: Request) -> Reply:
    body = await request.body(NewNetwork)
    check_text("a network's name", body.Name, 255)
    if networks.is_predefined(body.Name) or body.Name == "default":
        raise Forbidden(f"{body.Name} is a pre-defined network and cannot be created")
    if body.Driver not in ("", "bridge"):
        raise refuse(f"the network driver {body.Driver}", "it has only bridge")
    warnings = [ignored(name, "a network has no such setting") for name in body.unknown()]
    if body.IPAM.get("Config"):
        warnings.append(ignored("IPAM", "containers find each other by name"))
    network = Network(
        name=body.Name,
        project_id=request.caller.project_id,
        internal=body.Internal,
        attachable=body.Attachable,
        labels=body.Labels,
    )
    await request.records.save(request.caller, network, [network.event("create")], is_new=True)
    return json_reply({"Id": network.id, "Warning": "; ".join(warnings)}, 201)


@router.route("POST /networks/{}/connect", Scope.MANAGE)
async def connect(request: Request) -> Reply:
    body, caller = await request.body(Connection), request.caller
    network = await networks.find(request.records, caller, request.name)
    place = networks.attachment(network, body.EndpointConfig, warnings := list[str]())
    if warnings:  # this reply has no place for them
        raise InvalidRequest(warnings[0].replace("ignores", "refuses", 1))
    found = await request.records.find(caller, Container, body.Container)
    async with request.lifecycle.locked(caller, found) as container:
        if network.name in container.networks and container.is_active:
            raise Forbidden(
                f"endpoint with name {container.name} already exists in network {network.name}"
            )
        if networks.NONE in (network.name, *container.networks) and container.networks:
            raise InvalidRequest("a container in the network none can be in no other")
        container.networks[network.name] = place
        await _apply(request, container, network, "connect")
    return Reply(200)


@router.route("POST /networks/{}/disconnect", Scope.MANAGE)
async def disconnect(request: Request) -> Reply:
    body, caller = await request.body(Connection), request.caller
    network = await networks.find(request.records, caller, request.name)
    found = await request.records.find(caller, Container, body.Container)
    async with request.lifecycle.locked(caller, found) as container:
        if not container.networks.pop(network.name, None):
            raise Conflict(f"container {container.id} is not connected to network {network.name}")
        await _apply(request, container, network, "disconnect")
    return Reply(200)


async def _apply(request: Request, container: Container, network: Network, action: str) -> None:
    await request.engine.sandboxes.set_network(request.caller, container)
    events = [network.event(action, container=container.id)]
    await request.records.save(request.caller, container, events)


@router.route("DELETE /networks/{}", Scope.MANAGE)
async def remove(request: Request) -> Reply:
    network = await networks.find(request.records, request.caller, request.name)
    if networks.is_predefined(network.name):
        raise Forbidden(f"{network.name} is a pre-defined network and cannot be removed")
    if _members(network, await request.records.all(request.caller, Container)):
        raise Forbidden(f"network {network.name} id {network.id} has active endpoints")
    await request.records.delete(request.caller, network, network.event("destroy"))
    return Reply()


@router.route("POST /networks/prune", Scope.MANAGE)
async def prune(request: Request) -> Reply:
    filters, removed = request.filters("label", "label!", "until"), []
    containers = await request.records.all(request.caller, Container)
    for each in await request.records.all(request.caller, Network):
        is_chosen = filters.labelled(each.labels) and filters.old_enough(each.created_at)
        if is_chosen and not _members(each, containers):
            await request.records.delete(request.caller, each, each.event("destroy"))
            removed.append(each.name)
    return json_reply({"NetworksDeleted": removed or None})
