"""Creates and changes webhooks, and runs the loop that turns new events into deliveries."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import logging
import time
from urllib.parse import urlsplit

from sqlalchemy import Connection

from sandlot.control.access.revocation import disable_webhook
from sandlot.control.context import Context, log_event
from sandlot.control.webhooks.deliveries import Deliveries
from sandlot.control.webhooks.signatures import Signer
from sandlot.model.access.team import Caller, Scope
from sandlot.model.checks import check_text
from sandlot.model.errors import Conflict, NotFound, QuotaExceeded
from sandlot.model.ids import new_id
from sandlot.model.jobs.webhook import Delivery, DeliveryState, WebhookInfo, WebhookSpec
from sandlot.model.outage import retry_during_outage
from sandlot.model.paging import Page
from sandlot.model.tasks import together
from sandlot.store import events, keys, webhooks
from sandlot.store.webhooks import EventHeader, WebhookRecord

log = logging.getLogger(__name__)

_MAX_WEBHOOKS = 20
_BATCH_SIZE = 500
_ADDED, _CHANGED = "webhook added", "webhook changed"
_PACE_SECONDS, _RETRY_SECONDS, _LOOKUP_SECONDS = 0.1, 5.0, 10.0
_MAX_UNMARKED = 10_000  # events that the next server would have to read again


def _wants(webhook: WebhookRecord, event: EventHeader) -> bool:
    return (
        event.project_id == webhook.project_id
        and event.number > webhook.seen_number
        and any(
            event.type.startswith(kind[:-1]) if kind.endswith("*") else event.type == kind
            for kind in webhook.types
        )
    )


def _shown(caller: Caller, record: WebhookRecord) -> WebhookInfo:
    """Hides the URL's path from a key that cannot configure, since it is often a credential."""
    if Scope.CONFIGURE in caller.scopes:
        return record.info()
    url = urlsplit(record.url)
    return dataclasses.replace(
        record.info(), url=f"{url.scheme}://{url.netloc.rpartition('@')[2]}/***"
    )


