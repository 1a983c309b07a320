"""Keeps volumes to their sizes. A plain folder has no quota, so it is measured while it can grow."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Collection

from sandlot.model.sandboxes.sandbox import MIB, EndReason
from sandlot.node.keeper.kept_sandbox import KeptSandbox
from sandlot.node.volumes import store

_CHECK_SECONDS = 0.1
_SLEEP_FACTOR = 4  # a walk through many files must not take a whole core
_LEAST_HEADROOM = 256 * MIB


async def enforce(awake: Callable[[], Collection[KeptSandbox]], woken: asyncio.Event) -> None:
    last: dict[str, int] = {}
    while True:
        writers: dict[tuple[str, int], list[tuple[KeptSandbox, int]]] = {}
        for sandbox in awake():
            for number, bind in enumerate(sandbox.plan.binds):
                if not (bind.read_only or bind.from_host):
                    writers.setdefault((bind.source, bind.limit_bytes), []).append(
                        (sandbox, number)
                    )
        if not writers:
            last.clear()
            woken.clear()
            await woken.wait()
        began = time.monotonic()
        for (source, limit), places in writers.items():
            with contextlib.suppress(FileNotFoundError):
                used = await asyncio.to_thread(store.usage, source)
                # A volume that is too full and does not grow is left alone, so that files can be deleted.
                if used > max(limit, last.get(source, used)):
                    far_past = last[source] > limit + max(limit, _LEAST_HEADROOM)
                    for sandbox, number in places:
                        sandbox.end(
                            EndReason.VOLUME_FULL
                        ) if far_past else sandbox.limits.kill_writers(number)
                last[source] = used
        await asyncio.sleep(max(_CHECK_SECONDS, _SLEEP_FACTOR * (time.monotonic() - began)))
