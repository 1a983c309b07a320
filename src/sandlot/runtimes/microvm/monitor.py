"""Speaks QMP, QEMU's control protocol: a line of JSON for each command, reply and event."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable
from typing import Any

from sandlot.model.errors import Unavailable

_POLL_SECONDS = 0.002


class Monitor:
    """QEMU may have been taken over, so callers set a timeout. The reader bounds a line's length."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self._sent = reader, writer, 0

    async def call(self, command: str, arguments: dict[str, object] | None = None) -> Any:
        self._sent += 1
        request = {"execute": command, "arguments": arguments or {}, "id": self._sent}
        self._writer.write(json.dumps(request).encode())
        try:
            while (reply := json.loads(await self._reader.readline())).get("id") != self._sent:
                await asyncio.sleep(0)  # an event; a flood of them must not hold up the keeper
            if "error" in reply:
                raise Unavailable(f"QEMU refused {command}: {reply['error']['desc']:.500}")
            return reply["return"]
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise Unavailable(f"QEMU did not answer {command}") from None

    async def poll(self, query: str, is_done: Callable[[Any], object]) -> Any:
        while not is_done(reply := await self.call(query)):
            await asyncio.sleep(_POLL_SECONDS)
        return reply

    async def migrate(self, command: str, path: str) -> None:
        """Saves or loads the state of the devices. The memory counts as shared, and is left out."""
        capabilities = [{"capability": "x-ignore-shared", "state": True}]
        await self.call("migrate-set-capabilities", {"capabilities": capabilities})
        await self.call(command, {"uri": f"file:{path}"})
        ended = await self.poll(
            "query-migrate", lambda reply: reply.get("status") in ("completed", "failed")
        )
        if ended["status"] == "failed":
            raise Unavailable(f"QEMU failed at {command}: {ended.get('error-desc')!s:.500}")

    def close(self) -> None:
        self._writer.transport.abort()
