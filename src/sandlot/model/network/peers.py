"""What a node asks control about a private network, and what it is told."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class PeerQuery:
    """A sandbox's look-up of a name or, with `port`, its connection to a name or a stand-in address."""

    id: str
    sandbox_id: str
    generation: int
    host: str
    port: int | None


@dataclass(frozen=True)
class Peer:
    """A sandbox that shares `group` with the one that asks. `error` says why it cannot be reached."""

    sandbox_id: str
    group: str
    name: str
    error: str | None = None
