"""Builds as things that one can start, follow and cancel. They run on if their client leaves."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterable
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from sandlot.control import allowance
from sandlot.control.context import Context
from sandlot.control.grants import Grants
from sandlot.control.making import Making, Task
from sandlot.control.templates import refuse_built_in
from sandlot.images.reference import Reference
from sandlot.images.shelf import Shelf
from sandlot.model import codec
from sandlot.model.build import BuildInfo, BuildSpec, Login
from sandlot.model.checks import check_whole
from sandlot.model.errors import BuildFailed, Conflict, SandlotError
from sandlot.model.events import SYSTEM, Caller
from sandlot.model.ids import new_id
from sandlot.model.network import Network
from sandlot.model.paging import Page
from sandlot.model.tasks import Tasks
from sandlot.store import builds, events, projects
from sandlot.store.idempotency import Attempt

log = logging.getLogger(__name__)

_MAX_LOG_CHARACTERS = 4 << 20
_INPUT_SECONDS = 600  # until it begins to come
_QUIET_SECONDS = 15


class Log:
    def __init__(self) -> None:
        self.text, self.news = "", asyncio.Event()

    def write(self, text: str) -> None:
        if len(self.text) < _MAX_LOG_CHARACTERS:
            self.text += text
            self.text += (
                "\n[The log is cut here.]\n" if len(self.text) >= _MAX_LOG_CHARACTERS else ""
            )
        self.news.set()
        self.news = asyncio.Event()

    async def follow(
        self, work: asyncio.Task[object], after: int = 0
    ) -> AsyncGenerator[tuple[int, str]]:
        """Each piece with its end. An empty one only says that the work goes on."""
        work.add_done_callback(lambda _: self.write(""))
        while after < len(self.text) or not work.done():
            news, piece = self.news, self.text[after:]
            yield (after := after + len(piece)), piece
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), 0 if work.done() else _QUIET_SECONDS)


@dataclasses.dataclass
class _Running:
    spec: BuildSpec
    task: asyncio.Task[object] = dataclasses.field(init=False)
    log: Log = dataclasses.field(default_factory=Log)
    # The request that brings the input, and what it waits for.
    input: asyncio.Future[AsyncIterable[bytes]] = dataclasses.field(default_factory=asyncio.Future)
    received: asyncio.Event = dataclasses.field(default_factory=asyncio.Event)


def _ended(info: BuildInfo, version: str | None, error: SandlotError | None) -> BuildInfo:
    state, now = "failed" if error else "succeeded", codec.moment(time.time())
    return dataclasses.replace(
        info, state=state, version=version, error=error.to_json() if error else None, ended_at=now
    )


class Builds:
    def __init__(self, context: Context, shelf: Shelf, making: Making, grants: Grants) -> None:
        self._context = context
        self._db, self._retention = context.db, context.quotas.retention
        self._shelf, self._making, self._grants = shelf, making, grants
        self._tasks = Tasks()
        self._running: dict[str, _Running] = {}

    async def take_over(self) -> None:
        for info in await self._db.read(builds.unfinished):
            failed = _ended(info, None, BuildFailed("the server stopped during the build"))
            await self._db.write(partial(builds.update, info=failed))

    async def stop(self) -> None:
        await self._tasks.stop()

    async def start(
        self, caller: Caller, spec: BuildSpec, idempotency_key: str | None = None
    ) -> BuildInfo:
        refuse_built_in(spec.name)
        if spec.source == "image":
            Reference.parse(spec.image or "")
        await self._grants.check(caller.project_id, spec.network or Network(), spec.secrets)
        attempt = Attempt.of(
            caller.project_id, idempotency_key, dataclasses.replace(spec, login=None)
        )
        state = "running" if spec.source == "image" else "waiting"
        new = BuildInfo(
            new_id("build"),
            spec.name,
            spec.source,
            state,
            None,
            None,
            codec.moment(time.time()),
            None,
        )
        await self._db.write(
            lambda c: builds.delete_ended_before(c, time.time() - self._retention), flush=False
        )

        def insert(connection: Connection) -> BuildInfo:
            if (info := builds.insert(connection, caller.project_id, new, attempt)) is new:
                limits = projects.limits(connection, caller.project_id)
                if spec.resources:
                    allowance.check_sizes(limits, spec.resources)
                allowance.check_storage(connection, caller.project_id)
                facts = {
                    "id": info.id,
                    "name": spec.name,
                    "source": spec.source,
                    "image": spec.image,
                }
                events.append_to_project(
                    connection, caller.project_id, caller.key_id, "build.started", **facts
                )
            return info

        info = await self._db.write(insert, flush=False)
        if info is new:
            running = self._running[info.id] = _Running(spec)
            running.task = self._tasks.start(self._run(caller, info, running))
            await asyncio.sleep(0)  # from now on, a cancellation is put on record
        return info

    async def _run(self, caller: Caller, info: BuildInfo, running: _Running) -> None:
        spec, version, error = running.spec, None, None
        try:
            async with asyncio.timeout(spec.timeout), contextlib.AsyncExitStack() as held:
                workplace = await held.enter_async_context(self._shelf.workplace())
                if info.state == "waiting":
                    await self._receive(running, workplace / "input")
                    await self._db.write(
                        partial(builds.update, info=dataclasses.replace(info, state="running")),
                        flush=False,
                    )
                running.received.set()
                version = await self._making.make(
                    Task(caller, running.spec, held, workplace, running.log.write),
                    workplace / "input",
                )
        except SandlotError as failure:
            error = failure
        except TimeoutError:
            error = BuildFailed(f"the build ran past its timeout of {spec.timeout:g} s")
        except asyncio.CancelledError:
            error = BuildFailed("the build was cancelled, or the server stopped")
        except Exception:
            log.exception("build %s failed", info.id)
            error = SandlotError(
                "the build failed in a way that was not foreseen",
                "the server's log has the details",
            )

        def conclude(connection: Connection) -> None:
            builds.update(connection, ended := _ended(info, version, error), text)
            facts = {name: getattr(ended, name) for name in ("id", "name", "state", "version")}
            events.append_to_project(connection, caller.project_id, SYSTEM, "build.ended", **facts)

        try:
            text = running.log.text.encode(errors="replace")
            await self._db.write(conclude)
        finally:
            running.received.set()
            del self._running[info.id]

    async def _receive(self, running: _Running, path: Path) -> None:
        if not (await asyncio.wait([running.input], timeout=_INPUT_SECONDS))[0]:
            raise BuildFailed("the build's input never came")
        budget = self._shelf.budget()
        try:
            with path.open("wb") as file:
                async for data in running.input.result():
                    budget.spend(len(data), 0)
                    await asyncio.to_thread(file.write, data)
        except SandlotError:
            raise
        except Exception as error:
            raise BuildFailed(f"the build's input did not arrive whole: {error!r}") from None

    async def send_input(
        self, caller: Caller, build_id: str, content: AsyncIterable[bytes], **amendments: Any
    ) -> BuildInfo:
        """`amendments` are fields of its spec that were not known at its start."""
        info = await self.get(caller, build_id)
        running = self._running.get(build_id)
        if not running or running.input.done() or info.state != "waiting":
            raise Conflict(f"build {build_id} is not waiting for input")
        running.spec = dataclasses.replace(running.spec, **amendments)
        running.input.set_result(content)
        await running.received.wait()
        return await self.get(caller, build_id)

    async def get(self, caller: Caller, build_id: str) -> BuildInfo:
        return await self._db.read(lambda c: builds.get(c, caller.project_id, build_id))

    async def page(
        self, caller: Caller, name: str | None, cursor: str | None, limit: int
    ) -> Page[BuildInfo]:
        return await self._db.read(lambda c: builds.page(c, caller.project_id, name, cursor, limit))

    async def cancel(self, caller: Caller, build_id: str) -> BuildInfo:
        await self.get(caller, build_id)
        if running := self._running.get(build_id):
            if not running.task.cancelling():
                running.task.cancel()
                await self._context.note(caller, "build.cancelled", id=build_id)
            await asyncio.wait([running.task])
        return await self.get(caller, build_id)

    async def log(self, caller: Caller, build_id: str) -> tuple[BuildInfo, str]:
        """So far. That of a build that has ended is whole."""
        running, info = self._running.get(build_id), await self.get(caller, build_id)
        if running:
            return info, running.log.text
        return info, (await self._db.read(lambda c: builds.log(c, build_id))).decode()

    @staticmethod
    def login_for(image: str, username: str, password: str) -> Login:
        return Login(username, password, Reference.parse(image).registry)

    async def follow(
        self, caller: Caller, build_id: str, after: int
    ) -> AsyncGenerator[tuple[int, str] | BuildInfo]:
        """The log from a character on, and last the build as it ended."""
        check_whole("after", after, 0, 1 << 40)
        await self.get(caller, build_id)
        if running := self._running.get(build_id):
            async for piece in running.log.follow(running.task, after):
                yield piece
        else:
            _, text = await self.log(caller, build_id)
            yield len(text), text[after:]
        yield await self.get(caller, build_id)
