"""Stores webhooks and their deliveries."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, func, select

from sandlot.model import codec
from sandlot.model.errors import NotFound
from sandlot.model.jobs.webhook import Delivery, DeliveryState, WebhookInfo
from sandlot.model.paging import Page
from sandlot.store.sql import database
from sandlot.store.sql.schema import api_keys, deliveries, events, webhooks

SCOPE = "webhooks"  # of the writes that change deliveries, or delete the events that they are about
MAX_PENDING, MAX_DELIVERED, MAX_FAILED = 10_000, 1000, 1000


@dataclass(frozen=True)
class WebhookRecord:
    id: str
    project_id: str
    url: str
    types: list[str]
    attempt: str | None
    created_at: float
    seen_number: int
    delivered_at: float | None = None
    disabled: str | None = None
    made_by: str | None = None  # the key that made it, or last enabled it

    def info(self, secret: str | None = None) -> WebhookInfo:
        made = codec.moment(self.created_at)
        return WebhookInfo(self.id, self.url, self.types, made, self.disabled, secret)


class EventHeader(NamedTuple):
    """The fields of an event that decide which webhooks get it."""

    number: int
    project_id: str
    type: str
    hash: str


def _records(connection: Connection, *which: Any) -> list[WebhookRecord]:
    rows = connection.execute(select(webhooks).where(*which).order_by(webhooks.c.number))
    return [codec.load(WebhookRecord, row._asdict()) for row in rows]


def of_project(connection: Connection, project_id: str) -> list[WebhookRecord]:
    return _records(connection, webhooks.c.project_id == project_id)


def enabled(connection: Connection) -> list[WebhookRecord]:
    return _records(connection, webhooks.c.disabled.is_(None))


def enabled_by(connection: Connection, key_id: str) -> list[WebhookRecord]:
    return _records(connection, webhooks.c.disabled.is_(None), webhooks.c.made_by == key_id)


def expired(connection: Connection) -> list[WebhookRecord]:
    """The webhooks that are still enabled, although their key has expired."""
    expired = select(api_keys.c.id).where(
        api_keys.c.id == webhooks.c.made_by, api_keys.c.expires_at <= time.time()
    )
    return _records(connection, webhooks.c.disabled.is_(None), expired.exists())


def find(connection: Connection, webhook_id: str) -> WebhookRecord | None:
    return next(iter(_records(connection, webhooks.c.id == webhook_id)), None)


def get(connection: Connection, project_id: str, webhook_id: str) -> WebhookRecord:
    if not (record := find(connection, webhook_id)) or record.project_id != project_id:
        raise NotFound(f"there is no webhook {webhook_id!r}", "sandlot webhook ls")
    return record


def insert(connection: Connection, record: WebhookRecord) -> None:
    connection.execute(webhooks.insert(), vars(record))


def update(connection: Connection, webhook_id: str, **values: Any) -> None:
    connection.execute(webhooks.update().where(webhooks.c.id == webhook_id), values)


def delete(connection: Connection, webhook_id: str) -> None:
    connection.execute(webhooks.delete().where(webhooks.c.id == webhook_id))


def event_headers(connection: Connection, after: int, up_to: int, limit: int) -> list[EventHeader]:
    query = select(*(events.c[name] for name in EventHeader._fields))
    query = query.where(events.c.number > after, events.c.number <= up_to)
    rows = connection.execute(query.order_by(events.c.number).limit(limit))
    return [EventHeader(*row) for row in rows]


def mark_seen(connection: Connection, number: int) -> None:
    behind = webhooks.update().where(webhooks.c.seen_number < number)
    connection.execute(behind, {"seen_number": number})


def enqueue(connection: Connection, webhook_id: str, new_events: Sequence[EventHeader]) -> None:
    now = time.time()
    usual = {"webhook_id": webhook_id, "state": DeliveryState.PENDING, "attempts": 0}
    usual.update(created_at=now, next_attempt_at=now)
    connection.execute(
        deliveries.insert(),
        [
            {
                **usual,
                "id": f"msg_{event.hash[:32]}",
                "event_number": event.number,
                "type": event.type,
            }
            for event in new_events
        ],
    )
    give_up(connection, webhook_id, f"more than {MAX_PENDING} messages were waiting", MAX_PENDING)


def _oldest(webhook_id: str, state: DeliveryState, spared: int) -> list[Any]:
    which = [deliveries.c.webhook_id == webhook_id, deliveries.c.state == state]
    newest_first = select(deliveries.c.number).where(*which).order_by(deliveries.c.number.desc())
    last = newest_first.offset(spared).limit(1).correlate(None).scalar_subquery()
    return [*which, deliveries.c.number <= last]


def give_up(connection: Connection, webhook_id: str, reason: str, spared: int = 0) -> None:
    """Fails the pending deliveries, except the newest `spared`."""
    values = {"state": DeliveryState.FAILED, "error": reason, "next_attempt_at": None}
    which = _oldest(webhook_id, DeliveryState.PENDING, spared)
    if connection.execute(deliveries.update().where(*which), values).rowcount:
        trim(connection, webhook_id)


def trim(connection: Connection, webhook_id: str) -> None:
    for state, most in (DeliveryState.DELIVERED, MAX_DELIVERED), (DeliveryState.FAILED, MAX_FAILED):
        connection.execute(deliveries.delete().where(*_oldest(webhook_id, state, most)))


def _delivery(row: Row[Any]) -> Delivery:
    return Delivery(
        row.id,
        row.event_number,
        row.type,
        DeliveryState(row.state),
        row.attempts,
        row.status,
        row.error,
        codec.moment(row.created_at),
        codec.moment_if_any(row.attempted_at),
        codec.moment_if_any(row.next_attempt_at),
    )


def due(connection: Connection, webhook_id: str, limit: int) -> list[Delivery]:
    query = select(deliveries).where(
        deliveries.c.webhook_id == webhook_id, deliveries.c.next_attempt_at <= time.time()
    )
    order = deliveries.c.next_attempt_at, deliveries.c.number
    rows = connection.execute(query.order_by(*order).limit(limit))
    return [_delivery(row) for row in rows]


def next_due(connection: Connection, webhook_id: str) -> float | None:
    query = select(func.min(deliveries.c.next_attempt_at))
    return connection.execute(query.where(deliveries.c.webhook_id == webhook_id)).scalar()


def update_delivery(
    connection: Connection, webhook_id: str, delivery_id: str, **values: Any
) -> Delivery | None:
    which = deliveries.c.webhook_id == webhook_id, deliveries.c.id == delivery_id
    connection.execute(deliveries.update().where(*which), values)
    row = connection.execute(select(deliveries).where(*which)).first()
    return _delivery(row) if row else None


def delivery_page(
    connection: Connection,
    webhook_id: str,
    state: DeliveryState | None,
    cursor: str | None,
    limit: int,
) -> Page[Delivery]:
    query = select(deliveries).where(deliveries.c.webhook_id == webhook_id)
    if state:
        query = query.where(deliveries.c.state == state)
    order = deliveries.c.number
    return database.page(
        connection, query, order, _delivery, cursor=cursor, limit=limit, newest_first=True
    )
