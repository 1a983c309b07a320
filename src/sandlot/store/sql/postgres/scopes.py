"""Keeps writes with overlapping scopes apart, with advisory locks that end with the transaction.

Every write takes one lock on the whole database: shared if it has a scope, and else exclusive.
"""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterator

from sqlalchemy import Connection

from sandlot.store.sql.database import EXTEND_SCOPE, Scope

_WHOLE = int.from_bytes(b"sandlot")
_MOST_NAMES = 100  # PostgreSQL's table of locks has room for 64 for each connection, by default

UNDER_WAY = f"""
SELECT virtualtransaction FROM pg_locks
WHERE locktype = 'advisory' AND mode = 'ShareLock' AND granted
AND (classid, objid, objsubid) = ({_WHOLE >> 32}, {_WHOLE & 0xFFFFFFFF}, 1)
AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


def _key(name: str) -> int:
    digest = hashlib.blake2b(name.encode(errors="backslashreplace"), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def _lock(key: int) -> str:
    return f"SELECT pg_advisory_xact_lock({key})"


class ScopeLocks:
    """The locks of one transaction."""

    def __init__(self, scope: Scope) -> None:
        is_narrow = scope is not None and len(scope) <= _MOST_NAMES
        self._keys = set(map(_key, scope or ())) if is_narrow else None

    def begin(self) -> str:
        """Locks in one order, against deadlocks. Each later statement sees what the last holder wrote."""
        statements = [_lock(_WHOLE)]
        if self._keys is not None:
            shared = f"SELECT pg_advisory_xact_lock_shared({_WHOLE})"
            statements = [shared, *map(_lock, sorted(self._keys))]
        return "; ".join(["BEGIN ISOLATION LEVEL READ COMMITTED", *statements])

    @contextlib.contextmanager
    def extensible(self, connection: Connection) -> Iterator[None]:
        """Makes `extend_scope` work on the connection."""

        def extend(name: str) -> None:
            if self._keys is not None and (key := _key(name)) not in self._keys:
                connection.exec_driver_sql(_lock(key))
                self._keys.add(key)

        (info := connection.info)[EXTEND_SCOPE] = extend
        try:
            yield
        finally:
            info.pop(EXTEND_SCOPE, None)