class Webhooks:
    def __init__(self, context: Context) -> None:
        self._context, self._db = context, context.db
        self._deliveries = Deliveries(context)
        self._peers, self._seen = context.peers, 0

    async def create(
        self, caller: Caller, spec: WebhookSpec, idempotency_key: str | None = None
    ) -> WebhookInfo:
        caller.require(Scope.READ)  # since it is a way to read events
        if idempotency_key is not None:
            check_text("Idempotency-Key", idempotency_key, 255)
        attempt = idempotency_key and f"{caller.key_id} {idempotency_key}"
        with contextlib.suppress(TimeoutError):  # each delivery is checked again
            await asyncio.wait_for(self._context.node.egress.check_url(spec.url), _LOOKUP_SECONDS)

        def write(connection: Connection) -> WebhookRecord:
            others = webhooks.of_project(connection, caller.project_id)
            if earlier := next((w for w in others if attempt and w.attempt == attempt), None):
                if (earlier.url, earlier.types) != (spec.url, spec.types):
                    raise Conflict("that idempotency key was used for a different request")
                return earlier
            if len(others) >= _MAX_WEBHOOKS:
                raise QuotaExceeded(f"a project can have {_MAX_WEBHOOKS} webhooks")
            id = new_id("hook")
            host = urlsplit(spec.url).hostname  # the rest of a URL is often a secret
            log_event(connection, caller, "webhook.created", id=id, host=host, types=spec.types)
            since = time.time(), events.last_number(connection)
            fields = id, caller.project_id, spec.url, spec.types, attempt, *since
            record = WebhookRecord(*fields, made_by=keys.maker(connection, caller))
            webhooks.insert(connection, record)
            return record

        record = await self._db.write(write)
        self._peers.announce(_ADDED)
        return record.info(Signer(self._context.vault, record.id).secret)

    async def of_project(self, caller: Caller) -> list[WebhookInfo]:
        records = await self._db.read(lambda c: webhooks.of_project(c, caller.project_id))
        return [_shown(caller, record) for record in records]

    async def get(self, caller: Caller, webhook_id: str) -> WebhookInfo:
        record = await self._db.read(lambda c: webhooks.get(c, caller.project_id, webhook_id))
        return _shown(caller, record)

    async def delete(self, caller: Caller, webhook_id: str) -> None:
        def write(connection: Connection) -> None:
            webhooks.delete(connection, webhooks.get(connection, caller.project_id, webhook_id).id)
            log_event(connection, caller, "webhook.deleted", id=webhook_id)

        await self._db.write(write)
        self._peers.announce(_CHANGED, webhook_id)

    async def enable(self, caller: Caller, webhook_id: str) -> WebhookInfo:
        """The webhook gets the events from now on, and ends with the caller's key."""
        caller.require(Scope.READ)

        def write(connection: Connection) -> None:
            if webhooks.get(connection, caller.project_id, webhook_id).disabled:
                log_event(connection, caller, "webhook.enabled", id=webhook_id)
                last, maker = events.last_number(connection), keys.maker(connection, caller)
                webhooks.update(
                    connection, webhook_id, disabled=None, seen_number=last, made_by=maker
                )

        await self._db.write(write)
        self._peers.announce(_ADDED)
        return await self.get(caller, webhook_id)

    async def deliveries(
        self,
        caller: Caller,
        webhook_id: str,
        state: DeliveryState | None,
        cursor: str | None,
        limit: int,
    ) -> Page[Delivery]:
        def read(connection: Connection) -> Page[Delivery]:
            webhooks.get(connection, caller.project_id, webhook_id)
            return webhooks.delivery_page(connection, webhook_id, state, cursor, limit)

        return await self._db.read(read)

    async def retry(self, caller: Caller, webhook_id: str, delivery_id: str) -> Delivery:
        """Sends the delivery again now, whatever its state."""

        def write(connection: Connection) -> Delivery:
            if webhooks.get(connection, caller.project_id, webhook_id).disabled:
                raise Conflict(
                    f"webhook {webhook_id} is disabled", f"sandlot webhook enable {webhook_id}"
                )
            again = {"state": DeliveryState.PENDING, "next_attempt_at": time.time()}
            if not (
                found := webhooks.update_delivery(connection, webhook_id, delivery_id, **again)
            ):
                raise NotFound(f"there is no delivery {delivery_id!r}")
            log_event(connection, caller, "webhook.retried", id=webhook_id, delivery_id=delivery_id)
            return found

        delivery = await self._db.write(write)
        self._peers.announce(_CHANGED, webhook_id)
        return delivery

    async def sweep(self) -> None:
        """Disables the webhooks whose key has expired. Nothing has been sent to them since."""

        def write(connection: Connection) -> None:
            for record in webhooks.expired(connection):
                disable_webhook(connection, record, f"the key {record.made_by} has expired")

        if await self._db.read(webhooks.expired):
            await self._db.write(write)

    async def forever(self) -> None:
        """Only one server at a time sends webhooks."""
        with await retry_during_outage(lambda: self._peers.acquire("webhooks")):
            self._peers.subscribe(_CHANGED, self._wake)
            try:
                await together(self._wake_after_resyncs(), self._enqueue_forever())
            finally:
                await self._deliveries.stop()

    def _wake(self, webhook_id: str | None) -> None:
        if webhook_id:
            self._deliveries.wake(webhook_id)

    async def _wake_after_resyncs(self) -> None:
        while True:
            resync = self._peers.next_resync()
            for webhook in await retry_during_outage(lambda: self._db.read(webhooks.enabled)):
                self._deliveries.wake(webhook.id)
            await resync.wait()

    async def _enqueue_forever(self) -> None:
        while True:
            try:
                await retry_during_outage(self._round)
            except Exception:
                log.exception("events could not be queued for webhooks")
                await asyncio.sleep(_RETRY_SECONDS)

    def _unseen(
        self, connection: Connection, last: int
    ) -> tuple[list[WebhookRecord], list[EventHeader]]:
        if not (enabled := webhooks.enabled(connection)):
            return [], []
        after = max(self._seen, min(webhook.seen_number for webhook in enabled))
        return enabled, webhooks.event_headers(connection, after, last, _BATCH_SIZE)

    def _enqueue(self, connection: Connection, last: int) -> tuple[list[str], list[EventHeader]]:
        (enabled, new_events), queued_for = self._unseen(connection, last), []
        for webhook in enabled:
            if wanted := [event for event in new_events if _wants(webhook, event)]:
                webhooks.enqueue(connection, webhook.id, wanted)
                queued_for.append(webhook.id)
        if new_events:
            webhooks.mark_seen(connection, new_events[-1].number)
        return queued_for, new_events

    def _worth_writing(
        self, connection: Connection, last: int
    ) -> tuple[bool, bool, list[EventHeader]]:
        """Returns whether a write is needed, whether any webhook is enabled, and the new events."""
        enabled, new_events = self._unseen(connection, last)
        worth = any(
            _wants(webhook, event) or event.number - webhook.seen_number > _MAX_UNMARKED
            for webhook in enabled
            for event in new_events
        )
        return worth, bool(enabled), new_events

    async def _round(self) -> None:
        added, written = self._peers.next_announcement(_ADDED), self._db.next_write()
        last = await events.settled_number(self._db)
        worth, any_webhook, new_events = await self._db.read(lambda c: self._worth_writing(c, last))
        if worth:
            queued_for, new_events = await self._db.write(
                lambda c: self._enqueue(c, last), [webhooks.SCOPE], flush=False
            )
            for webhook_id in queued_for:
                self._deliveries.wake(webhook_id)
        self._seen = new_events[-1].number if new_events else self._seen
        if not any_webhook:
            await added.wait()
        elif len(new_events) < _BATCH_SIZE:
            await written.wait()
            await asyncio.sleep(_PACE_SECONDS)
