"""`sandlot serve`, `server` and `env`."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import time

import click

from sandlot.cli import options, show
from sandlot.client.endpoint import Finder, require_linux
from sandlot.client.sync.client import Client
from sandlot.home import Home
from sandlot.model.errors import SandlotError, TimedOut
from sandlot.model.status import ServerStatus

_STOP_PATIENCE = 60


def local_status(home: Home) -> ServerStatus | None:
    """None unless the home's server is serving. It never starts one."""
    state = home.running_server()
    if not state or not state.url:
        return None
    with Client(state.url, home.key.read_text().strip()) as client:
        return client.status()


def stop_server(home: Home) -> None:
    if not (pid := home.server_pid()):
        return
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
    give_up = time.monotonic() + _STOP_PATIENCE
    while home.server_pid() == pid:
        if time.monotonic() > give_up:
            raise TimedOut(f"the server, process {pid}, has not stopped", f"see {home.log}")
        time.sleep(0.02)


@click.command("serve")
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option(
    "--port", type=int, help="[default: the last one used, else 7280, else any that is free]"
)
def serve_command(host: str | None, port: int | None) -> None:
    """Run the server in the foreground."""
    require_linux()
    from sandlot.server.main import serve

    serve(host, port)


@click.group("server")
def server_command() -> None:
    """Look after the local server."""
    require_linux()


@server_command.command("stop")
def stop_command() -> None:
    """Stop it, if it runs. Running sandboxes go on, under their limits, until they expire."""
    home, status = Home(), None
    with contextlib.suppress(SandlotError):
        status = local_status(home)
    stop_server(home)
    if status and status.running:
        show.note(
            f"{status.running} sandbox(es) go on running until they expire",
            "the next server takes them over",
        )


@server_command.command("status")
@options.as_json
def status_command(as_json: bool) -> int:
    """Say whether it runs, and exit with 3 if it does not."""
    home = Home()
    state, status = home.running_server(), local_status(home)
    facts: dict[str, object] = {
        "state": "running" if status else "starting" if state else "stopped",
        "home": str(home.folder),
    }
    if state:
        facts.update(
            pid=state.pid,
            url=state.url,
            **(vars(status) if status else {"progress": state.progress}),
        )
    if as_json:
        show.as_json(facts)
    else:
        show.table(
            [
                (name, ", ".join(value) if isinstance(value, list) else value)
                for name, value in facts.items()
            ]
        )
    return 0 if status else 3


@click.command("env")
def env_command() -> None:
    """Print the variables that point a client at the server: eval "$(sandlot env)"."""
    endpoint = Finder(None, None).find()
    print(f"export SANDLOT_URL={shlex.quote(endpoint.url)}")
    print(f"export SANDLOT_API_KEY={shlex.quote(endpoint.api_key)}")
