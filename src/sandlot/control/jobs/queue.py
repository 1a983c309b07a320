"""Decides which jobs run next. The queue is in the database, so it outlives client and server."""

from __future__ import annotations

import asyncio
import collections
import logging
import time
from functools import partial

from sqlalchemy import Connection

from sandlot.control.context import Context
from sandlot.control.jobs.runner import CANCELLED, JobRunner, write_end
from sandlot.control.webhooks.signatures import WINDOW_SECONDS
from sandlot.model.jobs.job import Fault, JobState
from sandlot.model.outage import Outage, retry_during_outage
from sandlot.model.tasks import Tasks
from sandlot.store import jobs, projects
from sandlot.store.jobs import JobRecord

log = logging.getLogger(__name__)

FROM_WEBHOOK = "webhook "  # prefix of `attempt`, in a job that a webhook started
_STARTING_PER_PROJECT = 16  # so that a project which has no room holds up no other
_ROUND_SECONDS = 5.0
_PER_ROUND = 200
_QUEUE, _ENDED, _RUNNER_LOCK = "job queue", "job ended", "job/"


def _schedule(connection: Connection) -> list[JobRecord]:
    """Starts queued jobs, first from the batch with the fewest active. Returns all active jobs."""
    active = jobs.in_progress(connection)
    counts = collections.Counter((job.project_id, job.batch_id) for job in active)
    starting = collections.Counter(j.project_id for j in active if j.state == JobState.STARTING)
    queues = collections.deque(sorted(jobs.queues(connection), key=counts.__getitem__))
    while queues:
        queue = queues.popleft()
        if starting[queue[0]] >= _STARTING_PER_PROJECT:
            continue
        job = jobs.next_in_queue(connection, *queue)
        if job and (job.concurrency is None or counts[queue] < job.concurrency):
            active.append(
                jobs.update(connection, job, state=JobState.STARTING, started_at=time.time())
            )
            counts[queue] += 1
            starting[queue[0]] += 1
            queues.append(queue)
    return active


class JobQueue:
    def __init__(self, context: Context, runner: JobRunner) -> None:
        self._context, self._db, self._runner = context, context.db, runner
        self._tasks, self._stopped = Tasks(), False
        self._running: dict[str, asyncio.Task[None]] = {}
        self._killing: set[str] = set()
        self._changed = asyncio.Event()
        self._peers = context.peers
        self._peers.subscribe(_QUEUE, lambda _: self.wake())

    def wake(self) -> None:
        self._changed.set()

    def wake_all(self) -> None:
        """Also wakes the other servers, which may be running jobs."""
        self._peers.announce(_QUEUE)

    def next_end(self, project_id: str, job_id: str = "") -> asyncio.Event:
        """Set once that job, or any of the project's, has ended. Call it before reading the job."""
        return self._peers.next_announcement(_ENDED, f"{project_id}/{job_id}")

    def _announce(self, job: JobRecord) -> None:
        for job_id in job.id, "":
            self._peers.announce(_ENDED, f"{job.project_id}/{job_id}")

    async def stop(self) -> None:
        """The next server resumes the jobs that are in progress."""
        self._stopped = True
        await self._tasks.stop()

    async def forever(self) -> None:
        self._tasks.start(self._sweep_forever())
        try:
            while True:
                self._changed.clear()
                try:
                    await retry_during_outage(self._round)
                except Exception:
                    log.exception("a round of the job queue failed")
                    await asyncio.sleep(_ROUND_SECONDS)
                else:
                    await self._changed.wait()
        finally:
            await self.stop()

    async def _round(self) -> None:
        def advance(connection: Connection) -> tuple[list[JobRecord], list[JobRecord]]:
            for job in (cancelled_in_queue := jobs.cancelled_in_queue(connection, _PER_ROUND)):
                write_end(connection, job, Fault.INPUT, CANCELLED)
            return cancelled_in_queue, _schedule(connection)

        # Before the read, since a job that ends after it still looks as if it were under way.
        self._running = {id: task for id, task in self._running.items() if not task.done()}
        self._killing &= self._running.keys()
        cancelled_in_queue, active = await self._db.write(advance, [jobs.SCOPE], flush=False)
        for job in cancelled_in_queue:
            self._announce(job)
            self.wake()
        locked = await self._peers.locked(_RUNNER_LOCK) if active else set()
        for job in active:
            if job.id not in self._running:
                if _RUNNER_LOCK + job.id not in locked:
                    await self._claim(job)
            elif job.state == JobState.CANCELLING and job.id not in self._killing:
                self._killing.add(job.id)
                self._tasks.start(self._kill(job))

    async def _claim(self, job: JobRecord) -> None:
        if held := await self._peers.try_lock(_RUNNER_LOCK + job.id):
            if self._stopped:
                held.close()
            else:
                self._running[job.id] = self._tasks.start(self._run(job), held)

    async def _run(self, job: JobRecord) -> None:
        try:
            await retry_during_outage(lambda: self._runner.run(job, self.wake))
        except Exception:
            log.exception("job %s will be taken up again", job.id)
            await asyncio.sleep(_ROUND_SECONDS)
        self._announce(job)
        self.wake()

    async def _kill(self, job: JobRecord) -> None:
        try:
            await retry_during_outage(lambda: self._runner.kill_sandbox(job))
        except Exception:
            log.exception("job %s will be cancelled again", job.id)
            await asyncio.sleep(_ROUND_SECONDS)
            self._killing.discard(job.id)
            self.wake()

    async def _sweep_forever(self) -> None:
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            try:
                while stale := await self._db.read(self._stale):
                    await self._db.write(
                        partial(jobs.delete, job_ids=stale), [jobs.SCOPE], flush=False
                    )
                    await self._db.scrub()
            except Outage:
                pass
            except Exception:
                log.exception("old jobs could not be deleted")

    def _stale(self, connection: Connection) -> list[str]:
        now = time.time()
        # A job's row is what blocks a replay of its webhook, so it must outlast the signature.
        kept = FROM_WEBHOOK, now - 2 * WINDOW_SECONDS
        for name, limits in projects.all_limits(connection).items():
            before = now - self._context.limits.retention_of(limits)
            if found := jobs.stale(connection, name, before, kept, _PER_ROUND):
                return found
        return []
