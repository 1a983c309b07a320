"""Puts jobs in the queue: all of a request's, or none."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from sandlot.control import runtimes
from sandlot.control.context import Context, log_event
from sandlot.control.jobs.inputs import JobInputs, archive_ids, title
from sandlot.control.jobs.queue import JobQueue
from sandlot.control.limits import quotas
from sandlot.model.access.team import Caller, Scope
from sandlot.model.errors import Conflict, RateLimited
from sandlot.model.ids import new_id
from sandlot.model.jobs.job import JobSpec, Submission
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.store import events, job_archives, jobs
from sandlot.store.jobs import JobRecord

_MAX_UNFINISHED, _MAX_UNFINISHED_MIB = 50_000, 1024
_RETRY_SECONDS = 60


@dataclass(frozen=True)
class SubmitOptions:
    """`attempt` is the idempotency key. A retry adds no job, and must have the same `fingerprint`."""

    attempt: str | None = None
    fingerprint: str | None = None
    batch_id: str | None = None
    concurrency: int | None = None


def require_rights(caller: Caller) -> None:
    caller.require(Scope.MANAGE)
    caller.require(Scope.RUN)


def _check_room(connection: Connection, project_id: str) -> None:
    count, size = jobs.backlog(connection, project_id)
    if count > _MAX_UNFINISHED or size > _MAX_UNFINISHED_MIB * MIB:
        raise RateLimited.for_seconds(
            f"a project can have {_MAX_UNFINISHED} unfinished jobs, of {_MAX_UNFINISHED_MIB} MiB in all",
            _RETRY_SECONDS,
        )
    quotas.check_storage(connection, project_id)


class JobIntake:
    def __init__(self, context: Context, inputs: JobInputs, queue: JobQueue) -> None:
        self._context, self._db, self._inputs, self._queue = context, context.db, inputs, queue

    async def submit(
        self, caller: Caller, specs: Sequence[JobSpec], options: SubmitOptions
    ) -> Submission:
        require_rights(caller)
        for spec in specs:
            runtimes.check(self._context, spec.runtime)
        project_id = caller.project_id
        sealed = await asyncio.to_thread(lambda: [self._inputs.seal(project_id, s) for s in specs])

        def write(connection: Connection) -> Submission:
            records, new, batch_id = [], [], options.batch_id
            for index, spec in enumerate(specs):
                attempt = options.attempt and f"{options.attempt} {index}"
                if job := jobs.find(connection, project_id, "attempt", attempt):
                    if job.fingerprint != options.fingerprint:
                        raise Conflict("that idempotency key was used for a different request")
                    batch_id = job.batch_id
                elif not (job := jobs.find(connection, project_id, "key", spec.key)):
                    job = JobRecord(
                        new_id("job"),
                        project_id,
                        caller.key_id,
                        title(spec),
                        spec.metadata,
                        time.time(),
                        spec.key,
                        attempt,
                        options.fingerprint,
                        batch_id,
                        options.concurrency,
                    )
                    jobs.insert(connection, job, sealed[index])
                    job_archives.hold(connection, project_id, job.id, archive_ids(spec))
                    new.append(job.id)
                records.append(job)
            job_archives.free(connection, project_id, set().union(*map(archive_ids, specs)))
            if new:
                _check_room(connection, project_id)
                log_event(connection, caller, "job.submitted", ids=new, batch_id=batch_id)
            described = [jobs.describe(connection, job) for job in records]
            return Submission(batch_id, described, str(events.last_number(connection)))

        try:
            return await self._db.write(write, [jobs.SCOPE])
        finally:
            self._queue.wake()
