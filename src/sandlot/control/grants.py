"""Sandboxes' network policies and secrets, and keeping the node's copy of them current."""

from __future__ import annotations

import asyncio
import dataclasses
import json
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection

from sandlot.control.connections import Connections
from sandlot.control.context import Context, require_alive
from sandlot.control.turns import Turns
from sandlot.model.errors import Conflict
from sandlot.model.events import Caller
from sandlot.model.network import Network
from sandlot.model.paging import Page
from sandlot.model.sandbox import SandboxInfo, SandboxSpec
from sandlot.model.secret import Access, Grant, SecretInfo, SecretSpec, check_name, placeholder
from sandlot.store import events, sandboxes, secrets
from sandlot.store.sandboxes import SandboxRecord
from sandlot.store.secrets import SecretRecord

log = logging.getLogger(__name__)


def _label(project_id: str, name: str, hosts: Sequence[str]) -> str:
    """Whoever can change only the database cannot point a secret at another host."""
    return json.dumps([project_id, name, hosts])


class Grants:
    def __init__(self, context: Context, turns: Turns, connections: Connections) -> None:
        self._db, self._node, self._vault = context.db, context.node, context.vault
        self._turns, self._connections = turns, connections
        # From reading the database to telling the node, so that an old state never follows a new.
        self._telling = asyncio.Lock()

    def _grant(self, secret: SecretRecord) -> Grant:
        value = self._vault.unseal(
            secret.sealed, _label(secret.project_id, secret.name, secret.hosts)
        )
        if value is None:
            raise Conflict(
                f"the secret {secret.name} cannot be decrypted with the server's master.key",
                "restore that file, or set the secret again",
            )
        spec = SecretSpec(value, secret.hosts, secret.header, secret.query)
        return Grant(secret.name, placeholder(secret.project_id, secret.name), spec)

    async def check(self, project_id: str, network: Network, names: Sequence[str]) -> None:
        await self._node.check_network(network)
        for name in names:
            self._grant(await self._db.read(partial(secrets.get, project_id=project_id, name=name)))

    async def apply(self, record: SandboxRecord) -> None:
        """For whoever has the turn, once the database says that the sandbox runs."""
        if not record.spec.secrets:
            await self._node.set_access(
                record.ref, Access(record.spec.network, [], record.template.apt_hosts)
            )
            return
        async with self._telling:
            await self._tell(record)

    async def apply_all(self) -> None:
        for record in await self._db.read(sandboxes.awake):
            await self.apply(record)

    async def _tell(self, record: SandboxRecord) -> None:
        grants, spec = [], record.spec
        for secret in await self._db.read(
            lambda c: secrets.find_all(c, record.project_id, spec.secrets)
        ):
            try:
                grants.append(self._grant(secret))
            except Conflict as error:
                log.warning("sandbox %s goes without: %s", record.id, error)
        for ref in record.ref, record.next_ref:  # a rollback may be under way
            await self._node.set_access(
                ref, Access(spec.network, grants, record.template.apt_hosts)
            )

    async def set_network(self, caller: Caller, sandbox_id: str, network: Network) -> SandboxInfo:
        await self.check(caller.project_id, network, [])
        return await self._change(caller, sandbox_id, "sandbox.network_set", network=network)

    async def set_secrets(self, caller: Caller, sandbox_id: str, names: list[str]) -> SandboxInfo:
        names = SandboxSpec(secrets=names).secrets
        await self.check(caller.project_id, Network(), names)
        return await self._change(caller, sandbox_id, "sandbox.secrets_set", secrets=names)

    async def _change(
        self, caller: Caller, sandbox_id: str, kind: str, **changes: Any
    ) -> SandboxInfo:
        def write(connection: Connection) -> SandboxRecord:
            current = sandboxes.get(connection, caller.project_id, sandbox_id)
            events.append(connection, current, caller.key_id, kind, **changes)
            spec = dataclasses.replace(current.spec, **changes)
            return sandboxes.update(connection, current, spec=spec)

        async with self._turns.take_for(caller, sandbox_id) as record, self._telling:
            require_alive(record)
            await self._connections.catch_up(record)
            await self._tell(record := await self._db.write(write))
        return record.info()

    async def set_secret(self, caller: Caller, name: str, spec: SecretSpec) -> SecretInfo:
        check_name(name)
        project_id, hosts, now = caller.project_id, list(spec.hosts), time.time()
        sealed = self._vault.seal(spec.value, _label(project_id, name, hosts))
        record = SecretRecord(project_id, name, hosts, spec.header, spec.query, sealed, now, now)
        await self._change_secret(caller, name, "secret.set", lambda c: secrets.put(c, record))
        return await self.get_secret(caller, name)

    async def delete_secret(self, caller: Caller, name: str) -> None:
        def delete(connection: Connection) -> None:
            secrets.get(connection, caller.project_id, name)
            secrets.delete(connection, caller.project_id, name)

        check_name(name)
        await self._change_secret(caller, name, "secret.deleted", delete)

    async def _change_secret(
        self, caller: Caller, name: str, kind: str, change: Callable[[Connection], None]
    ) -> None:
        def write(connection: Connection) -> list[SandboxRecord]:
            change(connection)
            holders = [
                record
                for record in sandboxes.awake(connection)
                if record.project_id == caller.project_id and name in record.spec.secrets
            ]
            for record in holders:
                events.append(connection, record, caller.key_id, kind, name=name)
            return holders

        async with self._telling:
            for record in await self._db.write(write):
                await self._tell(record)

    async def get_secret(self, caller: Caller, name: str) -> SecretInfo:
        check_name(name)
        return (await self._db.read(lambda c: secrets.get(c, caller.project_id, name))).info()

    async def secrets_page(
        self, caller: Caller, cursor: str | None, limit: int
    ) -> Page[SecretInfo]:
        return await self._db.read(lambda c: secrets.page(c, caller.project_id, cursor, limit))
