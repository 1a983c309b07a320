"""`sandlot create`, `ls`, `extend` and `kill`."""

from __future__ import annotations

from datetime import datetime
from typing import Any

import click

from sandlot.cli import options, show
from sandlot.client.sync.client import Client
from sandlot.client.sync.transport import Transport
from sandlot.model import codec
from sandlot.model.errors import SandlotError
from sandlot.model.sandbox import SandboxInfo, State


def _ttl(_: click.Context, __: click.Parameter, value: str) -> float | None:
    try:
        return None if value.lower() == "none" else float(value)
    except ValueError:
        raise click.BadParameter(f"{value!r} is neither seconds nor 'none'") from None


def _clock(moment: datetime | None) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S") if moment else "never"


@click.command("create")
@click.option(
    "--ttl", default="900", show_default=True, callback=_ttl, metavar="SECONDS", help="Or 'none'."
)
@click.option(
    "--idle-timeout", type=float, metavar="SECONDS", help="End it after this long without use."
)
@options.new_sandbox
def create_command(ttl: float | None, idle_timeout: float | None, **given: Any) -> None:
    """Create a sandbox, and print its id."""
    print(
        Client().sandboxes.create(ttl=ttl, idle_timeout=idle_timeout, **options.creation(given)).id
    )


@click.command("ls")
@click.option("--all", "-a", "everything", is_flag=True, help="Also those that have ended.")
@click.option("--state", type=click.Choice([state.value for state in State]))
@options.metadata("Only those with this label.")
@options.as_json
def ls_command(
    everything: bool, state: str | None, metadata: dict[str, str], as_json: bool
) -> None:
    """List the running sandboxes, newest first."""
    filters = {
        "state": state or (None if everything else State.RUNNING),
        "metadata": [f"{k}={v}" for k, v in metadata.items()],
    }
    items = Transport(None, None).all_pages("/sandboxes", filters)
    if as_json:
        show.as_json(items)
        return
    rows = [("ID", "STATE", "TEMPLATE", "CREATED", "ENDS", "METADATA")]
    for info in codec.load(list[SandboxInfo], items):
        condition = f"{info.state} ({info.end_reason})" if info.end_reason else info.state
        labels = " ".join(f"{key}={value}" for key, value in info.metadata.items())
        rows.append(
            (
                info.id,
                condition,
                info.template,
                _clock(info.created_at),
                _clock(info.ended_at or info.expires_at),
                labels,
            )
        )
    show.table(rows)


@click.command("extend")
@click.argument("sandbox_id", metavar="ID")
@click.argument("ttl", callback=_ttl)
def extend_command(sandbox_id: str, ttl: float | None) -> None:
    """Let a sandbox live TTL seconds from now, or with 'none' for ever. Prints when it ends."""
    print(_clock(Client().sandboxes.get(sandbox_id).extend(ttl).expires_at))


@click.command("kill")
@click.argument("sandbox_ids", metavar="ID...", nargs=-1, required=True)
def kill_command(sandbox_ids: tuple[str, ...]) -> int:
    """End sandboxes. Their logs and artifacts stay."""
    client, code = Client(), 0
    for sandbox_id in sandbox_ids:
        try:
            client.sandboxes.get(sandbox_id).kill()
        except SandlotError as error:
            show.note(error.message, error.hint)
            code = 1
    return code
