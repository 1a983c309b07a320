"""`sandlot network` and `preview`."""

from __future__ import annotations

import click
from click.core import ParameterSource

from sandlot.cli import options, show
from sandlot.client.sync.client import Client
from sandlot.model.errors import InvalidRequest, NotFound
from sandlot.model.network import Connection, Network


def place(connection: Connection) -> str:
    if connection.protocol == "dns":
        return f"a look-up of {connection.host}"
    return (
        f"{connection.count} more"
        if connection.host == "*"
        else f"{connection.host}:{connection.port}"
    )


def _changed(old: Network, added: Network, removed: tuple[str, ...]) -> Network:
    if unknown := set(removed) - {*old.allow, *old.deny}:
        raise InvalidRequest(f"the policy has no entry {min(unknown)!r}")

    def merged(entries: list[str], more: list[str]) -> list[str]:
        return list(dict.fromkeys([*(entry for entry in entries if entry not in removed), *more]))

    return Network(merged(old.allow, added.allow), merged(old.deny, added.deny))


@click.command("network")
@click.argument("sandbox_id", metavar="ID")
@options.policy
@click.option("--remove", multiple=True, metavar="HOST", help="Take this entry out.")
@click.option("--reset", is_flag=True, help="Start from the closed policy.")
@options.as_json
def network_command(
    sandbox_id: str,
    allow: list[str],
    deny: list[str],
    remove: tuple[str, ...],
    reset: bool,
    as_json: bool,
) -> None:
    """Show a sandbox's policy and connections, or change the policy."""
    sandbox = Client().sandboxes.get(sandbox_id)
    policy, changes = sandbox.info().network, allow or deny or remove or reset
    if changes:
        wanted = _changed(Network() if reset else policy, Network(allow, deny), remove)
        policy = sandbox.set_network(wanted).network
    if as_json:
        show.as_json({**vars(policy), "connections": sandbox.connections()})
        return
    show.table(
        [(f"{name}:", " ".join(entries) or "nothing") for name, entries in vars(policy).items()]
    )
    if not changes and (connections := sandbox.connections()):
        print()
        rows = [
            (
                show.clock(c.at),
                place(c),
                "refused" if not c.allowed else c.error or ("closed" if c.ended_at else "open"),
                c.rule,
                c.bytes_sent,
                c.bytes_received,
            )
            for c in connections
        ]
        show.table([("TIME", "TO", "OUTCOME", "RULE", "SENT", "RECEIVED"), *rows])


@click.command("preview")
@click.argument("sandbox_id", metavar="ID")
@click.argument("port", type=int, required=False)
@click.option(
    "--ttl",
    default="3600",
    show_default=True,
    callback=options.ttl,
    metavar="SECONDS",
    help="Or 'none'.",
)
@click.option("--public", is_flag=True, help="Let in whoever knows the address.")
@click.option("--revoke", metavar="PREVIEW", help="End this preview, or all of this port.")
@options.as_json
def preview_command(
    sandbox_id: str,
    port: int | None,
    ttl: float | None,
    public: bool,
    revoke: str | None,
    as_json: bool,
) -> None:
    """Print a URL for the server on PORT. Without PORT, list the sandbox's previews."""
    has_ttl = click.get_current_context().get_parameter_source("ttl") != ParameterSource.DEFAULT
    if port is None and (public or has_ttl):
        raise click.UsageError("--public and --ttl need a PORT")
    if port is not None and revoke:
        raise click.UsageError("give PORT or --revoke, not both")
    sandbox = Client().sandboxes.get(sandbox_id)
    previews = sandbox.previews() if port is None else [sandbox.preview(port, ttl, public)]
    if revoke:
        if not (chosen := [p for p in previews if revoke in (p.id, str(p.port))]):
            raise NotFound(f"sandbox {sandbox_id} has no preview {revoke!r}")
        for preview in chosen:
            preview.revoke()
    elif as_json:
        facts = [{k: v for k, v in vars(p).items() if not k.startswith("_")} for p in previews]
        show.as_json(facts if port is None else facts[0])
    elif port is None:
        rows = [(p.id, p.port, show.clock(p.expires_at), p.url) for p in previews]
        show.table([("ID", "PORT", "ENDS", "URL"), *rows])
    else:
        print(previews[0].url)
