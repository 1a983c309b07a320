"""Rolls a sandbox back to a snapshot. The present state is dropped only once the snapshot's runs."""

from __future__ import annotations

import dataclasses
import time

from sqlalchemy import Connection

from sandlot.control import runtimes
from sandlot.control.context import Context, require_alive
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.limits import quotas
from sandlot.control.network.policies import Policies
from sandlot.control.output import snapshot_commands
from sandlot.control.output.recorder import Recorder
from sandlot.control.sandboxes.after_copy import AfterCopy
from sandlot.control.sandboxes.start_command import Services
from sandlot.model.access.team import Caller
from sandlot.model.checks import check_text
from sandlot.model.commands.command import Status
from sandlot.model.errors import InvalidRequest
from sandlot.model.sandboxes.sandbox import SandboxInfo, State
from sandlot.store import events, sandboxes, snapshots, usage
from sandlot.store.commands import CommandRecord
from sandlot.store.sandboxes import SandboxRecord
from sandlot.store.snapshots import SnapshotRecord


def _check_fit(snapshot: SnapshotRecord, sandbox: SandboxRecord) -> None:
    same_template = snapshot.template.version == sandbox.template.version
    lacks_mounts = snapshot.has_memory and sandbox.options.has_mounts
    if not same_template or snapshot.spec.volumes != sandbox.spec.volumes or lacks_mounts:
        raise InvalidRequest(
            f"snapshot {snapshot.id} has another template or other volumes than sandbox {sandbox.id}",
            "create a new sandbox from it",
        )
    if snapshot.has_memory and snapshot.runtime != sandbox.runtime:
        raise InvalidRequest(
            f"snapshot {snapshot.id} has the memory of another runtime than sandbox {sandbox.id}",
            "create a new sandbox from it",
        )
    saved, own = snapshot.resources, sandbox.resources
    fits = saved.memory_mib <= own.memory_mib and saved.can_keep_processes(own)
    if not (fits if snapshot.has_memory else saved.disk_mib <= own.disk_mib):
        raise InvalidRequest(
            f"snapshot {snapshot.id} needs other sizes than sandbox {sandbox.id} has: {saved}",
            "resize the sandbox, or create a new one from the snapshot",
        )


class Rollbacks:
    def __init__(
        self,
        context: Context,
        lock: LifecycleLock,
        recorder: Recorder,
        policies: Policies,
        after_copy: AfterCopy,
        services: Services,
    ) -> None:
        self._services = services
        self._context, self._db, self._node, self._lock = context, context.db, context.node, lock
        self._recorder, self._policies, self._after_copy = recorder, policies, after_copy

    async def rollback(self, caller: Caller, sandbox_id: str, id_or_name: str) -> SandboxInfo:
        check_text("snapshot", id_or_name, 256)

        def write_result(connection: Connection) -> tuple[SandboxRecord, list[CommandRecord]]:
            why = "the sandbox was rolled back"
            self._recorder.close_commands(connection, old, Status.KILLED, why, time.time())
            data = {"snapshot": snapshot.id, **runtimes.event_data(old, started)}
            events.append(connection, old, caller.key_id, "sandbox.rolled_back", **data)
            if payer:
                usage.begin(connection, old, payer, self._context.limits.prices)
            new = sandboxes.set_running(connection, old, old.next_ref, expires_at, started.saved_at)
            return new, snapshot_commands.restore(connection, snapshot, new.ref)

        async with self._lock.hold_for(caller, sandbox_id) as old:
            require_alive(old)
            snapshot = await self._db.read(
                lambda c: snapshots.get(c, caller.project_id, id_or_name, near=sandbox_id)
            )
            _check_fit(snapshot, old)
            payer = None
            if old.pause:
                payer = await self._db.read(lambda c: quotas.admit_paused(c, old))
            old = await self._lock.begin_change(old, State.RESTORING)
            if not old.pause:
                await self._node.sandbox(old.ref).suspend()
            await snapshot_commands.copy_output(self._context, snapshot, old.next_ref)
            placement = old.placement(checkpoint_id=snapshot.id, ttl=None, replaces=old.ref)
            started = await self._node.lifecycle.start(old.next_ref, placement)
            restored = dataclasses.replace(old, generation=old.next_ref.generation)
            await self._after_copy.prepare(caller, [restored], snapshot)
            expires_at = old.pause.expiry_from_now() if old.pause else old.expires_at
            await self._node.sandbox(old.next_ref).set_expiry(expires_at)
            new, running = await self._db.write(write_result, [old.id])

            await self._lock.discard(old.ref)
            await self._recorder.drain(old)
            await self._policies.apply(new)
            await self._recorder.attach(new, running)
            self._recorder.announce(new.id)
            if old.pause:
                await self._node.storage.delete_checkpoint(old.pause.checkpoint.id)
            if not snapshot.has_memory:
                await self._services.after_boot(new)
            return new.info()
