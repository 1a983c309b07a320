"""Serves Docker's events from the project's event log."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator

from sandlot.doors.docker.filters import Filters, timestamp
from sandlot.doors.docker.records import EVENT_PREFIX
from sandlot.doors.docker.routing import Request, Router
from sandlot.doors.docker.wire import Streamed, json_line
from sandlot.model import codec
from sandlot.model.records.events import Event, EventQuery

router = Router()

_OBJECTS = ("container", "image", "network", "volume")


def _line(entry: Event, filters: Filters) -> bytes:
    kind = entry.type.split(".")[1]
    action, id, attributes = (entry.data[name] for name in ("action", "id", "attributes"))
    name, image = attributes.get("name", ""), attributes.get("image", "")

    def is_about(each: str) -> bool:
        if each == "image" and kind == "container":
            return filters.among(each, image, image.rpartition(":")[0])
        return filters.passes(each, lambda v: each == kind and (v == name or id.startswith(v)))

    if not (
        filters.among("type", kind)
        and filters.among("event", action, action.partition(":")[0])
        and filters.among("scope", "local")
        and filters.labelled(attributes)
        and all(map(is_about, _OBJECTS))
    ):
        return b""
    at, older = entry.at.timestamp(), {"status": action, "id": id, "from": image}
    return json_line(
        {
            **(older if kind in ("container", "image") else {}),
            "Type": kind,
            "Action": action,
            "Actor": {"ID": id, "Attributes": attributes},
            "scope": "local",
            "time": int(at),
            "timeNano": round(at * 1e6) * 1000,
        }
    )


@router.route("GET /events")
async def follow(request: Request) -> Streamed:
    filters = request.filters("type", "event", "label", "scope", *_OBJECTS)
    since, until = (timestamp(t) if (t := request.text(n)) else None for n in ("since", "until"))
    query = EventQuery(
        types=[f"{EVENT_PREFIX}*"],
        since=codec.moment_if_any(since),
        until=codec.moment_if_any(until),
    )
    left = None if until is None else until - time.time()
    is_live = left is None or left > 0
    after = None if since is None and is_live else 0
    batches = request.control.events.read(request.caller, query, after, follow=is_live)
    await request.held.enter_async_context(contextlib.aclosing(batches))
    await anext(batches)  # so that a client that has the reply's head misses nothing

    async def lines() -> AsyncGenerator[bytes]:
        with contextlib.suppress(TimeoutError, StopAsyncIteration):
            while True:
                async with asyncio.timeout(until - time.time() if until and is_live else None):
                    batch = await anext(batches)
                yield b"".join(_line(entry, filters) for entry in batch)

    return Streamed(lines())
