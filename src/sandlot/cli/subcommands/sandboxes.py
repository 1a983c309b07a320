"""`sandlot create`, `ls`, `extend`, `update`, `resize` and `kill`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import click

from sandlot.cli import options, show
from sandlot.cli.build_progress import show_build_progress
from sandlot.client.sync.client import Client
from sandlot.client.sync.sandboxes import Sandbox
from sandlot.client.sync.transport import Transport
from sandlot.model import codec
from sandlot.model.sandboxes.sandbox import MIB, SandboxInfo, State


def for_each(sandbox_ids: Sequence[str], action: Callable[[Sandbox], object]) -> int:
    client = Client()
    return show.try_each(sandbox_ids, lambda sandbox_id: action(client.sandboxes.get(sandbox_id)))


@click.command("create")
@options.ttl(900)
@click.option(
    "--idle-timeout", type=float, metavar="SECONDS", help="Expire after this long without use."
)
@click.option(
    "--on-expiry",
    type=click.Choice(["kill", "pause"]),
    default="kill",
    show_default=True,
    help="What happens at the end of --ttl or --idle-timeout.",
)
@click.option(
    "--auto-resume/--no-auto-resume",
    default=True,
    help="Whether a call resumes the paused sandbox.",
)
@click.option("--name", help="A name that can be used in place of the id.")
@click.option(
    "--autosave/--no-autosave",
    default=None,
    help="Whether its files outlast a crash. By default they do with a name, --ttl none or --on-expiry pause.",
)
@click.option(
    "--entrypoint",
    is_flag=True,
    help="Run the image's ENTRYPOINT and CMD as a service, and wait for its HEALTHCHECK.",
)
@options.new_sandbox
def create_command(**values: Any) -> None:
    """Create a sandbox, and print its id."""
    show_build_progress(create_args := options.pop_create_arguments(values))
    print(Client().sandboxes.create(**create_args, **values).id)


@click.command("ls")
@click.option("--all", "-a", "everything", is_flag=True, help="Include ended sandboxes.")
@click.option("--state", type=click.Choice([state.value for state in State]))
@options.metadata("List only sandboxes with this label.")
@options.as_json
def ls_command(
    everything: bool, state: str | None, metadata: dict[str, str], as_json: bool
) -> None:
    """List the running and the paused sandboxes, newest first."""
    transport, pairs = Transport(), [f"{k}={v}" for k, v in metadata.items()]
    states = [state] if state or everything else [State.RUNNING, State.PAUSED]
    items = [
        item
        for wanted in states
        for item in transport.all_pages("/sandboxes", {"state": wanted, "metadata": pairs})
    ]
    items.sort(key=lambda item: datetime.fromisoformat(item["created_at"]), reverse=True)
    if as_json:
        show.as_json(items)
        return
    rows = [("ID", "STATE", "NAME", "TEMPLATE", "CREATED", "ENDS", "STORED", "METADATA")]
    for info in codec.load(list[SandboxInfo], items):
        condition = f"{info.state} ({info.end_reason})" if info.end_reason else info.state
        labels = " ".join(f"{key}={value}" for key, value in info.metadata.items())
        rows.append(
            (
                info.id,
                condition,
                info.name or "",
                info.template,
                show.local_time(info.created_at),
                show.local_time(info.ended_at or info.kept_until or info.expires_at),
                "" if info.stored_bytes is None else f"{info.stored_bytes / MIB:.1f} MiB",
                labels,
            )
        )
    show.table(rows)


@click.command("extend")
@click.argument("sandbox_id", metavar="ID")
@click.argument("ttl", callback=options.seconds_or_none)
def extend_command(sandbox_id: str, ttl: float | None) -> None:
    """Let a sandbox live TTL seconds from now, or with 'none' for ever. Prints when it ends."""
    info = Client().sandboxes.get(sandbox_id).extend(ttl)
    print("counted from its resume" if info.paused_at else show.local_time(info.expires_at))


@click.command("update")
@click.argument("sandbox_id", metavar="ID")
@click.option("--name", help="Its new name, or '' for none.")
@options.metadata("Set this label, and leave the others.")
@click.option("--unset", multiple=True, metavar="KEY", help="Remove this label.")
def update_command(
    sandbox_id: str, name: str | None, metadata: dict[str, str], unset: tuple[str, ...]
) -> None:
    """Change a sandbox's name or labels."""
    sandbox = Client().sandboxes.get(sandbox_id)
    labels = {k: v for k, v in (sandbox.info().metadata | metadata).items() if k not in unset}
    sandbox.update(name=name, metadata=labels if metadata or unset else None)


@click.command("resize")
@click.argument("sandbox_id", metavar="ID")
@functools.partial(options.sizes, with_defaults=False)
def resize_command(sandbox_id: str, **sizes: Any) -> None:
    """Change the sizes that are given. Files stay, and processes stay if only the memory changes."""
    if not (values := {name: size for name, size in sizes.items() if size is not None}):
        raise click.UsageError("give at least one size")
    sandbox = Client().sandboxes.get(sandbox_id)
    sandbox.resize(dataclasses.replace(sandbox.info().resources, **values))


@click.command("kill")
@options.sandbox_ids
def kill_command(sandbox_ids: tuple[str, ...]) -> int:
    """End sandboxes. Their logs and artifacts stay."""
    return for_each(sandbox_ids, Sandbox.kill)
