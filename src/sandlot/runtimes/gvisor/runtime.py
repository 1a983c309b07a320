"""The `Runtime` on gVisor."""

from __future__ import annotations

import functools
import platform
from pathlib import Path
from typing import TYPE_CHECKING

from sandlot import cache
from sandlot.model.errors import HostNotReady
from sandlot.model.protocols.runtime import (
    Allocation,
    BootPlan,
    Capabilities,
    Installation,
    Sources,
    TryOut,
)
from sandlot.model.sandboxes.sandbox import Resources
from sandlot.runtimes import wall
from sandlot.runtimes.gvisor import cpus, nvproxy
from sandlot.runtimes.gvisor.runsc import CREATE, RESTORE, RUN, Runsc
from sandlot.runtimes.gvisor.sentry import Sentry
from sandlot.system.children import Children

if TYPE_CHECKING:
    from sandlot.runtimes.gvisor.install import Binary

_capabilities = functools.partial(
    Capabilities, "gVisor, a kernel per sandbox", memory_snapshots=True
)


def _of_binary(found: Binary, sources: Sources) -> Capabilities:
    gpus = sources.gpus if sources.gpus and nvproxy.knows_driver(found.path) else 0
    return _capabilities(version=found.version, warning=found.warning, gpus=gpus)


class Gvisor:
    shares_host_kernel, has_standby, needs_tap = False, True, False

    def probe(self, sources: Sources) -> Capabilities:
        from sandlot.runtimes.gvisor import install  # slow to import, and the keeper needs none

        if (machine := platform.machine()) not in ("x86_64", "aarch64"):
            return _capabilities(reason=f"gVisor runs on x86-64 and arm64, and this is {machine}")
        options = install.Options.of(sources.settings)
        try:
            for program in wall.PROGRAMS:
                wall.find_program(program)
            found = install.find(options, sources.cache, sources.pinned)
        except HostNotReady as error:
            return _capabilities(reason=str(error))
        if found:
            return _of_binary(found, sources)
        return _capabilities(warning=install.DEBIANS_WARNING if options.mirror_only else None)

    async def install(
        self, sources: Sources, try_out: TryOut, progress: cache.Progress
    ) -> Installation:
        from sandlot.runtimes.gvisor import install

        options = install.Options.of(sources.settings)
        found = await install.obtain(options, sources.cache, sources.pinned, try_out, progress)
        risky = found.warning and not options.allow_outdated_runsc
        return Installation(
            found.path,
            "runsc",
            found.version,
            _of_binary(found, sources),
            [folder for folder in [found.path.parent / "gvisor-bin"] if folder.is_dir()],
            "SANDLOT_ALLOW_OUTDATED_RUNSC=1 accepts the risk" if risky else None,
        )

    def host_tasks(self, resources: Resources) -> int:
        # gVisor needs several for each process, and crashes when it reaches the limit.
        return (resources.cpus + 3) * resources.processes + 256

    @functools.cached_property
    def _children(self) -> Children:
        """Only a keeper may reap all its children, and only a keeper boots."""
        return Children()

    async def boot(self, plan: BootPlan, allocation: Allocation) -> Sentry:
        cache.require_template(Path(plan.root))
        runsc = Runsc(self._children, plan, allocation)
        try:
            await runsc.prepare()
            command = RESTORE if plan.checkpoint else CREATE if plan.standby else RUN
            await runsc.run(command, plan.checkpoint)
            sentry, gofer = runsc.processes()
            if len(allocation.cpus) != len(cpus.for_boot(plan.resources.cpus, allocation)):
                for pid in sentry, gofer:
                    cpus.move_tree(pid, allocation.cpus)
            return Sentry(runsc, sentry)
        except (OSError, ValueError, LookupError, HostNotReady) as error:
            await runsc.wall.close()
            cause = runsc.error_output() or str(error)
            raise HostNotReady(
                f"runsc could not {'restore' if plan.checkpoint else 'boot'} a sandbox: {cause}",
                "sandlot doctor",
            ) from None
