"""Temporary folders in which a checkpoint's shared files are whole again, for a restore."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from sandlot.model.errors import NoCapacity
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.model.tasks import finish_in_thread
from sandlot.node.checkpoints import shared_pages
from sandlot.node.checkpoints.store import OpenCheckpoint


class JoinedCheckpoints:
    def __init__(self, folder: Path, spare_bytes: int) -> None:
        self._folder, self._spare_bytes = folder, spare_bytes
        self._joining: dict[Path, asyncio.Task[Path]] = {}
        self._users: collections.Counter[Path] = collections.Counter()
        shutil.rmtree(folder, ignore_errors=True)  # of a server that was killed

    def _join(self, opened: OpenCheckpoint) -> Path:
        names = opened.manifest.checksums
        self._folder.mkdir(mode=0o700, exist_ok=True)
        size = shared_pages.joined_bytes(opened.folder, names)
        if size > shutil.disk_usage(self._folder).free - self._spare_bytes:
            message = f"the server's disk is too full: restoring takes {size // MIB + 1} MiB"
            raise NoCapacity(message, "delete snapshots, or lower min_free_disk_mib")
        target = Path(tempfile.mkdtemp(dir=self._folder))
        try:
            shared_pages.join(opened.folder, names, target)
        except OSError as error:
            shutil.rmtree(target)
            raise NoCapacity(f"the saved state could not be joined: {error.strerror}") from None
        return target

    @contextlib.asynccontextmanager
    async def open(self, opened: OpenCheckpoint) -> AsyncIterator[Path]:
        """Yields the folder to restore from. Simultaneous starts share one."""
        key = opened.folder
        if not any(name.endswith(shared_pages.SUFFIX) for name in opened.manifest.checksums):
            yield key
            return
        if not (joining := self._joining.get(key)):
            joining = self._joining[key] = asyncio.create_task(
                asyncio.to_thread(self._join, opened)
            )
        self._users[key] += 1
        try:
            yield await asyncio.shield(joining)
        finally:
            self._users -= collections.Counter([key])
            if not self._users[key]:
                del self._joining[key]
                await asyncio.wait([joining])
                if not joining.exception():
                    await finish_in_thread(lambda: shutil.rmtree(joining.result()))
