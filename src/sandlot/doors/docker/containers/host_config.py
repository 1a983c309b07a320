"""Judges a `HostConfig`: what is refused, what is ignored with a warning, and the sizes that it sets."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from sandlot.doors.docker.bodies import Host
from sandlot.doors.docker.errors import ignored, refuse
from sandlot.model.errors import InvalidRequest
from sandlot.model.sandboxes.sandbox import MIB

_NAMESPACES = "a container shares no namespace with the host or another container"
_DEVICES = "a container gets none of the host's devices"
_REFUSED = {
    "Privileged": ("--privileged", "a container gets no rights on the host"),
    "Devices": ("--device", _DEVICES),
    "DeviceCgroupRules": ("--device-cgroup-rule", _DEVICES),
    "PidMode": ("--pid", _NAMESPACES),
    "IpcMode": ("--ipc", _NAMESPACES),
    "UTSMode": ("--uts", _NAMESPACES),
    "UsernsMode": ("--userns", _NAMESPACES),
    "CgroupnsMode": ("--cgroupns", _NAMESPACES),
    "Cgroup": ("Cgroup", _NAMESPACES),
    "CgroupParent": ("--cgroup-parent", "a container's cgroup is Sandlot's own"),
    "VolumesFrom": ("--volumes-from", "mount a named volume in both containers"),
    "Links": ("--link", "put both containers in one network"),
    "VolumeDriver": ("--volume-driver", "it has only the driver local"),
    "ReadonlyRootfs": ("--read-only", "a sandbox's disk is always writable"),
}
_WALL = "the sandbox's wall is the same for every container"
_DNS = "the proxy looks up all names"
_IGNORED = {
    "CapAdd": "root has the sandbox's own capabilities, and none on the host",
    "CapDrop": "root keeps the sandbox's own capabilities, and has none on the host",
    "SecurityOpt": _WALL,
    "MaskedPaths": _WALL,
    "ReadonlyPaths": _WALL,
    "Dns": _DNS,
    "DnsOptions": _DNS,
    "DnsSearch": _DNS,
    "MemorySwap": "a sandbox has no swap",
    "MemorySwappiness": "a sandbox has no swap",
}
# These values ask for what every sandbox has anyway.
_USUAL: Mapping[str, tuple[object, ...]] = {
    "IpcMode": ("private", "shareable"),
    "CgroupnsMode": ("private",),
    "VolumeDriver": ("local",),
    "Isolation": ("default",),
    "MemorySwappiness": (-1,),
    "Init": (True,),
}
_CLIENTS_OWN = ("ContainerIDFile",)
_RESTART_POLICIES = ("", "no", "always", "unless-stopped", "on-failure")
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?) ?([kmgt]?)i?b?", re.IGNORECASE)
_LEAST_MEMORY_MIB, _LEAST_PROCESSES, _DEFAULT_CPU_PERIOD = 64, 16, 100_000


def size_mib(text: str) -> int:
    if not (found := _SIZE.fullmatch(text)):
        raise InvalidRequest(f"{text!r} is not a size, such as 64m")
    unit = 1 << 10 * " kmgt".index(found[2].lower() or " ")
    return math.ceil(float(found[1]) * unit / MIB)


def check_restarts(host: Host) -> None:
    if (name := host.RestartPolicy.Name) not in _RESTART_POLICIES:
        raise InvalidRequest(f"invalid restart policy: unknown policy {name!r}")
    if host.AutoRemove and name not in ("", "no"):
        raise InvalidRequest("can't create 'AutoRemove' container with restart policy")


def check(host: Host) -> list[str]:
    """Returns the warnings."""
    asked: dict[str, Any] = {
        name: value
        for name, value in host.unknown().items()
        if value not in _USUAL.get(name, ()) and name not in _CLIENTS_OWN
    }
    for name, (flag, why) in _REFUSED.items():
        if name in asked:
            raise refuse(f"{flag} ({name})", why)
    if host.NetworkMode.startswith("container:"):
        raise refuse("--network container: (NetworkMode)", _NAMESPACES)
    check_restarts(host)
    warnings = [ignored(name, _IGNORED.get(name, "it has no such setting")) for name in asked]
    if host.LogConfig.Type not in ("", "json-file", "local") or host.LogConfig.Config:
        warnings.append(ignored("LogConfig", "it keeps each log itself, up to output_limit_mib"))
    if host.StorageOpt.keys() - {"size"}:
        warnings.append(ignored("StorageOpt", "it has only the option size"))
    return warnings


def sizes(host: Host, warnings: list[str]) -> dict[str, Any]:
    """The fields of `Resources` that the client has set."""
    found = {}
    if cpus := host.NanoCpus / 1e9 or max(0, host.CpuQuota) / (
        host.CpuPeriod or _DEFAULT_CPU_PERIOD
    ):
        found["cpus"] = math.ceil(cpus)
        if found["cpus"] != cpus:
            warnings.append(f"Sandlot counts whole CPUs, and gives {found['cpus']} for {cpus:g}")
    for name, asked, least in (
        ("memory_mib", math.ceil(host.Memory / MIB), _LEAST_MEMORY_MIB),
        ("processes", host.PidsLimit or 0, _LEAST_PROCESSES),
    ):
        if asked > 0:
            found[name] = max(asked, least)
        if 0 < asked < least:
            warnings.append(f"Sandlot raises {name} from {asked} to its least, {least}")
    if size := host.StorageOpt.get("size"):
        found["disk_mib"] = size_mib(size)
    for request in host.DeviceRequests:
        if request.DeviceIDs or not any("gpu" in each for each in request.Capabilities):
            raise refuse("a device by its id (DeviceRequests)", "ask for a number of GPUs")
        if request.Count < 1:
            raise refuse("--gpus all", "ask for a number of GPUs")
        found["gpus"] = found.get("gpus", 0) + request.Count
    return found
