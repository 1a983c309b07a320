"""Opens Sandlot's database without a server. A place is an SQLite file or a PostgreSQL URL."""

import asyncio
import contextlib

import pytest

from sandlot.control.access.vault import Vault
from sandlot.store.sql.postgres.database import PostgresDatabase
from sandlot.store.sql.sqlite import SqliteDatabase

VAULT = Vault(b"master key")


def connect(place):
    if str(place).startswith("postgresql:"):
        return PostgresDatabase(place, "fingerprint", VAULT, pytest.fail, alone=True)
    return SqliteDatabase(place, VAULT)


@contextlib.asynccontextmanager
async def joined(url, fingerprint="same", on_evicted=lambda: None, alone=False):
    """As one of several servers."""
    await (database := PostgresDatabase(url, fingerprint, VAULT, on_evicted, alone=alone)).open()
    try:
        yield database
    finally:
        await database.close()


def in_database(place, work):
    async def run():
        database = connect(place)
        await database.open()
        try:
            return await database.write(work)
        finally:
            await database.close()

    return asyncio.run(run())
