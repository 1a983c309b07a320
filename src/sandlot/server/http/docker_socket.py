"""Serves Docker's door on a Unix socket in the home, in the name of the home's owner."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from sandlot.doors.docker.door import DockerDoor
from sandlot.socket_stream import SocketStream, bind_private

_BACKLOG = 2048


@contextlib.asynccontextmanager
async def serving(door: DockerDoor, path: Path, key_id: str) -> AsyncIterator[None]:
    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        door.serve(SocketStream(reader, writer), key_id).add_done_callback(lambda _: writer.close())

    server = await asyncio.start_unix_server(accept, sock=bind_private(path), backlog=_BACKLOG)
    try:
        yield
    finally:
        server.close()
        path.unlink(missing_ok=True)
