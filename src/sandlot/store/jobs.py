"""Stores jobs. The queued ones, in order, are the job queue."""

from __future__ import annotations

import contextlib
import dataclasses
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, func, or_, select

from sandlot.model import codec
from sandlot.model.errors import NotFound
from sandlot.model.jobs.job import Fault, JobInfo, JobState
from sandlot.model.paging import Page
from sandlot.store import commands
from sandlot.store.sql import database
from sandlot.store.sql.schema import jobs

# One for all, since the queue is scheduled as a whole and ends are numbered in order.
SCOPE = "jobs"
_UNDER_WAY = (JobState.STARTING, JobState.RUNNING, JobState.CANCELLING)
_UNFINISHED = jobs.c.state.in_((JobState.QUEUED, *_UNDER_WAY))


@dataclass(frozen=True)
class JobRecord:
    id: str
    project_id: str
    key_id: str
    title: str
    metadata: dict[str, str]
    created_at: float
    key: str | None = None
    attempt: str | None = None
    fingerprint: str | None = None
    batch_id: str | None = None
    concurrency: int | None = None
    state: JobState = JobState.QUEUED
    fault: Fault | None = None
    message: str | None = None
    cancelled: bool = False
    sandbox_id: str | None = None
    command_id: str | None = None
    started_at: float | None = None
    ended_at: float | None = None
    end_number: int | None = None


_FIELDS = [field.name for field in dataclasses.fields(JobRecord)]
_ALL = select(jobs.c.number, *(jobs.c[name] for name in _FIELDS))
_BY = {
    name: _ALL.where(jobs.c.project_id == bindparam("project"), jobs.c[name] == bindparam("value"))
    for name in ("id", "key", "attempt")
}
_INSERT = jobs.insert()


def _record(row: Row[Any]) -> JobRecord:
    return codec.load(JobRecord, row._asdict())


def describe(connection: Connection, job: JobRecord) -> JobInfo:
    command = None
    if job.sandbox_id and job.command_id:
        with contextlib.suppress(NotFound):  # its sandbox's record has been erased
            found = commands.get(connection, job.sandbox_id, job.command_id)
            command = commands.describe(connection, found)
    return JobInfo(
        job.id,
        job.key,
        job.batch_id,
        job.title,
        job.metadata,
        job.state,
        job.fault,
        job.message,
        job.cancelled,
        job.sandbox_id,
        command,
        codec.moment(job.created_at),
        codec.moment_if_any(job.started_at),
        codec.moment_if_any(job.ended_at),
    )


def insert(connection: Connection, job: JobRecord, sealed: bytes) -> None:
    connection.execute(_INSERT, {**vars(job), "sealed": sealed, "size": len(sealed)})


def find(connection: Connection, project_id: str, by: str, value: str | None) -> JobRecord | None:
    row = value and connection.execute(_BY[by], {"project": project_id, "value": value}).first()
    return _record(row) if row else None


def get(connection: Connection, project_id: str, job_id: str) -> JobRecord:
    if not (job := find(connection, project_id, "id", job_id)):
        raise NotFound(f"there is no job {job_id!r}", "sandlot job ls")
    return job


def sealed_spec(connection: Connection, job_id: str) -> bytes:
    return connection.execute(select(jobs.c.sealed).where(jobs.c.id == job_id)).scalar() or b""


def update(connection: Connection, job: JobRecord, **values: Any) -> JobRecord:
    connection.execute(jobs.update().where(jobs.c.id == job.id), values)
    return dataclasses.replace(job, **{k: v for k, v in values.items() if k in _FIELDS})


def page(
    connection: Connection,
    project_id: str,
    state: JobState | None,
    batch_id: str | None,
    cursor: str | None,
    limit: int,
) -> Page[JobRecord]:
    query = _ALL.where(jobs.c.project_id == project_id)
    if state:
        query = query.where(jobs.c.state == state)
    if batch_id is not None:
        query = query.where(jobs.c.batch_id == batch_id)
    return database.page(
        connection, query, jobs.c.number, _record, cursor=cursor, limit=limit, newest_first=True
    )


