"""Starts, follows and cancels builds. A build runs on if its client disconnects."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import AsyncGenerator, AsyncIterable
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from sandlot.control import runtimes
from sandlot.control.builds.build_log import KEEPALIVE_SECONDS, BuildLog
from sandlot.control.builds.input_handover import Handover
from sandlot.control.builds.template_builder import Build, TemplateBuilder
from sandlot.control.builds.uploads import within_budget
from sandlot.control.context import Context, log_event
from sandlot.control.limits import quotas
from sandlot.control.network.policies import Policies
from sandlot.control.templates.templates import refuse_built_in
from sandlot.images import builtin
from sandlot.images.oci.reference import Reference
from sandlot.images.template_store import TemplateStore
from sandlot.model import codec
from sandlot.model.access.team import Caller
from sandlot.model.checks import check_int
from sandlot.model.errors import BuildFailed, Conflict, SandlotError
from sandlot.model.ids import new_id
from sandlot.model.outage import retry_during_outage
from sandlot.model.paging import Page
from sandlot.model.records.events import SYSTEM
from sandlot.model.tasks import Tasks, wait_at_most
from sandlot.model.templates.build import BuildInfo, BuildSpec, Login
from sandlot.store import builds, events, projects, templates
from sandlot.store.idempotency import IdempotentRequest

log = logging.getLogger(__name__)

_INPUT_SECONDS = 600  # for the input to begin to arrive
_SHARING_SECONDS, _SHARED_PER_SECOND = 0.3, 1e6  # pace of storing a log for other servers
_RUNNING_LOCK, _CHANGED, _INPUT, _CANCEL = "build/", "build", "build input", "build cancel"


@dataclasses.dataclass
class _Running:
    spec: BuildSpec
    task: asyncio.Task[object] = dataclasses.field(init=False)
    log: BuildLog = dataclasses.field(default_factory=BuildLog)
    # The input's content, and an event that tells its sender when all has been read.
    input: asyncio.Future[AsyncIterable[bytes]] = dataclasses.field(default_factory=asyncio.Future)
    received: asyncio.Event = dataclasses.field(default_factory=asyncio.Event)


def _ended(info: BuildInfo, version: str | None, error: SandlotError | None) -> BuildInfo:
    state, now = "failed" if error else "succeeded", codec.moment(time.time())
    return dataclasses.replace(
        info, state=state, version=version, error=error.to_json() if error else None, ended_at=now
    )


def _write_end(connection: Connection, project_id: str, ended: BuildInfo, text: bytes) -> None:
    builds.update(connection, ended, text)
    data = {name: getattr(ended, name) for name in ("id", "name", "state", "version")}
    events.append_to_project(connection, project_id, SYSTEM, "build.ended", **data)


def _require_free_name(connection: Connection, project_id: str, new: BuildInfo) -> None:
    if new.name in builtin.NAMES or templates.versions(connection, project_id, new.name):
        raise Conflict(f"there is a template {new.name!r} already")
    for owner, other in builds.unfinished(connection):
        if (owner, other.name) == (project_id, new.name) and other.id != new.id:
            raise Conflict(f"a template {new.name!r} is being built already")


class Builds:
    def __init__(
        self,
        context: Context,
        template_store: TemplateStore,
        builder: TemplateBuilder,
        policies: Policies,
    ) -> None:
        self._context = context
        self._db, self._retention = context.db, context.limits.retention
        self._template_store, self._builder, self._policies = template_store, builder, policies
        self._tasks = Tasks()
        self._running: dict[str, _Running] = {}
        self._peers = context.peers
        self._peers.subscribe(_CANCEL, self._cancel)

    async def fail_abandoned(self) -> None:
        """Fails the builds whose server has died."""

        def fail(connection: Connection, project_id: str, build_id: str) -> None:
            if not (info := builds.get(connection, project_id, build_id)).ended_at:
                ended = _ended(info, None, BuildFailed("the server stopped during the build"))
                _write_end(connection, project_id, ended, builds.log(connection, build_id))

        for project_id, info in await self._db.read(builds.unfinished):
            if not await self._peers.is_locked(_RUNNING_LOCK + info.id):
                await Handover(self._context, info.id).erase()
                await self._db.write(partial(fail, project_id=project_id, build_id=info.id))
                self._peers.announce(_CHANGED, info.id)

    async def stop(self) -> None:
        await self._tasks.stop()

    async def start(
        self,
        caller: Caller,
        spec: BuildSpec,
        idempotency_key: str | None = None,
        *,
        overwrite: bool = True,
    ) -> BuildInfo:
        refuse_built_in(spec.name)
        runtimes.check(self._context, spec.runtime)
        if spec.source == "image":
            Reference.parse(spec.image or "")
        await self._policies.check_secrets(caller.project_id, spec.secrets)
        attempt = IdempotentRequest.of(
            caller.project_id, idempotency_key, dataclasses.replace(spec, login=None)
        )
        state = "running" if spec.source == "image" else "waiting"
        now = codec.moment(time.time())
        new = BuildInfo(new_id("build"), spec.name, spec.source, state, None, None, now, None)
        await self._db.write(
            lambda c: builds.delete_ended_before(c, time.time() - self._retention), flush=False
        )

        def insert(connection: Connection) -> BuildInfo:
            if (info := builds.insert(connection, caller.project_id, new, attempt)) is new:
                if not overwrite:
                    _require_free_name(connection, caller.project_id, new)
                limits = projects.limits(connection, caller.project_id)
                if spec.resources:
                    quotas.check_sizes(limits, spec.resources)
                quotas.check_storage(connection, caller.project_id)
                data = {"name": spec.name, "source": spec.source, "image": spec.image}
                log_event(connection, caller, "build.started", id=info.id, **data)
            return info

        with self._peers.holding(_RUNNING_LOCK + new.id) as held:
            if (info := await self._db.write(insert, flush=False)) is new:
                running = self._running[info.id] = _Running(spec)
                running.task = self._tasks.start(self._run(caller, info, running), held.pop_all())
                await asyncio.sleep(0)  # lets the task start, so that a cancel is recorded
        return info

    async def _run(self, caller: Caller, info: BuildInfo, running: _Running) -> None:
        spec, version, error, side_tasks = running.spec, None, None, Tasks()
        if not self._peers.alone:
            side_tasks.start(self._share_log(info.id, running.log))
            if info.state == "waiting":
                side_tasks.start(self._await_handover(info.id, running))
        try:
            async with asyncio.timeout(spec.timeout), contextlib.AsyncExitStack() as held:
                work_folder = await held.enter_async_context(self._template_store.work_folder())
                input = work_folder / "input"
                if info.state == "waiting":
                    await self._receive(running, input)
                    started = dataclasses.replace(info, state="running")
                    await self._db.write(partial(builds.update, info=started), flush=False)
                running.received.set()
                self._peers.announce(_CHANGED, info.id)
                build = Build(caller, running.spec, held, work_folder, running.log.write)
                version = await self._builder.build(build, input)
        except SandlotError as failure:
            error = failure
        except TimeoutError:
            error = BuildFailed(f"the build ran past its timeout of {spec.timeout:g} s")
        except asyncio.CancelledError:
            error = BuildFailed("the build was cancelled, or the server stopped")
        except Exception:
            log.exception("build %s failed", info.id)
            hint = "the server's log has the details"
            error = SandlotError("the build failed in a way that was not foreseen", hint)
        side_tasks.cancel()
        ended, text = _ended(info, version, error), running.log.text.encode(errors="replace")
        write_end = partial(self._db.write, lambda c: _write_end(c, caller.project_id, ended, text))
        try:
            await retry_during_outage(write_end, 0 if running.task.cancelling() else math.inf)
        finally:
            running.received.set()
            del self._running[info.id]
            self._peers.announce(_CHANGED, info.id)
        if not self._peers.alone:
            await Handover(self._context, info.id).erase()

    async def _share_log(self, build_id: str, build_log: BuildLog) -> None:
        while True:
            announced, text = build_log.changed, build_log.text.encode(errors="replace")
            store = partial(builds.set_log, build_id=build_id, log=text)
            await retry_during_outage(partial(self._db.write, store))
            self._peers.announce(_CHANGED, build_id)
            await asyncio.sleep(_SHARING_SECONDS + len(text) / _SHARED_PER_SECOND)
            await announced.wait()

    async def _await_handover(self, build_id: str, running: _Running) -> None:
        handover = Handover(self._context, build_id)
        while not running.input.done():
            announced = self._peers.next_announcement(_INPUT, build_id)
            found = await retry_during_outage(lambda: handover.find(running.spec))
            if found and not running.input.done():
                running.spec = found[0]
                running.input.set_result(found[1])
            await announced.wait()

    async def _receive(self, running: _Running, path: Path) -> None:
        if not (await asyncio.wait([running.input], timeout=_INPUT_SECONDS))[0]:
            raise BuildFailed("the build's input never came")
        try:
            with path.open("wb") as file:
                async for data in within_budget(running.input.result(), self._template_store):
                    await asyncio.to_thread(file.write, data)
        except SandlotError:
            raise
        except Exception as error:
            raise BuildFailed(f"the build's input did not arrive whole: {error!r}") from None

    async def send_input(
        self, caller: Caller, build_id: str, content: AsyncIterable[bytes], **amendments: Any
    ) -> BuildInfo:
        """`amendments` are fields of the spec that were not known when the build started."""
        refusal = Conflict(f"build {build_id} is not waiting for input")
        await self.get(caller, build_id)
        if not (held := await self._peers.try_lock(f"{_INPUT}/{build_id}")):
            raise refusal
        with held:
            info, running = await self.get(caller, build_id), self._running.get(build_id)
            if info.state != "waiting" or (running and running.input.done()):
                raise refusal
            if not running:
                return await self._hand_over(caller, build_id, content, amendments)
            running.spec = dataclasses.replace(running.spec, **amendments)
            running.input.set_result(content)
            await running.received.wait()
        return await self.get(caller, build_id)

    async def _hand_over(
        self, caller: Caller, id: str, content: AsyncIterable[bytes], amendments: dict[str, Any]
    ) -> BuildInfo:
        handover = Handover(self._context, id)
        await handover.put(within_budget(content, self._template_store), amendments)
        self._peers.announce(_INPUT, id)
        while True:
            announced = self._peers.next_announcement(_CHANGED, id)
            if (info := await self.get(caller, id)).state != "waiting":
                await handover.erase()
                return info
            await announced.wait()

    async def get(self, caller: Caller, build_id: str) -> BuildInfo:
        return await self._db.read(lambda c: builds.get(c, caller.project_id, build_id))

    async def page(
        self, caller: Caller, name: str | None, cursor: str | None, limit: int
    ) -> Page[BuildInfo]:
        return await self._db.read(lambda c: builds.page(c, caller.project_id, name, cursor, limit))

    def _cancel(self, build_id: str | None) -> None:
        if (running := self._running.get(build_id or "")) and not running.task.cancelling():
            running.task.cancel()

    async def cancel(self, caller: Caller, build_id: str) -> BuildInfo:
        if not (await self.get(caller, build_id)).ended_at:
            running = self._running.get(build_id)
            is_first = not (running and running.task.cancelling())
            self._peers.announce(_CANCEL, build_id)
            if is_first:
                await self._context.log_event(caller, "build.cancelled", id=build_id)
            while await self._peers.is_locked(_RUNNING_LOCK + build_id):
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._peers.wait_for(_RUNNING_LOCK + build_id), 1)
                self._peers.announce(_CANCEL, build_id)  # an announcement can be lost
        return await self.get(caller, build_id)

    async def log(self, caller: Caller, build_id: str) -> tuple[BuildInfo, str]:
        """The log so far, which is complete if the build has ended."""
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
        """Yields the log from character `after`, and last the build as it ended."""
        check_int("after", after, 0, 1 << 40)
        await self.get(caller, build_id)
        if running := self._running.get(build_id):
            async for piece in running.log.follow(running.task, after):
                yield piece
            yield await self.get(caller, build_id)
            return
        while True:
            announced = self._peers.next_announcement(_CHANGED, build_id)
            info, text = await self.log(caller, build_id)
            yield len(text), text[after:]
            after = max(after, len(text))
            if info.ended_at:
                yield info
                return
            await wait_at_most(KEEPALIVE_SECONDS, announced)
