"""Opens the database and the blobs: the home's own, or PostgreSQL and S3."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from sandlot.control.vault import Vault, new_master_key
from sandlot.home import Home, keep_secret
from sandlot.model.blobs import Blobs
from sandlot.model.errors import HostNotReady
from sandlot.server.settings import Settings
from sandlot.store.blobs import FolderBlobs
from sandlot.store.database import Database
from sandlot.store.sqlite import SqliteDatabase

log = logging.getLogger("sandlot")

DATABASE = "sandlot.db"


@dataclass(frozen=True)
class Storage:
    db: Database
    blobs: Blobs
    vault: Vault


@contextlib.contextmanager
def _needing_the_extra(setting: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise HostNotReady(
            f"{setting} needs the package {error.name}", 'in the checkout: pip install ".[cluster]"'
        ) from None


def _start_anew() -> None:
    """Whatever is under way here may have been undone or taken over, and must not go on."""
    log.warning("the other servers have taken this one for dead, so it starts anew")
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def postgres(url: str, vault: Vault, *, alone: bool) -> Database:
    with _needing_the_extra("database_url"):
        from sandlot.store.postgres.database import PostgresDatabase

    return PostgresDatabase(url, vault.token("fingerprint"), _start_anew, alone=alone)


async def s3(url: str) -> Blobs:
    with _needing_the_extra("blob_url"):
        from sandlot.store.s3 import S3Blobs

    await (blobs := S3Blobs(url)).check()
    return blobs


async def connect(
    config: Settings, home: Home, parts: contextlib.AsyncExitStack, *, alone: bool
) -> Storage:
    """A server that is not `alone` has a node that other servers may use too."""
    vault = Vault(keep_secret(home.master_key, new_master_key))
    blobs = await s3(config.blob_url) if config.blob_url else FolderBlobs(home.folder / "blobs")
    db = (
        postgres(config.database_url, vault, alone=alone)
        if config.database_url
        else SqliteDatabase(home.folder / DATABASE)
    )
    await db.open()
    parts.push_async_callback(db.close)
    return Storage(db, blobs, vault)