def ended_after(
    connection: Connection, project_id: str, batch_id: str | None, cursor: str, limit: int
) -> list[JobRecord]:
    query = _ALL.where(jobs.c.project_id == project_id)
    if batch_id is not None:
        query = query.where(jobs.c.batch_id == batch_id)
    order = jobs.c.end_number
    return database.page(connection, query, order, _record, cursor=cursor, limit=limit).items


def backlog(connection: Connection, project_id: str) -> tuple[int, int]:
    """The count of unfinished jobs, and the bytes of their specs."""
    query = select(func.count(), func.coalesce(func.sum(jobs.c.size), 0))
    row = connection.execute(query.where(_UNFINISHED, jobs.c.project_id == project_id)).one()
    return int(row[0]), int(row[1])


def in_progress(connection: Connection) -> list[JobRecord]:
    query = _ALL.where(jobs.c.state.in_(_UNDER_WAY), jobs.c.started_at.is_not(None))
    return [_record(row) for row in connection.execute(query)]


def cancelled_in_queue(connection: Connection, limit: int) -> list[JobRecord]:
    query = _ALL.where(jobs.c.state == JobState.CANCELLING, jobs.c.started_at.is_(None))
    return [_record(row) for row in connection.execute(query.order_by(jobs.c.number).limit(limit))]


def queues(connection: Connection) -> list[tuple[str, str | None]]:
    """Each project and batch that has a job in the queue, the longest waiting first."""
    queue = jobs.c.project_id, jobs.c.batch_id
    query = select(*queue).where(jobs.c.state == JobState.QUEUED).group_by(*queue)
    return [(row[0], row[1]) for row in connection.execute(query.order_by(func.min(jobs.c.number)))]


def next_in_queue(
    connection: Connection, project_id: str, batch_id: str | None
) -> JobRecord | None:
    query = _ALL.where(
        jobs.c.state == JobState.QUEUED,
        jobs.c.project_id == project_id,
        jobs.c.batch_id == batch_id,
    )
    row = connection.execute(query.order_by(jobs.c.number).limit(1)).first()
    return _record(row) if row else None


def _named(project_id: str, by: str, value: str) -> list[ColumnElement[bool]]:
    return [jobs.c.project_id == project_id, jobs.c[by] == value]


def exists(connection: Connection, project_id: str, by: str, value: str) -> bool:
    query = select(jobs.c.id).where(*_named(project_id, by, value))
    return bool(connection.execute(query.limit(1)).first())


def any_cancelling(connection: Connection, project_id: str, by: str, value: str) -> bool:
    query = select(jobs.c.id).where(*_named(project_id, by, value))
    return bool(
        connection.execute(query.where(jobs.c.state == JobState.CANCELLING).limit(1)).first()
    )


def cancel(connection: Connection, project_id: str, by: str, value: str) -> int:
    which = *_named(project_id, by, value), _UNFINISHED, jobs.c.state != JobState.CANCELLING
    return connection.execute(jobs.update().where(*which), {"state": JobState.CANCELLING}).rowcount


def stale(
    connection: Connection, project_id: str, before: float, kept: tuple[str, float], limit: int
) -> list[str]:
    """`kept` is a prefix and a time: spares jobs whose `attempt` has the prefix, if they are newer."""
    query = select(jobs.c.id).where(
        jobs.c.project_id == project_id,
        jobs.c.ended_at < before,
        or_(
            jobs.c.attempt.is_(None),
            ~jobs.c.attempt.startswith(kept[0]),
            jobs.c.created_at < kept[1],
        ),
    )
    return list(connection.execute(query.limit(limit)).scalars())


def delete(connection: Connection, job_ids: list[str]) -> None:
    connection.execute(jobs.delete().where(jobs.c.id.in_(job_ids)))
