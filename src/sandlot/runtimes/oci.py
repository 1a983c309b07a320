"""The parts of an OCI spec that init expects of any runtime."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

from sandlot.model.network.addresses import BOOT_TOKEN, GATEWAY, GUEST
from sandlot.model.protocols.runtime import Bind, BootPlan
from sandlot.model.sandboxes.sandbox import INIT_PORT, Resources
from sandlot.model.sandboxes.volume import MOUNT_POINTS
from sandlot.runtimes.wall import Share

# Where a runtime's program sees a sandbox's folders. Constant, because a restore compares specs.
VIEW = "/run/sandlot"
OPEN_FILES = 65536


def mount(destination: str, kind: str, source: str, *options: str) -> dict[str, Any]:
    return {"destination": destination, "type": kind, "source": source, "options": options}


def init_process(
    runtime: str,
    resources: Resources,
    binds: Sequence[Bind],
    capabilities: Sequence[str],
    limits: Mapping[str, int],
) -> dict[str, Any]:
    arguments = GUEST, INIT_PORT, GATEWAY, resources.cpus, len(binds)
    names = [f"CAP_{name}" for name in capabilities]
    return {
        "args": ["/dev/.sandlot/bin/init", *map(str, arguments)],
        "env": [f"TOKEN={BOOT_TOKEN}", f"RUNTIME={runtime}"],
        "cwd": "/",
        "user": {"uid": 0, "gid": 0},
        "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), names),
        "rlimits": [{"type": kind, "soft": n, "hard": n} for kind, n in limits.items()],
    }


def _place(number: int, bind: Bind) -> str:
    return f"{VIEW}/volume-{number}" + "/file" * bind.is_file


def shared_mounts(
    resources: Resources, binds: Sequence[Bind], *, only_folders: bool = False
) -> list[dict[str, Any]]:
    """Shared memory, init's own folder, and the volumes.

    With `only_folders`, a file comes in a folder of its own, to fit the template's mount points.
    """

    def volume(number: int, bind: Bind) -> dict[str, Any]:
        source, kind = _place(number, bind), "bind"
        if bind.is_file and only_folders:
            source, kind = posixpath.dirname(source), "rbind"
        access = "ro" if bind.read_only else "rw"
        return mount(f"/{MOUNT_POINTS}/{number}", "bind", source, kind, access)

    return [
        mount("/dev/shm", "tmpfs", "shm", f"size={resources.memory_mib // 2}m", "mode=1777"),
        mount("/dev/.sandlot/bin", "bind", f"{VIEW}/tools", "bind", "ro"),
        *(volume(number, bind) for number, bind in enumerate(binds)),
    ]


def shares(plan: BootPlan) -> list[Share]:
    """The host's files that those mounts, the root and the devices come from."""
    return [
        Share(plan.root, f"{VIEW}/root"),
        Share(plan.tools, f"{VIEW}/tools"),
        *(Share(source, path, mapped=False) for path, source in plan.devices.items()),
        *(
            Share(bind.source, _place(number, bind), not bind.read_only, from_host=bind.from_host)
            for number, bind in enumerate(plan.binds)
        ),
    ]
