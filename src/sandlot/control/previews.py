"""Creates and revokes previews, and decides who may reach a server in a sandbox through one."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import hmac
import logging
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from sqlalchemy import Connection

from sandlot.control.access import revocation
from sandlot.control.access.keys import Keys
from sandlot.control.context import Context, require_alive
from sandlot.control.sandboxes.resuming import Resuming
from sandlot.model import codec
from sandlot.model.access.team import Caller, Scope
from sandlot.model.errors import (
    Conflict,
    Forbidden,
    NoCapacity,
    NotFound,
    SandboxPaused,
    Unauthorized,
)
from sandlot.model.ids import new_id
from sandlot.model.outage import retry_during_outage
from sandlot.model.protocols.duplex import Duplex
from sandlot.model.records.events import SYSTEM
from sandlot.model.sandboxes.preview import (
    DEVTOOLS_PORT,
    IDE_PORT,
    TOKEN_HEADER,
    TOKEN_PARAMETER,
    PreviewInfo,
    PreviewSpec,
)
from sandlot.model.tasks import together
from sandlot.store import events, idempotency, keys, previews, sandboxes
from sandlot.store.idempotency import IdempotentRequest
from sandlot.store.previews import PreviewRecord

log = logging.getLogger(__name__)

_MAX_PER_SANDBOX = 64
_ENDED, PORTS_CHANGED = revocation.PREVIEW_ENDED, revocation.PORTS_CHANGED
_VISITOR = "visitor"  # the actor of a resume caused by a request to a port by name


class Origins(Protocol):
    """Gives previews their addresses. The server implements it."""

    async def open(self, preview_id: str, port: int, reached_at: str) -> tuple[str, int | None]:
        """Returns an origin for a client that uses the host `reached_at`, and its own port if any."""

    async def reopen(self, preview_id: str, own_port: int) -> None:
        """Raises NoCapacity if the port is taken."""

    def close(self, preview_id: str) -> None: ...


@dataclass(frozen=True)
class ActivePreview:
    """A preview that was valid when it was looked up."""

    id: str
    port: int
    public: bool
    origin: str
    has_own_port: bool
    token: str
    record: PreviewRecord
    _until_revoked: Callable[[], Awaitable[object]]
    host: str | None = None  # the Host header for the server inside, if it is overridden
    by_id: bool = False  # the sandbox's id is all that a visitor needs

    def accepts(self, token: str | None) -> bool:
        return hmac.compare_digest((token or "").encode(errors="replace"), self.token.encode())

    async def ended(self) -> None:
        """Waits for the preview's revocation or expiry, and raises NotFound."""
        at = self.record.expires_at
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._until_revoked(), at and at - time.time())
        raise _gone()


def _gone() -> NotFound:
    return NotFound("this preview has expired, was revoked, or never existed")


