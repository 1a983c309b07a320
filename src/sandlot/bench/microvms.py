"""Times starts and forks of microVMs, beside a plain boot of the same kernel. Without KVM both are emulated."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import time
from collections.abc import Iterator
from pathlib import Path

from sandlot.bench import baselines, starts
from sandlot.bench.harness import BenchServer, Figure, Measure, figure, temporary_server
from sandlot.bench.tcp_sender import find_keeper
from sandlot.client.sync.sandboxes import Sandbox
from sandlot.model.sandboxes.sandbox import Resources
from sandlot.node.keeper.client import keeper_folder
from sandlot.runtimes.microvm import images, install, options
from sandlot.runtimes.microvm.accelerator import Accelerator
from sandlot.system import linux

_SETTINGS = {"default_runtime": "microvm", "microvm_emulation": True, "overcommit": 1000}
_CHILDREN, _LARGE = 8, Resources(memory_mib=1536)
_HOLD = "held = b'x' * (1 << 30); print(); input()"


def _plain_boot(bench: BenchServer) -> Measure:
    """With no disk, network or module. The first program ends the machine at once."""
    parts = bench.home.node / "parts"
    (program,), (tools,) = parts.glob(f"*/{install.PROGRAM}"), parts.glob("init-*/")
    runs_on, guest = Accelerator.of(str(program), str(tools)), program.with_name(install.GUEST)
    images.write_initrd(guest, tools, initrd := bench.home.folder / "initrd")
    words = [*options.kernel_options(runs_on), "rdinit=/busybox", "--", "reboot", "-f"]
    return baselines.time_program(
        [
            *install.command(program.parent, install.QEMU),
            *options.bare_machine(str(program.parent), Resources()),
            *runs_on.qemu_options(),
            *("-serial", "null", "-kernel", guest / install.KERNEL, "-initrd", initrd),
            *("-append", " ".join(words)),
        ]
    )


def _own_mib(bench: BenchServer) -> list[float]:
    """For each QEMU, the memory that no other process shares, with the emulator's own."""
    keeper = find_keeper(str(keeper_folder(bench.home.node, "microvm")))
    processes = (Path(f"/proc/{pid}") for pid in linux.children_of(int(keeper.name)))
    statuses = [(folder / "status").read_text() for folder in processes]
    qemus = (status for status in statuses if status.startswith(f"Name:\t{install.PROGRAM}"))
    return sorted(int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) / 1024 for status in qemus)


def _forks(bench: BenchServer, rounds: int) -> Figure:
    own: list[float] = []

    def fork(parent: Sandbox, count: int) -> float:
        with contextlib.ExitStack() as held:
            began = time.perf_counter()
            for child in parent.fork(count):
                held.enter_context(child).run(["true"], check=True)
            took = time.perf_counter() - began
            own.extend(_own_mib(bench)[:-1])  # the largest is the parent
        return 1000 * took

    def start() -> float:
        began = time.perf_counter()
        with bench.client.sandboxes.create(resources=_LARGE) as sandbox:
            sandbox.run(["true"], check=True)
            return 1000 * (time.perf_counter() - began)

    with bench.client.sandboxes.create(resources=_LARGE, ttl=3600) as parent:
        next(parent.start(["python3", "-uc", _HOLD], stdin=True).output())
        times = [(fork(parent, 1), fork(parent, _CHILDREN), start()) for _ in range(rounds)]
    further = [(many - one) / (_CHILDREN - 1) for one, many, _ in times]
    measure = f"microVM: each further child in fork({_CHILDREN}), of a parent that holds 1 GiB"
    note = f"fork(1) took {min(one for one, _, _ in times):.0f} ms at best"
    note += f"; a child had at most {max(own):.0f} MiB of its own"
    return dataclasses.replace(
        figure(measure, further, "a start", [t[2] for t in times]), note=note
    )


def figures(rounds: int) -> Iterator[Figure]:
    for measure, pool_size in ("create from the pool", 2), ("create, pool empty", 0):
        with temporary_server(pool_size=pool_size, **_SETTINGS) as bench:
            (ours := starts.create_and_run(bench))()  # the first also boots the template
            compared = bench.compare(
                f"microVM: {measure}", ours, "a plain boot", _plain_boot(bench), max(2, rounds // 3)
            )
            note = bench.client.status().runtimes["microvm"].isolation
            yield dataclasses.replace(compared, note=note)
            if not pool_size:
                yield _forks(bench, max(2, rounds // 10))
