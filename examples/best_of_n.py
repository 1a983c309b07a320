"""Prepares once, forks, and lets each copy try its own way with what is already in memory."""

import asyncio

from sandlot import AsyncSandbox

WORKER = """\
import importlib, pathlib
data = b"".join(path.read_bytes() for path in pathlib.Path("/usr/share/common-licenses").iterdir())
print("ready", flush=True)
print(len(importlib.import_module(input()).compress(data)))
"""
WAYS = ["zlib", "bz2", "lzma"]


async def attempt(copy: AsyncSandbox, worker_id: str, way: str) -> tuple[int, str]:
    async with copy:
        worker = await copy.command(worker_id)
        await worker.write(f"{way}\n")
        result = await worker.wait(check=True)
        return int(result.stdout.split()[-1]), way


async def main() -> None:
    async with await AsyncSandbox.create() as sb:
        worker = await sb.start(["python3", "-c", WORKER], stdin=True)
        async for _ready in worker.output():
            break
        copies = await sb.fork(len(WAYS))
    size, way = min(await asyncio.gather(*map(attempt, copies, [worker.id] * len(WAYS), WAYS)))
    print(f"{way} wins, with {size} bytes")


asyncio.run(main())
