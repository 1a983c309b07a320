"""Starts the server, wires its parts together, and stops it."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import fcntl
import gc
import logging
import os
import resource
import signal
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import uvicorn
import uvloop
from fastapi import FastAPI

import sandlot
from sandlot.api.app import create_app
from sandlot.api.routing import MAX_BODY_BYTES
from sandlot.control import keys
from sandlot.control.context import Context, Quotas
from sandlot.control.lot import Lot
from sandlot.home import PAUSE_AND_STOP, Home, ServerState, cache_folder
from sandlot.images import base, templates
from sandlot.model.errors import Conflict, HostNotReady, SandlotError
from sandlot.model.node import Motion
from sandlot.model.sandbox import MIB, Resources
from sandlot.model.status import ServerStatus
from sandlot.node.admission import Capacity
from sandlot.node.local import LocalNode
from sandlot.server import listener, runsc, settings
from sandlot.server.settings import Settings
from sandlot.store.blobs import FolderBlobs
from sandlot.store.database import Database

log = logging.getLogger("sandlot")

_KEEP_ALIVE_SECONDS = 75  # longer than the SDK's, so that the client closes first


class AlreadyRunning(Conflict):
    pass


def serve(host: str | None = None, port: int | None = None) -> None:
    """Returns after a signal. Unless that is PAUSE_AND_STOP, sandboxes run on with the keeper."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    os.umask(0o022)  # templates need their modes, and the two folders keep others out
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    home = Home()
    with _locked(home):
        server = _Server(home)
        try:
            uvloop.run(
                server.run(settings.load(home.config, os.environ, {"host": host, "port": port}))
            )
        except SandlotError as error:
            server.publish(error=error.to_json())
            raise


def _private_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
    except OSError as error:
        raise HostNotReady(f"{folder} cannot be used as a folder: {error.strerror}") from None
    return folder


@contextlib.contextmanager
def _locked(home: Home) -> Iterator[None]:
    _private_folder(home.folder)
    with home.lock.open("ab") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise AlreadyRunning(
                f"a server is already running in {home.folder}", "sandlot server stop"
            ) from None
        yield


def _owner_key(home: Home) -> str:
    """The one key that is kept readable, so that the home's owner needs no set-up."""
    with contextlib.suppress(FileNotFoundError):
        if key := home.key.read_text().strip():
            return key
    key = keys.new_key()
    home.key.touch(mode=0o600)
    home.key.write_text(key + "\n")
    return key


class _Http(uvicorn.Server):
    def capture_signals(self) -> Any:
        return contextlib.nullcontext()  # `_Server` does, also while it is still starting


class _Server:
    def __init__(self, home: Home) -> None:
        self._home = home
        last = home.read_state()
        self._state = ServerState(os.getpid(), port=last.port if last else None)
        self._http: _Http | None = None
        self._pause_at_stop = False
        self.publish()

    def publish(self, **changes: Any) -> None:
        self._state = dataclasses.replace(self._state, **changes)
        self._home.write_state(self._state)

    def _progress(self, message: str) -> None:
        log.info(message)
        self.publish(progress=message)

    def _stop(self, task: asyncio.Task[Any], number: int) -> None:
        self._pause_at_stop |= number == PAUSE_AND_STOP
        self.publish(url=None)
        if self._http:
            self._http.should_exit = True
        else:
            task.cancel()

    async def run(self, config: Settings) -> None:
        task = asyncio.current_task()
        assert task
        for number in signal.SIGTERM, signal.SIGINT, PAUSE_AND_STOP:
            asyncio.get_running_loop().add_signal_handler(number, self._stop, task, number)
        with (
            contextlib.suppress(asyncio.CancelledError),
            listener.bind(config.host, config.port, self._state.port) as port,
        ):
            async with contextlib.AsyncExitStack() as parts:
                await self._serve(config, port, parts)

    async def _serve(
        self, config: Settings, port: socket.socket, parts: contextlib.AsyncExitStack
    ) -> None:
        home, cache = self._home, _private_folder(cache_folder())
        db = Database(home.folder / "sandlot.db")
        await db.open()
        parts.push_async_callback(db.close)

        capacity = Capacity(
            config.max_sandboxes,
            config.overcommit,
            config.min_free_memory_mib,
            config.min_free_disk_mib,
            config.paused_in_memory,
        )
        node = LocalNode(home.node, cache / "templates", capacity, use_cgroups=config.cgroups)
        parts.push_async_callback(node.close)
        await node.open()

        async def try_out(path: Path) -> None:
            await node.try_runtime(path, await templates.empty(cache / "templates"))

        runtime = await runsc.obtain(config, cache, try_out, self._progress)
        self._warn_or_refuse(runtime, config, port)
        await node.use_runsc(runtime.path, runtime.version)
        template = await base.ensure(cache / "templates", node, self._progress)
        node.keep_warm(template, Resources(), config.pool_size)

        quotas = Quotas(
            config.output_limit_mib * MIB,
            config.artifact_limit_mib * MIB,
            config.retention,
            config.paused_retention,
        )
        lot = Lot(
            Context(db, FolderBlobs(home.folder / "blobs"), node, quotas), {template.name: template}
        )
        parts.push_async_callback(lot.close)
        await lot.keys.set_owner_key(_owner_key(home))
        await lot.take_over()
        await node.remove_unused_parts(template)
        await lot.open()

        async def status() -> ServerStatus:
            return ServerStatus(
                version=sandlot.__version__,
                runsc_version=runtime.version,
                rootless=node.guests.rootless,
                cgroup_version=node.guests.cgroups.version,
                cgroup_controllers=sorted(node.guests.cgroups.folders),
                running=sum(
                    not h.ending and h.motion != Motion.PARKED for h in await node.holdings()
                ),
                pool_ready=sum(pool.ready for pool in node.pools.all),
                pool_size=sum(pool.size for pool in node.pools.all),
                warnings=self._state.warnings,
            )

        await self._listen(create_app(lot, status), port)
        if self._pause_at_stop:
            self._progress("Pausing the running sandboxes")
            self.publish(left_running=await lot.pausing.pause_all())

    def _warn_or_refuse(self, runtime: runsc.Runsc, config: Settings, port: socket.socket) -> None:
        if not runtime.warning:
            return
        if not listener.is_loopback(port) and not config.allow_outdated_runsc:
            raise HostNotReady(
                f"refusing to listen on {config.host}, beyond loopback: {runtime.warning}",
                "SANDLOT_ALLOW_OUTDATED_RUNSC=1 accepts the risk",
            )
        log.warning(runtime.warning)
        self.publish(warnings=[runtime.warning])

    async def _listen(self, app: FastAPI, port: socket.socket) -> None:
        self._http = _Http(
            uvicorn.Config(
                app,
                lifespan="off",
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                ws_max_size=MAX_BODY_BYTES,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=1,
            )
        )
        gc.freeze()  # what was imported stays, so no collection need walk it again
        self.publish(url=listener.url(port), port=port.getsockname()[1], progress=None)
        log.info("listening on %s", self._state.url)
        await self._http.serve([port])
