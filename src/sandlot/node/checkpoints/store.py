"""Checkpoints on disk. Each is a folder, which has its final name once it is whole and durable."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import dataclasses
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import xxhash

from sandlot.cache import sync_path
from sandlot.model import codec
from sandlot.model.errors import HostNotReady, SaveFailed, SnapshotDamaged
from sandlot.model.protocols.runtime import BootPlan
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.model.sandboxes.snapshot import Checkpoint
from sandlot.model.tasks import finish_in_thread
from sandlot.node.checkpoints import shared_pages
from sandlot.node.checkpoints.pinned_files import PinnedFiles
from sandlot.runtimes import pinned_names
from sandlot.system.checksums import checksum

FORMAT = 2
LAYER = "layer"
MANIFEST = "manifest.json"
_LOG = "log-"
_PARTIAL = ".partial"


@dataclass(frozen=True)
class Manifest:
    """`template`, `program` (the runtime's) and `init` name pinned files. A disk alone needs only the first."""

    template: str
    program: str | None
    init: str | None
    token: str  # that its init answers to
    hostname: str
    checksums: dict[str, str] = field(default_factory=dict)
    log: list[str] = field(default_factory=list)  # the files of its `disk_log`, in order
    log_position: int = 0  # an init at this position sends only what has changed since
    saved_at: float | None = None
    is_template: bool = False  # nothing was saved yet, so it stands for a fresh boot

    @property
    def pinned_files(self) -> list[str]:
        """The pinned programs that its memory needs. Empty for a disk alone."""
        return [name for name in (self.program, self.init) if name]

    @property
    def runtime_version(self) -> str | None:
        """None for a disk alone."""
        return self.program and pinned_names.version_of(self.program)

    def with_log(self, log: Sequence[str], position: int) -> Manifest:
        checksums = self.checksums | {name: name.removeprefix(_LOG) for name in log}
        return dataclasses.replace(self, checksums=checksums, log=[*log], log_position=position)

    def as_template(self) -> Manifest:
        return dataclasses.replace(self, is_template=True)

    def disk_alone(self) -> Manifest:
        """Without the memory. Unchanged if the disk was saved only as part of the memory."""
        bare = dataclasses.replace(self, program=None, init=None, checksums={})
        return bare.with_log(self.log, self.log_position) if self.log else self


@dataclass(frozen=True)
class OpenCheckpoint:
    folder: Path
    manifest: Manifest

    @property
    def id(self) -> str:
        return self.folder.name.removesuffix(_PARTIAL)


def log_name(checksum: str) -> str:
    return _LOG + checksum


def _own_checksum(body: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(body, sort_keys=True).encode())


def _damaged(what: str) -> SnapshotDamaged:
    return SnapshotDamaged(f"the saved state is damaged: {what}")


def read_manifest(folder: Path) -> Manifest:
    try:
        stored = json.loads((folder / MANIFEST).read_bytes())
        if stored["format"] > FORMAT:
            raise HostNotReady("this was saved by a newer version of Sandlot", "upgrade Sandlot")
        if stored["checksum"] == _own_checksum(stored["manifest"]):
            return codec.load(Manifest, stored["manifest"])
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise _damaged("its manifest is missing or altered")


def write_manifest(folder: Path, manifest: Manifest, name: str = MANIFEST) -> None:
    body = codec.dump(manifest)
    stored = {"format": FORMAT, "checksum": _own_checksum(body), "manifest": body}
    (folder / name).write_text(json.dumps(stored))


def replace_manifest(folder: Path, manifest: Manifest) -> None:
    """Atomic and durable. The files that the manifest names must already be flushed."""
    write_manifest(folder, manifest, draft := MANIFEST + _PARTIAL)
    for path in folder / draft, folder, folder.parent:
        sync_path(path)
    (folder / draft).rename(folder / MANIFEST)
    sync_path(folder)


def finish(folder: Path, manifest: Manifest, target: Path) -> Manifest:
    """Adds the missing checksums, and makes the folder durable under the name `target`."""
    files = [f for f in folder.iterdir() if f.name not in (MANIFEST, *manifest.checksums)]
    with ThreadPoolExecutor(1) as thread:
        flushed = thread.submit(lambda: list(map(sync_path, files)))
        checksums = {file.name: checksum(file) for file in files}
        flushed.result()
    whole = dataclasses.replace(manifest, checksums=checksums | manifest.checksums)
    write_manifest(folder, whole)
    sync_path(folder / MANIFEST)
    sync_path(folder)
    folder.rename(target)
    sync_path(target.parent)
    return whole


def describe(folder: Path, manifest: Manifest) -> Checkpoint:
    size = sum((folder / name).stat().st_size for name in manifest.checksums)
    return Checkpoint(folder.name, size, manifest.runtime_version)


def check_room(folder: Path, size: int, spare_bytes: int) -> None:
    """Filling the disk, even for a moment, would hurt the database and other sandboxes."""
    if size > (free := shutil.disk_usage(folder).free) - spare_bytes:
        raise SaveFailed(
            f"the server's disk is too full: saving takes about {size // MIB + 1} MiB, "
            f"{free // MIB} are free, and {spare_bytes // MIB} must stay so",
            "delete snapshots or paused sandboxes, or lower min_free_disk_mib",
        )


def _verify(opened: OpenCheckpoint, names: Iterable[str]) -> None:
    for name in names:
        try:
            if checksum(opened.folder / name) != opened.manifest.checksums[name]:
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
    def __init__(self, folder: Path, pinned: PinnedFiles) -> None:
        self.folder, self._pinned_files = folder, pinned
        self._drafts: dict[str, tuple[Manifest, BootPlan]] = {}
        self._bases: dict[str, Sequence[str]] = {}  # by draft
        self._readers: collections.Counter[str] = collections.Counter()
        self._reader_left = asyncio.Event()
        self._verifying: dict[object, asyncio.Task[None]] = {}

    def _path(self, checkpoint_id: str, *, durable: bool) -> Path:
        return self.folder / (checkpoint_id if durable else checkpoint_id + _PARTIAL)

    def begin(self, checkpoint_id: str, manifest: Manifest, source: BootPlan) -> Path:
        """Returns the folder to fill. Until `make_durable`, only this server can start from it."""
        folder = self._path(checkpoint_id, durable=False)
        folder.mkdir(parents=True)
        self._drafts[checkpoint_id] = manifest, source
        return folder

    def add_disk(self, checkpoint_id: str) -> None:
        """Notes the disk's log, which the keeper has linked into a draft."""
        manifest, source = self._drafts[checkpoint_id]
        disk = read_manifest(self._path(checkpoint_id, durable=False))
        self._drafts[checkpoint_id] = manifest.with_log(disk.log, disk.log_position), source

    def share_with(self, checkpoint_id: str, earlier: Sequence[str]) -> None:
        """As it becomes durable, the draft will share pages with the last of these that still exists."""
        self._bases[checkpoint_id] = [*earlier]

    async def _share_pages(self, checkpoint_id: str, files: list[Path]) -> dict[str, str]:
        for base_id in reversed(self._bases.pop(checkpoint_id, ())):
            if base_id not in self._drafts and self.has(base_id):
                with contextlib.suppress(SnapshotDamaged), self.open(base_id) as base:
                    known = base.manifest.checksums
                    return await finish_in_thread(
                        partial(shared_pages.share, files, base.folder, known)
                    )
        return {}

    async def make_durable(self, checkpoint_id: str) -> Checkpoint:
        manifest, source = self._drafts[checkpoint_id]
        draft, folder = (self._path(checkpoint_id, durable=durable) for durable in (False, True))
        with failing_as_save():
            await self._pinned_files.pin_template(manifest.template, Path(source.root))
            written = [file for file in draft.iterdir() if file.name not in manifest.checksums]
            linked = await self._share_pages(checkpoint_id, written)
            manifest = dataclasses.replace(manifest, checksums=manifest.checksums | linked)
            durable = describe(folder, await asyncio.to_thread(finish, draft, manifest, folder))
        del self._drafts[checkpoint_id]
        return durable

    async def link(self, source: Path, manifest: Manifest, checkpoint_id: str) -> Checkpoint:
        """Makes a checkpoint of hard links to the files that `manifest` names, which never change."""
        draft, folder = (self._path(checkpoint_id, durable=durable) for durable in (False, True))

        def make() -> Checkpoint:
            draft.mkdir(parents=True)
            for name in manifest.checksums:
                try:
                    os.link(source / name, draft / name)
                except FileNotFoundError as error:
                    raise _damaged(f"{name}: {error.strerror}") from None
            return describe(folder, finish(draft, manifest, folder))

        with failing_as_save():
            return await asyncio.to_thread(make)

    async def copy(self, source_id: str, target_id: str) -> None:
        with self.open(source_id) as source:
            await self.verify(source, source.manifest.checksums)
            await self.link(source.folder, source.manifest, target_id)

    async def copy_disk(self, source_id: str, target_id: str) -> Checkpoint | None:
        with self.open(source_id) as source:
            if (disk := source.manifest.disk_alone()).program:
                return None
            await self.verify(source, disk.checksums)
            return await self.link(source.folder, disk, target_id)

    @contextlib.contextmanager
    def open(self, checkpoint_id: str) -> Iterator[OpenCheckpoint]:
        """A deletion waits until the checkpoint is closed."""
        draft = self._drafts.get(checkpoint_id)
        folder = self._path(checkpoint_id, durable=not draft)
        opened = OpenCheckpoint(folder, draft[0] if draft else read_manifest(folder))
        self._readers[checkpoint_id] += 1
        try:
            yield opened
        finally:
            self._readers -= collections.Counter([checkpoint_id])
            self._reader_left.set()

    async def verify(self, opened: OpenCheckpoint, names: Iterable[str]) -> None:
        """A runtime may restore damaged pages without noticing. Simultaneous starts share one pass."""
        if not (wanted := frozenset(names)):
            return
        if not (task := self._verifying.get(key := (opened.folder, wanted))):
            task = asyncio.create_task(asyncio.to_thread(_verify, opened, wanted))
            self._verifying[key] = task
            task.add_done_callback(lambda _: self._verifying.pop(key))
        await asyncio.shield(task)

    def has(self, checkpoint_id: str) -> bool:
        return checkpoint_id in self._drafts or self._path(checkpoint_id, durable=True).exists()

    def ids(self) -> list[str]:
        return [entry.name.removesuffix(_PARTIAL) for entry in self.folder.glob("*")]

    def needed_pinned_files(self) -> set[str] | None:
        """None if that is not certain, because a checkpoint is being written or cannot be read."""
        try:
            manifests = [read_manifest(entry) for entry in self.folder.glob("*")]
        except (SnapshotDamaged, HostNotReady):
            return None
        return {name for m in manifests for name in (m.template, *m.pinned_files)}

    async def delete(self, checkpoint_id: str) -> None:
        while self._readers[checkpoint_id]:
            self._reader_left.clear()
            await self._reader_left.wait()
        self._drafts.pop(checkpoint_id, None)
        self._bases.pop(checkpoint_id, None)
        doomed = self._path(checkpoint_id, durable=False)
        with contextlib.suppress(FileNotFoundError):
            self._path(checkpoint_id, durable=True).rename(doomed)
        if doomed.exists():
            await asyncio.to_thread(shutil.rmtree, doomed, ignore_errors=True)
