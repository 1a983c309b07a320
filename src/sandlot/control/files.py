"""The files of a running sandbox or of a volume. Relative paths start in its folder."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable

from sandlot.control.context import Context, guest_path
from sandlot.model.checks import check_whole
from sandlot.model.errors import InvalidRequest, TooLarge
from sandlot.model.events import Caller
from sandlot.model.files import FileEvent, FileInfo, printable
from sandlot.model.node import Files
from sandlot.model.sandbox import MIB
from sandlot.store import events
from sandlot.store.sandboxes import SandboxRecord


def _presentable(info: FileInfo) -> FileInfo:
    target = info.target and printable(info.target)
    return dataclasses.replace(
        info, name=printable(info.name), path=printable(info.path), target=target
    )


class ManagedFiles:
    """`room` is what holds them and its size in MiB. `note` puts a change on record."""

    def __init__(
        self,
        files: Files,
        workdir: str,
        room: tuple[str, int],
        note: Callable[..., Awaitable[None]] | None,
    ) -> None:
        self._files, self._workdir, self._room, self._note = files, workdir, room, note

    @staticmethod
    def of_sandbox(
        context: Context, caller: Caller, sandbox: SandboxRecord, user: str | None
    ) -> ManagedFiles:
        async def note(kind: str, **data: object) -> None:
            await context.db.write(lambda c: events.append(c, sandbox, caller.key_id, kind, **data))

        files = context.node.files(sandbox.ref, user or sandbox.template.user)
        return ManagedFiles(
            files,
            sandbox.template.workdir,
            ("the sandbox's disk", sandbox.resources.disk_mib),
            note,
        )

    def _absolute(self, path: str) -> str:
        return guest_path(self._workdir, path)

    async def _log(self, kind: str, path: str, **data: object) -> None:
        if self._note:
            await self._note(kind, path=self._absolute(path), **data)

    async def stat(self, path: str, *, follow: bool) -> FileInfo:
        return _presentable(await self._files.stat(self._absolute(path), follow=follow))

    async def entries(self, path: str) -> list[FileInfo]:
        return [_presentable(info) for info in await self._files.entries(self._absolute(path))]

    def read(self, path: str) -> AsyncGenerator[bytes]:
        return self._files.read(self._absolute(path))

    async def write(
        self, path: str, content: AsyncIterable[bytes], *, size: int | None, mode: int | None
    ) -> None:
        """`size`, where it is known, lets a hopeless upload fail before it begins."""
        if mode is not None:
            check_whole("mode", mode, 0, 0o7777)
        holder, room_mib = self._room
        if size is not None and size > room_mib * MIB:
            raise TooLarge(f"the file has {size} bytes, and {holder} {room_mib} MiB")
        await self._log(
            "file.written", path, size=await self._files.write(self._absolute(path), content, mode)
        )

    async def mkdir(self, path: str, *, exist_ok: bool) -> None:
        await self._files.mkdir(self._absolute(path), exist_ok=exist_ok)
        await self._log("file.folder_made", path)

    async def move(self, source: str, target: str) -> None:
        await self._files.move(self._absolute(source), self._absolute(target))
        await self._log("file.moved", source, to=self._absolute(target))

    async def remove(self, path: str, *, recursive: bool) -> None:
        if self._absolute(path) == "/" or self._absolute(path).endswith("/.."):
            raise InvalidRequest(f"{path!r} cannot be removed: it is the root, or ends in '..'")
        await self._files.remove(self._absolute(path), recursive=recursive)
        await self._log("file.removed", path)

    def pack(self, path: str) -> AsyncGenerator[bytes]:
        return self._files.pack(self._absolute(path))

    async def unpack(self, path: str, archive: AsyncIterable[bytes]) -> None:
        await self._log(
            "file.unpacked", path, entries=await self._files.unpack(self._absolute(path), archive)
        )

    async def watch(self, path: str, *, recursive: bool) -> AsyncGenerator[list[FileEvent]]:
        async with contextlib.aclosing(
            self._files.watch(self._absolute(path), recursive=recursive)
        ) as batches:
            async for batch in batches:
                yield [FileEvent(event.type, printable(event.path)) for event in batch]
