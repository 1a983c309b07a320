"""Indexes the names that sandboxes have in their groups, from their specs, until they end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, bindparam, select

from sandlot.model.network.addresses import address_of
from sandlot.model.network.peers import Peer
from sandlot.store.sql.schema import peer_names

_own, _other = peer_names.alias(), peer_names.alias()
_SHARING = (
    select(_other.c.sandbox_id, _other.c.group_name, _other.c.name)
    .where(_own.c.sandbox_id == bindparam("asker"), _own.c.name == bindparam("asker"))
    .where(_other.c.project_id == _own.c.project_id, _other.c.group_name == _own.c.group_name)
    .limit(1000)
)
_BY_NAME = _SHARING.where(_other.c.name == bindparam("host"))
_BY_ADDRESS = _SHARING.where(_other.c.address == bindparam("host"))


def put(
    connection: Connection,
    project_id: str,
    sandbox_id: str,
    name: str | None,
    groups: Mapping[str, Sequence[str]],
) -> None:
    connection.execute(peer_names.delete().where(peer_names.c.sandbox_id == sandbox_id))
    owner = {"project_id": project_id, "sandbox_id": sandbox_id}
    if rows := [
        {**owner, "group_name": group, "name": each, "address": str(address_of(each))}
        for group, aliases in groups.items()
        for each in {n.lower().removesuffix(".") for n in (sandbox_id, name, *aliases) if n}
    ]:
        connection.execute(peer_names.insert(), rows)


def find(connection: Connection, asker: str, host: str) -> list[Peer]:
    """The sandboxes that have this name, or its address, in a group of the asker's."""
    values = {"asker": asker, "host": host}
    rows = connection.execute(_BY_NAME, values).all()
    if not rows and host[0].isdigit():
        rows = connection.execute(_BY_ADDRESS, values).all()
    # Two names may have one address, and then it is not known which was meant.
    return [Peer(*row) for row in rows] if len({row.name for row in rows}) == 1 else []
