"""Runs a tool's helper programs in a sandbox, without logging them as the user's commands."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import signal
import time
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager

from sqlalchemy import Connection

from sandlot.control import blob_keys, program_stream
from sandlot.control.context import Context, guest_path
from sandlot.control.files import tilde
from sandlot.control.limits.model_meter import ModelMeter
from sandlot.model import codec
from sandlot.model.access.team import Caller
from sandlot.model.agent import Assistant
from sandlot.model.commands.command import Stream, split_records
from sandlot.model.errors import SandlotError, TooLarge
from sandlot.model.ids import new_id
from sandlot.model.protocols.blobs import once
from sandlot.model.protocols.duplex import Duplex
from sandlot.model.protocols.node import (
    PIPE_BYTES,
    CommandExit,
    LaunchSpec,
    RunningSandbox,
    SandboxFiles,
)
from sandlot.model.sandboxes.files import ArtifactInfo
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.model.tasks import together
from sandlot.store import artifacts, events, idempotency
from sandlot.store.idempotency import IdempotentRequest
from sandlot.store.sandboxes import SandboxRecord


@dataclasses.dataclass(frozen=True)
class ProgramResult:
    exit: CommandExit
    stdout: bytes
    stderr: bytes
    truncated: bool


async def run(sandbox: RunningSandbox, launch: LaunchSpec, input: bytes = b"") -> ProgramResult:
    """Runs a program to its end, and returns its output. Background processes live on."""
    output, id = {stream: bytearray() for stream in Stream}, launch.command_id
    ends: list[ProgramResult] = []

    async def feed() -> None:
        with contextlib.suppress(SandlotError):  # a program need not read its input
            await sandbox.write_stdin(id, input, offset=0, close=True)

    async def read() -> None:
        async with contextlib.aclosing(sandbox.follow(id, 0, launch.output_limit)) as batches:
            async for batch in batches:
                for chunk in split_records(batch.records, batch.start):
                    output[chunk.stream] += chunk.data
                if batch.exit:
                    stdout, stderr = (bytes(output[stream]) for stream in Stream)
                    ends.append(ProgramResult(batch.exit, stdout, stderr, batch.truncated))

    with_spawn = len(input) <= PIPE_BYTES
    await sandbox.spawn(
        dataclasses.replace(launch, stdin=bool(input)), input if with_spawn else None
    )
    try:
        await (read() if with_spawn else together(read(), feed()))
    finally:
        with contextlib.suppress(SandlotError):
            if not ends:
                await sandbox.signal(id, signal.SIGKILL.value)
            await sandbox.release(id)
    return ends[0]


class ToolRun:
    """A tool's access to a running sandbox, for one request.

    After a pause its calls raise SandboxPaused, and after a rollback SandboxEnded.
    """

    def __init__(self, context: Context, caller: Caller, sandbox: SandboxRecord) -> None:
        self._context, self._caller, self._sandbox = context, caller, sandbox
        self.ref, self.template, self.resources = sandbox.ref, sandbox.template, sandbox.resources
        self._running = context.node.sandbox(sandbox.ref)
        self.env = sandbox.environment()  # as a command would have it

    def path(self, path: str) -> str:
        """Makes a path absolute. A relative one starts in the template's folder."""
        return guest_path(self.template.workdir, path)

    async def expand(self, path: str, user: str | None = None) -> str:
        """Expands a leading `~`. Call it on a user's path before `path`."""
        return await tilde.expand(path, self.files(user), user or self.template.user)

    def files(self, user: str | None = None) -> SandboxFiles:
        return self._running.files(user or self.template.user)

    def dial(self, port: int, *, half_close: bool = False) -> AbstractAsyncContextManager[Duplex]:
        """Raises PortClosed. A snapshot, a fork or a pause ends the stream."""
        return self._running.dial(port, half_close=half_close)

    def stream(
        self, argv: list[str], *, user: str, cwd: str
    ) -> AbstractAsyncContextManager[program_stream.ProgramStream]:
        """Starts a program to converse with, for any length of time."""
        launch = LaunchSpec(new_id("tool"), argv, user, cwd, self.env, 1 << 62, stdin=True)
        return program_stream.start(self._running, launch)

    async def run(
        self,
        argv: list[str],
        *,
        user: str | None = None,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        input: bytes = b"",
        timeout: float = 60,
        output_limit: int = MIB,
    ) -> ProgramResult:
        place = user or self.template.user, self.path(cwd), {**self.env, **(env or {})}
        launch = LaunchSpec(new_id("tool"), argv, *place, output_limit, timeout=timeout)
        return await run(self._running, launch, input)

    def meter(self, assistant: Assistant) -> ModelMeter:
        return ModelMeter(self._context.db, assistant, self._caller)

    async def log_event(self, kind: str, /, **data: object) -> None:
        """Appends an event, durably."""
        await self._context.db.write(
            lambda c: events.append(c, self._sandbox, self._caller.key_id, kind, **data),
            [self._sandbox.id],
        )

    async def log_event_once(self, kind: str, id: str, /, **data: object) -> None:
        """As `log_event`, but skips an event that another server has logged for the same `id`."""
        sandbox = self._sandbox
        key = f"{kind} {id} in {sandbox.id}"
        attempt = (
            None if self._context.peers.alone else IdempotentRequest.of(sandbox.project_id, key)
        )

        def write(connection: Connection) -> None:
            if not idempotency.find(connection, attempt):
                idempotency.remember(connection, attempt, sandbox.id, id)
                events.append(connection, sandbox, self._caller.key_id, kind, id=id, **data)

        await self._context.db.write(write, [sandbox.id, *idempotency.scope(attempt)])

    async def save_artifact(self, maker_id: str, name: str, content: bytes) -> ArtifactInfo:
        """`maker_id` takes the place of a command's id."""
        if len(content) > (limit := self._context.limits.artifact_bytes):
            raise TooLarge(f"an artifact can have at most {limit // MIB} MiB (artifact_limit_mib)")
        digest, now = hashlib.sha256(content).hexdigest(), codec.moment(time.time())
        sandbox = self._sandbox
        info = ArtifactInfo(new_id("art"), sandbox.id, maker_id, name, len(content), digest, now)
        key = blob_keys.artifact(sandbox.id, info.id)

        await self._context.blobs.put(key, once(content))
        actor = self._caller.key_id
        await self._context.db.write(
            lambda c: artifacts.add(c, sandbox, actor, info, sandbox.generation, key), [sandbox.id]
        )
        return info
