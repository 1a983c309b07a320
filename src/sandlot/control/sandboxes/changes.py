"""Finds the changes to a sandbox's files: on its disk, or in what was stored when it ended."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import logging
import posixpath
from collections.abc import (
    AsyncIterator,
    Iterator,
)

from sandlot.control.context import Context, guest_path
from sandlot.control.files import tilde
from sandlot.control.sandboxes import stored_changes
from sandlot.control.sandboxes.disk_diff import LIVE_BUDGET, STORED_BUDGET, Select, compare
from sandlot.control.sandboxes.resuming import Resuming, may_resume
from sandlot.images.template_store import TemplateStore
from sandlot.model.access.team import Caller, Scope
from sandlot.model.checks import check_text
from sandlot.model.errors import Conflict, InvalidRequest, SandlotError
from sandlot.model.protocols.node import Disk
from sandlot.model.records.changes import (
    ChangeSet,
)
from sandlot.model.sandboxes.sandbox import State
from sandlot.model.sandboxes.snapshot import Checkpoint
from sandlot.model.tasks import Tasks
from sandlot.store import last_changes, snapshots
from sandlot.store.sandboxes import SandboxRecord

log = logging.getLogger(__name__)

_STORED_AT_ONCE, _MOST_WAITING, _STORE_TIMEOUT = 4, 64, 50
_STORING_LOCK = "changes/"


class ChangesNotStored(Conflict):
    pass


class ChangeFinder:
    def __init__(self, context: Context, resuming: Resuming, template_store: TemplateStore) -> None:
        self._context, self._db, self._node = context, context.db, context.node
        self._resuming, self._template_store = resuming, template_store
        self._tasks = Tasks()
        self._stores = asyncio.Semaphore(_STORED_AT_ONCE)
        self._restores = asyncio.Semaphore(_STORED_AT_ONCE)
        self._waiting: set[asyncio.Task[None]] = set()

    async def stop(self) -> None:
        if self._waiting:
            await asyncio.wait(self._waiting, timeout=10)
        await self._tasks.stop()

    @contextlib.asynccontextmanager
    async def _open_checkpoint(
        self, sandbox: SandboxRecord, checkpoint: Checkpoint
    ) -> AsyncIterator[Disk]:
        if checkpoint.has_memory:
            placement = sandbox.placement(checkpoint_id=checkpoint.id)
        else:  # its volumes are not needed, and may have been deleted since its end
            placement = sandbox.bare_placement(checkpoint.id)
        if not all(mount.read_only for mount in placement.mounts):
            raise Conflict(
                "saved processes would have to run for a moment, and could write to a volume"
            )
        async with self._restores, self._node.lifecycle.open_saved_disk(placement) as disk:
            yield disk

    @contextlib.contextmanager
    def storing_afterwards(self, sandbox: SandboxRecord) -> Iterator[None]:
        """Wraps the end of a sandbox. Afterwards stores its changes, and discards its disk."""
        held = contextlib.ExitStack()
        held.enter_context(self._context.peers.holding(_STORING_LOCK + sandbox.id))
        held.enter_context(self._template_store.holding(sandbox.template.version.partition("+")[0]))
        with held:
            yield
            task = self._tasks.start(self._store(sandbox, held.pop_all()))
        self._waiting.add(task)
        task.add_done_callback(self._waiting.discard)

    async def _store(self, sandbox: SandboxRecord, held: contextlib.ExitStack) -> None:
        opened: contextlib.AbstractAsyncContextManager[Disk]
        pause, workdir = sandbox.pause, sandbox.template.workdir
        with held:
            try:
                if sandbox.options.keeps_changes and len(self._waiting) <= _MOST_WAITING:
                    if pause:
                        opened = self._open_checkpoint(sandbox, pause.checkpoint)
                    else:
                        opened = self._node.lifecycle.open_disk(sandbox.ref, sandbox.template)
                    async with asyncio.timeout(_STORE_TIMEOUT), self._stores, opened as disk:
                        changes = await compare(disk, None, "/", workdir, STORED_BUDGET, None)
                    packed = await asyncio.to_thread(stored_changes.pack, changes)
                    await self._db.write(
                        lambda c: last_changes.put(c, sandbox.id, packed), [sandbox.id], flush=False
                    )
            except (SandlotError, TimeoutError) as error:
                log.info("the changes of sandbox %s were not kept: %s", sandbox.id, error)
            finally:
                await self._node.lifecycle.discard_disk(sandbox.ref)
                if pause:
                    await self._node.storage.delete_checkpoint(pause.checkpoint.id)

    async def take(
        self,
        caller: Caller,
        sandbox_id: str,
        since: str | None,
        path: str | None,
        select: Select | None,
    ) -> tuple[str, ChangeSet]:
        """Returns the absolute folder, and the changes below it. Raises ChangesNotStored."""
        sandbox = await self._context.sandbox(caller, sandbox_id)
        given = guest_path(
            sandbox.template.workdir, await self._expand(caller, sandbox, path or ".")
        )
        below = "/" + posixpath.normpath(given).lstrip("/")
        async with contextlib.AsyncExitStack() as stack:
            earlier = None
            if since is not None:
                earlier = await stack.enter_async_context(
                    self._open_checkpoint(*await self._snapshot(caller, sandbox, since))
                )
            if sandbox.state in (State.ENDING, State.ENDED):
                disk: Disk = await self._stored(sandbox)
            else:
                sandbox = await self._resuming.wake(caller, sandbox_id)
                is_use = sandbox.spec.on_expiry == "pause" and may_resume(caller, sandbox)
                disk = await stack.enter_async_context(
                    self._node.lifecycle.open_disk(sandbox.ref, sandbox.template, is_use)
                )
            first = sandbox.template.workdir if below == "/" else below
            return below, await compare(disk, earlier, below, first, LIVE_BUDGET, select)

    async def _expand(self, caller: Caller, sandbox: SandboxRecord, path: str) -> str:
        if not path.startswith("~"):
            return path
        if sandbox.state in (State.ENDING, State.ENDED):
            raise InvalidRequest(
                f"the sandbox has ended, so the home in {path!r} cannot be looked up",
                "give the absolute path, or begin with ./",
            )
        ref, user = (await self._resuming.wake(caller, sandbox.id)).ref, sandbox.template.user
        return await tilde.expand(path, self._node.sandbox(ref).files(user), user)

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

    async def _stored(self, sandbox: SandboxRecord) -> Disk:
        await self._context.peers.wait_for(_STORING_LOCK + sandbox.id)
        if not (packed := await self._db.read(lambda c: last_changes.find(c, sandbox.id))):
            raise ChangesNotStored(
                f"its disk could not be read at its end ({sandbox.end_reason or 'killed'})"
            )
        return await asyncio.to_thread(stored_changes.StoredDisk, packed)
