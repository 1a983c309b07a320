"""Copies whole folders in and out of a volume, as tar."""

from __future__ import annotations

import asyncio
import posixpath
from collections.abc import AsyncGenerator, AsyncIterable

from sandlot.archive import folder, sparse, tar
from sandlot.archive.tar import Member
from sandlot.model.errors import FileNotFound, InvalidRequest, IsADirectory, NotADirectory
from sandlot.model.sandboxes.files import FileType
from sandlot.node.file_tree import tar_member, walk
from sandlot.node.volumes.files import VolumeFiles


class VolumeFolders(VolumeFiles):
    async def pack(self, path: str) -> AsyncGenerator[bytes]:
        async for prefix, entries in walk(self, path):
            for info in entries:
                member = tar_member(info, prefix, 0)
                if info.type in (FileType.DIRECTORY, FileType.SYMLINK):
                    yield tar.header(member)
                elif info.type == FileType.FILE:
                    try:
                        file = await self._open(info.path)
                    except (FileNotFound, NotADirectory, IsADirectory):
                        continue  # removed since it was listed
                    with file:
                        pieces = folder.coalesce(folder.pack_file(file, member))
                        while data := await asyncio.to_thread(next, pieces, b""):
                            yield data
        yield tar.END

    async def unpack(
        self, path: str, archive: AsyncIterable[bytes], *, keep_owners: bool = False
    ) -> int:
        if keep_owners:
            raise InvalidRequest("owners can be kept only through a sandbox that has the volume")

        async def items() -> AsyncGenerator[Member | bytes | sparse.Hole]:
            parser = sparse.Parser()
            async for data in archive:
                for item in parser.feed(data):
                    yield item
            parser.close()

        async def content(size: int) -> AsyncGenerator[bytes | sparse.Hole]:
            while size and not isinstance(piece := await anext(stream), Member):
                size -= len(piece) if isinstance(piece, bytes) else piece.size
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
