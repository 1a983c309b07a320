"""The table of subcommands, and exit codes for errors. A subcommand is imported only when it is run."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable

import click

import sandlot
from sandlot.cli import exit_codes, show
from sandlot.client.installation import is_client_only, not_installed
from sandlot.model.errors import NotExecutable, ProgramNotFound, SandlotError

_MODULES = {
    "run": "run",
    **dict.fromkeys(("create", "ls", "extend", "update", "resize", "kill"), "sandboxes"),
    **dict.fromkeys(("exec", "logs"), "exec"),
    "shell": "shell",
    **dict.fromkeys(("ssh", "ssh-config"), "ssh"),
    "ssh-proxy": "ssh_proxy",
    "forward": "forward",
    **dict.fromkeys(("cp", "artifacts"), "files"),
    **dict.fromkeys(("pause", "resume", "upgrade", "snapshot", "rollback", "fork"), "snapshots"),
    "network": "network",
    "preview": "previews",
    "desktop": "desktop",
    "ide": "ide",
    **dict.fromkeys(("events", "changes", "usage"), "records"),
    **dict.fromkeys(("evidence", "verify"), "evidence"),
    **dict.fromkeys(("key", "project"), "teams"),
    "mcp": "mcp",
    "agent": "agent",
    "job": "jobs",
    "webhook": "webhooks",
    "secret": "secrets",
    "template": "templates",
    "volume": "volumes",
    **dict.fromkeys(("serve", "server"), "server"),
    "env": "env",
    "console": "console",
    "node": "nodes",
    "doctor": "doctor",
    "bench": "bench",
}
# These exit with the code of the user's command, so their own failures use codes that commands avoid.
_RUN_A_COMMAND = ("run", "exec", "shell", "ssh")
_EXIT_CODES: dict[type[Exception], int] = {
    NotExecutable: exit_codes.NOT_EXECUTABLE,
    ProgramNotFound: exit_codes.NOT_FOUND,
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"sandlot.cli.subcommands.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name.replace('-', '_')}_command")
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(sandlot.__version__, prog_name="sandlot")
def group() -> None:
    """Sandboxes for AI agents, on your own machine."""


def main() -> None:
    runs_command = sys.argv[1:2] != [] and sys.argv[1] in _RUN_A_COMMAND
    exit_with(_dispatch, runs_command=runs_command)


def _dispatch() -> int:
    try:
        code: int = group.main(prog_name="sandlot", standalone_mode=False)
    except ModuleNotFoundError as error:
        if error.name and is_client_only():
            raise not_installed(error.name) from None
        raise
    return code


def exit_with(work: Callable[[], int], *, runs_command: bool) -> None:
    """Exits with the code that `work` returns, or prints its error and exits with a code for that."""
    try:
        code = work()
    except click.ClickException as error:
        error.show()
        code = exit_codes.OWN_FAILURE if runs_command else error.exit_code
    except (click.Abort, KeyboardInterrupt):
        code = exit_codes.INTERRUPTED
    except SandlotError as error:
        show.note(error.message, error.hint)
        code = _EXIT_CODES.get(type(error), exit_codes.OWN_FAILURE) if runs_command else 1
    sys.exit(code)
