"""The event log's entries, chained by hash per sandbox."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

SYSTEM = "sandlot"  # the actor of what no caller asked for


@dataclass(frozen=True)
class Caller:
    project_id: str
    key_id: str


@dataclass(frozen=True)
class Event:
    sandbox_id: str
    seq: int
    at: datetime
    type: str
    actor: str
    data: dict[str, Any]
    hash: str


def chain_hash(
    previous: str, sandbox_id: str, seq: int, at: datetime, kind: str, actor: str, data: object
) -> str:
    """Format 1: stored hashes depend on every detail of this."""
    stamp = at.isoformat(timespec="microseconds")
    fields = [1, previous, sandbox_id, seq, stamp, kind, actor, data]
    canonical = json.dumps(fields, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()
