"""Presents groups of peers as Docker's networks."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from sandlot.doors.docker.bodies import Endpoint
from sandlot.doors.docker.errors import ignored, refuse
from sandlot.doors.docker.records import Attachment, Container, Network, Records
from sandlot.model.access.team import Caller
from sandlot.model.errors import NotFound
from sandlot.model.network import policy

BRIDGE, HOST, NONE = "bridge", "host", "none"
_DRIVERS = {BRIDGE: "bridge", HOST: "host", NONE: "null"}


def predefined(caller: Caller) -> list[Network]:
    return [
        Network(
            id=hashlib.sha256(name.encode()).hexdigest(),
            name=name,
            project_id=caller.project_id,
            created_at=0,
            driver=driver,
        )
        for name, driver in _DRIVERS.items()
    ]


def is_predefined(name: str) -> bool:
    return name in _DRIVERS


async def find(records: Records, caller: Caller, text: str) -> Network:
    for network in predefined(caller):
        if text in (network.name, network.id, network.id[:12]):
            return network
    try:
        return await records.find(caller, Network, text)
    except NotFound:
        raise NotFound(f"network {text} not found") from None


def attachment(network: Network, endpoint: Endpoint, warnings: list[str]) -> Attachment:
    if network.name == HOST:
        raise refuse("the network host", "a container never shares the host's namespaces")
    if "IPAMConfig" in (unknown := endpoint.unknown()):
        raise refuse("a fixed IP address", "containers find each other by name")
    warnings += [
        ignored(f"{name} of the network {network.name}", "it has none") for name in unknown
    ]
    is_closed = network.internal or network.name == NONE
    return Attachment(network_id=network.id, internal=is_closed, aliases=endpoint.Aliases)


def names_in(container: Container, place: Attachment) -> list[str]:
    names = container.name, *place.aliases, container.id[:12], container.config.Hostname
    return list(dict.fromkeys(names))


def policy_of(container: Container, internet: Sequence[str]) -> policy.Network:
    """As in Docker, the default network gives no names."""
    places = container.networks
    peers = {
        f"docker-{place.network_id[:12]}": [
            name for name in names_in(container, place) if isinstance(policy.as_host(name), str)
        ]
        for name, place in places.items()
        if not is_predefined(name)
    }
    is_open = any(not place.internal for place in places.values())
    return policy.Network(list(internet) if is_open else [], peers=peers or None)
