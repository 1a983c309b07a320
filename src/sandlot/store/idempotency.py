"""Stores idempotency keys. Each is written with the resource that it made, and deleted with it."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, fields, is_dataclass

from sqlalchemy import Connection, bindparam, select

from sandlot.model import codec
from sandlot.model.checks import check_text
from sandlot.model.errors import Conflict
from sandlot.store.sql.database import extend_scope
from sandlot.store.sql.schema import idempotency_keys as keys

_FIND = select(keys.c.fingerprint, keys.c.resource_id).where(
    keys.c.project_id == bindparam("project_id"), keys.c.key == bindparam("key")
)
_INSERT = keys.insert()


# Fields that requests have gained since the first release. At their default they stay out of a
# fingerprint, so that a request which is retried across an upgrade is still the same request.
_ADDED_FIELDS = {
    "SandboxSpec": {"name", "autosave", "runtime", "entrypoint"},
    "Network": {"peers"},
    "Resources": {"gpus", "reserved"},
    "JobSpec": {"runtime"},
    "AgentSpec": {"files"},
    "BuildSpec": {"runtime", "labels"},
}


def _canonical(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if not is_dataclass(value):
        return codec.dump(value)
    added = _ADDED_FIELDS.get(type(value).__name__, ())
    defaults = {
        f.name: f.default_factory() if callable(f.default_factory) else f.default
        for f in fields(value)
        if f.name in added
    }
    return {k: _canonical(v) for k, v in vars(value).items() if k not in added or v != defaults[k]}


@dataclass(frozen=True)
class IdempotentRequest:
    project_id: str
    key: str
    fingerprint: str

    @staticmethod
    def of(project_id: str, key: str | None, *request: object) -> IdempotentRequest | None:
        if key is None:
            return None
        check_text("Idempotency-Key", key, 255)
        canonical = json.dumps(_canonical(request), sort_keys=True)
        return IdempotentRequest(project_id, key, hashlib.sha256(canonical.encode()).hexdigest())


def scope(attempt: IdempotentRequest | None) -> list[str]:
    """For the scope of a write that looks for the key, or stores it."""
    return [f"key {attempt.project_id} {attempt.key}"] if attempt else []


def find(connection: Connection, attempt: IdempotentRequest | None) -> str | None:
    """The id of the resource that an earlier try made. Raises Conflict if that request differed."""
    for name in scope(attempt):
        extend_scope(connection, name)
    row = attempt and connection.execute(_FIND, vars(attempt)).first()
    if not attempt or not row:
        return None
    if row.fingerprint != attempt.fingerprint:
        raise Conflict(f"the idempotency key {attempt.key!r} was used for a different request")
    return str(row.resource_id)


def find_by_key(connection: Connection, project_id: str, key: str) -> str | None:
    """As `find`, without comparing the requests."""
    row = connection.execute(_FIND, {"project_id": project_id, "key": key}).first()
    return row.resource_id if row else None


def remember(
    connection: Connection, attempt: IdempotentRequest | None, sandbox_id: str, resource_id: str
) -> None:
    if attempt:
        connection.execute(
            _INSERT, {**vars(attempt), "sandbox_id": sandbox_id, "resource_id": resource_id}
        )


def forget(connection: Connection, sandbox_id: str, resource_id: str) -> None:
    connection.execute(
        keys.delete().where(keys.c.sandbox_id == sandbox_id, keys.c.resource_id == resource_id)
    )
