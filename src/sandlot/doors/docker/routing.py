"""Describes a request to the Engine API, and finds the route that answers it."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import TypeVar

import pydantic

from sandlot.control.control import Control
from sandlot.doors.docker.containers.lifecycle import Lifecycle
from sandlot.doors.docker.engine import Engine
from sandlot.doors.docker.filters import Filters
from sandlot.doors.docker.records import Container, Records
from sandlot.doors.docker.wire import Response
from sandlot.doors.http.routing import MAX_BODY_BYTES
from sandlot.model.access.team import Caller, Scope
from sandlot.model.docker_relay import Listening, Publish
from sandlot.model.errors import InvalidRequest, TooLarge

M = TypeVar("M", bound=pydantic.BaseModel)
Relay = Callable[[Publish], Awaitable[Listening]]  # asks the client's relay to publish ports


@dataclass(frozen=True)
class Request:
    engine: Engine
    caller: Caller
    relay: Relay | None  # None if it came over the server's own socket
    name: str  # of the object in its path
    query: Mapping[str, list[str]]
    headers: Mapping[str, str]
    content: AsyncGenerator[bytes]
    held: AsyncExitStack  # closed once the response has been sent

    @property
    def control(self) -> Control:
        return self.engine.control

    @property
    def records(self) -> Records:
        return self.engine.records

    @property
    def lifecycle(self) -> Lifecycle:
        return self.engine.lifecycle

    def text(self, name: str) -> str:
        return self.query.get(name, [""])[0]

    def flag(self, name: str, default: bool = False) -> bool:
        if name not in self.query:
            return default
        return self.text(name).strip().lower() not in ("", "0", "no", "false", "none")

    def number(self, name: str) -> int | None:
        if not (text := self.text(name)):
            return None
        if not re.fullmatch(r"-?[0-9]{1,15}", text):
            raise InvalidRequest(f"{name} must be a whole number, not {text!r}")
        return int(text)

    def filters(self, *known: str) -> Filters:
        return Filters(self.text("filters"), known)

    async def body(self, model: type[M]) -> M:
        data = bytearray()
        async for piece in self.content:
            data += piece
            if len(data) > MAX_BODY_BYTES:
                raise TooLarge(f"the body is larger than {MAX_BODY_BYTES} bytes")
        return parsed(
            model, b"{}" if (text := bytes(data).strip()) in (b"", b"null") else text, "the body"
        )

    async def container(self) -> Container:
        return await self.records.find(self.caller, Container, self.name)


def parsed(model: type[M], data: bytes | str, what: str) -> M:
    try:
        return model.model_validate_json(data)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or what
        raise InvalidRequest(f"{place}: {problem['msg']}") from None


Handler = Callable[[Request], Awaitable[Response]]


@dataclass(frozen=True)
class Route:
    method: str
    path: re.Pattern[str]
    scopes: tuple[Scope, ...]
    handle: Handler


class Router:
    def __init__(self) -> None:
        self.routes: list[Route] = []

    def route(self, line: str, *scopes: Scope) -> Callable[[Handler], Handler]:
        """`line` is a method and a path, in which `{}` stands for an object's name."""
        method, path = line.split()

        def add(handle: Handler) -> Handler:
            pattern = re.compile(path.replace("{}", "(?P<name>.+)"))
            self.routes.append(Route(method, pattern, scopes or (Scope.READ,), handle))
            return handle

        return add
