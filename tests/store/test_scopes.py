"""Two servers write to one PostgreSQL at once, and wait for each other only where they must."""

import asyncio
import contextlib
import threading
from types import SimpleNamespace

import pytest
from support.databases import joined

from sandlot import Conflict
from sandlot.control.limits import quotas
from sandlot.control.records.events import EventLog
from sandlot.model.access.team import Caller, Limits
from sandlot.model.errors import TooManySandboxes
from sandlot.model.records.events import EventQuery
from sandlot.model.sandboxes.options import Options
from sandlot.model.sandboxes.sandbox import Resources, SandboxSpec
from sandlot.model.templates.template import Template
from sandlot.store import events, idempotency, projects, sandboxes
from sandlot.store.idempotency import IdempotentRequest
from sandlot.store.sandboxes import SandboxRecord

CALLER = Caller("p", "key")
WAITING = "SELECT 1 FROM pg_locks WHERE NOT granted"


def new_record(name=None):
    spec = SandboxSpec(resources=Resources(), name=name)
    return SandboxRecord.new("p", spec, Template("t", "v", "u", "/", "sh", {}), Options())


def logging_to(record, kind="noted"):
    return lambda connection: events.append(connection, record, "key", kind)


@pytest.fixture
def on_two_servers(postgres):
    """Runs a test with both servers' databases, and two sandboxes."""

    async def run(test, url):
        async with joined(url) as one, joined(url) as two:
            records = new_record(), new_record()
            await one.write(lambda c: projects.put(c, "p", Limits(sandboxes=3)))
            await one.write(lambda c: [sandboxes.insert(c, record) for record in records])
            await asyncio.wait_for(test(one, two, *records), 60)

    return lambda test: asyncio.run(run(test, postgres.new_database()))


@contextlib.asynccontextmanager
async def uncommitted(db, work, scope):
    """Does the work, and commits it only after the block."""
    worked, may_commit = threading.Event(), threading.Event()

    def slow(connection):
        try:
            work(connection)
        finally:
            worked.set()
        may_commit.wait(60)

    write = asyncio.create_task(db.write(slow, scope))
    await asyncio.to_thread(worked.wait, 60)
    try:
        yield
    finally:
        may_commit.set()
        await write


async def blocked(db, work, scope):
    """Starts a write, and returns its task once PostgreSQL has made it wait."""
    write = asyncio.create_task(db.write(work, scope))
    while not await db.read(lambda c: c.exec_driver_sql(WAITING).first()):
        assert not write.done()
    return write


def test_writes_to_different_sandboxes_do_not_wait_for_each_other(on_two_servers):
    async def test(one, two, a, b):
        async with uncommitted(one, logging_to(a), [a.id]):
            await two.write(logging_to(b), [b.id])
            assert await two.read(lambda c: events.last_of(c, b.id))
            assert not await two.read(lambda c: events.last_of(c, a.id))

    on_two_servers(test)


@pytest.mark.parametrize(
    ("first", "second"),
    [(["x"], ["x", "y"]), (None, []), ([], None), (["x"], list(map(str, range(500))))],
)
def test_a_write_sees_all_of_an_earlier_one_that_it_overlaps(on_two_servers, first, second):
    async def test(one, two, *_):
        async with uncommitted(one, lambda c: projects.put(c, "new", Limits()), first):
            write = await blocked(two, projects.all_limits, second)
        assert "new" in await write

    on_two_servers(test)


@pytest.mark.parametrize("of_project", [False, True])
def test_a_chain_of_events_does_not_fork_even_outside_a_writes_scope(on_two_servers, of_project):
    async def test(one, two, a, _):
        def log(connection):
            if of_project:
                events.append_to_project(connection, "p", "key", "noted")
            else:
                events.append(connection, a, "key", "noted")

        async with uncommitted(one, log, []):
            write = await blocked(two, log, [])
        await write
        page = await one.read(lambda c: events.page(c, "p", EventQuery(), None, 9))
        assert [event.seq for event in page.items] == [1, 2]

    on_two_servers(test)


@pytest.mark.parametrize("refusal", [TooManySandboxes, Conflict])
def test_the_last_place_of_a_quota_or_a_name_goes_to_one(on_two_servers, refusal):
    def create(connection):
        if refusal is TooManySandboxes:
            quotas.admit(connection, "p", None)
        sandboxes.insert(connection, new_record("name" if refusal is Conflict else None))

    async def test(one, two, *_):
        async with uncommitted(one, create, ["one"]):
            write = await blocked(two, create, ["two"])
        with pytest.raises(refusal):
            await write

    on_two_servers(test)


def test_a_retry_finds_a_request_that_is_still_being_stored(on_two_servers):
    attempt = IdempotentRequest.of("p", "once")

    async def test(one, two, a, _):
        def make(connection):
            if not (earlier := idempotency.find(connection, attempt)):
                idempotency.remember(connection, attempt, a.id, "made")
            return earlier

        async with uncommitted(one, make, idempotency.scope(attempt)):
            write = await blocked(two, make, [])
        assert await write == "made"

    on_two_servers(test)


def test_no_reader_passes_an_event_that_commits_late(on_two_servers):
    async def test(one, two, a, b):
        log, everything = EventLog(SimpleNamespace(db=two)), EventQuery()
        feed = log.read(CALLER, everything, follow=True)
        assert await anext(feed) == []
        async with uncommitted(one, logging_to(a, "late"), [a.id]):
            await two.write(logging_to(b, "early"), [b.id])
            followed = asyncio.ensure_future(anext(feed))
            listed = asyncio.create_task(log.page(CALLER, everything, None, 9))
            await asyncio.wait([followed, listed], timeout=0.5)
        for found in await followed, (await listed).items:
            assert [event.type for event in found] == ["late", "early"]

    on_two_servers(test)


def test_a_follower_gets_each_event_of_a_race_once_and_in_order(on_two_servers):
    async def test(one, two, a, b):
        async def follow():
            seen, feed = (
                [],
                EventLog(SimpleNamespace(db=one)).read(CALLER, EventQuery(), follow=True),
            )
            while not seen or seen[-1].type != "last":
                seen += await anext(feed)
            return seen

        def dawdle(connection):
            events.append(connection, b, "key", "slow")
            connection.exec_driver_sql("SELECT pg_sleep(0.01)")

        following = asyncio.create_task(follow())
        slow = asyncio.gather(*(two.write(dawdle, [b.id]) for _ in range(60)))
        while not slow.done():
            await one.write(logging_to(a), [a.id])
        await two.write(logging_to(a, "last"), [a.id])
        stored = await one.read(lambda c: events.page(c, "p", EventQuery(), None, 100_000))
        assert await following == stored.items

    on_two_servers(test)
