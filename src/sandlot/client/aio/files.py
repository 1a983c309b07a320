"""A sandbox's files. Relative paths start in its folder, and `user` defaults to its own."""

from __future__ import annotations

import builtins
import os
import stat
from collections.abc import AsyncGenerator, Iterator
from pathlib import Path, PurePath
from typing import Any, Self

from sandlot.archive import folder
from sandlot.client.aio.flavour import aclosing, off_loop, pieces_of
from sandlot.client.aio.transport import AsyncTransport
from sandlot.client.local_files import local_errors, open_replacement, read_pieces
from sandlot.client.specs import text
from sandlot.model import codec
from sandlot.model.errors import InvalidRequest
from sandlot.model.files import FileEvent, FileInfo, FileType

RemotePath = str | PurePath
LocalPath = str | os.PathLike[str]


async def save(content: AsyncGenerator[bytes], path: Path, mode: int | None = None) -> None:
    with local_errors():
        file = await off_loop(open_replacement, path)
        try:
            async with aclosing(content):
                async for data in content:
                    await off_loop(file.write, data)
            await off_loop(file.commit, mode)
        except BaseException:
            file.discard()
            raise


class AsyncWatch:
    """Iterates over changes, from the moment `watch` returned until it is closed."""

    def __init__(self, events: AsyncGenerator[tuple[str, Any]]) -> None:
        self._events = events

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> FileEvent:
        while True:
            name, data = await anext(self._events)
            if name == "change":
                return codec.load(FileEvent, data)

    async def close(self) -> None:
        await self._events.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncFiles:
    def __init__(self, transport: AsyncTransport, sandbox_path: str) -> None:
        self._transport, self._path = transport, f"{sandbox_path}/files"

    def _read(self, route: str, path: RemotePath, user: str | None) -> AsyncGenerator[bytes]:
        return self._transport.stream("GET", self._path + route, {"path": text(path), "user": user})

    async def read_bytes(self, path: RemotePath, *, user: str | None = None) -> bytes:
        return b"".join([data async for data in self._read("/content", path, user)])

    async def read_text(
        self,
        path: RemotePath,
        encoding: str = "utf-8",
        errors: str = "strict",
        *,
        user: str | None = None,
    ) -> str:
        return (await self.read_bytes(path, user=user)).decode(encoding, errors)

    async def write(
        self,
        path: RemotePath,
        data: str | bytes,
        *,
        mode: int | None = None,
        user: str | None = None,
    ) -> None:
        """Makes missing folders. Text is written as UTF-8. A failure leaves the old content."""
        if not isinstance(data, str | bytes | bytearray | memoryview):
            raise InvalidRequest(
                f"data must be str or bytes, not {type(data).__name__}",
                "upload() sends a local file",
            )
        content = data.encode() if isinstance(data, str) else bytes(data)
        params = {"path": text(path), "mode": mode, "user": user}
        await self._transport.call("PUT", f"{self._path}/content", params=params, content=content)

    async def list(
        self, path: RemotePath = ".", *, user: str | None = None
    ) -> builtins.list[FileInfo]:
        """Sorted by name. Links are shown as links."""
        page = await self._transport.call(
            "GET", self._path, params={"path": text(path), "user": user}
        )
        return [codec.load(FileInfo, item) for item in page["items"]]

    async def stat(
        self, path: RemotePath, *, follow_symlinks: bool = True, user: str | None = None
    ) -> FileInfo:
        params = {"path": text(path), "follow_symlinks": follow_symlinks, "user": user}
        return codec.load(
            FileInfo, await self._transport.call("GET", f"{self._path}/stat", params=params)
        )

    async def mkdir(
        self, path: RemotePath, *, exist_ok: bool = True, user: str | None = None
    ) -> None:
        """Makes missing parents too."""
        body = {"path": text(path), "exist_ok": exist_ok}
        await self._transport.call(
            "POST", f"{self._path}/mkdir", body, params={"user": user}, repeatable=exist_ok
        )

    async def move(
        self, source: RemotePath, target: RemotePath, *, user: str | None = None
    ) -> None:
        """Renames, replacing a file at `target`, and makes missing folders."""
        body = {"source": text(source), "target": text(target)}
        await self._transport.call(
            "POST", f"{self._path}/move", body, params={"user": user}, repeatable=False
        )

    async def remove(
        self, path: RemotePath, *, recursive: bool = True, user: str | None = None
    ) -> None:
        """Removes a file, a link, or a folder with all that is in it."""
        params = {"path": text(path), "recursive": recursive, "user": user}
        await self._transport.call("DELETE", self._path, params=params, repeatable=False)

    async def watch(
        self, path: RemotePath = ".", *, recursive: bool = False, user: str | None = None
    ) -> AsyncWatch:
        params = {"path": text(path), "recursive": recursive, "user": user}
        events = self._transport.events("GET", f"{self._path}/watch", params)
        await anext(events)
        return AsyncWatch(events)

    async def upload(
        self, local: LocalPath, remote: RemotePath, *, user: str | None = None
    ) -> None:
        """`remote` becomes the file, or gets the folder's contents. Modes and links are kept."""
        with local_errors():
            status = await off_loop(os.stat, local)
            if stat.S_ISDIR(status.st_mode):
                await self._put(
                    "/archive", folder.pack(Path(local)), {"path": text(remote), "user": user}
                )
                return
            pieces = await off_loop(read_pieces, Path(local))
            mode = (
                status.st_mode & 0o777 if stat.S_ISREG(status.st_mode) and os.name != "nt" else None
            )
            await self._put("/content", pieces, {"path": text(remote), "user": user, "mode": mode})

    async def _put(self, route: str, pieces: Iterator[bytes], params: dict[str, Any]) -> None:
        await self._transport.call(
            "PUT", self._path + route, params=params, content=pieces_of(pieces), repeatable=False
        )

    async def download(
        self, remote: RemotePath, local: LocalPath, *, user: str | None = None
    ) -> None:
        """`local` becomes the file, or gets the folder's contents. Nothing is written outside it.

        Links are kept as links and never followed. Modes are kept, but for the setuid and like bits.
        """
        info = await self.stat(remote, user=user)
        if info.type != FileType.DIRECTORY:
            await save(self._read("/content", remote, user), Path(local), info.mode & 0o777)
            return
        with local_errors():
            extractor = await off_loop(folder.Extractor, Path(local))
            try:
                async with aclosing(self._read("/archive", remote, user)) as pieces:
                    async for data in pieces:
                        await off_loop(extractor.feed, data)
                await off_loop(extractor.finish)
            finally:
                extractor.discard()
