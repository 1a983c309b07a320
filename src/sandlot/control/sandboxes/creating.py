"""Creates a sandbox from a template, an image or a snapshot."""

from __future__ import annotations

import asyncio
import dataclasses
import time
from typing import Any

from sqlalchemy import Connection

from sandlot.control import runtimes
from sandlot.control.context import Context, require_right_to_bind
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.limits import quotas
from sandlot.control.network.connections import Connections
from sandlot.control.network.policies import Policies
from sandlot.control.sandboxes import start_command
from sandlot.control.sandboxes.killing import Killing
from sandlot.control.sandboxes.start_command import Services
from sandlot.control.sandboxes.starting import Starting
from sandlot.control.templates.templates import Templates
from sandlot.model.access.team import Caller
from sandlot.model.errors import (
    InvalidRequest,
    SandlotError,
    ServiceFailed,
    TooManySandboxes,
)
from sandlot.model.sandboxes.options import Options
from sandlot.model.sandboxes.sandbox import SandboxInfo, SandboxSpec, State
from sandlot.model.sandboxes.volume import check_together, mounts
from sandlot.model.templates.template import Template
from sandlot.store import idempotency, sandboxes, snapshots, volumes
from sandlot.store.idempotency import IdempotentRequest
from sandlot.store.sandboxes import SandboxRecord
from sandlot.store.snapshots import SnapshotRecord

_QUEUE_POLL_SECONDS = 0.1


def _with_defaults(spec: SandboxSpec, origin: Template | SnapshotRecord) -> SandboxSpec:
    if isinstance(origin, Template):
        resources = spec.resources or origin.resources
        return dataclasses.replace(spec, template=origin.name, resources=resources)
    fixed: dict[str, Any] = {"template": origin.template.name, "resources": origin.resources}
    fixed.update(image=origin.spec.image, volumes=origin.spec.volumes)
    if spec.resources and spec.resources.sizes == origin.resources.sizes:
        fixed["resources"] = spec.resources
    for name, value in fixed.items():
        if getattr(spec, name) not in (None, {}, value):
            raise InvalidRequest(f"the snapshot fixes {name} at {value}", f"leave out {name}")
    inherited = {name: value for name, value in origin.spec.env.items() if name not in spec.secrets}
    fixed["entrypoint"] = spec.entrypoint or origin.spec.entrypoint
    return dataclasses.replace(spec, **fixed, snapshot=origin.id, env=inherited | spec.env)


class Creating:
    def __init__(
        self,
        context: Context,
        lock: LifecycleLock,
        policies: Policies,
        connections: Connections,
        templates: Templates,
        starting: Starting,
        killing: Killing,
        services: Services,
    ) -> None:
        self._context, self._db, self._lock = context, context.db, lock
        self._policies, self._connections, self._templates = policies, connections, templates
        self._starting, self._killing, self._services = starting, killing, services

    async def create(
        self,
        caller: Caller,
        spec: SandboxSpec,
        idempotency_key: str | None = None,
        options: Options | None = None,
    ) -> SandboxInfo:
        attempt = IdempotentRequest.of(caller.project_id, idempotency_key, spec)
        options = options or Options()
        if spec.template and spec.image:
            raise InvalidRequest("give template or image, not both")
        await self._policies.check_secrets(caller.project_id, spec.secrets)
        if options.binds:
            require_right_to_bind(caller, options)
            options = await self._with_resolved_binds(caller, options)
        if spec.snapshot:
            snapshot = await self._snapshot(caller, spec.snapshot)
            if snapshot.has_memory and options.has_mounts:
                raise InvalidRequest("the snapshot has memory, which fixes its mounts")
            return await self.create_from(caller, spec, snapshot, attempt, options)
        async with self._templates.use(caller, spec) as template:
            return await self.create_from(caller, spec, template, attempt, options)

    async def _with_resolved_binds(self, caller: Caller, options: Options) -> Options:
        resolve = self._context.node.volumes.resolve_bind
        binds = [dataclasses.replace(bind, source=await resolve(bind)) for bind in options.binds]
        return dataclasses.replace(options, binds=binds)

    async def create_from(
        self,
        caller: Caller,
        spec: SandboxSpec,
        origin: Template | SnapshotRecord,
        attempt: IdempotentRequest | None = None,
        options: Options | None = None,
    ) -> SandboxInfo:
        """Without `options` the sandbox is a build's, and may be larger than the project allows."""
        runtime = runtimes.choose(self._context, spec.runtime, origin)
        record = SandboxRecord.new(
            caller.project_id,
            dataclasses.replace(_with_defaults(spec, origin), runtime=runtime),
            origin if isinstance(origin, Template) else origin.template,
            options or Options(keeps_changes=False),
        )
        self._services.check(record)
        check_together(record.placement().mounts, record.options.tmpfs)

        def write_intent(connection: Connection) -> str | None:
            if not (earlier := idempotency.find(connection, attempt)):
                limits = quotas.admit(connection, caller.project_id, caller.key_id)
                runtimes.check_allowed(self._context, connection, caller, limits, runtime)
                if options:
                    quotas.check_sizes(limits, record.resources)
                    runtimes.check_gpus(self._context, record.runtime, record.resources)
                    quotas.check_ttl(limits, spec.ttl)
                    if limits.storage_mib is not None:
                        quotas.check_storage(connection, caller.project_id)
                for mount in mounts(record.spec.volumes):
                    volumes.get(connection, caller.project_id, mount.volume)
                sandboxes.insert(connection, record)
                idempotency.remember(connection, attempt, record.id, record.id)
            return earlier

        async def wait_for_quota() -> str | None:
            deadline = time.monotonic() + spec.wait
            scope = [record.id, *idempotency.scope(attempt)]
            while True:
                try:
                    return await self._db.write(write_intent, scope, flush=False)
                except TooManySandboxes:
                    if time.monotonic() >= deadline:
                        raise
                await asyncio.sleep(_QUEUE_POLL_SECONDS)

        with self._lock.hold_new(record.id):
            while earlier := await wait_for_quota():
                async with self._lock.hold(earlier) as existing:
                    info = existing and existing.info()
                if info:
                    if record.spec.entrypoint and info.state == State.RUNNING:
                        await self._services.start(caller, info.id, again=False)
                    return info
            try:
                [started] = await self._starting.start(caller, [record], origin)
            except Exception:
                await self._lock.undo_interrupted(record.id)
                if snapshot := record.spec.snapshot:
                    await self._snapshot(caller, snapshot)  # if it was deleted meanwhile, say so
                raise
        restored = record.saved_service if isinstance(origin, Template) else origin.has_memory
        await self._make_ready(caller, started, booted=not restored)
        return started.info()

    async def _make_ready(self, caller: Caller, record: SandboxRecord, *, booted: bool) -> None:
        try:
            if booted:
                await start_command.start(self._context.node, record)
            if record.spec.entrypoint:
                await self._services.start(caller, record.id, again=False)
        except SandlotError as error:
            await self._killing.kill(caller, record.id)
            if (
                isinstance(error, ServiceFailed)
                and (refused := await self._connections.report(record.ref, 0, failed=True))
                and refused not in error.message
            ):
                raise ServiceFailed(f"{error.message}\n{refused}", error.hint) from None
            raise

    async def _snapshot(self, caller: Caller, id_or_name: str) -> SnapshotRecord:
        return await self._db.read(lambda c: snapshots.get(c, caller.project_id, id_or_name))
