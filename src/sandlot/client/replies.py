"""Parses the server's error replies and server-sent events."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from sandlot.model.errors import SandlotError, Unavailable


class ServerUnreachable(Unavailable):
    """No answer came from the server itself, so a retry may help."""


class ServerOutage(Unavailable):
    """The server cannot reach its database or its blob store, and asks for a retry."""


def error_from(status: int, body: bytes) -> SandlotError:
    try:
        return SandlotError.from_json(json.loads(body)["error"])
    except (ValueError, KeyError, TypeError):
        # From a proxy, from a server that is stopping, or from something that is not Sandlot.
        message = (
            f"the server answered with HTTP {status}: {body[:200].decode('utf-8', 'replace')!r}"
        )
        return (
            ServerUnreachable(message)
            if status >= 500
            else SandlotError(message, "check SANDLOT_URL")
        )


class EventParser:
    """Parses server-sent events as Sandlot writes them: with one line of JSON each."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._name = ""

    def feed(self, data: bytes) -> Iterator[tuple[str, Any]]:
        self._pending += data
        if b"\n" not in data:
            return
        *lines, self._pending = self._pending.split(b"\n")
        for line in lines:
            if line.startswith(b"event: "):
                self._name = line[7:].decode()
            elif line.startswith(b"data: ") and self._name == "error":
                raise SandlotError.from_json(json.loads(line[6:]))
            elif line.startswith(b"data: "):
                yield self._name, json.loads(line[6:])