class Previews:
    def __init__(self, context: Context, resuming: Resuming, origins: Origins) -> None:
        self._context, self._db = context, context.db
        self._resuming, self._origins = resuming, origins
        self._peers = context.peers
        self._with_ports: set[str] = set()  # ids of the previews whose ports this server listens on
        self._keys = Keys(context.db, context.vault)
        self._peers.subscribe(_ENDED, self._close_port)

    def _close_port(self, preview_id: str | None) -> None:
        if preview_id:
            self._origins.close(preview_id)

    def _token(self, record: PreviewRecord) -> str:
        return f"{record.id}.{self._context.vault.token(record.id)}"

    def _info(self, caller: Caller, record: PreviewRecord) -> PreviewInfo:
        """A key other than the preview's maker gets a token of its own, which also ends with that key."""
        token = self._token(record)
        if record.made_by not in (None, caller.key_id):
            token = f"{record.id}.{self._keys.token(caller, record.id)}"
        return PreviewInfo(
            record.id,
            record.sandbox_id,
            record.port,
            record.public,
            record.origin,
            record.origin + ("/" if record.public else f"/?{TOKEN_PARAMETER}={token}"),
            {TOKEN_HEADER: token},
            codec.moment(record.created_at),
            codec.moment_if_any(record.expires_at),
        )

    async def create(
        self,
        caller: Caller,
        sandbox_id: str,
        spec: PreviewSpec,
        reached_at: str,
        idempotency_key: str | None = None,
    ) -> PreviewInfo:
        attempt = IdempotentRequest.of(
            caller.project_id, idempotency_key, "preview", sandbox_id, spec
        )
        id, now = new_id("pv"), time.time()
        until = min(filter(None, [spec.ttl and now + spec.ttl, caller.expires_at]), default=None)

        def write(connection: Connection) -> PreviewRecord:
            made = idempotency.find(connection, attempt)
            if earlier := made and previews.find(connection, made):
                return earlier
            require_alive(sandbox := sandboxes.get(connection, caller.project_id, sandbox_id))
            if len(previews.of_sandbox(connection, sandbox.id)) >= _MAX_PER_SANDBOX:
                raise Conflict(
                    f"sandbox {sandbox.id} has {_MAX_PER_SANDBOX} previews", "revoke some"
                )
            if own_port and any(
                p.own_port == own_port for p in previews.with_own_ports(connection)
            ):
                raise NoCapacity(
                    "another server has just given that port to a preview", "try again"
                )
            fields = spec.port, spec.public, origin, own_port, now, until
            maker = keys.maker(connection, caller)
            new = PreviewRecord(id, sandbox.id, sandbox.project_id, *fields, maker)
            previews.insert(connection, new)
            idempotency.remember(connection, attempt, sandbox.id, id)
            events.append(
                connection, sandbox, caller.key_id, "preview.created", id=id, **vars(spec)
            )
            return new

        origin, own_port = await self._origins.open(id, spec.port, reached_at)
        if spec.public:  # its id is in events, and must not give its address away
            origin = origin.replace(id, f"{id}-{secrets.token_hex(10)}", 1)
        record, scope = None, [sandbox_id, f"port {own_port or id}", *idempotency.scope(attempt)]
        try:
            return self._info(caller, record := await self._db.write(write, scope))
        finally:
            if not record or record.id != id:
                self._origins.close(id)
            elif own_port:
                self._with_ports.add(id)
                self._peers.announce(PORTS_CHANGED)

    async def of_sandbox(
        self, caller: Caller, sandbox_id: str, *, own: bool = False
    ) -> list[PreviewInfo]:
        """With `own`, only the previews that the caller's key made."""
        sandbox = await self._context.sandbox(caller, sandbox_id)
        await self.sweep()
        records = await self._db.read(lambda c: previews.of_sandbox(c, sandbox.id))
        return [self._info(caller, r) for r in records if not own or r.made_by == caller.key_id]

    async def revoke(self, caller: Caller, sandbox_id: str, preview_id: str) -> None:
        """Accepts a preview that has already ended, but not an id that the sandbox never had."""
        sandbox = await self._context.sandbox(caller, sandbox_id)
        record = await self._db.read(lambda c: previews.find(c, preview_id))
        if record and record.sandbox_id == sandbox.id:
            await self._end(record, caller.key_id, "preview.revoked")
        elif not await self._db.read(
            lambda c: events.mentions(c, sandbox.id, "preview.created", preview_id)
        ):
            raise NotFound(f"sandbox {sandbox.id} has no preview {preview_id!r}")

    async def _end(self, record: PreviewRecord, actor: str, kind: str) -> None:
        await self._db.write(
            lambda c: revocation.end_preview(c, record, actor, kind), [record.sandbox_id]
        )
        self._peers.announce(_ENDED, record.id)
        if record.own_port:
            self._peers.announce(PORTS_CHANGED)

    async def sweep(self) -> None:
        for record in await self._db.read(partial(previews.expired, now=time.time())):
            await self._end(record, SYSTEM, "preview.expired")

    async def match_ports(self) -> None:
        """Listens for the previews that have ports of their own, whichever server made them."""
        before = set(self._with_ports)
        records = {record.id: record for record in await self._db.read(previews.with_own_ports)}
        for gone in before - records.keys():
            self._with_ports.discard(gone)
            self._origins.close(gone)
        for record in records.values():
            try:
                if record.id not in self._with_ports:
                    await self._origins.reopen(record.id, record.own_port or 0)
                    self._with_ports.add(record.id)
            except NoCapacity as error:
                if self._peers.alone:  # or else another server on this machine may have the port
                    log.warning("preview %s is lost: %s", record.id, error.message)
                    await self._end(record, SYSTEM, "preview.revoked")

    async def look_up(self, preview_id: str) -> ActivePreview:
        find = partial(self._db.read, lambda c: previews.find(c, preview_id))
        first_announcement = self._peers.next_announcement(_ENDED, preview_id)  # before the read

        async def until_revoked() -> None:
            announced = first_announcement
            while await announced.wait():
                announced = self._peers.next_announcement(_ENDED, preview_id)
                if not await retry_during_outage(find):
                    return

        record = await find()
        if not record or (record.expires_at and record.expires_at <= time.time()):
            raise _gone()
        fields = record.port, record.public, record.origin, bool(record.own_port)
        return ActivePreview(record.id, *fields, self._token(record), record, until_revoked)

    def bind_to_key(self, preview: ActivePreview, caller: Caller) -> ActivePreview:
        """Returns a preview whose open requests and sockets also end with the caller's key."""

        async def until_either() -> None:
            with contextlib.suppress(Unauthorized):
                await together(preview.ended(), self._keys.raise_when_invalid(caller))

        return dataclasses.replace(preview, _until_revoked=until_either)

    async def redeem(self, preview: ActivePreview, token: str | None) -> ActivePreview | None:
        """None unless the token is the maker's, or that of another key which is still valid."""
        if not token or preview.accepts(token):
            return preview if token else None
        try:
            caller = await self._keys.redeem(token.removeprefix(f"{preview.id}."), preview.id)
        except Unauthorized:
            return None
        if Scope.RUN not in caller.scopes:
            return None
        return self.bind_to_key(dataclasses.replace(preview, token=token), caller)

    async def look_up_port(self, sandbox_id: str, port: int, origin: str) -> ActivePreview:
        """For a sandbox whose ports answer by name. The door guards those that are not public."""
        PreviewSpec(port)
        # The address of one port gives away those of the others, and these ask for no login.
        if port in (IDE_PORT, DEVTOOLS_PORT):
            raise Forbidden(f"port {port} is Sandlot's own, and opens only as a preview")
        sandbox = await self._db.read(lambda c: sandboxes.find(c, sandbox_id))
        if not sandbox or not (ingress := sandbox.options.ingress):
            raise NotFound(f"there is no sandbox {sandbox_id!r} whose ports answer by name")
        fields = port, ingress.public, origin, None, sandbox.created_at, None
        record = PreviewRecord(_VISITOR, sandbox.id, sandbox.project_id, *fields)
        host = ingress.host and ingress.host.replace("${PORT}", str(port))
        return ActivePreview(
            record.id,
            port,
            ingress.public,
            origin,
            False,
            new_id("none"),
            record,
            asyncio.Event().wait,
            host,
            ingress.by_id,
        )

    @contextlib.asynccontextmanager
    async def dial(self, preview: ActivePreview) -> AsyncIterator[Duplex]:
        """Connects a request that has been admitted, and wakes the sandbox for it."""
        record = preview.record
        caller = Caller(record.project_id, record.id)
        async with contextlib.AsyncExitStack() as stack:
            while True:
                # A visitor that leaves must not break off a resume halfway.
                sandbox = await asyncio.shield(self._resuming.wake(caller, record.sandbox_id))
                with contextlib.suppress(SandboxPaused):  # just now
                    stream = await stack.enter_async_context(
                        self._context.node.sandbox(sandbox.ref).dial(record.port)
                    )
                    break
            yield stream
