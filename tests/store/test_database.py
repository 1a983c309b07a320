import asyncio
import contextlib
import sqlite3

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from sandlot import HostNotReady
from sandlot.store import keys, schema
from sandlot.store.database import Database


def in_database(path, work):
    async def run():
        database = Database(path)
        await database.open()
        try:
            return await database.write(work)
        finally:
            await database.close()

    return asyncio.run(run())


def test_the_migrations_lead_to_the_schema(tmp_path):
    def compare(connection):
        context = MigrationContext.configure(connection)
        return context.get_current_revision(), compare_metadata(context, schema.metadata)

    assert in_database(tmp_path / "a?b#c.db", compare) == (schema.REVISION, [])


def test_a_transaction_that_fails_changes_nothing(tmp_path):
    def fail(connection):
        keys.replace(connection, "project", "name", "digest")
        raise KeyError

    with pytest.raises(KeyError):
        in_database(tmp_path / "db", fail)
    assert in_database(tmp_path / "db", lambda c: keys.find(c, "digest")) is None


def test_a_database_from_a_newer_version_is_refused(tmp_path):
    in_database(tmp_path / "db", print)
    with contextlib.closing(sqlite3.connect(tmp_path / "db")) as raw, raw:
        raw.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(HostNotReady, match="newer version"):
        in_database(tmp_path / "db", print)


def test_a_damaged_database_is_refused_and_left_as_it_is(tmp_path):
    (tmp_path / "db").write_bytes(b"not a database" * 100)
    with pytest.raises(HostNotReady, match="cannot be opened"):
        in_database(tmp_path / "db", print)
    assert (tmp_path / "db").read_bytes() == b"not a database" * 100
