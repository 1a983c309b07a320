"""Reads and writes the files of a running sandbox or a volume, and logs each change as an event."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Mapping, Sequence

from sandlot.control.access import read_only
from sandlot.control.context import Context, guest_path
from sandlot.control.files import tilde
from sandlot.model.access.team import Caller
from sandlot.model.checks import check_int, check_text
from sandlot.model.errors import FileNotFound, InvalidRequest, TooLarge, file_error
from sandlot.model.protocols.node import Files, SandboxFiles
from sandlot.model.sandboxes.files import (
    Account,
    FileEvent,
    FileInfo,
    Inspection,
    escape,
    printable,
    unescape,
)
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.store import events
from sandlot.store.sandboxes import SandboxRecord

_MAX_ID = (1 << 32) - 2


class AuditedFiles:
    """Relative paths start in `workdir`. `capacity` names the disk, and gives its size in MiB."""

    escaped = False  # whether paths, given and returned, are in the form of `escape`

    def __init__(
        self,
        files: Files,
        workdir: str,
        capacity: tuple[str, int],
        log_event: Callable[..., Awaitable[None]],
    ) -> None:
        self._files, self._workdir, self._capacity, self._log_event = (
            files,
            workdir,
            capacity,
            log_event,
        )

    async def _absolute(self, path: str) -> str:
        if self.escaped:
            return unescape(guest_path(escape(self._workdir), await self._expand(path)))
        return guest_path(self._workdir, await self._expand(path))

    def _text(self, name: str) -> str:
        return escape(name) if self.escaped else printable(name)

    def _described(self, info: FileInfo) -> FileInfo:
        name, path, target = self._text(info.name), self._text(info.path), info.target
        return dataclasses.replace(info, name=name, path=path, target=target and self._text(target))

    async def _expand(self, path: str) -> str:
        if path.partition("/")[0] == "~":
            raise InvalidRequest(f"{path!r} begins with ~, and a volume has no home", "write ./~")
        return path

    async def _readable(self, path: str) -> str:
        """The absolute path, if the caller may read it."""
        return await self._absolute(path)

    async def _log(self, kind: str, path: str, **data: object) -> None:
        await self._log_event(kind, path=printable(await self._absolute(path)), **data)

    async def stat(self, path: str, *, follow: bool) -> FileInfo:
        return self._described(await self._files.stat(await self._absolute(path), follow=follow))

    async def entries(self, path: str) -> list[FileInfo]:
        return list(map(self._described, await self._files.entries(await self._absolute(path))))

    async def read(self, path: str) -> AsyncGenerator[bytes]:
        async with contextlib.aclosing(self._files.read(await self._readable(path))) as pieces:
            async for data in pieces:
                yield data

    async def write(
        self,
        path: str,
        content: AsyncIterable[bytes],
        *,
        size: int | None,
        mode: int | None,
        overwrite: bool = True,
    ) -> None:
        """`size`, if known, lets an upload that cannot fit fail before it begins."""
        if mode is not None:
            check_int("mode", mode, 0, 0o7777)
        holder, size_mib = self._capacity
        if size is not None and size > size_mib * MIB:
            raise TooLarge(f"the file has {size} bytes, and {holder} {size_mib} MiB")
        place = await self._absolute(path)
        if not overwrite:
            # The node checks again at the end. This saves the transfer, and covers an old init.
            with contextlib.suppress(FileNotFound):
                await self._files.stat(place, follow=False)
                raise file_error(errno.EEXIST, place)
        written = await self._files.write(place, content, mode, exclusive=not overwrite)
        await self._log("file.written", path, size=written)

    async def mkdir(self, path: str, *, exist_ok: bool) -> None:
        await self._files.mkdir(await self._absolute(path), exist_ok=exist_ok)
        await self._log("file.folder_made", path)

    async def move(self, source: str, target: str) -> None:
        await self._files.move(await self._absolute(source), await self._absolute(target))
        await self._log("file.moved", source, to=printable(await self._absolute(target)))

    async def remove(self, path: str, *, recursive: bool) -> None:
        if (place := await self._absolute(path)) == "/" or place.endswith("/.."):
            raise InvalidRequest(f"{path!r} cannot be removed: it is the root, or ends in '..'")
        await self._files.remove(place, recursive=recursive)
        await self._log("file.removed", path)

    async def pack(self, path: str) -> AsyncGenerator[bytes]:
        async with contextlib.aclosing(self._files.pack(await self._readable(path))) as pieces:
            async for data in pieces:
                yield data

    async def unpack(
        self, path: str, archive: AsyncIterable[bytes], *, keep_owners: bool = False
    ) -> None:
        entries = await self._files.unpack(
            await self._absolute(path), archive, keep_owners=keep_owners
        )
        await self._log("file.unpacked", path, entries=entries)

    async def set_owner_and_mode(
        self, path: str, uid: int | None, gid: int | None, mode: int | None
    ) -> None:
        check_int("uid", uid or 0, 0, _MAX_ID)
        check_int("gid", gid or 0, 0, _MAX_ID)
        check_int("mode", mode or 0, 0, 0o7777)
        owner = None
        if uid is not None or gid is not None:
            old = await self.stat(path, follow=True)
            owner = old.uid if uid is None else uid, old.gid if gid is None else gid
        await self._files.set_owner_and_mode(await self._absolute(path), owner, mode)
        await self._log("file.attributes_set", path, uid=uid, gid=gid, mode=mode)


class AuditedSandboxFiles(AuditedFiles):
    _files: SandboxFiles

    def __init__(
        self,
        context: Context,
        caller: Caller,
        sandbox: SandboxRecord,
        user: str | None,
        override_modes: bool,
    ) -> None:
        async def log_event(kind: str, **data: object) -> None:
            await context.db.write(
                lambda c: events.append(c, sandbox, caller.key_id, kind, **data), [sandbox.id]
            )

        self._caller, self._user = caller, user or sandbox.template.user
        files = context.node.sandbox(sandbox.ref).files(self._user, override_modes=override_modes)
        capacity = "the sandbox's disk", sandbox.resources.disk_mib
        super().__init__(files, sandbox.template.workdir, capacity, log_event)

    async def _expand(self, path: str) -> str:
        return await tilde.expand(path, self._files, self._user)

    async def _readable(self, path: str) -> str:
        place = await self._absolute(path)
        await read_only.check_path(self._caller, self._files, place, tree=True)
        return place

    def _events(self, batch: Sequence[FileEvent]) -> list[FileEvent]:
        return [dataclasses.replace(event, path=self._text(event.path)) for event in batch]

    async def watch(self, path: str, *, recursive: bool) -> AsyncGenerator[list[FileEvent]]:
        async with contextlib.aclosing(
            self._files.watch(await self._absolute(path), recursive=recursive)
        ) as batches:
            async for batch in batches:
                yield self._events(batch)

    async def open_watch(self, path: str, *, recursive: bool) -> int:
        return await self._files.open_watch(await self._absolute(path), recursive=recursive)

    async def poll_watch(self, watch_id: int) -> tuple[str, list[FileEvent]]:
        folder, batch = await self._files.poll_watch(watch_id)
        return folder, self._events(batch)

    async def close_watch(self, watch_id: int) -> None:
        await self._files.close_watch(watch_id)

    async def inspect(self, paths: Sequence[str], prefix: str) -> list[Inspection | None]:
        return await self._files.inspect([await self._absolute(path) for path in paths], prefix)

    async def take_ownership(self, path: str, prefix: str, attributes: Mapping[str, str]) -> None:
        await self._files.take_ownership(await self._absolute(path), prefix, attributes)

    async def account(self, user: str) -> Account:
        check_text("user", user, 255)
        return await self._files.account(user)
