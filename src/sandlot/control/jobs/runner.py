"""Runs one job to its end, from wherever an earlier server left it.

A job that is starting may discard a half-made sandbox and begin again. Once it is running it is
bound to its sandbox, where an idempotency key guards the command. So no command runs twice.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from sandlot.control.access.keys import Keys
from sandlot.control.commands.commands import Commands
from sandlot.control.context import Context
from sandlot.control.files.files import AuditedSandboxFiles
from sandlot.control.jobs.inputs import JobInputs
from sandlot.control.output import outcome
from sandlot.control.sandboxes.creating import Creating
from sandlot.control.sandboxes.killing import Killing
from sandlot.model.access.team import Caller
from sandlot.model.checks import MAX_SECONDS
from sandlot.model.commands.command import Status, lost_artifacts
from sandlot.model.errors import (
    NoCapacity,
    NotFound,
    SandboxEnded,
    SandboxPaused,
    SandlotError,
    SnapshotDamaged,
    Unavailable,
)
from sandlot.model.jobs.job import Fault, JobSpec, JobState
from sandlot.model.outage import Outage
from sandlot.model.protocols.blobs import once
from sandlot.model.records.events import SYSTEM
from sandlot.model.sandboxes.sandbox import EndReason
from sandlot.store import commands, events, idempotency, job_archives, jobs, projects, sandboxes
from sandlot.store.commands import CommandRecord
from sandlot.store.jobs import JobRecord

log = logging.getLogger(__name__)

CANCELLED = "the job was cancelled"
_SLACK_SECONDS = 86400  # of a sandbox's ttl beyond the timeout, in case no server returns
_ROOM_SECONDS = 2.0  # how often a job that waits for room checks for a cancel
_RETRY_DELAYS = (0.2, 1.0, 2.0, 5.0, 10.0)
_MESSAGE_LENGTH = 2000
_FAULT_BY_END_REASON = {
    EndReason.KILLED: Fault.INPUT,
    EndReason.OUT_OF_CREDIT: Fault.INPUT,
    EndReason.OUT_OF_MEMORY: Fault.COMMAND,
    EndReason.VOLUME_FULL: Fault.COMMAND,
}


def _sandbox_key(job: JobRecord) -> str:
    return f"the sandbox of {job.id}"


def _command_key(job: JobRecord) -> str:
    return f"the command of {job.id}"


def _fault_of(error: SandlotError) -> Fault:
    ours = error.http_status >= 500 or error.retryable or isinstance(error, SnapshotDamaged)
    return Fault.SANDLOT if ours else Fault.INPUT


def _fault_of_sandbox_end(connection: Connection, sandbox_id: str | None) -> Fault:
    if not (sandbox := sandboxes.find(connection, sandbox_id or "")) or not sandbox.end_reason:
        return Fault.SANDLOT
    if sandbox.end_reason == EndReason.EXPIRED:
        limit = projects.limits(connection, sandbox.project_id).ttl
        return Fault.INPUT if sandbox.spec.ttl == limit else Fault.SANDLOT
    return _FAULT_BY_END_REASON.get(sandbox.end_reason, Fault.SANDLOT)


def _judge_success(
    connection: Connection, job: JobRecord, command: CommandRecord
) -> tuple[Fault | None, str | None]:
    """Exit code 0 is not enough, if a part of the job's work is missing."""
    if not (lost := lost_artifacts(command.collect_errors)):
        return Fault.COMMAND if outcome.is_partial(command.message) else None, command.message
    if job.state == JobState.CANCELLING:
        return Fault.INPUT, CANCELLED
    sandbox = sandboxes.find(connection, command.sandbox_id)
    ended_normally = sandbox and sandbox.end_reason == EndReason.KILLED  # by the runner
    fault = (
        Fault.COMMAND if ended_normally else _fault_of_sandbox_end(connection, command.sandbox_id)
    )
    more = f" (and {len(lost) - 1} more)" if lost[1:] else ""
    return fault, f"{lost[0].path} was not collected{more}: {lost[0].message}"


def write_end(
    connection: Connection,
    job: JobRecord,
    fault: Fault | None,
    message: str | None,
    command: CommandRecord | None = None,
) -> None:
    """Stores the job's outcome, and deletes its inputs."""
    message = message and message[:_MESSAGE_LENGTH].encode(errors="backslashreplace").decode()
    data = {
        "sandbox_id": job.sandbox_id,
        "command_id": command and command.id,
        "fault": fault,
        "message": message,
        "cancelled": message == CANCELLED,
    }
    names = {"id": job.id, "key": job.key, "batch_id": job.batch_id}
    exit_code = command and command.exit_code
    events.append_to_project(
        connection, job.project_id, SYSTEM, "job.ended", **names, **data, exit_code=exit_code
    )
    end = {"ended_at": time.time(), "end_number": events.last_number(connection)}
    jobs.update(connection, job, state=JobState.ENDED, sealed=None, size=0, **end, **data)
    job_archives.free(connection, job.project_id, job_archives.release(connection, job.id))


