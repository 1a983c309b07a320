"""What has changed in a sandbox's files: asked of its disk, or of what was kept at its end."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import logging
import posixpath
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence

from sandlot.control import kept_survey
from sandlot.control.context import Context, guest_path
from sandlot.control.pausing import Pausing
from sandlot.images.shelf import Shelf
from sandlot.model.changes import MAX_CONTENT_BYTES, Difference, Survey, Version, lies_in
from sandlot.model.checks import check_text
from sandlot.model.errors import Conflict, InvalidRequest, SandlotError
from sandlot.model.node import Disk
from sandlot.model.sandbox import MIB, State
from sandlot.model.snapshot import Checkpoint
from sandlot.model.tasks import Tasks
from sandlot.model.team import Caller, Scope
from sandlot.store import last_changes, snapshots
from sandlot.store.sandboxes import SandboxRecord

log = logging.getLogger(__name__)

# Of some paths, those that count, given the .gitignore files.
Select = Callable[[Sequence[str], Mapping[str, bytes]], Awaitable[Sequence[str]]]

# Bytes, and files, whose content is read.
_LIVE_BUDGET, _KEPT_BUDGET = (32 * MIB, 4000), (4 * MIB, 1000)
_IGNORE_FILES, _IGNORE_BYTES = 256, 32 * 1024
_KEPT_AT_ONCE, _MOST_WAITING, _KEEPING_SECONDS = 4, 64, 50
_KEEPING = "changes/"
_BULK = {
    ".git",
    "node_modules",
    "__pycache__",
    ".venv",
    "venv",
    "site-packages",
    ".cache",
    ".npm",
    "target",
}


class NotKept(Conflict):
    pass


def _is_bulk(path: str) -> bool:
    return not _BULK.isdisjoint(path.split("/"))


def _ignore_files(differences: Sequence[Difference]) -> list[str]:
    folders = {posixpath.dirname(difference.path) for difference in differences}
    for folder in list(folders):
        while (folder := posixpath.dirname(folder)) not in folders:
            folders.add(folder)
    nearest = sorted((f for f in folders if not _is_bulk(f)), key=lambda f: (f.count("/"), f))
    return [posixpath.join(folder, ".gitignore") for folder in nearest[:_IGNORE_FILES]]


def _affordable(
    differences: Sequence[Difference], workdir: str, budget: tuple[int, int]
) -> list[Difference]:
    """What a person would read comes first."""

    def rank(difference: Difference) -> tuple[bool, bool]:
        return _is_bulk(difference.path), not (
            lies_in(difference.path, workdir) or difference.path.startswith("/home/")
        )

    room, count = budget
    chosen: list[Difference] = []
    for difference in sorted(differences, key=rank):
        sizes = [version.size for version in (difference.old, difference.new) if version]
        if max(sizes) <= MAX_CONTENT_BYTES and sum(sizes) <= room and len(chosen) < count:
            chosen.append(difference)
            room -= sum(sizes)
    return chosen


def _is_same(one: Version | None, other: Version | None) -> bool:
    if not one or not other or (one.mode, one.size) != (other.mode, other.size):
        return not one and not other
    known = one.content is not None and other.content is not None
    return one.content == other.content if known else one.mtime_ns == other.mtime_ns


def _between(then: Mapping[str, Difference], now: Mapping[str, Difference]) -> list[Difference]:
    """Both are against one template, whose file is the same wherever one of them is silent."""
    found = []
    for path in sorted(then.keys() | now.keys()):
        old, new = (
            (then[path].new if path in then else now[path].old),
            (now[path].new if path in now else then[path].old),
        )
        if path not in then or not _is_same(old, new):
            found.append(Difference(path, old, new))
    return found


async def _survey(
    disk: Disk,
    earlier: Disk | None,
    below: str,
    workdir: str,
    budget: tuple[int, int],
    select: Select | None,
) -> Survey:
    found, truncated = await disk.differences(below)
    before, cut = await earlier.differences(below) if earlier else ([], False)
    now, then = {d.path: d for d in found}, {d.path: d for d in before}
    differences = await asyncio.to_thread(_between, then, now) if then else found
    if not differences:
        return Survey([], truncated or cut)
    ignore_files = await disk.read(
        await asyncio.to_thread(_ignore_files, differences), _IGNORE_BYTES
    )
    wanted = {difference.path for difference in differences}
    wanted = set(await select(sorted(wanted), ignore_files)) if select else wanted
    differences = [difference for difference in differences if difference.path in wanted]
    chosen = [d.path for d in await asyncio.to_thread(_affordable, differences, workdir, budget)]
    for source, known in (disk, now), (earlier, then):
        if source:
            known.update(
                {d.path: d for d in await source.fill([known[p] for p in chosen if p in known])}
            )
    differences = [d for d in await asyncio.to_thread(_between, then, now) if d.path in wanted]
    return Survey(differences, truncated or cut, ignore_files)


class Surveys:
    def __init__(self, context: Context, pausing: Pausing, shelf: Shelf) -> None:
        self._context, self._db, self._node = context, context.db, context.node
        self._pausing, self._shelf = pausing, shelf
        self._tasks = Tasks()
        self._turns = asyncio.Semaphore(_KEPT_AT_ONCE)
        self._restores = asyncio.Semaphore(_KEPT_AT_ONCE)
        self._waiting: set[asyncio.Task[None]] = set()

    async def stop(self) -> None:
        if self._waiting:
            await asyncio.wait(self._waiting, timeout=10)
        await self._tasks.stop()

    @contextlib.asynccontextmanager
    async def _saved(self, sandbox: SandboxRecord, checkpoint: Checkpoint) -> AsyncIterator[Disk]:
        placement = sandbox.placement(checkpoint_id=checkpoint.id)
        if checkpoint.has_memory and not all(mount.read_only for mount in placement.mounts):
            raise Conflict(
                "saved processes would have to run for a moment, and could write to a volume"
            )
        async with self._restores, self._node.examine_saved(placement) as disk:
            yield disk

    @contextlib.contextmanager
    def ending(self, sandbox: SandboxRecord) -> Iterator[None]:
        """Around the end of a sandbox that was retired. Afterwards its changes are kept, and the rest goes."""
        held = contextlib.ExitStack()
        held.enter_context(self._context.peers.holding(_KEEPING + sandbox.id))
        held.enter_context(self._shelf.holding(sandbox.template.version.partition("+")[0]))
        with held:
            yield
            task = self._tasks.start(self._keep(sandbox, held.pop_all()))
        self._waiting.add(task)
        task.add_done_callback(self._waiting.discard)

    async def _keep(self, sandbox: SandboxRecord, held: contextlib.ExitStack) -> None:
        pause, workdir = sandbox.pause, sandbox.template.workdir
        with held:
            try:
                if sandbox.options.keeps_changes and len(self._waiting) <= _MOST_WAITING:
                    async with (
                        asyncio.timeout(_KEEPING_SECONDS),
                        self._turns,
                        self._saved(sandbox, pause.checkpoint)
                        if pause
                        else self._node.examine(sandbox.ref, sandbox.template) as disk,
                    ):
                        survey = await _survey(disk, None, "/", workdir, _KEPT_BUDGET, None)
                    packed = await asyncio.to_thread(kept_survey.pack, survey)
                    await self._db.write(
                        lambda c: last_changes.put(c, sandbox.id, packed), flush=False
                    )
            except (SandlotError, TimeoutError) as error:
                log.info("the changes of sandbox %s were not kept: %s", sandbox.id, error)
            finally:
                await self._node.dismiss(sandbox.ref)
                if pause:
                    await self._node.delete_checkpoint(pause.checkpoint.id)

    async def take(
        self,
        caller: Caller,
        sandbox_id: str,
        since: str | None,
        path: str | None,
        select: Select | None,
    ) -> tuple[str, Survey]:
        """Also returns the folder. Raises NotKept."""
        sandbox = await self._context.sandbox(caller, sandbox_id)
        given = guest_path(sandbox.template.workdir, path or ".")
        below = "/" + posixpath.normpath(given).lstrip("/")
        async with contextlib.AsyncExitStack() as stack:
            earlier = None
            if since is not None:
                earlier = await stack.enter_async_context(
                    self._saved(*await self._snapshot(caller, sandbox, since))
                )
            if sandbox.state in (State.ENDING, State.ENDED):
                disk: Disk = await self._kept(sandbox)
            else:
                sandbox = await self._pausing.awake(caller, sandbox_id)
                disk = await stack.enter_async_context(
                    self._node.examine(sandbox.ref, sandbox.template)
                )
            first = sandbox.template.workdir if below == "/" else below
            return below, await _survey(disk, earlier, below, first, _LIVE_BUDGET, select)

    async def _snapshot(
        self, caller: Caller, sandbox: SandboxRecord, since: str
    ) -> tuple[SandboxRecord, Checkpoint]:
        check_text("since", since, 256)
        snapshot = await self._db.read(
            lambda c: snapshots.get(c, caller.project_id, since, near=sandbox.id)
        )
        if snapshot.sandbox_id != sandbox.id and snapshot.id != sandbox.spec.snapshot:
            caller.require(Scope.READ)  # which a key for one sandbox fails
        if snapshot.template.version != sandbox.template.version:
            raise InvalidRequest(
                f"snapshot {snapshot.id} has another template than sandbox {sandbox.id}"
            )
        assert snapshot.checkpoint
        return dataclasses.replace(sandbox, spec=snapshot.spec), snapshot.checkpoint

    async def _kept(self, sandbox: SandboxRecord) -> Disk:
        await self._context.peers.wait_for(_KEEPING + sandbox.id)
        if not (packed := await self._db.read(lambda c: last_changes.find(c, sandbox.id))):
            raise NotKept(
                f"its disk could not be read at its end ({sandbox.end_reason or 'killed'})"
            )
        return await asyncio.to_thread(kept_survey.KeptDisk, packed)
