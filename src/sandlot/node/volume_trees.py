"""Whole folders in and out of a volume, as tar."""

from __future__ import annotations

import posixpath
from collections.abc import AsyncGenerator, AsyncIterable

from sandlot.archive import tar
from sandlot.archive.tar import Member
from sandlot.model.errors import Conflict, InvalidRequest
from sandlot.model.files import FileType
from sandlot.node.trees import header_of
from sandlot.node.volume_files import VolumeFiles


class VolumeTrees(VolumeFiles):
    async def pack(self, path: str) -> AsyncGenerator[bytes]:
        folders = [(path, "")]
        while folders:
            folder, prefix = folders.pop()
            for info in await self.entries(folder):
                left = size = info.size if info.type == FileType.FILE else 0
                if info.type != FileType.OTHER:
                    yield header_of(info, prefix, size)
                if info.type == FileType.DIRECTORY:
                    folders.append((info.path, f"{prefix}{info.name}/"))
                elif size:
                    async for data in self.read(info.path):
                        yield data[:left]
                        left = max(0, left - len(data))
                    if left:
                        raise Conflict(f"{info.path!r} shrank while it was being read")
                    yield tar.padding(size)
        yield tar.END

    async def unpack(self, path: str, archive: AsyncIterable[bytes]) -> int:
        async def items() -> AsyncGenerator[Member | bytes]:
            parser = tar.Parser()
            async for data in archive:
                for item in parser.feed(data):
                    yield item
            parser.close()

        async def content(size: int) -> AsyncGenerator[bytes]:
            while size and isinstance(piece := await anext(stream), bytes):
                size -= len(piece)
                yield piece

        await self.mkdir(path, exist_ok=True)
        count = 0
        async for member in (stream := items()):
            if not isinstance(member, Member) or not member.name:
                continue
            place, count = posixpath.join(path, member.name), count + 1
            if member.type == FileType.DIRECTORY:
                await self.mkdir(place, exist_ok=True)
            elif member.type == FileType.SYMLINK:
                await self._link(place, member.target or "")
            elif member.type == FileType.OTHER:
                raise InvalidRequest(
                    f"the archive's entry {member.name!r} is not a file, folder or link"
                )
            else:
                source = (
                    self.read(posixpath.join(path, member.target))
                    if member.target
                    else content(member.size)
                )
                await self.write(place, source, member.mode, member.mtime)
        return count
