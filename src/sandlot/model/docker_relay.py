"""Describes what the relay of Docker's clients and the server say to each other about ports.

Each connection of a client is one tunnel, as in `sandboxes/tunnel.py`. When a container has started,
the server may send a `Publish` as text. The relay listens, and answers with a `Listening`.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Publish:
    container_id: str
    sandbox_id: str
    ports: list[list[int]]  # each is the sandbox's, and the relay's or 0


@dataclass(frozen=True)
class Listening:
    ports: list[int]
    error: str | None = None
