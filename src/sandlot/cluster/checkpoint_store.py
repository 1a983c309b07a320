"""Stores checkpoints in the blob store, with the pinned programs that restore their memory.

`checkpoints/ID/files` is the checkpoint's folder, and `checkpoints/ID/about`, written last, its metadata.
Large files are apart from the rest, as `apart/CHECKSUM`, and an autosave has all its files so. A save
thus sends only new files, and has the blob store copy those that an earlier save of the sandbox sent.
`parts/NAME` is a folder of pinned files.
"""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import json
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from sandlot import cache
from sandlot.cluster.node_info import Processor
from sandlot.images.rootfs import folder_stream
from sandlot.model import codec
from sandlot.model.errors import HostNotReady, NotFound, SnapshotDamaged, Unavailable
from sandlot.model.protocols.blobs import SharedBlobs, find_bytes, put_bytes
from sandlot.model.protocols.node import RecoveredState
from sandlot.model.sandboxes.snapshot import Checkpoint
from sandlot.node.checkpoints.store import Manifest, describe

FORMAT = 2
_LARGE_BYTES = 1 << 20
_MOST_REMEMBERED = 100_000


@dataclass(frozen=True)
class CheckpointMetadata:
    node_id: str  # of the node that saved it, which may still have a copy
    processor: Processor  # without features for a disk alone
    manifest: Manifest
    apart_bytes: int | None = None  # the total size, if each file is a blob of its own
    large: list[str] = field(default_factory=list)  # otherwise, the files that are

    @property
    def apart(self) -> dict[str, str]:
        """The key of each file that is a blob of its own, by its name."""
        checksums = self.manifest.checksums
        names = self.large if self.apart_bytes is None else checksums
        return {name: f"apart/{checksums[name]}" for name in names}

    @property
    def keys(self) -> set[str]:
        rest = {"files"} if self.apart_bytes is None else set()
        return {*self.apart.values(), *rest}


def _gone() -> SnapshotDamaged:
    return SnapshotDamaged("the saved state is damaged: it is missing from the blobs")


def _is_large(path: Path) -> bool:
    """A sparse file stays with the rest, whose unpacking restores its holes."""
    with contextlib.suppress(FileNotFoundError):  # a restore will report the damage
        status = path.stat()
        return status.st_blocks * 512 >= status.st_size >= _LARGE_BYTES
    return False


async def _chunks(file: BinaryIO) -> AsyncGenerator[bytes]:
    while chunk := await asyncio.to_thread(file.read, 1 << 20):
        yield chunk


