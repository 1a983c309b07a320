"""What a server would find on this machine. It starts and fetches nothing."""

from __future__ import annotations

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from sandlot.home import Home, cache_folder
from sandlot.images import base
from sandlot.model.errors import HostNotReady
from sandlot.model.status import RuntimeStatus
from sandlot.runtimes import registry, wall
from sandlot.server import settings
from sandlot.server.host import runtime_sources
from sandlot.system import cgroups, nvidia

_PROBE = """
import os, sys
from sandlot.system import linux
try:
    rootless = linux.enter_namespaces()
    if os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    linux.mount("proc", "/proc", "proc", linux.MS_NOSUID_NODEV_NOEXEC)
except OSError as error:
    sys.exit(error.strerror)
print(rootless)
"""


@dataclass(frozen=True)
class Diagnosis:
    rootless: bool
    uid_per_sandbox: bool
    cgroup_version: int
    cgroup_controllers: list[str]
    runtimes: dict[str, RuntimeStatus]
    base_is_built: bool
    warnings: list[str]


def _sysctl(name: str, root: Path) -> str | None:
    try:
        return (root / name).read_text().strip()
    except OSError:
        return None


def namespaces_remedy(sysctls: Path = Path("/proc/sys")) -> str:
    if _sysctl("kernel/apparmor_restrict_unprivileged_userns", sysctls) == "1":
        profile = (
            f'profile sandlot "{os.path.realpath(sys.executable)}" flags=(unconfined) {{ userns, }}'
        )
        return (
            "AppArmor restricts user namespaces, as on Ubuntu 24.04. As root, write "
            f"`abi <abi/4.0>, {profile}` to /etc/apparmor.d/sandlot, then run "
            "`apparmor_parser -r /etc/apparmor.d/sandlot`. That allows them to every program of this Python."
        )
    if _sysctl("kernel/unprivileged_userns_clone", sysctls) == "0":
        return "as root: sysctl -w kernel.unprivileged_userns_clone=1"
    if _sysctl("user/max_user_namespaces", sysctls) == "0":
        return "as root: sysctl -w user.max_user_namespaces=15000"
    return "in a container, allow user namespaces and an unmasked /proc, or run it privileged"


def examine(home: Home) -> Diagnosis:
    """Raises what would keep a server from starting."""
    config, cache = settings.load(home.config, os.environ), cache_folder()
    sources = runtime_sources(config, home, nvidia.find(config.cdi_folders))
    runtimes = {name: registry.load(name).probe(sources) for name in registry.NAMES}
    if reason := runtimes[config.default_runtime].reason:
        raise HostNotReady(reason)
    probe = subprocess.run(
        [sys.executable, "-P", "-c", _PROBE], capture_output=True, text=True, check=False
    )
    if probe.returncode:
        raise HostNotReady(
            f"namespaces cannot be made: {probe.stderr.strip()}", namespaces_remedy()
        )
    delegation = cgroups.find("sandlot") if config.cgroups else cgroups.NONE
    image = base.image_to_use(config.base_image, mirror_only=config.mirror_only)
    recipe = "base-*" if image else base.recipe_name()
    return Diagnosis(
        rootless=probe.stdout.strip() == "True",
        uid_per_sandbox=wall.allows_own_ids([home.folder, cache]),
        cgroup_version=delegation.version,
        cgroup_controllers=sorted(delegation.folders),
        runtimes={name: found.status() for name, found in runtimes.items()},
        base_is_built=any(cache.glob(f"templates/{recipe}/manifest.json")),
        warnings=[found.warning for found in runtimes.values() if found.warning],
    )
