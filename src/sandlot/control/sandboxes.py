"""The life of sandboxes. Each change writes its intent, acts, and writes the result."""

from __future__ import annotations

import asyncio
import dataclasses
import time
from collections.abc import AsyncGenerator, Mapping

from sqlalchemy import Connection

from sandlot.control.context import Context, InFlight, running_sandbox
from sandlot.control.recorder import Recorder
from sandlot.model import codec
from sandlot.model.checks import check_seconds, check_whole
from sandlot.model.errors import NotFound, SandboxEnded, TimedOut
from sandlot.model.events import SYSTEM, Caller, Event
from sandlot.model.ids import new_id
from sandlot.model.node import Ending, Placement
from sandlot.model.paging import Page
from sandlot.model.sandbox import (
    EndReason,
    Metrics,
    SandboxInfo,
    SandboxSpec,
    State,
    check_metadata,
)
from sandlot.model.template import Template
from sandlot.store import events, idempotency, sandboxes
from sandlot.store.idempotency import Attempt
from sandlot.store.sandboxes import SandboxRecord

_PORT_POLL_SECONDS = 0.02
_TETHER_BEAT_SECONDS = 5.0
TETHER_SLACK_SECONDS = 30.0


class Sandboxes:
    def __init__(
        self, context: Context, recorder: Recorder, templates: Mapping[str, Template]
    ) -> None:
        self._context, self._db, self._node = context, context.db, context.node
        self._recorder, self._templates = recorder, templates
        self.in_flight = InFlight()

    async def create(
        self, caller: Caller, spec: SandboxSpec, idempotency_key: str | None = None
    ) -> SandboxInfo:
        if spec.template not in self._templates:
            raise NotFound(
                f"there is no template {spec.template!r}", f"there is: {', '.join(self._templates)}"
            )
        template = self._templates[spec.template]
        defaults = dataclasses.replace(template, owners=[])
        record = SandboxRecord(
            new_id("sb"), caller.project_id, State.STARTING, 1, spec, defaults, time.time()
        )
        attempt = Attempt.of(caller.project_id, idempotency_key, spec)

        def intend(connection: Connection) -> str | None:
            if not (earlier := idempotency.find(connection, attempt)):
                sandboxes.insert(connection, record)
                idempotency.remember(connection, attempt, record.id, record.id)
            return earlier

        with self.in_flight.holding(record.id):
            while earlier := await self._db.write(intend, flush=False):
                if made := await self._settled(earlier):
                    return made.info()
            return (await self._start(caller, record, template)).info()

    async def _settled(self, sandbox_id: str) -> SandboxRecord | None:
        """The sandbox once no request is starting or ending it. None if it never started."""
        await self.in_flight.wait_for(sandbox_id)
        record = await self._db.read(lambda c: sandboxes.find(c, sandbox_id))
        if record and record.state == State.STARTING:
            await self.abandon(record)
            return None
        return record

    async def _start(
        self, caller: Caller, record: SandboxRecord, template: Template
    ) -> SandboxRecord:
        spec = record.spec

        def acknowledge(connection: Connection) -> SandboxRecord:
            started = sandboxes.update(
                connection, record, state=State.RUNNING, expires_at=holding.expires_at
            )
            assert started
            settings = {**vars(spec), "env": sorted(spec.env)}  # values may be secret
            events.append(
                connection,
                started,
                caller.key_id,
                "sandbox.created",
                **settings,
                version=template.version,
            )
            return started

        try:
            placement = Placement(template, spec.resources, spec.ttl, spec.idle_timeout, spec.wait)
            holding = await self._node.start(record.ref, placement)
            return await self._db.write(acknowledge)
        except Exception:
            await self.abandon(record)
            raise

    async def abandon(self, record: SandboxRecord) -> None:
        """Removes every trace of a start that nobody was told of."""
        if await self._db.write(lambda c: sandboxes.delete(c, record.id, State.STARTING)):
            await self._node.end(record.ref, EndReason.KILLED)
            await self._node.forget(record.ref)

    async def get(self, caller: Caller, sandbox_id: str) -> SandboxInfo:
        return (await self._context.sandbox(caller, sandbox_id)).info()

    async def page(
        self,
        caller: Caller,
        state: State | None,
        metadata: Mapping[str, str],
        cursor: str | None,
        limit: int,
    ) -> Page[SandboxInfo]:
        check_metadata(metadata)
        return await self._db.read(
            lambda c: sandboxes.page(c, caller.project_id, state, metadata, cursor, limit)
        )

    async def events(
        self, caller: Caller, sandbox_id: str, cursor: str | None, limit: int
    ) -> Page[Event]:
        sandbox = await self._context.sandbox(caller, sandbox_id)
        return await self._db.read(lambda c: events.page(c, sandbox.id, cursor, limit))

    async def extend(self, caller: Caller, sandbox_id: str, ttl: float | None) -> SandboxInfo:
        """Counts from now and never shortens. None takes the end away."""
        check_seconds("ttl", ttl)
        return (await self._extend(caller, sandbox_id, ttl, logged=True)).info()

    async def _extend(
        self, caller: Caller, sandbox_id: str, ttl: float | None, *, logged: bool
    ) -> SandboxRecord:
        def postpone(connection: Connection) -> SandboxRecord:
            record = running_sandbox(connection, caller, sandbox_id)
            until = (
                None
                if ttl is None or record.expires_at is None
                else max(record.expires_at, time.time() + ttl)
            )
            if until != record.expires_at and logged:
                moment = None if until is None else codec.moment(until)
                events.append(
                    connection, record, caller.key_id, "sandbox.extended", expires_at=moment
                )
            return sandboxes.update(connection, record, expires_at=until) or record

        record = await self._db.write(postpone, flush=logged)
        await self._node.set_expiry(record.ref, record.expires_at)
        return record

    async def tether(self, caller: Caller, sandbox_id: str) -> AsyncGenerator[None]:
        """Keeps the sandbox from expiring for as long as the caller keeps reading."""
        await self._extend(caller, sandbox_id, TETHER_SLACK_SECONDS, logged=False)
        while True:
            yield
            await asyncio.sleep(_TETHER_BEAT_SECONDS)
            try:
                await self._extend(caller, sandbox_id, TETHER_SLACK_SECONDS, logged=False)
            except SandboxEnded:
                return

    async def kill(self, caller: Caller, sandbox_id: str) -> None:
        def intend(connection: Connection) -> SandboxRecord:
            record = sandboxes.get(connection, caller.project_id, sandbox_id)
            if record.state != State.RUNNING:
                return record
            events.append(connection, record, caller.key_id, "sandbox.kill_requested")
            return sandboxes.update(connection, record, state=State.ENDING) or record

        while (record := await self._db.write(intend, flush=False)).state == State.STARTING:
            if not await self._settled(sandbox_id):
                return
        if record.state == State.ENDING:
            await self.finish(record, None)

    async def finish(self, record: SandboxRecord, ending: Ending | None) -> None:
        """Writes the tombstone. Without an `ending`, it kills the sandbox first."""
        await self.in_flight.wait_for(record.id)
        with self.in_flight.holding(record.id):
            end = ending or await self._node.end(record.ref, EndReason.KILLED)
            await self._recorder.drain(record.id)

            def bury(connection: Connection) -> None:
                current = sandboxes.find(connection, record.id)
                if current and current.state != State.ENDED:
                    self._recorder.close_commands(connection, current, end)
                    sandboxes.update(
                        connection,
                        current,
                        state=State.ENDED,
                        ended_at=end.at,
                        end_reason=end.reason,
                    )
                    events.append(connection, current, SYSTEM, "sandbox.ended", reason=end.reason)

            await self._db.write(bury)
            self._recorder.announce(record.id)
            await self._node.forget(record.ref)

    async def metrics(self, caller: Caller, sandbox_id: str) -> Metrics:
        return await self._node.metrics(
            (await self._context.running_sandbox(caller, sandbox_id)).ref
        )

    async def wait_for_port(
        self, caller: Caller, sandbox_id: str, port: int, timeout: float
    ) -> None:
        check_whole("port", port, 1, 65535)
        check_seconds("timeout", timeout, zero=True)
        ref = (await self._context.running_sandbox(caller, sandbox_id)).ref
        give_up = time.monotonic() + timeout
        while not await self._node.port_is_open(ref, port):
            if time.monotonic() >= give_up:
                raise TimedOut(
                    f"nothing listened on port {port} of sandbox {sandbox_id} within {timeout:g} s"
                )
            await asyncio.sleep(_PORT_POLL_SECONDS)
