"""Opens a stream to a sandbox's port, or to an SSH server that lasts for one connection."""

from __future__ import annotations

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator
from importlib import resources

from sandlot.control.control import Control
from sandlot.control.program_stream import ProgramStream
from sandlot.control.tool_runs import ToolRun
from sandlot.model.access.team import Caller
from sandlot.model.checks import check_text
from sandlot.model.errors import Conflict, InvalidRequest, ProgramNotFound
from sandlot.model.protocols.duplex import Duplex
from sandlot.model.sandboxes.tunnel import SshLogin, check_port

_SSHD = (resources.files(__package__) / "sshd.sh").read_text()
_NOT_FOUND = 127
_ACCOUNT = re.compile(r"\w[\w.-]*", re.ASCII)  # nothing that sshd would take for a pattern
_LOG_EVERY_SECONDS = 60  # a browser opens many connections, which must not flood the event log
_BULK_BYTES, _BULK_DELAY_SECONDS = 64 << 10, 0.01


class _SshStream:
    """sshd's standard streams. If it fails before its greeting, `read` raises the cause."""

    def __init__(self, sshd: ProgramStream) -> None:
        self._sshd, self._has_greeted = sshd, False
        self.write_eof = sshd.write_eof
        self._written_since_read = 0

    async def write(self, data: bytes) -> None:
        self._written_since_read += len(data)
        await self._sshd.write(data)

    async def read(self) -> bytes:
        # sshd lets the client send more in steps of 96 KiB. Gathering them saves most round trips.
        if self._written_since_read >= _BULK_BYTES:
            await asyncio.sleep(_BULK_DELAY_SECONDS)
        self._written_since_read = 0
        if data := await self._sshd.read():
            self._has_greeted = True
        elif self._sshd.exit_code == _NOT_FOUND:
            raise ProgramNotFound(
                "this sandbox has no SSH server",
                "use a template that has one, such as `base`, or install openssh-server",
            )
        elif not self._has_greeted:
            raise Conflict(f"the sandbox's SSH server did not start: {self._sshd.stderr_tail}")
        return data


async def _account(tool_run: ToolRun, user: str | None) -> str:
    user = user or tool_run.template.user
    check_text("user", user, 256)
    try:
        name = (await tool_run.files("root").account(user)).name
    except InvalidRequest:
        name = ""
    if not _ACCOUNT.fullmatch(name):
        raise InvalidRequest(
            f"the sandbox has no account {user!r} to log in to", "log in as another, such as root"
        )
    return name


class Tunnels:
    """A sandbox is neither idle nor paused at its expiry while one of its tunnels is open."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._logged_at: dict[tuple[str, str, int], float] = {}  # by sandbox, key and port

    @contextlib.asynccontextmanager
    async def _awake(self, caller: Caller, sandbox_id: str) -> AsyncIterator[ToolRun]:
        async with await self._control.keep_awake(caller, sandbox_id):
            yield await self._control.tool_run(caller, sandbox_id)

    async def check(self, caller: Caller, sandbox_id: str, port: int) -> None:
        """Raises what `port` would, except that nothing need listen yet."""
        check_port(port)
        await self._control.tool_run(caller, sandbox_id)

    @contextlib.asynccontextmanager
    async def port(self, caller: Caller, sandbox_id: str, port: int) -> AsyncIterator[Duplex]:
        check_port(port)
        async with self._awake(caller, sandbox_id) as tool_run:
            since = time.monotonic() - _LOG_EVERY_SECONDS
            self._logged_at = {key: at for key, at in self._logged_at.items() if at > since}
            if (key := (sandbox_id, caller.key_id, port)) not in self._logged_at:
                await tool_run.log_event("port.forwarded", port=port)
                self._logged_at[key] = time.monotonic()
            async with tool_run.dial(port, half_close=True) as stream:
                yield stream

    async def ssh_login(self, caller: Caller, sandbox_id: str) -> SshLogin:
        tool_run = await self._control.tool_run(caller, sandbox_id)
        return SshLogin(await _account(tool_run, None), tool_run.template.workdir)

    @contextlib.asynccontextmanager
    async def ssh(self, caller: Caller, sandbox_id: str, user: str | None) -> AsyncIterator[Duplex]:
        async with self._awake(caller, sandbox_id) as tool_run:
            name = await _account(tool_run, user)
            await tool_run.log_event("ssh.opened", user=name)
            argv = ["/bin/sh", "-c", _SSHD, "sandlot-ssh", name, tool_run.template.workdir]
            async with tool_run.stream(argv, user="root", cwd="/") as sshd:
                yield _SshStream(sshd)
