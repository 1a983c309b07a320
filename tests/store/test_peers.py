"""Two servers' connections to one PostgreSQL."""

import asyncio
import contextlib

import pytest
from support.databases import joined
from support.tcp_relay import Relay

from sandlot import Conflict, HostNotReady, Unavailable
from sandlot.model.access.team import Limits
from sandlot.model.outage import retry_during_outage
from sandlot.store import projects
from sandlot.store.sql.postgres import heartbeat

pytestmark = pytest.mark.extended

COMMIT = b"Q\0\0\0\x0bCOMMIT\0"


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def relay(postgres):
    with contextlib.closing(Relay(postgres.port)) as relay:
        yield relay


def test_writes_take_turns_and_locks_outlast_a_crash_of_the_database(postgres, url):
    def count_up(connection):
        now = projects.all_limits(connection).get("p", Limits(sandboxes=0)).sandboxes
        projects.put(connection, "p", Limits(sandboxes=now + 1))

    async def run():
        async with joined(url) as one, joined(url) as two:
            await asyncio.gather(*(db.write(count_up) for _ in range(20) for db in (one, two)))
            held = await one.peers.acquire(name := "turn/a'b %s\0")
            waiting = asyncio.create_task(two.peers.acquire(name))
            news = two.peers.next_announcement("topic", "subject")
            one.peers.announce("topic", "subject")
            await news.wait()
            assert await two.peers.locked("turn/") == {name} and not waiting.done()
            waiting.cancel()

            postgres.stop()
            with pytest.raises(Unavailable, match="cannot use its database"):
                await one.write(count_up)
            postgres.start()
            assert not await retry_during_outage(lambda: two.peers.try_lock(name))
            held.close()
            (await two.peers.acquire(name)).close()
            assert (await two.read(projects.all_limits))["p"].sandboxes == 40

    asyncio.run(run())


def test_locks_that_travel_with_a_write_that_fails_still_arrive(url):
    async def run():
        async with joined(url) as one, joined(url) as two:
            old = await one.peers.acquire("old")
            old.close()
            with one.peers.holding("new"):
                with pytest.raises(ZeroDivisionError):
                    await one.write(lambda _: 1 / 0, [])
                await two.peers.wait_for("old")
                assert await two.peers.locked("") == {"new"}

    asyncio.run(run())


def test_a_commit_whose_reply_is_lost_is_reported_as_it_went(url, relay):
    async def run():
        async with joined(relay.reroute(url) + "?sslmode=disable") as db:
            relay.after = COMMIT
            await db.write(lambda c: projects.put(c, "arrived", Limits()))
            assert not relay.after
            relay.before = COMMIT
            with pytest.raises(Unavailable):
                await db.write(lambda c: projects.put(c, "lost", Limits()))
            assert list(await db.read(projects.all_limits)) == ["arrived"]

    asyncio.run(run())


def test_a_silent_server_loses_its_locks_and_can_do_no_more(url, relay, monkeypatch):
    monkeypatch.setattr(heartbeat, "_SILENT_BEATS", 2)

    async def run():
        told = asyncio.Event()
        async with joined(relay.reroute(url), on_evicted=told.set) as one, joined(url) as two:
            await one.peers.acquire("name")
            relay.is_cut = True
            await two.peers.acquire("name")
            relay.is_cut = False
            await told.wait()
            for attempt in one.read, one.write:
                with pytest.raises(Unavailable):
                    await attempt(projects.all_limits)

    asyncio.run(run())


def test_a_server_that_does_not_belong_is_refused(url):
    async def run():
        async with joined(url):
            for error, cause, options in (
                (HostNotReady, "master.key", {"url": url, "fingerprint": "other"}),
                (Conflict, "uses this database", {"url": url, "alone": True}),
                (HostNotReady, "password", {"url": url.replace("word", "hunter2")}),
            ):
                with pytest.raises(error, match=cause) as caught:
                    await joined(**options).__aenter__()
                assert "hunter2" not in str(caught.value)

    asyncio.run(run())
