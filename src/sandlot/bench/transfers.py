"""Times a large upload, download and output, against a TCP stream straight into the sandbox."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterator
from functools import partial

from sandlot.bench import tcp_baseline
from sandlot.bench.harness import Figure, peak_memory_mib, temporary_server, timed
from sandlot.model.sandboxes.sandbox import MIB

_SIZE_MIB = 1024
# The sandbox's own part of an upload and of output, which no transfer can beat.
_INSIDE = {
    "1 GiB written inside": f"dd if=/dev/zero of=copy bs=1M count={_SIZE_MIB}; rm copy",
    "1 GiB through a pipe inside": "cat large | dd of=/dev/null bs=1M",
}


def figures(rounds: int) -> Iterator[Figure]:
    with (
        temporary_server(pool_size=0, output_limit_mib=_SIZE_MIB) as bench,
        bench.client.sandboxes.create(ttl=None) as sandbox,
        tcp_baseline.into(bench, sandbox, _SIZE_MIB * MIB) as stream,
    ):
        with (local := bench.home.folder / "large").open("wb") as file:
            file.writelines(os.urandom(MIB) for _ in range(_SIZE_MIB))
            os.fsync(file.fileno())

        def output() -> None:
            size = sum(len(chunk.data) for chunk in sandbox.start(["cat", "large"]).output())
            assert size == _SIZE_MIB * MIB

        ways: dict[str, Callable[[], None]] = {
            "1 GiB up": lambda: sandbox.files.upload(local, "large"),
            "1 GiB down": lambda: sandbox.files.download("large", local),
            "1 GiB of output": output,
        }
        few = max(2, rounds // 10)
        sides = bench.home.server_pid(), os.getpid()
        before = [peak_memory_mib(pid) for pid in sides]
        for measure, way in ways.items():
            figure = bench.compare(
                measure, partial(timed, way), tcp_baseline.NAME, stream.push, few
            )
            server, client = (
                max(0, peak_memory_mib(p) - b) for p, b in zip(sides, before, strict=True)
            )
            note = (
                f"{tcp_baseline.rate(_SIZE_MIB, figure.sandlot_ms, figure.ratio)}; peak memory has "
                f"grown by {server:.0f} MiB in the server, and {client:.0f} in the client"
            )
            yield dataclasses.replace(figure, note=note)
        for measure, script in _INSIDE.items():
            inside = partial(timed, partial(sandbox.run, script, check=True))
            figure = bench.compare(measure, inside, tcp_baseline.NAME, stream.push, few)
            note = tcp_baseline.rate(_SIZE_MIB, figure.sandlot_ms, figure.ratio)
            yield dataclasses.replace(figure, note=note)
