"""Sets this machine up to run sandboxes, for a server or as a node of a cluster."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import resource
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import sandlot
from sandlot.cache import Progress
from sandlot.home import Home, cache_folder
from sandlot.images import mirrors, templates
from sandlot.model.errors import HostNotReady, Unsupported
from sandlot.model.network.policy import Mirrors
from sandlot.model.protocols.node import RunState
from sandlot.model.protocols.runtime import Capabilities, Installation, Sources
from sandlot.model.sandboxes.sandbox import DEFAULT_RUNTIME
from sandlot.model.status import NO_SECOND_WALL, RuntimeStatus, ServerStatus
from sandlot.node.admission import Capacity
from sandlot.node.local import LocalNode
from sandlot.node.network.proxy.proxy import EgressSettings
from sandlot.runtimes import registry, wall
from sandlot.server import settings
from sandlot.server.settings import Settings
from sandlot.system import linux, nvidia

log = logging.getLogger("sandlot")


def private_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
    except OSError as error:
        raise HostNotReady(f"{folder} cannot be used as a folder: {error.strerror}") from None
    return folder


def capacity(config: Settings, gpus: int) -> Capacity:
    return Capacity(
        config.max_sandboxes,
        config.overcommit,
        config.min_free_memory_mib,
        config.min_free_disk_mib,
        config.paused_in_memory,
        gpus,
        counts_cpus=bool(config.ray_address),
    )


def runtime_sources(config: Settings, home: Home, driver: nvidia.Driver) -> Sources:
    return Sources(config.model_dump(), cache_folder(), home.node / "parts", len(driver.gpus))


def prepare_process() -> None:
    os.umask(0o022)  # templates need their modes, and the two folders keep others out
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    linux.keep_spare_heap(16 << 20)


class Host:
    def __init__(self, config: Settings, home: Home, volumes: Path | None = None) -> None:
        self._config, self._cache = config, private_folder(cache_folder())
        self._company_proxy = settings.company_proxy(config, os.environ)
        self.built_in = self._cache / "templates"
        places = home.node, self.built_in, home.folder / "templates/versions"
        self.driver = nvidia.find(config.cdi_folders)
        self.node = LocalNode(
            *places,
            capacity(config, len(self.driver.gpus)),
            self._install,
            use_cgroups=config.cgroups,
            volumes=volumes,
            driver=self.driver,
        )
        self._sources = runtime_sources(config, home, self.driver)
        self._capabilities: dict[str, Capabilities] = {}
        self.runtimes: dict[str, RuntimeStatus] = {}  # an installation may correct its probe
        self._risky: Installation | None = None  # one that is for loopback alone
        self._progress: Progress = log.info
        self.node.pools.standby_size = config.pool_size
        self._folders = [home.folder, self._cache, *([volumes] if volumes else [])]

    async def open(
        self, parts: contextlib.AsyncExitStack, exposed: str | None, progress: Progress
    ) -> None:
        """`exposed` is the address beyond loopback at which others will ask for sandboxes."""
        parts.push_async_callback(self.node.close)
        await self.node.open()
        self._uid_per_sandbox = wall.allows_own_ids(self._folders)
        self._progress = progress
        # Sandlot's own runtime builds `base`. Any other is installed at its first use.
        for runtime in dict.fromkeys([DEFAULT_RUNTIME, self._config.default_runtime]):
            await self.node.use_runtime(runtime)
        self._progress = log.info
        for runtime in registry.NAMES:
            found = self._capabilities.get(runtime)
            self.runtimes.pop(runtime, None)  # to list them in the registry's order
            self._note(runtime, found or registry.load(runtime).probe(self._sources))
        self.check_exposure(exposed)
        for warning in self.warnings:
            log.warning(warning)

    async def _install(self, runtime: str) -> Installation:
        async def try_out(path: Path) -> None:
            await self.node.try_runtime(runtime, path, await templates.empty(self.built_in))

        installation = await registry.load(runtime).install(self._sources, try_out, self._progress)
        self._note(runtime, installation.capabilities)
        if reason := installation.capabilities.reason:  # its trial has failed
            raise Unsupported(f"the runtime {runtime} cannot run here: {reason}")
        if installation.exposure_hint:
            self._risky = installation
        return installation

    def _note(self, runtime: str, capabilities: Capabilities) -> None:
        self._capabilities[runtime], self.runtimes[runtime] = capabilities, capabilities.status()

    @property
    def warnings(self) -> list[str]:
        found = [*(each.warning for each in self._capabilities.values()), self.driver.problem]
        return [*filter(None, found)]

    def check_exposure(self, exposed: str | None) -> None:
        if exposed and self._risky:
            why, hint = self._risky.capabilities.warning, self._risky.exposure_hint
            raise HostNotReady(f"refusing to listen on {exposed}, beyond loopback: {why}", hint)

    async def status(self) -> ServerStatus:
        node, has_wall = self.node, self.node.guests.keeper_is_current
        reports = await node.lifecycle.reports()
        return ServerStatus(
            version=sandlot.__version__,
            runtimes=dict(self.runtimes),
            rootless=node.guests.rootless,
            writable_volumes=node.guests.writable_volumes,
            cgroup_version=node.guests.cgroups.version,
            cgroup_controllers=sorted(node.guests.cgroups.folders),
            running=sum(not r.ending and r.run_state != RunState.PAUSED for r in reports),
            pool_ready=sum(pool.ready for pool in node.pools.all),
            pool_size=sum(pool.size for pool in node.pools.all),
            warnings=self.warnings if has_wall else [*self.warnings, NO_SECOND_WALL],
            uid_per_sandbox=has_wall and self._uid_per_sandbox,
        )

    async def start_proxy(self, own_ports: Callable[[], Collection[int]]) -> None:
        config = self._config
        egress = EgressSettings(
            config.egress_private, self._company_proxy, config.max_connections, own_ports
        )
        self.node.egress.start_proxy(egress, await self._find_mirrors(()))

    async def note_base(self, roots: Sequence[Path] = ()) -> None:
        """Reads pip's and npm's default hosts from `base`. `roots` are its files, if not in the cache."""
        self.node.egress.set_mirrors(await self._find_mirrors(roots))

    async def _find_mirrors(self, more_roots: Sequence[Path]) -> Mirrors:
        roots = [*sorted(self.built_in.glob("*/*/root")), *more_roots]
        more_hosts = {str(name): hosts for name, hosts in self._config.presets.items()}
        return await asyncio.to_thread(mirrors.discover, os.environ, roots, more_hosts)
