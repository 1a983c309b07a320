"""Changes sandboxes' network policies and secrets, and keeps the node's copy of them current."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any

from sqlalchemy import Connection

from sandlot.control.context import Context, log_event, require_alive
from sandlot.control.lifecycle_lock import LifecycleLock
from sandlot.control.network.connections import Connections
from sandlot.model import codec
from sandlot.model.access.team import Caller
from sandlot.model.errors import Conflict, Unavailable
from sandlot.model.network.policy import Network
from sandlot.model.network.secret import ProxySecret, SecretSpec, placeholder
from sandlot.model.protocols.egress import EgressPolicy, RuleSecret
from sandlot.model.sandboxes.options import HeaderRule, SealedRules, check_rules
from sandlot.model.sandboxes.sandbox import SandboxInfo, SandboxSpec
from sandlot.store import events, projects, sandboxes, secrets, unsent_policies
from sandlot.store.sandboxes import SandboxRecord
from sandlot.store.secrets import SecretRecord

log = logging.getLogger(__name__)

_RULES = "header rules of "
_SENDING = "access/"


def label(project_id: str, name: str, hosts: Sequence[str]) -> str:
    """Binds a sealed value to its hosts, so that editing the database cannot redirect a secret."""
    return json.dumps([project_id, name, hosts])


def _secrets_of(record: SandboxRecord) -> list[str]:
    return [*record.spec.secrets, *(record.options.rules.secrets if record.options.rules else ())]


def _remove_secret(connection: Connection, record: SandboxRecord, name: str, actor: str) -> None:
    """Keeps the sandbox from getting a later secret of the same name."""
    held, options = [other for other in record.spec.secrets if other != name], record.options
    if rules := options.rules:
        rules = dataclasses.replace(rules, secrets=[s for s in rules.secrets if s != name])
        options = dataclasses.replace(options, rules=rules)
    spec = dataclasses.replace(record.spec, secrets=held)
    sandboxes.update(connection, record, spec=spec, options=options)
    events.append(connection, record, actor, "sandbox.secrets_set", secrets=held, **options.facts())


class Policies:
    def __init__(self, context: Context, lock: LifecycleLock, connections: Connections) -> None:
        self._db, self._node, self._vault = context.db, context.node, context.vault
        self._lock, self._connections = lock, connections

    def _sending(self, project_id: str) -> AbstractAsyncContextManager[None]:
        """Held from reading a policy to sending it, so that an old policy never overtakes a new one."""
        return self._db.peers.lock(_SENDING + project_id)

    def _value(self, secret: SecretRecord) -> str:
        value = self._vault.unseal(
            secret.sealed, label(secret.project_id, secret.name, secret.hosts)
        )
        if value is None:
            raise Conflict(
                f"the secret {secret.name} cannot be decrypted with the server's master.key",
                "restore that file, or set the secret again",
            )
        return value

    def _for_proxy(self, secret: SecretRecord) -> ProxySecret:
        if not secret.hosts:
            raise Conflict(f"the secret {secret.name} is for header rules: it has no hosts")
        spec = SecretSpec(self._value(secret), secret.hosts, secret.header, secret.query)
        return ProxySecret(secret.name, placeholder(secret.project_id, secret.name), spec)

    async def seal_rules(self, caller: Caller, rules: Sequence[HeaderRule]) -> SealedRules | None:
        check_rules(rules)
        names = sorted({name for rule in rules for name in rule.secrets})
        for name in names:
            await self._db.read(partial(secrets.get, project_id=caller.project_id, name=name))
        if not rules:
            return None
        sealed = self._vault.seal(json.dumps(codec.dump(list(rules))), _RULES + caller.project_id)
        return SealedRules([rule.host for rule in rules], names, sealed.hex())

    def _rules(self, record: SandboxRecord) -> list[HeaderRule]:
        rules = record.options.rules
        text = rules and self._vault.unseal(bytes.fromhex(rules.sealed), _RULES + record.project_id)
        return codec.load(list[HeaderRule], json.loads(text or "[]"))

    async def check_secrets(self, project_id: str, names: Sequence[str]) -> None:
        for name in names:
            self._for_proxy(
                await self._db.read(partial(secrets.get, project_id=project_id, name=name))
            )

    async def apply(self, record: SandboxRecord) -> None:
        """Sends the policy to the node. Needs the lifecycle lock, and a sandbox stored as running."""
        if not _secrets_of(record):
            await self._node.egress.set_policy(record.ref, await self._policy(record))
            return
        async with self._sending(record.project_id):
            await self._send(record)

    async def send_unsent(self) -> None:
        """Sends the changes that a dying server or an unreachable node has left unsent."""
        for project_id, sandbox_id in await self._db.read(unsent_policies.owners):
            if held := await self._db.peers.try_lock(_SENDING + project_id):
                with held, contextlib.suppress(Unavailable):
                    if record := await self._db.read(
                        partial(sandboxes.find, sandbox_id=sandbox_id)
                    ):
                        await self._send_change(record)

    async def _policy(self, record: SandboxRecord) -> EgressPolicy:
        spec, options, names = record.spec, record.options, _secrets_of(record)
        policy = EgressPolicy(
            spec.network,
            [],
            record.template.apt_hosts,
            options.quiet_refusals,
            self._rules(record),
            tool_hosts=record.template.tool_hosts,
        )
        find = partial(secrets.find_all, project_id=record.project_id, names=names)
        for secret in await self._db.read(find) if names else ():
            try:
                if options.rules and secret.name in options.rules.secrets:
                    policy.rule_secrets.append(
                        RuleSecret(secret.name, self._value(secret), secret.hosts)
                    )
                if secret.name in spec.secrets:
                    policy.secrets.append(self._for_proxy(secret))
            except Conflict as error:
                log.warning("sandbox %s goes without: %s", record.id, error)
        return policy

    async def _send(self, record: SandboxRecord) -> None:
        policy = await self._policy(record)
        for ref in record.ref, record.next_ref:  # a rollback may be under way
            await self._node.egress.set_policy(ref, policy)

    async def _send_change(self, record: SandboxRecord) -> None:
        await self._send(record)
        remove = partial(unsent_policies.remove, sandbox_id=record.id)
        with contextlib.suppress(Unavailable):  # it is then only sent again
            await self._db.write(remove, [record.id], flush=False)

    async def set_network(
        self,
        caller: Caller,
        sandbox_id: str,
        network: Network,
        rules: Sequence[HeaderRule] | None = None,
        *,
        if_version: str | None = None,
    ) -> SandboxInfo:
        """Without `rules`, the sandbox keeps its header rules."""
        options = {} if rules is None else {"rules": await self.seal_rules(caller, rules)}
        return await self._change(
            caller, sandbox_id, "sandbox.network_set", options, if_version, network=network
        )

    async def set_secrets(self, caller: Caller, sandbox_id: str, names: list[str]) -> SandboxInfo:
        names = SandboxSpec(secrets=names).secrets
        await self.check_secrets(caller.project_id, names)
        return await self._change(caller, sandbox_id, "sandbox.secrets_set", {}, secrets=names)

    async def _change(
        self,
        caller: Caller,
        sandbox_id: str,
        kind: str,
        options: dict[str, Any],
        if_network_version: str | None = None,
        **changes: Any,
    ) -> SandboxInfo:
        def write(connection: Connection) -> SandboxRecord:
            current = sandboxes.get(connection, caller.project_id, sandbox_id)
            if if_network_version not in (None, current.network_version):
                raise Conflict(f"the network policy of sandbox {current.id} has changed meanwhile")
            changed = dataclasses.replace(current.options, **options)
            events.append(connection, current, caller.key_id, kind, **changes, **changed.facts())
            spec = dataclasses.replace(current.spec, **changes)
            unsent_policies.add(connection, current.id)
            return sandboxes.update(connection, current, spec=spec, options=changed)

        async with (
            self._lock.hold_for(caller, sandbox_id) as record,
            self._sending(caller.project_id),
        ):
            require_alive(record)
            await self._connections.catch_up(record)
            await self._send_change(record := await self._db.write(write, [sandbox_id]))
        return record.info()

    async def change_secret(
        self, caller: Caller, name: str, kind: str, change: Callable[[Connection], None]
    ) -> None:
        def write(connection: Connection) -> list[SandboxRecord]:
            existed = secrets.find_all(connection, caller.project_id, [name])
            change(connection)
            log_event(connection, caller, kind, name=name)
            is_rotation = existed and secrets.find_all(connection, caller.project_id, [name])
            holders = [
                record
                for record in sandboxes.awake(connection)
                if record.project_id == caller.project_id and name in _secrets_of(record)
            ]
            for record in holders if existed else ():
                events.append(connection, record, caller.key_id, kind, name=name)
            for record in holders:
                unsent_policies.add(connection, record.id)
            if is_rotation:
                return holders
            # For a new secret too: a sandbox created during a deletion may still list the name.
            for record in projects.sandboxes_alive(connection, caller.project_id):
                if name in _secrets_of(record):
                    _remove_secret(connection, record, name, caller.key_id)
            return [sandboxes.get(connection, caller.project_id, record.id) for record in holders]

        async with self._sending(caller.project_id):
            for record in await self._db.write(write):
                await self._send_change(record)
