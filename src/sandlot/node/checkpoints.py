"""Checkpoints on disk. Each is a folder, which has its final name once it is whole and durable."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import dataclasses
import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import xxhash

from sandlot.cache import sync_path
from sandlot.model import codec
from sandlot.model.errors import HostNotReady, SaveFailed, SnapshotDamaged
from sandlot.model.runtime import BootPlan
from sandlot.model.snapshot import Checkpoint
from sandlot.node import parts
from sandlot.node.parts import Parts

FORMAT = 1
LAYER = "layer"
_MANIFEST = "manifest.json"
_UNSEALED = ".partial"


@dataclass(frozen=True)
class Manifest:
    """`template`, `runsc` and `init` name parts. A disk alone needs only the first."""

    template: str
    runsc: str | None
    init: str | None
    token: str  # that its init answers to
    hostname: str
    checksums: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Opened:
    folder: Path
    manifest: Manifest


def _own_checksum(body: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(body, sort_keys=True).encode())


def _damaged(what: str) -> SnapshotDamaged:
    return SnapshotDamaged(f"the saved state is damaged: {what}")


def read_manifest(folder: Path) -> Manifest:
    try:
        stored = json.loads((folder / _MANIFEST).read_bytes())
        if stored["format"] > FORMAT:
            raise HostNotReady("this was saved by a newer version of Sandlot", "upgrade Sandlot")
        if stored["checksum"] == _own_checksum(stored["manifest"]):
            return codec.load(Manifest, stored["manifest"])
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise _damaged("its manifest is missing or altered")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    body = codec.dump(manifest)
    stored = {"format": FORMAT, "checksum": _own_checksum(body), "manifest": body}
    (folder / _MANIFEST).write_text(json.dumps(stored))


def _verify(opened: Opened) -> None:
    for name, expected in opened.manifest.checksums.items():
        try:
            if parts.checksum(opened.folder / name) != expected:
                raise _damaged(f"{name} does not match its checksum")
        except OSError as error:
            raise _damaged(f"{name}: {error.strerror}") from None


@contextlib.contextmanager
def failing_as_save() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SaveFailed(f"the state could not be stored: {error.strerror or error}") from None


class Checkpoints:
    def __init__(self, folder: Path, held: Parts) -> None:
        self.folder, self._parts = folder, held
        self._unsealed: dict[str, tuple[Manifest, BootPlan]] = {}
        self._readers: collections.Counter[str] = collections.Counter()
        self._reader_left = asyncio.Event()
        self._verifying: dict[Path, asyncio.Task[None]] = {}

    def _path(self, checkpoint_id: str, *, sealed: bool) -> Path:
        return self.folder / (checkpoint_id if sealed else checkpoint_id + _UNSEALED)

    def begin(self, checkpoint_id: str, manifest: Manifest, source: BootPlan) -> Path:
        """Returns the folder to fill. Until `seal`, only this server can start from it."""
        folder = self._path(checkpoint_id, sealed=False)
        folder.mkdir(parents=True)
        self._unsealed[checkpoint_id] = manifest, source
        return folder

    async def seal(self, checkpoint_id: str) -> Checkpoint:
        manifest, source = self._unsealed[checkpoint_id]
        folder = self._path(checkpoint_id, sealed=False)
        files = list(folder.iterdir())

        def add_up() -> dict[str, str]:
            return {file.name: parts.checksum(file) for file in files}

        with failing_as_save():
            await self._parts.hold_template(manifest.template, Path(source.root))
            checksums, _ = await asyncio.gather(
                asyncio.to_thread(add_up), asyncio.to_thread(lambda: list(map(sync_path, files)))
            )
            whole = dataclasses.replace(manifest, checksums=checksums)
            await asyncio.to_thread(write_manifest, folder, whole)
            size = sum(file.stat().st_size for file in files)
            await asyncio.to_thread(self._publish, checkpoint_id)
        del self._unsealed[checkpoint_id]
        version = manifest.runsc and parts.runsc_version(manifest.runsc)
        return Checkpoint(checkpoint_id, size, version)

    def _publish(self, checkpoint_id: str) -> None:
        folder = self._path(checkpoint_id, sealed=False)
        sync_path(folder / _MANIFEST)
        sync_path(folder)
        folder.rename(self._path(checkpoint_id, sealed=True))
        sync_path(self.folder)

    async def copy(self, source_id: str, target_id: str) -> None:
        """The files never change, so the two share them."""

        def link(source: Opened) -> None:
            _verify(source)
            target = self._path(target_id, sealed=False)
            shutil.copytree(source.folder, target, copy_function=os.link)
            self._publish(target_id)

        with self.open(source_id) as source, failing_as_save():
            await asyncio.to_thread(link, source)

    @contextlib.contextmanager
    def open(self, checkpoint_id: str) -> Iterator[Opened]:
        """Meanwhile a deletion waits."""
        unsealed = self._unsealed.get(checkpoint_id)
        folder = self._path(checkpoint_id, sealed=not unsealed)
        opened = Opened(folder, unsealed[0] if unsealed else read_manifest(folder))
        self._readers[checkpoint_id] += 1
        try:
            yield opened
        finally:
            self._readers -= collections.Counter([checkpoint_id])
            self._reader_left.set()

    async def verify(self, opened: Opened) -> None:
        """gVisor would restore damaged pages without a word. Simultaneous starts share one pass."""
        if not opened.manifest.checksums:
            return
        if not (task := self._verifying.get(opened.folder)):
            task = self._verifying[opened.folder] = asyncio.create_task(
                asyncio.to_thread(_verify, opened)
            )
            task.add_done_callback(lambda _: self._verifying.pop(opened.folder))
        await asyncio.shield(task)

    def has(self, checkpoint_id: str) -> bool:
        return checkpoint_id in self._unsealed or self._path(checkpoint_id, sealed=True).exists()

    def ids(self) -> list[str]:
        return [entry.name.removesuffix(_UNSEALED) for entry in self.folder.glob("*")]

    def needed_parts(self) -> set[str] | None:
        """None if that is not certain, because one is being written or cannot be read."""
        try:
            manifests = [read_manifest(entry) for entry in self.folder.glob("*")]
        except (SnapshotDamaged, HostNotReady):
            return None
        return {name for m in manifests for name in (m.template, m.runsc, m.init) if name}

    async def delete(self, checkpoint_id: str) -> None:
        while self._readers[checkpoint_id]:
            self._reader_left.clear()
            await self._reader_left.wait()
        self._unsealed.pop(checkpoint_id, None)
        doomed = self._path(checkpoint_id, sealed=False)
        with contextlib.suppress(FileNotFoundError):
            self._path(checkpoint_id, sealed=True).rename(doomed)
        await asyncio.to_thread(shutil.rmtree, doomed, ignore_errors=True)
