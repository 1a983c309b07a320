"""`sandlot exec` and `logs`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import click

from sandlot.cli import attend, options, show
from sandlot.client.sync.client import Client


@click.command("exec")
@options.env
@options.new_command
@click.option("--detach", "-d", is_flag=True, help="Print the command's id, and leave it running.")
@click.argument("sandbox_id", metavar="ID")
@click.argument("cmd", nargs=-1, required=True)
def exec_command(
    sandbox_id: str, cmd: tuple[str, ...], detach: bool, out: str, **given: Any
) -> int:
    """Run a command in a sandbox: sandlot exec ID -- CMD...

    Exits as `sandlot run` does.
    """
    sandbox = Client().sandboxes.get(sandbox_id)
    command = sandbox.start(cmd, stdin=not detach, **given)
    if detach:
        print(command.id)
        return 0
    return attend.attend(sandbox, command, Path(out))


@click.command("logs")
@click.option("--follow", "-f", is_flag=True, help="Wait for commands that are still running.")
@click.argument("sandbox_id", metavar="ID")
@click.argument("command_id", required=False)
def logs_command(sandbox_id: str, command_id: str | None, follow: bool) -> None:
    """Print the output of one command of a sandbox, or of each in turn."""
    sandbox = Client().sandboxes.get(sandbox_id)
    for command in [sandbox.command(command_id)] if command_id else sandbox.commands():
        info = command.info()
        show.progress(
            f"== {command.id} ({info.status}): {info.cmd if isinstance(info.cmd, str) else shlex.join(info.cmd)}"
        )
        attend.relay_output(command, follow=follow)
        if info.truncated:
            show.note(f"the output of {command.id} was cut after {info.output_bytes} bytes")