class CheckpointStore:
    def __init__(self, blobs: SharedBlobs) -> None:
        self._blobs = blobs
        self._published: set[str] = set()
        # By sandbox, since a checksum does not hold against another's forgery.
        self._sent: dict[tuple[str, str], str] = {}

    async def _publish_pinned(self, manifest: Manifest, pinned: Path) -> None:
        for name in set(manifest.pinned_files) - self._published:
            if not await self._blobs.exists(f"parts/{name}"):
                await self._blobs.put(f"parts/{name}", folder_stream.pack(pinned / name))
            self._published.add(name)

    async def _put_metadata(self, checkpoint_id: str, metadata: CheckpointMetadata) -> None:
        text = json.dumps({"format": FORMAT, **codec.dump(metadata)})
        await put_bytes(self._blobs, f"checkpoints/{checkpoint_id}/about", text.encode())

    async def _put_apart(self, checkpoint_id: str, file: Path, manifest: Manifest) -> None:
        checksum = manifest.checksums[file.name]
        key = f"checkpoints/{checkpoint_id}/apart/{checksum}"
        content = manifest.hostname, checksum
        earlier = self._sent.pop(content, None)
        if not (earlier and earlier != key and await self._try_copy(earlier, key)):
            with file.open("rb") as opened:
                await self._blobs.put(key, _chunks(opened))
        self._sent[content] = key
        if len(self._sent) > _MOST_REMEMBERED:
            del self._sent[next(iter(self._sent))]

    async def _try_copy(self, source: str, target: str) -> bool:
        try:
            await self._blobs.copy(source, target)
        except NotFound:  # it has been deleted since
            return False
        return True

    async def publish(
        self, checkpoint_id: str, folder: Path, metadata: CheckpointMetadata, pinned: Path
    ) -> None:
        await self._publish_pinned(metadata.manifest, pinned)
        large = [name for name in metadata.manifest.checksums if _is_large(folder / name)]
        for name in large:
            await self._put_apart(checkpoint_id, folder / name, metadata.manifest)
        rest = folder_stream.pack(folder, without=large)
        await self._blobs.put(f"checkpoints/{checkpoint_id}/files", rest)
        await self._put_metadata(checkpoint_id, dataclasses.replace(metadata, large=large))

    async def update(
        self, checkpoint_id: str, folder: Path, metadata: CheckpointMetadata, pinned: Path
    ) -> None:
        """Uploads an autosave. Raises FileNotFoundError if a newer save has replaced a file meanwhile."""
        prefix, checksums = f"checkpoints/{checkpoint_id}/apart", metadata.manifest.checksums
        size = describe(folder, metadata.manifest).size_bytes
        uploaded = await self._blobs.names_below(prefix)
        await self._publish_pinned(metadata.manifest, pinned)
        for name, checksum in checksums.items():
            if checksum not in uploaded:
                await self._put_apart(checkpoint_id, folder / name, metadata.manifest)
        await self._put_metadata(checkpoint_id, dataclasses.replace(metadata, apart_bytes=size))
        for checksum in set(uploaded) - set(checksums.values()):
            await self._blobs.delete(f"{prefix}/{checksum}")

    async def recover(self, autosave_id: str, checkpoint_id: str) -> RecoveredState | None:
        """Copies the autosave, since a node that was declared dead may still be writing to it."""
        if not await self._blobs.exists(f"checkpoints/{autosave_id}/about"):
            return None
        metadata = await self.metadata(autosave_id)
        try:
            await self._copy(autosave_id, metadata, checkpoint_id)
        except SnapshotDamaged:
            if await self.metadata(autosave_id) != metadata:
                raise Unavailable("the lost node is still saving the sandbox") from None
            raise
        made = Checkpoint(
            checkpoint_id, metadata.apart_bytes or 0, metadata.manifest.runtime_version
        )
        return RecoveredState(made, metadata.manifest.saved_at or 0.0, from_shutdown=False)

    async def metadata(self, checkpoint_id: str) -> CheckpointMetadata:
        if not (text := await find_bytes(self._blobs, f"checkpoints/{checkpoint_id}/about")):
            raise _gone()
        if (found := json.loads(text))["format"] > FORMAT:
            raise HostNotReady("this was saved by a newer version of Sandlot", "upgrade Sandlot")
        return codec.load(CheckpointMetadata, found)

    async def _unpack(self, key: str, folder: Path) -> None:
        try:
            async with contextlib.aclosing(self._blobs.get(key)) as content:
                await folder_stream.unpack(content, folder)
        except NotFound as error:
            raise SnapshotDamaged(f"the saved state is damaged: {error.message}") from None

    async def fetch(self, checkpoint_id: str, metadata: CheckpointMetadata, folder: Path) -> None:
        if metadata.apart_bytes is None:
            await self._unpack(f"checkpoints/{checkpoint_id}/files", folder)
        else:
            folder.mkdir()
        for name, key in metadata.apart.items():
            source = self._blobs.get(f"checkpoints/{checkpoint_id}/{key}")
            try:
                with (folder / Path(name).name).open("xb") as file:
                    async with contextlib.aclosing(source):
                        async for chunk in source:
                            await asyncio.to_thread(file.write, chunk)
            except NotFound:
                raise _gone() from None

    async def fetch_pinned(self, entry: Path) -> None:
        async def make(scratch: Path) -> None:
            (scratch / "result").rmdir()
            await self._unpack(f"parts/{entry.name}", scratch / "result")

        await cache.ensure(entry, make, lambda _: None)

    async def copy(self, source_id: str, target_id: str) -> None:
        await self._copy(source_id, await self.metadata(source_id), target_id)

    async def _copy(self, source_id: str, metadata: CheckpointMetadata, target_id: str) -> None:
        try:
            for key in metadata.keys:
                await self._blobs.copy(
                    f"checkpoints/{source_id}/{key}", f"checkpoints/{target_id}/{key}"
                )
        except NotFound:
            raise _gone() from None
        await self._put_metadata(target_id, metadata)

    async def delete(self, checkpoint_id: str) -> None:
        await self._blobs.delete_below(f"checkpoints/{checkpoint_id}")

    async def ids(self) -> list[str]:
        return await self._blobs.names_below("checkpoints")
