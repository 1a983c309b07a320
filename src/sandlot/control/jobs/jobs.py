"""Starts, lists, awaits and cancels jobs and batches."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import AsyncIterable, Sequence

from sqlalchemy import Connection

from sandlot.control.access.keys import Keys
from sandlot.control.access.projects import Projects
from sandlot.control.commands.commands import Commands
from sandlot.control.context import Context, log_event
from sandlot.control.jobs.inputs import JobInputs
from sandlot.control.jobs.queue import JobQueue
from sandlot.control.jobs.runner import JobRunner
from sandlot.control.jobs.saved_jobs import SavedJobs
from sandlot.control.jobs.submission import JobIntake, SubmitOptions, require_rights
from sandlot.control.sandboxes.creating import Creating
from sandlot.control.sandboxes.killing import Killing
from sandlot.model.access.team import Caller
from sandlot.model.errors import InvalidRequest, NotFound, TooLarge
from sandlot.model.ids import new_id
from sandlot.model.jobs.job import (
    MAX_JOBS_AT_ONCE,
    JobInfo,
    JobSpec,
    JobState,
    Submission,
    check_concurrency,
)
from sandlot.model.paging import Page
from sandlot.model.tasks import wait_at_most
from sandlot.store import jobs
from sandlot.store.idempotency import IdempotentRequest

MAX_WAIT_SECONDS = 600
_CANCEL_SECONDS = 10
_OUTCOMES_AT_ONCE = 100


async def _wait_until(deadline: float, announced: asyncio.Event) -> bool:
    return await wait_at_most(deadline - time.monotonic(), announced)


def _deadline(wait: float) -> float:
    if not 0 <= wait <= MAX_WAIT_SECONDS:
        raise InvalidRequest(f"wait must be from 0 to {MAX_WAIT_SECONDS} seconds, not {wait!r}")
    return time.monotonic() + wait


async def _identify(caller: Caller, key: str | None, *request: object) -> tuple[str | None, ...]:
    attempt = await asyncio.to_thread(IdempotentRequest.of, caller.project_id, key, *request)
    return (f"request {attempt.key}", attempt.fingerprint) if attempt else (None, None)


class Jobs:
    def __init__(
        self,
        context: Context,
        keys: Keys,
        projects: Projects,
        creating: Creating,
        killing: Killing,
        commands: Commands,
    ) -> None:
        self._db, self._inputs, self._keys = context.db, JobInputs(context), keys
        runner = JobRunner(context, self._inputs, keys, creating, killing, commands)
        self._queue = JobQueue(context, runner)
        self._intake = JobIntake(context, self._inputs, self._queue)
        self.saved = SavedJobs(context, self._inputs, self._intake, keys, projects)

    async def forever(self) -> None:
        await self._queue.forever()

    async def stop(self) -> None:
        await self._queue.stop()

    async def put_archive(self, caller: Caller, content: AsyncIterable[bytes]) -> str:
        require_rights(caller)
        return await self._inputs.put_archive(caller, content)

    async def start(
        self, caller: Caller, spec: JobSpec, idempotency_key: str | None = None, wait: float = 0
    ) -> JobInfo:
        _deadline(wait)
        attempt, fingerprint = await _identify(caller, idempotency_key, spec)
        job = (await self._intake.submit(caller, [spec], SubmitOptions(attempt, fingerprint))).jobs[
            0
        ]
        return await self.get(caller, job.id, wait) if wait else job

    async def start_batch(
        self,
        caller: Caller,
        specs: Sequence[JobSpec],
        concurrency: int,
        batch_id: str | None = None,
        idempotency_key: str | None = None,
    ) -> Submission:
        """With `batch_id`, the jobs join that batch."""
        check_concurrency(concurrency)
        if len(specs) > MAX_JOBS_AT_ONCE:
            raise TooLarge(
                f"one request takes at most {MAX_JOBS_AT_ONCE} jobs", "add the rest with batch_id"
            )
        if batch_id is not None and not re.fullmatch(r"batch[a-z2-7]{16}", batch_id):
            raise InvalidRequest(f"{batch_id!r} is not the id of a batch")
        attempt, fingerprint = await _identify(
            caller, idempotency_key, list(specs), concurrency, batch_id
        )
        options = SubmitOptions(attempt, fingerprint, batch_id or new_id("batch"), concurrency)
        return await self._intake.submit(caller, specs, options)

    async def get(self, caller: Caller, job_id: str, wait: float = 0) -> JobInfo:
        """Waits up to `wait` seconds for the job to end."""
        project_id, deadline = caller.project_id, _deadline(wait)
        while True:
            announced = self._queue.next_end(project_id, job_id)
            job = await self._db.read(lambda c: jobs.describe(c, jobs.get(c, project_id, job_id)))
            if job.state == JobState.ENDED or time.monotonic() >= deadline:
                return job
            await _wait_until(deadline, announced)
            await self._keys.current(caller.key_id)  # it may have been revoked meanwhile

    async def page(
        self,
        caller: Caller,
        state: JobState | None,
        batch_id: str | None,
        cursor: str | None,
        limit: int,
    ) -> Page[JobInfo]:
        def read(connection: Connection) -> Page[JobInfo]:
            found = jobs.page(connection, caller.project_id, state, batch_id, cursor, limit)
            return found.map(lambda job: jobs.describe(connection, job))

        return await self._db.read(read)

    async def outcomes(
        self, caller: Caller, batch_id: str | None, cursor: str, wait: float
    ) -> Page[JobInfo]:
        """Lists jobs in the order in which they ended, waiting for one. There is always a next cursor."""
        project_id, deadline = caller.project_id, _deadline(wait)

        def read(connection: Connection) -> Page[JobInfo]:
            found = jobs.ended_after(connection, project_id, batch_id, cursor, _OUTCOMES_AT_ONCE)
            last = str(found[-1].end_number) if found else cursor
            return Page([jobs.describe(connection, job) for job in found], last)

        while True:
            announced = self._queue.next_end(project_id)
            if (page := await self._db.read(read)).items or not await _wait_until(
                deadline, announced
            ):
                return page
            await self._keys.current(caller.key_id)

    async def cancel(self, caller: Caller, job_id: str) -> JobInfo:
        await self._cancel(caller, "job", "id", job_id)
        return await self.get(caller, job_id)

    async def cancel_batch(self, caller: Caller, batch_id: str) -> None:
        await self._cancel(caller, "batch", "batch_id", batch_id)

    async def cancel_all(self, caller: Caller) -> None:
        await self._cancel(caller, "job of the project", "project_id", caller.project_id)

    async def _cancel(self, caller: Caller, kind: str, by: str, value: str) -> None:
        """Waits only briefly for the jobs to end, since a pull or a build may delay that."""
        which, deadline = (caller.project_id, by, value), _deadline(_CANCEL_SECONDS)

        def write(connection: Connection) -> None:
            if not jobs.exists(connection, *which):
                raise NotFound(f"there is no {kind} {value!r}", "sandlot job ls")
            if jobs.cancel(connection, *which):
                log_event(connection, caller, "job.cancel_requested", **{by: value})

        await self._db.write(write, [jobs.SCOPE])
        self._queue.wake_all()
        while True:
            announced = self._queue.next_end(caller.project_id)
            waiting = await self._db.read(lambda c: jobs.any_cancelling(c, *which))
            if not waiting or not await _wait_until(deadline, announced):
                return
