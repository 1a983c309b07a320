"""Starts the server, wires its parts together, and stops it."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import fcntl
import gc
import logging
import os
import signal
import socket
import ssl
from collections.abc import Iterable, Iterator
from typing import Any

import uvloop

from sandlot.control.access import keys
from sandlot.control.context import Context, ServerLimits
from sandlot.control.control import Control
from sandlot.control.nodes import Nodes
from sandlot.doors.docker.door import DockerDoor
from sandlot.doors.docker.settings import DockerSettings
from sandlot.home import PAUSE_AND_STOP, Home, ServerState
from sandlot.model.access.team import DEFAULT_PROJECT, Caller
from sandlot.model.agent import Budget
from sandlot.model.errors import Conflict, SandlotError
from sandlot.model.network.policy import LOCAL_DOMAIN
from sandlot.model.records.events import SYSTEM
from sandlot.model.records.usage import Prices
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.node.network.proxy.certificate_authority import CertificateAuthority
from sandlot.server import embedded_clients, settings
from sandlot.server.host import prepare_process, private_folder
from sandlot.server.http import discovery, docker_socket, doors, listener, local_tls, monitoring
from sandlot.server.http.preview_origins import PreviewOrigins
from sandlot.server.http.uvicorn_server import HttpServer, tls_context
from sandlot.server.machine import OneMachine
from sandlot.server.settings import Settings
from sandlot.server.storage import backends
from sandlot.system import subordinate_ids
from sandlot.tools.toolbox import Toolbox

log = logging.getLogger("sandlot")


class AlreadyRunning(Conflict):
    pass


def serve(**flags: object) -> None:
    """Returns after a signal. Unless that is PAUSE_AND_STOP, sandboxes run on with the keeper."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    prepare_process()
    subordinate_ids.enter()
    home = Home()
    with locked(home):
        server = _Server(home)
        try:
            uvloop.run(server.run(settings.load(home.config, os.environ, flags)))
        except SandlotError as error:
            server.publish(error=error.to_json())
            raise


@contextlib.contextmanager
def locked(home: Home) -> Iterator[None]:
    private_folder(home.folder)
    with home.lock.open("ab") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise AlreadyRunning(
                f"a server is already running in {home.folder}", "sandlot server stop"
            ) from None
        yield


def _owner_key(home: Home) -> str:
    """The only key that is stored readably, so that the home's owner needs no set-up."""
    with contextlib.suppress(FileNotFoundError):
        if key := home.key.read_text().strip():
            return key
    key = keys.new_key()
    home.key.touch(mode=0o600)
    home.key.write_text(key + "\n")
    return key


def _server_limits(config: Settings) -> ServerLimits:
    return ServerLimits(
        config.output_limit_mib * MIB,
        config.artifact_limit_mib * MIB,
        config.retention,
        config.paused_retention,
        config.recorded_connections,
        Prices(config.price, config.gpu_price),
        Budget(config.agent_max_steps, config.agent_max_tokens),
    )


def _docker_settings(config: Settings, runtimes: Iterable[str]) -> DockerSettings:
    chosen = config.docker_internet, config.docker_runtime, config.docker_resources
    return DockerSettings(*chosen, list(runtimes), config.default_runtime)


class _Server:
    def __init__(self, home: Home) -> None:
        self._home = home
        last = home.read_state()
        self._state = ServerState(os.getpid(), port=last.port if last else None)
        self._http: HttpServer | None = None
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
        if config.log_format == "json":
            monitoring.log_as_json()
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
        home = self._home
        tls, model = tls_context(config), settings.model_choice(config, os.environ)
        # Local clients get a plain port, since the certificate does not cover 127.0.0.1.
        plain = parts.enter_context(listener.bind("127.0.0.1", 0, None)) if tls else port
        main_ports = [endpoint.getsockname()[1] for endpoint in (port, plain)]
        own_url = listener.url(plain)
        # No preview asks for a port before `control.open`, by when `http` is set.
        origins = PreviewOrigins(config, main_ports[0], lambda endpoint: http.listen(endpoint, tls))
        stored = await backends.connect(config, home, parts)

        def own_ports() -> list[int]:
            return main_ports + origins.open_ports()

        exposed = None if listener.is_loopback(port) else config.host
        if config.ray_address:
            with backends.needing_the_extra("ray_address"):
                from sandlot.server.cluster import ClusterMachines
            machines = await ClusterMachines.open(
                config, home, parts, exposed, stored, self._progress
            )
        else:
            machines = await OneMachine.open(
                config, home, parts, exposed, own_ports, self._progress
            )
        self.publish(warnings=machines.warnings)

        context = Context(
            stored.db,
            stored.blobs,
            machines.node,
            _server_limits(config),
            stored.vault,
            machines.runtimes,
            config.default_runtime,
        )
        assistant = embedded_clients.ModelAssistant(model, own_url) if model else None
        control = Control(context, machines.template_sources, origins, assistant)
        parts.push_async_callback(control.close)
        parts.push_async_callback(machines.let_go)
        tools = Toolbox(control)
        parts.push_async_callback(tools.close)
        home.public_key.write_text(discovery.evidence_key(control))
        await control.keys.set_owner_key(_owner_key(home))
        await control.take_over()
        await machines.take_over(control)
        nodes = Nodes(context, control.pausing, machines.fleet)
        docker = DockerDoor(control, tools, _docker_settings(config, machines.runtimes))
        parts.push_async_callback(docker.close)
        http: HttpServer = HttpServer(
            await doors.build(
                config, control, tools, nodes, machines.status, docker, origins, own_url
            )
        )
        parts.callback(origins.close_all)
        await control.open()
        if isinstance(machines.template_sources.base, str):
            await control.templates.built_in(
                Caller(DEFAULT_PROJECT, SYSTEM), "base", self._progress
            )
            await machines.note_base()
        await control.templates.fill_pools()
        docker.open()
        owner = await control.keys.authenticate(_owner_key(home))
        async with docker_socket.serving(docker, home.docker_socket, owner.key_id):
            await self._listen(http, plain, port, tls, parts)
        await docker.close()
        await control.builds.stop()
        await control.jobs.stop()
        await control.agent_turns.close()
        if self._pause_at_stop and context.peers.alone:  # a cluster's sandboxes run on
            self._progress("Pausing the running sandboxes")
            self.publish(left_running=await control.auto_pause.pause_all())

    async def _listen(
        self,
        http: HttpServer,
        plain: socket.socket,
        main: socket.socket,
        tls: ssl.SSLContext | None,
        parts: contextlib.AsyncExitStack,
    ) -> None:
        self._http = http
        if tls:
            parts.callback((await http.listen(main, tls)).close)
            log.info("listening on %s", listener.url(main).replace("http:", "https:"))
        authority = CertificateAuthority(self._home.local_authority, LOCAL_DOMAIN)
        self._home.local_certificate.write_text(authority.pem)
        gc.freeze()  # so that collections skip all that start-up has loaded
        self.publish(url=listener.url(plain), port=main.getsockname()[1], progress=None)
        log.info("listening on %s", self._state.url)
        await http.run_on(plain, lambda: local_tls.context(authority))
