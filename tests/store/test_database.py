import asyncio
import threading

import pytest
import sqlalchemy
from alembic import command, config
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from support.databases import connect, in_database

from sandlot import HostNotReady, Network, Unavailable
from sandlot.model.access.team import Limits
from sandlot.model.records.events import EventQuery
from sandlot.model.sandboxes.options import Options
from sandlot.model.sandboxes.sandbox import Resources, SandboxQuery, SandboxSpec
from sandlot.model.templates.template import Template
from sandlot.store import commands, events, projects, sandboxes, usage
from sandlot.store.sandboxes import SandboxRecord
from sandlot.store.sql import schema


def test_the_migrations_lead_to_the_schema(place):
    def compare(connection):
        context = MigrationContext.configure(connection)
        return context.get_current_revision(), compare_metadata(context, schema.metadata)

    assert in_database(place, compare) == (schema.REVISION, [])


def test_a_transaction_that_fails_changes_nothing(place):
    def fail(connection):
        projects.put(connection, "project", Limits())
        raise KeyError

    with pytest.raises(KeyError):
        in_database(place, fail)
    assert in_database(place, projects.all_limits) == {}


def write_together(path, *writes):
    """Queues pairs of work and `flush` while the database is busy. Returns what came of it."""

    async def run():
        await (database := connect(path)).open()
        statements, all_queued = [], threading.Event()

        def hold(connection):
            all_queued.wait(60)
            connection.connection.driver_connection.set_trace_callback(statements.append)

        async def then_go():
            all_queued.set()

        queued = (database.write(work, flush=flush) for work, flush in writes)
        await database.write(lambda _: None, flush=False)
        outcomes = await asyncio.gather(
            database.read(hold), *queued, then_go(), return_exceptions=True
        )
        await database.close()
        return outcomes[1:-1], statements

    return *asyncio.run(run()), list(in_database(path, projects.all_limits))


def adding(name, then=lambda _: None):
    return lambda c: (projects.put(c, name, Limits()), then(c), name)[-1]


def test_writes_that_wait_share_one_flush_and_fail_one_by_one(tmp_path):
    (first, failed, last), statements, stored = write_together(
        tmp_path / "db",
        (adding("a"), False),
        (adding("b", then=lambda _: 1 / 0), False),
        (adding("c"), True),
    )
    assert (first, type(failed), last, stored) == ("a", ZeroDivisionError, "c", ["a", "c"])
    ours = statements[statements.index("PRAGMA synchronous = FULL") :]
    assert ours.count("COMMIT") == ours.count("BEGIN IMMEDIATE") == 1


def test_no_write_is_acknowledged_if_the_shared_transaction_fails(tmp_path):
    def fill_the_disk(connection):
        connection.exec_driver_sql("PRAGMA max_page_count = 1")
        projects.put(connection, "x" * 1_000_000, Limits())

    outcomes, _, stored = write_together(
        tmp_path / "db", (adding("a"), True), (fill_the_disk, True), (adding("c"), True)
    )
    assert ([type(outcome) for outcome in outcomes], stored) == ([Unavailable] * 3, [])


def test_a_database_from_a_newer_version_is_refused(place):
    in_database(place, lambda c: c.exec_driver_sql("UPDATE alembic_version SET version_num = '99'"))
    with pytest.raises(HostNotReady, match="newer version"):
        in_database(place, print)


def test_odd_text_comes_back_as_it_went_in(place):
    spec = SandboxSpec(resources=Resources(), metadata={"k'%s": "é😀\\"})
    template = Template("a%b", "v", "u", "/", "sh", {"ODD": "\udc80"})
    record = SandboxRecord.new("p", spec, template, Options())

    def write(connection):
        projects.put(connection, "p", Limits())
        sandboxes.insert(connection, record)
        events.append(connection, record, "key", "command.ended", message="\0 \udc80", n=1e-7)

    def look(connection):
        wanted = SandboxQuery(metadata=spec.metadata)
        assert sandboxes.page(connection, "p", wanted, None, 9).items == [record]
        assert not sandboxes.find(connection, "nul\0")
        assert projects.storage_bytes(connection, "p") == usage.total(connection).cost == 0
        return events.page(connection, "p", EventQuery(types=["command.*"]), None, 9).items

    in_database(place, write)
    (event,) = in_database(place, look)
    assert event.data == {"message": "\0 \udc80", "n": 1e-7}


def test_a_damaged_database_is_refused_and_left_as_it_is(tmp_path):
    (tmp_path / "db").write_bytes(b"not a database" * 100)
    with pytest.raises(HostNotReady, match="cannot be opened"):
        in_database(tmp_path / "db", print)
    assert (tmp_path / "db").read_bytes() == b"not a database" * 100


def test_a_database_of_the_first_revision_opens_whole(tmp_path):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path / 'db'}")
    with engine.begin() as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "sandlot.store:migrations")
        command.upgrade(settings, "0001")
        template = '{"name": "base", "version": "v", "user": "u", "workdir": "/", "shell": "sh", "env": {}}'
        for statement in (
            "INSERT INTO projects VALUES ('p', 1)",
            f"""INSERT INTO sandboxes VALUES
                (1, 'sb', 'p', 'ended', 1, '{{"resources": {{"cpus": 2}}}}', '{template}', 1, 9, 5, 'killed')""",
            """INSERT INTO commands VALUES
                (1, 'sb', 1, 'cmd', '{"cmd": "x", "collect": ["a"]}', 'exited', 0, NULL, NULL, 0, 0, 9, '[]', 2, 4)""",
            "INSERT INTO artifacts VALUES (1, 'art', 'sb', 'cmd', 'a', 3, 'digest', 'key', 4)",
        ):
            connection.exec_driver_sql(statement)
    engine.dispose()
    sandbox, ran = in_database(
        tmp_path / "db",
        lambda c: (
            sandboxes.get(c, "p", "sb").info(),
            commands.describe(c, commands.get(c, "sb", "cmd")),
        ),
    )
    assert (sandbox.resources.cpus, sandbox.end_reason, sandbox.paused_at) == (2, "killed", None)
    assert (sandbox.network, sandbox.secrets) == (Network(), [])
    assert (ran.duration, [artifact.name for artifact in ran.artifacts]) == (2, ["a"])
