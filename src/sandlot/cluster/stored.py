"""Checkpoints in the blobs, with the runsc and the init that alone can restore them.

`checkpoints/ID` holds `files` and then, once that is whole, `about`. `parts/NAME` is a part's folder.
"""

from __future__ import annotations

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path

from sandlot import cache
from sandlot.cluster.facts import Processor
from sandlot.images import replica
from sandlot.model import codec
from sandlot.model.blobs import SharedBlobs, find_whole, put_whole
from sandlot.model.errors import HostNotReady, NotFound, SnapshotDamaged
from sandlot.node.checkpoints import Manifest

FORMAT = 1


@dataclass(frozen=True)
class About:
    node_id: str  # that saved it, and may still have it
    processor: Processor  # without features for a disk alone
    manifest: Manifest


def _gone() -> SnapshotDamaged:
    return SnapshotDamaged("the saved state is damaged: it is missing from the blobs")


class Stored:
    def __init__(self, blobs: SharedBlobs) -> None:
        self._blobs = blobs
        self._parts: set[str] = set()

    async def publish(self, checkpoint_id: str, folder: Path, about: About, parts: Path) -> None:
        for name in {about.manifest.runsc, about.manifest.init} - self._parts:
            if name and not await self._blobs.exists(f"parts/{name}"):
                await self._blobs.put(f"parts/{name}", replica.pack(parts / name))
            self._parts.add(name or "")
        await self._blobs.put(f"checkpoints/{checkpoint_id}/files", replica.pack(folder))
        text = json.dumps({"format": FORMAT, **codec.dump(about)})
        await put_whole(self._blobs, f"checkpoints/{checkpoint_id}/about", text.encode())

    async def about(self, checkpoint_id: str) -> About:
        if not (text := await find_whole(self._blobs, f"checkpoints/{checkpoint_id}/about")):
            raise _gone()
        if (found := json.loads(text))["format"] > FORMAT:
            raise HostNotReady("this was saved by a newer version of Sandlot", "upgrade Sandlot")
        return codec.load(About, found)

    async def _unpack(self, key: str, folder: Path) -> None:
        try:
            async with contextlib.aclosing(self._blobs.get(key)) as content:
                await replica.unpack(content, folder)
        except NotFound as error:
            raise SnapshotDamaged(f"the saved state is damaged: {error.message}") from None

    async def fetch(self, checkpoint_id: str, folder: Path) -> None:
        await self._unpack(f"checkpoints/{checkpoint_id}/files", folder)

    async def fetch_part(self, entry: Path) -> None:
        async def make(scratch: Path) -> None:
            (scratch / "result").rmdir()
            await self._unpack(f"parts/{entry.name}", scratch / "result")

        await cache.ensure(entry, make, lambda _: None)

    async def copy(self, source_id: str, target_id: str) -> None:
        try:
            for name in "files", "about":
                await self._blobs.copy(
                    f"checkpoints/{source_id}/{name}", f"checkpoints/{target_id}/{name}"
                )
        except NotFound:
            raise _gone() from None

    async def delete(self, checkpoint_id: str) -> None:
        await self._blobs.delete_below(f"checkpoints/{checkpoint_id}")

    async def ids(self) -> list[str]:
        return await self._blobs.names_below("checkpoints")
