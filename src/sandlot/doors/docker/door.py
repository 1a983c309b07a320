"""Serves the Engine API on a connection: admits each request, and passes it to its route."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import logging
import re
from collections.abc import AsyncGenerator
from urllib.parse import parse_qs, unquote

import h11

from sandlot.control.control import Control
from sandlot.doors.docker import wire
from sandlot.doors.docker.api import (
    archives,
    builds,
    containers,
    events,
    execs,
    images,
    inspection,
    networks,
    output,
    system,
    volumes,
)
from sandlot.doors.docker.engine import Engine
from sandlot.doors.docker.errors import NotImplementedHere, message_of
from sandlot.doors.docker.routing import Relay, Request, Route
from sandlot.doors.docker.settings import DockerSettings
from sandlot.model.errors import InvalidRequest, SandlotError
from sandlot.model.outage import retry_during_outage
from sandlot.model.tasks import Tasks
from sandlot.tools.toolbox import Toolbox

log = logging.getLogger(__name__)

_MODULES = (
    *(system, containers, inspection, output, execs, archives),
    *(builds, images, networks, volumes, events),
)
_ROUTES: list[Route] = [route for module in _MODULES for route in module.router.routes]
_VERSION = re.compile(r"/v([0-9]{1,3}\.[0-9]{1,3})(?=/)")


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def _without_version(path: str) -> str:
    if not (found := _VERSION.match(path)):
        return path
    if not _numbers(wire.MIN_API_VERSION) <= _numbers(found[1]) <= _numbers(wire.API_VERSION):
        raise InvalidRequest(
            f"client version {found[1]} is not supported. Minimum supported API version is"
            f" {wire.MIN_API_VERSION}. Maximum supported API version is {wire.API_VERSION}"
        )
    return path[found.end() :]


class DockerDoor:
    def __init__(self, control: Control, tools: Toolbox, settings: DockerSettings) -> None:
        self._control, self._tasks = control, Tasks()
        self._engine = Engine(control, tools, settings)
        self._is_open = asyncio.Event()

    def open(self) -> None:
        """Takes over the containers of earlier servers. Requests wait for that."""

        async def take_over() -> None:
            while True:
                again = self._control.door_records.next_takeover()
                try:
                    await retry_during_outage(self._engine.lifecycle.take_over)
                except Exception:
                    log.exception("Docker's containers could not be taken over")
                self._is_open.set()
                await again.wait()

        self._tasks.start(take_over())

    async def close(self) -> None:
        await self._tasks.stop()
        await self._engine.lifecycle.close()

    def serve(
        self, connection: wire.Connection, key_id: str, relay: Relay | None = None
    ) -> asyncio.Task[None]:
        """The task ends with the connection. Cancelling it could leave a container half changed."""

        async def handle(
            head: h11.Request, content: AsyncGenerator[bytes], held: contextlib.AsyncExitStack
        ) -> wire.Response:
            try:
                await self._is_open.wait()
                return await self._dispatch(head, content, held, key_id, relay)
            except SandlotError as error:
                failure = error
            except (ConnectionError, h11.RemoteProtocolError):
                raise
            except Exception:
                log.exception("a request of a Docker client failed")
                message = "the server failed in a way that it did not foresee"
                failure = SandlotError(message, "its log has the details")
            return wire.json_reply({"message": message_of(failure)}, failure.http_status)

        return self._tasks.start(wire.serve(connection, handle))

    async def _dispatch(
        self,
        head: h11.Request,
        content: AsyncGenerator[bytes],
        held: contextlib.AsyncExitStack,
        key_id: str,
        relay: Relay | None,
    ) -> wire.Response:
        target, _, query = head.target.decode().partition("?")
        method, path = head.method.decode(), _without_version(unquote(target))
        for route in _ROUTES:
            if route.method == method and (found := route.path.fullmatch(path)):
                break
        else:
            raise NotImplementedHere(f"Sandlot does not have Docker's {method} {path}")
        # A container's state says when its sandbox runs, so no request may wake one by the way.
        caller = dataclasses.replace(await self._control.keys.current(key_id), auto_resume=False)
        for scope in route.scopes:
            caller.require(scope)
        await self._control.projects.admit(caller, None, None)
        request = Request(
            self._engine,
            caller,
            relay,
            found.groupdict().get("name", ""),
            parse_qs(query, keep_blank_values=True),
            {name.decode(): value.decode("latin-1") for name, value in head.headers},
            content,
            held,
        )
        return await route.handle(request)
