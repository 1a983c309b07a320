"""A large file up and down, and as much output, against a TCP stream straight into the sandbox."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterator
from functools import partial

from sandlot.bench import plain_tcp
from sandlot.bench.rig import Figure, own_server, peak_memory_mib, timed
from sandlot.model.sandbox import MIB

_SIZE_MIB = 1024


def figures(rounds: int) -> Iterator[Figure]:
    with (
        own_server(pool_size=0, output_limit_mib=_SIZE_MIB) as rig,
        rig.client.sandboxes.create(ttl=None) as sandbox,
        plain_tcp.into(rig, sandbox, _SIZE_MIB * MIB) as stream,
    ):
        with (local := rig.home.folder / "large").open("wb") as file:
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
        sides = rig.home.server_pid(), os.getpid()
        before = [peak_memory_mib(pid) for pid in sides]
        for measure, way in ways.items():
            figure = rig.compare(
                measure, partial(timed, way), plain_tcp.NAME, stream.push, max(2, rounds // 10)
            )
            server, client = (
                max(0, peak_memory_mib(p) - b) for p, b in zip(sides, before, strict=True)
            )
            note = (
                f"{plain_tcp.rate(_SIZE_MIB, figure.sandlot_ms, figure.ratio)}; peak memory has "
                f"grown by {server:.0f} MiB in the server, and {client:.0f} in the client"
            )
            yield dataclasses.replace(figure, note=note)
