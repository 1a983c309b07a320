"""Formats containers and times as Docker's API shows them."""

from __future__ import annotations

import time
from typing import Any

from sandlot.doors.docker import networks
from sandlot.doors.docker.images import image_id
from sandlot.doors.docker.records import Attachment, Container, Health, Mounted, Status
from sandlot.model import codec
from sandlot.model.network.addresses import address_of

Json = dict[str, Any]
_NEVER = "0001-01-01T00:00:00Z"
_UNITS = ("week", 7 * 86400, 2), ("day", 86400, 2), ("hour", 3600, 2), ("minute", 60, 2)


def moment(at: float | None) -> str:
    return codec.moment(at).strftime("%Y-%m-%dT%H:%M:%S.%f000Z") if at else _NEVER


def _since(at: float | None) -> str:
    seconds = time.time() - (at or 0)
    for unit, length, least in (*_UNITS, ("second", 1, 2)):
        if seconds >= least * length:
            return f"{int(seconds // length)} {unit}s"
    return "1 second" if seconds >= 1 else "Less than a second"


def health_of(container: Container) -> str:
    return container.health.status if container.health else "none"


def _status_line(container: Container) -> str:
    if not container.runs:
        return "Created"
    run = container.runs[-1]
    if not container.run:
        return f"{container.status.title()} ({container.exit_code}) {_since(run.ended_at)} ago"
    note = {"none": "", "starting": " (health: starting)"}.get(health := health_of(container))
    if container.status == Status.PAUSED:
        note = " (Paused)"
    return f"Up {_since(run.started_at)}{f' ({health})' if note is None else note}"


def _mount(mount: Mounted) -> Json:
    volume = {"Name": mount.source, "Driver": "local"} if mount.type == "volume" else {}
    return {
        "Type": mount.type,
        **volume,
        "Source": mount.source if mount.type == "bind" else "",
        "Destination": mount.path,
        "Mode": "ro" if mount.read_only else "rw",
        "RW": not mount.read_only,
        "Propagation": "rprivate" if mount.type == "bind" else "",
    }


def address(container: Container, network: str) -> str:
    """Only its peers reach a container at this address."""
    if not (container.run and container.sandbox_id) or networks.is_predefined(network):
        return ""
    return str(address_of(container.sandbox_id))


def _endpoints(container: Container) -> Json:
    def endpoint(name: str, place: Attachment) -> Json:
        own = address(container, name)
        names = None if networks.is_predefined(name) else networks.names_in(container, place)
        return {
            "NetworkID": place.network_id,
            "EndpointID": container.id,
            "Aliases": place.aliases or None,
            "DNSNames": names,
            "IPAddress": own,
            "IPPrefixLen": 32 if own else 0,
            **dict.fromkeys(("Gateway", "IPv6Gateway", "GlobalIPv6Address", "MacAddress"), ""),
            **dict.fromkeys(("IPAMConfig", "Links", "DriverOpts")),
            "GlobalIPv6PrefixLen": 0,
        }

    return {name: endpoint(name, place) for name, place in container.networks.items()}


def _ports(container: Container) -> dict[str, list[Json] | None]:
    found: dict[str, list[Json] | None] = {}
    if container.run:
        found = dict.fromkeys(container.config.ExposedPorts)
        for each in container.ports:
            binding = {"HostIp": each.address, "HostPort": str(each.host_port)}
            key = f"{each.port}/tcp"
            found[key] = [*(found.get(key) or ()), binding]
    return found


def _listed_ports(container: Container) -> list[Json]:
    listed = []
    for key, bindings in _ports(container).items():
        port, _, protocol = key.partition("/")
        if port.isascii() and port.isdigit() and len(port) <= 5:
            outside = [
                {"IP": b["HostIp"], "PublicPort": int(b["HostPort"])} for b in bindings or ()
            ]
            listed += [{"PrivatePort": int(port), "Type": protocol, **o} for o in outside or [{}]]
    return listed


def summary(container: Container) -> Json:
    return {
        "Id": container.id,
        "Names": [f"/{container.name}"],
        "Image": container.config.Image,
        "ImageID": image_id(container.version),
        "Command": " ".join(f"'{word}'" if " " in word else word for word in container.argv),
        "Created": int(container.created_at),
        "Ports": _listed_ports(container),
        "Labels": container.config.Labels,
        "State": container.status,
        "Status": _status_line(container),
        "HostConfig": {"NetworkMode": container.host.NetworkMode},
        "NetworkSettings": {"Networks": _endpoints(container)},
        "Mounts": [_mount(mount) for mount in container.mounts],
    }


def _health(health: Health) -> Json:
    log = [
        {
            "Start": moment(probe.started_at),
            "End": moment(probe.ended_at),
            "ExitCode": probe.exit_code,
            "Output": probe.output,
        }
        for probe in health.log
    ]
    return {"Status": health.status, "FailingStreak": health.failing_streak, "Log": log}


def _state(container: Container) -> Json:
    last = container.runs[-1] if container.runs else None
    ended_at = next((run.ended_at for run in reversed(container.runs) if run.ended_at), None)
    return {
        "Status": container.status,
        "Running": container.is_active,
        "Paused": container.status == Status.PAUSED,
        "Restarting": container.status == Status.RESTARTING,
        "OOMKilled": container.out_of_memory,
        "Dead": False,
        "Pid": 0,  # its processes are none of the host's, and a client might signal the number
        "ExitCode": container.exit_code,
        "Error": container.error,
        "StartedAt": moment(last.started_at if last else None),
        "FinishedAt": moment(ended_at),
        **({"Health": _health(container.health)} if container.health else {}),
    }


def details(container: Container) -> Json:
    config = container.config.model_dump()
    if not config["Healthcheck"]:
        del config["Healthcheck"]
    return {
        "Id": container.id,
        "Created": moment(container.created_at),
        "Path": container.argv[0],
        "Args": container.argv[1:],
        "State": _state(container),
        "Image": image_id(container.version),
        "Name": f"/{container.name}",
        "RestartCount": container.restart_count,
        "Driver": "sandlot",
        "Platform": "linux",
        "ExecIDs": None,
        "GraphDriver": {"Name": "sandlot", "Data": {"SandboxID": container.sandbox_id or ""}},
        "HostConfig": container.host.model_dump(),
        "Mounts": [_mount(mount) for mount in container.mounts],
        "Config": config,
        "NetworkSettings": {
            "SandboxID": container.sandbox_id or "",
            "Ports": _ports(container),
            "Networks": _endpoints(container),
            **dict.fromkeys(("IPAddress", "Gateway", "MacAddress"), ""),
        },
    }