class JobRunner:
    def __init__(
        self,
        context: Context,
        inputs: JobInputs,
        keys: Keys,
        creating: Creating,
        killing: Killing,
        commands: Commands,
    ) -> None:
        self._context, self._db, self._inputs = context, context.db, inputs
        self._keys, self._commands = keys, commands
        self._creating, self._killing = creating, killing

    async def run(self, job: JobRecord, on_running: Callable[[], None]) -> None:
        """Raises an outage, since that is no fault of the job's."""
        if not (sealed := await self._db.read(lambda c: jobs.sealed_spec(c, job.id))):
            return  # another server has just ended it
        failure = None
        try:
            await self._run_with_retries(job, sealed, on_running)
        except Outage:
            raise
        except SandlotError as error:
            failure = error
        except Exception:
            log.exception("job %s failed", job.id)
            failure = SandlotError("the server failed in a way that it did not foresee")
        sandbox_id = await self.kill_sandbox(job)
        await self._db.write(
            lambda c: self._write_outcome(c, job, sandbox_id, failure), [jobs.SCOPE]
        )

    async def _run_with_retries(
        self, job: JobRecord, sealed: bytes, on_running: Callable[[], None]
    ) -> None:
        spec = await asyncio.to_thread(self._inputs.unseal, job.project_id, sealed)
        delays, began = iter(_RETRY_DELAYS), job.started_at or time.time()
        queue_timeout = MAX_SECONDS if spec.queue_timeout is None else spec.queue_timeout
        while True:
            job = await self._db.read(partial(jobs.get, project_id=job.project_id, job_id=job.id))
            try:
                if job.state == JobState.STARTING:
                    left = max(0.0, began + queue_timeout - time.time())
                    job = await self._prepare(job, spec, min(left, _ROOM_SECONDS))
                    on_running()
                if job.state == JobState.RUNNING:
                    await self._execute(job, spec)
                return
            except NoCapacity:
                if job.state == JobState.STARTING and time.time() >= began + queue_timeout:
                    raise
                await asyncio.sleep(_RETRY_DELAYS[0])
            except (Unavailable, SandboxPaused) as error:
                if isinstance(error, Outage) or (delay := next(delays, None)) is None:
                    raise
                await asyncio.sleep(delay)

    async def _prepare(self, job: JobRecord, spec: JobSpec, wait: float) -> JobRecord:
        if old := await self.kill_sandbox(job):
            await self._db.write(lambda c: idempotency.forget(c, old, old), [old], flush=False)
        caller = await self._keys.current(job.key_id)
        limits = await self._db.read(lambda c: projects.limits(c, job.project_id))
        own_ttl = spec.timeout and min(spec.timeout + _SLACK_SECONDS, MAX_SECONDS)
        ttl = min(filter(None, [own_ttl, limits.ttl]), default=None)
        made = await self._creating.create(
            caller, spec.sandbox(job.id, ttl, wait), _sandbox_key(job)
        )
        if spec.archives or spec.files:
            await self._copy_in(caller, made.id, spec)

        def bind(connection: Connection) -> JobRecord:
            if (now := jobs.get(connection, job.project_id, job.id)).state != JobState.STARTING:
                return now
            data = {"id": job.id, "key": job.key, "batch_id": job.batch_id, "sandbox_id": made.id}
            events.append_to_project(connection, job.project_id, job.key_id, "job.started", **data)
            return jobs.update(connection, now, state=JobState.RUNNING, sandbox_id=made.id)

        return await self._db.write(bind, [jobs.SCOPE])

    async def _copy_in(self, caller: Caller, sandbox_id: str, spec: JobSpec) -> None:
        sandbox = await self._context.running_sandbox(caller, sandbox_id)
        files = AuditedSandboxFiles(self._context, caller, sandbox, spec.user, False)
        for archive in spec.archives:
            async with contextlib.aclosing(self._inputs.read_archive(archive.id)) as content:
                await files.unpack(archive.path, content)
        for file in spec.files:
            data = file.to_bytes()
            await files.write(file.path, once(data), size=len(data), mode=None)

    async def _execute(self, job: JobRecord, spec: JobSpec) -> None:
        """A retry also wakes a sandbox that was paused when the server stopped."""
        assert job.sandbox_id
        await self._commands.start(
            Caller(job.project_id, job.key_id),
            job.sandbox_id,
            spec.command(),
            input=spec.input.to_bytes() if spec.input else b"",
            wait=True,
            idempotency_key=_command_key(job),
        )

    async def kill_sandbox(self, job: JobRecord) -> str | None:
        """Finds the sandbox even if the job's record does not name it yet. Returns its id."""
        found = await self._db.read(
            lambda c: idempotency.find_by_key(c, job.project_id, _sandbox_key(job))
        )
        if found:
            with contextlib.suppress(NotFound):
                await self._killing.kill(Caller(job.project_id, job.key_id), found)
        return found

    def _write_outcome(
        self,
        connection: Connection,
        job: JobRecord,
        sandbox_id: str | None,
        failure: SandlotError | None,
    ) -> None:
        job, command = jobs.get(connection, job.project_id, job.id), None
        if sandbox_id:
            job = jobs.update(connection, job, sandbox_id=sandbox_id)
            if command_id := idempotency.find_by_key(connection, job.project_id, _command_key(job)):
                command = commands.get(connection, sandbox_id, command_id)
        fault: Fault | None
        if command and command.status == Status.EXITED and not command.exit_code:
            fault, message = _judge_success(connection, job, command)
        elif command and command.status != Status.SANDBOX_ENDED:
            fault = Fault.COMMAND
            exited = command.status == Status.EXITED
            code = exited and f"the command exited with {command.exit_code}"
            message = "; ".join(part for part in (code, command.message) if part)
        elif job.state == JobState.CANCELLING:
            fault, message = Fault.INPUT, CANCELLED
        elif failure and not isinstance(failure, SandboxEnded):
            erased = job.sandbox_id and not sandbox_id
            fault, message = Fault.SANDLOT if erased else _fault_of(failure), str(failure)
        else:
            fault = _fault_of_sandbox_end(connection, sandbox_id)
            message = command.message if command else str(failure)
        write_end(connection, job, fault, message, command)
