"""`sandlot run`: the main job."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from sandlot.cli import attend, network, options, show
from sandlot.cli.preparing import prepare
from sandlot.cli.tether import UNTETHERED_TTL, tether
from sandlot.client.sync.client import Sandboxes
from sandlot.client.sync.transport import Transport
from sandlot.model.command import CommandSpec
from sandlot.model.network import Connection

_REFUSALS_SHOWN = 20


def _list_refusals(connections: Sequence[Connection]) -> None:
    refused = [connection for connection in connections if not connection.allowed]
    dialled = {connection.host for connection in refused if connection.protocol != "dns"}
    lines: dict[str, None] = {}
    for connection in refused:
        if connection.protocol != "dns" or connection.host not in dialled:
            flag = connection.allow_with and f"--allow {shlex.quote(connection.allow_with)}"
            # A hint that names this sandbox is of no use once it is gone.
            remedy = flag or (None if connection.rule.startswith("deny") else connection.hint)
            line = f"refused {network.place(connection)} ({connection.rule})"
            lines[f"{line}; remedy: {remedy}" if remedy else line] = None
    for line in list(lines)[:_REFUSALS_SHOWN]:
        show.note(line)
    if len(lines) > _REFUSALS_SHOWN:
        show.note(f"and {len(lines) - _REFUSALS_SHOWN} more were refused")


@click.command("run", context_settings=options.TAKES_A_COMMAND)
@options.copy
@options.new_sandbox
@options.new_command
@options.out
@click.argument("cmd", nargs=-1, required=True)
def run_command(cmd: tuple[str, ...], copy: tuple[Path, ...], out: str, **given: Any) -> int:
    """Run CMD in a new sandbox, collect its files, and kill the sandbox.

    Exits with the command's code: 124 after a timeout, 125 for a failure of Sandlot's own,
    126 or 127 if the program cannot be run or found.
    """
    creation = options.creation(given)
    CommandSpec(list(cmd), **given)  # refuses bad options before anything is made
    prepare(creation)
    transport = Transport(None, None)
    with Sandboxes(transport).create(ttl=UNTETHERED_TTL, **creation) as sandbox:
        tether(transport, sandbox.id)
        for path in copy:
            sandbox.files.upload(path, options.copied_to(path))
        code = attend.attend(sandbox, sandbox.start(cmd, stdin=True, **given), Path(out))
        _list_refusals(sandbox.connections())
        return code
