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
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import uvloop
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

import sandlot
from sandlot.api.app import create_app
from sandlot.api.server import Facts
from sandlot.control import keys
from sandlot.control.context import Context, Quotas
from sandlot.control.lot import Lot, Stock
from sandlot.control.vault import Vault, new_master_key
from sandlot.e2b.door import E2BDoor
from sandlot.e2b.terms import Terms as E2BTerms
from sandlot.home import PAUSE_AND_STOP, Home, ServerState, cache_folder, keep_secret
from sandlot.images import base, mirrors, templates
from sandlot.images.layers import Terms
from sandlot.images.pull import Registries
from sandlot.images.shelf import Shelf, can_keep_owners
from sandlot.model.errors import Conflict, HostNotReady, SandlotError
from sandlot.model.events import SYSTEM, Caller
from sandlot.model.network import LOCAL_DOMAIN, Mirrors
from sandlot.model.node import Motion
from sandlot.model.sandbox import MIB
from sandlot.model.status import ServerStatus
from sandlot.model.team import DEFAULT_PROJECT
from sandlot.node.admission import Capacity
from sandlot.node.egress.authority import Authority
from sandlot.node.egress.proxy import EgressSettings
from sandlot.node.local import LocalNode
from sandlot.previews.door import PreviewDoor
from sandlot.server import discovery, listener, observing, runsc, settings
from sandlot.server.http import Http, tls_context
from sandlot.server.origins import Origins
from sandlot.server.settings import Settings
from sandlot.store.blobs import FolderBlobs
from sandlot.store.database import Database
from sandlot.tools.toolbox import Toolbox

log = logging.getLogger("sandlot")


class AlreadyRunning(Conflict):
    pass


def serve(**flags: object) -> None:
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
            uvloop.run(server.run(settings.load(home.config, os.environ, flags)))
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


async def _find_mirrors(config: Settings, built_in: Path) -> Mirrors:
    roots = sorted(built_in.glob("*/*/root"))
    more_hosts = {str(name): hosts for name, hosts in config.presets.items()}
    return await asyncio.to_thread(mirrors.discover, os.environ, roots, more_hosts)


class _Server:
    def __init__(self, home: Home) -> None:
        self._home = home
        last = home.read_state()
        self._state = ServerState(os.getpid(), port=last.port if last else None)
        self._http: Http | None = None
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
            observing.log_as_json()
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
        tls, company_proxy = tls_context(config), settings.company_proxy(config, os.environ)
        # Clients on this machine know no name that the certificate has.
        plain = parts.enter_context(listener.bind("127.0.0.1", 0, None)) if tls else port
        main_ports = [endpoint.getsockname()[1] for endpoint in (port, plain)]
        origins = Origins(config, main_ports[0])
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
        built_in, own = cache / "templates", home.folder / "templates"
        node = LocalNode(
            home.node, built_in, own / "versions", capacity, use_cgroups=config.cgroups
        )
        node.pools.standby_size = config.pool_size
        parts.push_async_callback(node.close)
        await node.open()

        async def try_out(path: Path) -> None:
            await node.try_runtime(path, await templates.empty(built_in))

        runtime = await runsc.obtain(config, cache, try_out, self._progress)
        self._warn_or_refuse(runtime, config, port)
        await node.use_runsc(runtime.path, runtime.version)
        image = base.image_to_use(config.base_image, mirror_only=config.mirror_only)
        template = None if image else await base.ensure(built_in, node, self._progress)
        egress = EgressSettings(
            config.egress_private,
            company_proxy,
            config.max_connections,
            lambda: main_ports + origins.open_ports(),
        )
        node.start_proxy(egress, await _find_mirrors(config, built_in))

        quotas = Quotas(
            config.output_limit_mib * MIB,
            config.artifact_limit_mib * MIB,
            config.retention,
            config.paused_retention,
            config.recorded_connections,
            config.price,
        )
        vault = Vault(keep_secret(home.master_key, new_master_key))
        context = Context(db, FolderBlobs(home.folder / "blobs"), node, quotas, vault)
        terms = Terms(
            config.max_template_mib * MIB,
            config.max_template_files,
            config.min_free_disk_mib * MIB,
            keeps_owners=not node.guests.rootless and can_keep_owners(home.folder),
        )
        stock = Stock(
            Shelf(own, built_in, terms),
            Registries(config.registry_mirrors, config.insecure_registries),
            config.image_cache_mib * MIB,
            template or image or "",
            config.pool_size,
            runtime.version,
        )
        lot = Lot(context, stock, origins)
        parts.push_async_callback(lot.close)
        parts.push_async_callback(node.guests.cut_all_connections)  # first, for their records
        tools = Toolbox(lot)
        parts.push_async_callback(tools.close)
        public_key = lot.signing_key.public_key()
        home.public_key.write_bytes(
            public_key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        )
        await lot.keys.set_owner_key(_owner_key(home))
        await lot.take_over()
        await node.remove_unused_parts(template)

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

        e2b = E2BTerms(
            config.e2b_internet, config.e2b_public_traffic, config.e2b_templates, origins.domain
        )
        observer = observing.Observer(log_requests=config.log_requests)

        async def metrics() -> bytes:
            return observer.metrics(await status(), await lot.accounting.overview())

        about = discovery.describe(
            config, home.public_key.read_text(), rootless=node.guests.rootless
        )
        doors = E2BDoor(lot, tools, e2b, create_app(lot, tools, Facts(status, about, metrics)))
        http = Http(observer.around(PreviewDoor(lot.previews, origins.owners.get, doors)))
        origins.serve = lambda endpoint: http.listen(endpoint, tls)
        parts.callback(origins.close_all)
        await lot.open()
        if image:
            await lot.templates.built_in(Caller(DEFAULT_PROJECT, SYSTEM), "base", self._progress)
            node.set_mirrors(
                await _find_mirrors(config, built_in)
            )  # base has pip's and npm's defaults
        await lot.templates.fill_pools()
        await self._listen(http, plain, port, tls, parts)
        await lot.builds.stop()
        await lot.jobs.stop()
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

    async def _listen(
        self,
        http: Http,
        plain: socket.socket,
        main: socket.socket,
        tls: ssl.SSLContext | None,
        parts: contextlib.AsyncExitStack,
    ) -> None:
        self._http = http
        if tls:
            parts.callback((await http.listen(main, tls)).close)
            log.info("listening on %s", listener.url(main).replace("http:", "https:"))
        authority = Authority(self._home.local_authority, LOCAL_DOMAIN)
        self._home.local_certificate.write_text(authority.pem)
        gc.freeze()  # what was imported stays, so no collection need walk it again
        self.publish(url=listener.url(plain), port=main.getsockname()[1], progress=None)
        log.info("listening on %s", self._state.url)
        await http.run_on(plain, lambda: authority.context_for(f"*.{LOCAL_DOMAIN}"))
