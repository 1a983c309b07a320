"""Changes to a sandbox's files, from inotify inside it."""

from __future__ import annotations

import contextlib
import errno
import posixpath
import random
import struct
from collections.abc import AsyncGenerator, Iterator

from sandlot.model.errors import FileError, SandboxPaused, TooLarge
from sandlot.model.files import Change, FileEvent, FileType
from sandlot.node import wire
from sandlot.node.files import UserFiles, checked
from sandlot.node.guest import Visit
from sandlot.node.wire import Garbled, Op

MAX_WATCHED_FOLDERS = 20_000
_EVENT = struct.Struct("<iIII")
_IN_MODIFY, _IN_ATTRIB, _IN_MOVED_FROM, _IN_MOVED_TO = 0x2, 0x4, 0x40, 0x80
_IN_CREATE, _IN_DELETE, _IN_DELETE_SELF = 0x100, 0x200, 0x400
_IN_Q_OVERFLOW, _IN_IGNORED, _IN_ISDIR = 0x4000, 0x8000, 0x40000000
_CHANGES = {
    _IN_CREATE | _IN_MOVED_TO: Change.CREATED,
    _IN_MODIFY | _IN_ATTRIB: Change.MODIFIED,
    _IN_DELETE | _IN_MOVED_FROM | _IN_DELETE_SELF: Change.REMOVED,
}


def _raw_events(data: bytes) -> Iterator[tuple[int, int, str]]:
    at = 0
    while at < len(data):
        if len(data) - at < _EVENT.size:
            raise Garbled("a cut file event")
        descriptor, mask, _cookie, size = _EVENT.unpack_from(data, at)
        at += _EVENT.size + size
        yield (
            descriptor,
            mask,
            data[at - size : at].partition(b"\0")[0].decode(errors="surrogateescape"),
        )


class _Watcher:
    def __init__(self, files: UserFiles, root: str, recursive: bool) -> None:
        self.id = random.getrandbits(63)
        self._files, self._root, self._recursive = files, root, recursive
        self._paths: dict[int, str] = {}
        self._batches = 0

    async def add(self, path: str) -> None:
        if len(self._paths) >= MAX_WATCHED_FOLDERS:
            raise TooLarge(f"a watch can cover at most {MAX_WATCHED_FOLDERS} folders")
        reply = await self._files.ask(path, wire.request(Op.WATCH, self.id, path, sum(_CHANGES)))
        self._paths[reply.number()] = path

    async def add_below(self, path: str) -> list[str]:
        """Watches the folders below one that is watched. Returns everything found there."""
        found, folders = [], [path]
        while folders:
            with contextlib.suppress(FileError):  # gone again, or not ours to read
                folder = folders.pop()
                if folder != self._root:
                    await self.add(folder)
                entries = await self._files.entries(folder)
                found += [entry.path for entry in entries]
                folders += [entry.path for entry in entries if entry.type == FileType.DIRECTORY]
        return found

    async def next_events(self) -> list[FileEvent]:
        link = self._files.guest.link
        reply = await link.call(Op.READ_WATCH, self.id, self._batches, patience=None)
        if reply.error == errno.ESRCH:
            raise SandboxPaused("the watch ended when the sandbox was paused")
        self._batches += 1
        events = []
        for descriptor, mask, name in _raw_events(checked(reply, self._root).data(1 << 16)):
            if mask & _IN_Q_OVERFLOW:
                events.append(FileEvent(Change.OVERFLOW, self._root))
            folder = (
                self._paths.pop(descriptor, None)
                if mask & _IN_IGNORED
                else self._paths.get(descriptor)
            )
            # A folder below the root reports on itself what its parent reports too.
            if folder is None or (not name and folder != self._root):
                continue
            path = posixpath.join(folder, name) if name else folder
            events += [FileEvent(change, path) for bits, change in _CHANGES.items() if mask & bits]
            if self._recursive and mask & _IN_ISDIR and mask & (_IN_CREATE | _IN_MOVED_TO):
                # What appeared before the new folder was watched has no event of its own.
                events += [FileEvent(Change.CREATED, found) for found in await self.add_below(path)]
        return events


async def watch(files: UserFiles, path: str, *, recursive: bool) -> AsyncGenerator[list[FileEvent]]:
    watcher = _Watcher(files, path, recursive)
    with files.guest.visit(Visit.WAIT):
        try:
            await watcher.add(path)
            if recursive:
                await watcher.add_below(path)
            yield []
            while True:
                if events := await watcher.next_events():
                    yield events
        finally:
            files.guest.unwatch(watcher.id)
