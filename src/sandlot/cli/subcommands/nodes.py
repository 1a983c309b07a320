"""`sandlot node`."""

from __future__ import annotations

import click

from sandlot.cli import options, show
from sandlot.client.endpoint import require_linux
from sandlot.client.sync.client import Client


@click.group("node")
def node_command() -> None:
    """Manage the machines of a cluster."""


@node_command.command("head")
@click.argument("ray_options", nargs=-1, metavar="[-- OPTIONS OF `ray start`]")
def head_command(ray_options: tuple[str, ...]) -> None:
    """Run Ray's head here, until it is stopped. Sandboxes outlive its restart."""
    require_linux()
    from sandlot.server import head

    head.run(ray_options)


@node_command.command("join")
@click.argument("ray_options", nargs=-1, metavar="[-- OPTIONS OF `ray start`]")
def join_command(ray_options: tuple[str, ...]) -> None:
    """Make this machine a node, until it is stopped. Its sandboxes end then, so drain it first."""
    require_linux()
    from sandlot.server.join_cluster import join

    join(ray_options, show.note)


@node_command.command("ls")
@options.as_json
def ls_command(as_json: bool) -> None:
    """List the nodes."""
    nodes = Client().nodes.list()
    rows = [
        (
            n.id,
            n.hostname,
            n.address,
            n.state,
            n.cpus,
            n.memory_mib,
            len(n.sandboxes),
            n.problem or "",
        )
        for n in nodes
    ]
    show.listing(
        nodes, ("ID", "HOST", "ADDRESS", "STATE", "CPUS", "MIB", "RUNNING", ""), rows, as_json
    )


@node_command.command("drain")
@click.argument("node_id")
@click.option("--undo", is_flag=True, help="Let the node take sandboxes again.")
def drain_command(node_id: str, undo: bool) -> int:
    """Move a node's sandboxes elsewhere, with their processes alive. Exit with 1 if some stay."""
    if undo:
        Client().nodes.reopen(node_id)
        return 0
    drained = Client().nodes.drain(node_id)
    for sandbox_id in drained.moved:
        print(sandbox_id)
    for sandbox_id, why in drained.left.items():
        show.note(f"{sandbox_id} was not moved: {why}")
    return 1 if drained.left else 0
