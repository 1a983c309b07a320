"""`sandlot network`."""

from __future__ import annotations

import click

from sandlot.cli import options, show
from sandlot.client.sync.client import Client
from sandlot.model.errors import InvalidRequest
from sandlot.model.network.policy import Network


def _changed(old: Network, added: Network, removed: tuple[str, ...]) -> Network:
    if unknown := set(removed) - {*old.allow, *old.deny}:
        raise InvalidRequest(f"the policy has no entry {min(unknown)!r}")

    def merged(entries: list[str], more: list[str]) -> list[str]:
        return list(dict.fromkeys([*(entry for entry in entries if entry not in removed), *more]))

    groups = added.peers or old.peers
    return Network(merged(old.allow, added.allow), merged(old.deny, added.deny), groups)


@click.command("network")
@click.argument("sandbox_id", metavar="ID")
@options.policy
@options.peers
@click.option("--remove", multiple=True, metavar="HOST", help="Remove this entry from the policy.")
@click.option("--reset", is_flag=True, help="Start from the closed policy.")
@options.as_json
def network_command(
    sandbox_id: str,
    allow: list[str],
    deny: list[str],
    peers: str | None,
    remove: tuple[str, ...],
    reset: bool,
    as_json: bool,
) -> None:
    """Show a sandbox's policy and connections, or change the policy."""
    sandbox = Client().sandboxes.get(sandbox_id)
    policy, changes = sandbox.info().network, allow or deny or peers or remove or reset
    if changes:
        wanted = _changed(Network() if reset else policy, Network(allow, deny, peers), remove)
        policy = sandbox.set_network(wanted).network
    if as_json:
        show.as_json({**vars(policy), "connections": sandbox.connections()})
        return
    lists = {"allow": policy.allow, "deny": policy.deny}
    lists |= {"peers": list(policy.groups)} if policy.peers else {}
    show.table([(f"{name}:", " ".join(entries) or "nothing") for name, entries in lists.items()])
    if not changes and (connections := sandbox.connections()):
        print()
        rows = [
            (
                show.local_time(c.at),
                c.place,
                "refused" if not c.allowed else c.error or ("closed" if c.ended_at else "open"),
                c.rule,
                c.bytes_sent,
                c.bytes_received,
            )
            for c in connections
        ]
        show.table([("TIME", "TO", "OUTCOME", "RULE", "SENT", "RECEIVED"), *rows])
