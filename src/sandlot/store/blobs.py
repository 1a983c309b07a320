"""`Blobs` in a folder."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncGenerator, AsyncIterable
from pathlib import Path
from typing import BinaryIO

from sandlot.model.errors import NotFound, SandlotError, Unavailable
from sandlot.model.ids import new_id

_PIECE_BYTES = 1 << 20


class FolderBlobs:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._incoming = root / "incoming"
        shutil.rmtree(self._incoming, ignore_errors=True)  # of a server that was killed
        self._incoming.mkdir(parents=True)

    async def put(self, key: str, content: AsyncIterable[bytes]) -> None:
        partial = self._incoming / new_id("")
        try:
            with await asyncio.to_thread(partial.open, "xb") as file:
                async for data in content:
                    await asyncio.to_thread(file.write, data)
                await asyncio.to_thread(self._publish, file, self._root / key)
        except BaseException as error:
            partial.unlink(missing_ok=True)
            if isinstance(error, OSError) and not isinstance(error, SandlotError):
                raise Unavailable(f"the server could not store data: {error.strerror}") from error
            raise

    def _publish(self, file: BinaryIO, path: Path) -> None:
        file.flush()
        os.fsync(file.fileno())
        # A new entry is durable once the folder that holds it is.
        changed = [path.parent, *(folder.parent for folder in path.parents if not folder.exists())]
        path.parent.mkdir(parents=True, exist_ok=True)
        os.replace(file.name, path)
        for folder in changed:
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    async def get(self, key: str) -> AsyncGenerator[bytes]:
        try:
            file = await asyncio.to_thread((self._root / key).open, "rb")
        except FileNotFoundError:
            raise NotFound(f"the stored data {key} is gone") from None
        with file:
            while data := await asyncio.to_thread(file.read, _PIECE_BYTES):
                yield data

    async def delete_below(self, prefix: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            await asyncio.to_thread(shutil.rmtree, self._root / prefix)
