"""Sends and retries webhook deliveries. Each webhook has its own task, so a slow one delays no other."""

from __future__ import annotations

import asyncio
import json
import logging
import random
import time
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection

import sandlot
from sandlot.control.access.revocation import disable_webhook
from sandlot.control.context import Context
from sandlot.control.webhooks.signatures import Signer
from sandlot.model.errors import SandlotError
from sandlot.model.jobs.webhook import Delivery, DeliveryState
from sandlot.model.outage import retry_during_outage
from sandlot.model.records.events import Event, EventQuery
from sandlot.model.tasks import Tasks, wait_at_most
from sandlot.store import events, webhooks
from sandlot.store.webhooks import WebhookRecord

log = logging.getLogger(__name__)

_HOUR = 3600
_DELAYS = (5, 30, 300, 1800, 2 * _HOUR, 5 * _HOUR, 10 * _HOUR, 24 * _HOUR, 30 * _HOUR)
_AT_ONCE = 8
_BACKOFF_SECONDS = 1.0  # after a round in which nothing got through
_GONE = 410


@dataclass(frozen=True)
class _Attempt:
    delivery: Delivery
    status: int | None
    error: str | None


def _body(project_id: str, event: Event) -> bytes:
    message = {
        "type": event.type,
        "timestamp": event.at.isoformat(),
        "data": event.data,
        "project": project_id,
        "sandbox_id": event.sandbox_id,
        "actor": event.actor,
        "number": event.number,
    }
    return json.dumps(message, separators=(",", ":")).encode()


def _due(
    connection: Connection, webhook_id: str
) -> tuple[WebhookRecord | None, list[tuple[Delivery, bytes]], float | None]:
    if not (webhook := webhooks.find(connection, webhook_id)) or webhook.disabled:
        return None, [], None
    if webhook in webhooks.expired(connection):  # the sweep will disable it
        return None, [], None
    messages = []
    for delivery in webhooks.due(connection, webhook_id, _AT_ONCE):
        before = str(delivery.event_number - 1)
        event = events.page(connection, webhook.project_id, EventQuery(), before, 1).items[0]
        messages.append((delivery, _body(webhook.project_id, event)))
    return webhook, messages, webhooks.next_due(connection, webhook_id)


def _record(connection: Connection, webhook_id: str, attempts: list[_Attempt]) -> None:
    now, why_disable = time.time(), None
    if any(not attempt.error for attempt in attempts):
        webhooks.update(connection, webhook_id, delivered_at=now)
    if not (webhook := webhooks.find(connection, webhook_id)):
        return
    for attempt in attempts:
        delivery, state, again = attempt.delivery, DeliveryState.DELIVERED, None
        if attempt.status == _GONE:
            state, why_disable = DeliveryState.FAILED, "it answered 410 Gone"
        elif attempt.error and delivery.attempts < len(_DELAYS):
            state = DeliveryState.PENDING
            again = now + _DELAYS[delivery.attempts] * random.uniform(1, 1.1)
        elif attempt.error:
            state, since = DeliveryState.FAILED, delivery.created_at.timestamp()
            if (webhook.delivered_at or 0) < since < now - sum(_DELAYS):
                why_disable = "it took no message for three days"
        webhooks.update_delivery(
            connection,
            webhook_id,
            delivery.id,
            state=state,
            attempts=delivery.attempts + 1,
            status=attempt.status,
            error=attempt.error,
            attempted_at=now,
            next_attempt_at=again,
        )
    if why_disable:
        disable_webhook(connection, webhook, why_disable)
    webhooks.trim(connection, webhook_id)


class Deliveries:
    def __init__(self, context: Context) -> None:
        self._db, self._node, self._vault = context.db, context.node, context.vault
        self._tasks = Tasks()
        self._senders: dict[str, asyncio.Event] = {}

    async def stop(self) -> None:
        await self._tasks.stop()

    def wake(self, webhook_id: str) -> None:
        if webhook_id not in self._senders:
            self._senders[webhook_id] = asyncio.Event()
            self._tasks.start(self._send_all(webhook_id))
        self._senders[webhook_id].set()

    async def _send_all(self, webhook_id: str) -> None:
        """Runs until no delivery is pending."""
        woken = self._senders[webhook_id]
        while True:
            woken.clear()
            try:
                next_at = await retry_during_outage(partial(self._send_due, webhook_id))
            except Exception:
                log.exception("a round of webhook %s failed", webhook_id)
                next_at = time.time() + _DELAYS[0]
            if next_at is None and not woken.is_set():
                del self._senders[webhook_id]
                return
            await wait_at_most((next_at or 0) - time.time(), woken)

    async def _send_due(self, webhook_id: str) -> float | None:
        """Returns when the next delivery is due."""
        webhook, messages, next_at = await self._db.read(partial(_due, webhook_id=webhook_id))
        if webhook and messages:
            attempts = await asyncio.gather(*(self._send(webhook, *pair) for pair in messages))
            record = partial(_record, webhook_id=webhook_id, attempts=attempts)
            await retry_during_outage(lambda: self._db.write(record, [webhooks.SCOPE], flush=False))
            if all(attempt.error for attempt in attempts):
                await asyncio.sleep(_BACKOFF_SECONDS)
        return next_at

    async def _send(self, webhook: WebhookRecord, delivery: Delivery, body: bytes) -> _Attempt:
        headers = {
            "Content-Type": "application/json",
            "User-Agent": f"Sandlot/{sandlot.__version__}",
            **Signer(self._vault, webhook.id).headers(delivery.id, body),
        }
        try:
            status = await self._node.egress.post(webhook.url, headers, body)
        except SandlotError as error:
            return _Attempt(delivery, None, error.message[:500])
        return _Attempt(delivery, status, None if 200 <= status < 300 else f"it answered {status}")
