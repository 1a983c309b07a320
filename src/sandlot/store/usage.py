"""Stores and sums sandboxes' running times and the model's tokens. Both outlast sandboxes' records."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, bindparam, case, func, literal, select

from sandlot.model.access.team import Caller
from sandlot.model.agent import TurnUsage
from sandlot.model.records.usage import Prices, Usage, UsageRow, units
from sandlot.store.sandboxes import SandboxRecord
from sandlot.store.sql.schema import api_keys, model_usage, usage

_IS_OPEN = usage.c.ended_at.is_(None)
_OF_SANDBOX = usage.c.sandbox_id == bindparam("which")
_AT_ONCE = 5000
_INSERT = usage.insert()
_PAYER = select(usage.c.key_id).where(_OF_SANDBOX).order_by(usage.c.number).limit(1)
_CLOSE = (
    usage.update()
    .where(_OF_SANDBOX, _IS_OPEN)
    .values(
        ended_at=case(
            (usage.c.started_at > bindparam("at"), usage.c.started_at), else_=bindparam("at")
        )
    )
)


def begin(connection: Connection, sandbox: SandboxRecord, key_id: str, prices: Prices) -> None:
    now = time.time()
    owner = {"project_id": sandbox.project_id, "key_id": key_id, "sandbox_id": sandbox.id}
    count, gpus = units(sandbox.resources), sandbox.resources.gpus
    rate = {"units": count, "gpus": gpus, "price": prices.unit + gpus * prices.gpu / count}
    connection.execute(_INSERT, {**owner, **rate, "started_at": now, "seen_at": now})


def end(connection: Connection, sandbox_id: str, at: float) -> None:
    connection.execute(_CLOSE, {"which": sandbox_id, "at": at})


def payer(connection: Connection, sandbox_id: str) -> str | None:
    """The key that created the sandbox."""
    return connection.execute(_PAYER, {"which": sandbox_id}).scalar()


def mark_running(connection: Connection, at: float, sandbox_ids: Sequence[str]) -> None:
    for start in range(0, len(sandbox_ids), _AT_ONCE):
        which = usage.c.sandbox_id.in_(sandbox_ids[start:][:_AT_ONCE]), usage.c.seen_at < at
        connection.execute(usage.update().where(*which, _IS_OPEN), {"seen_at": at})


def last_seen(connection: Connection, sandbox_id: str) -> float | None:
    query = select(usage.c.seen_at).where(_OF_SANDBOX, _IS_OPEN)
    return connection.execute(query, {"which": sandbox_id}).scalar()


def capped_payers(connection: Connection, project_ids: Sequence[str]) -> list[tuple[str, str]]:
    """Each project and key that pays for a running sandbox, in those projects or one with a capped key."""
    capped = select(api_keys.c.project_id).where(api_keys.c.spending_cap.is_not(None)).distinct()
    payers = select(usage.c.project_id, usage.c.key_id).where(_IS_OPEN).distinct()
    return [
        (row.project_id, row.key_id)
        for project_id in {*project_ids, *connection.execute(capped).scalars()}
        for row in connection.execute(payers.where(usage.c.project_id == project_id))
    ]


def paid_by(connection: Connection, project_id: str, key_id: str) -> list[str]:
    """The ids of the running sandboxes."""
    which = usage.c.project_id == project_id, usage.c.key_id == key_id, _IS_OPEN
    return list(connection.execute(select(usage.c.sandbox_id).where(*which)).scalars())


def add_tokens(connection: Connection, payer: Caller, sandbox_id: str, spent: TurnUsage) -> None:
    owner = {"project_id": payer.project_id, "key_id": payer.key_id, "sandbox_id": sandbox_id}
    amounts = {"tokens": spent.tokens, "cached_tokens": spent.cached_tokens, "cost": spent.cost}
    connection.execute(model_usage.insert(), {**owner, **amounts, "at": time.time()})


def _sums(table: Table, amounts: Sequence[Any], only: dict[str, str | None]) -> Any:
    owners = (table.c[f"{name}_id"] == value for name, value in only.items() if value is not None)
    return select(*(func.coalesce(func.sum(amount), 0) for amount in amounts)).where(*owners)


def _compute_sums(start: float, end: float, only: dict[str, str | None]) -> Any:
    until = min(end, time.time())
    last: ColumnElement[float] = case(
        (usage.c.ended_at < until, usage.c.ended_at), else_=literal(until)
    )
    seconds = last - case((usage.c.started_at > start, usage.c.started_at), else_=literal(start))
    unit_seconds = seconds * usage.c.units
    amounts = seconds, unit_seconds, unit_seconds * usage.c.price / 3600, seconds * usage.c.gpus
    return _sums(usage, amounts, only).where(seconds > 0, _IS_OPEN | (usage.c.ended_at > start))


def _model_sums(start: float, end: float, only: dict[str, str | None]) -> Any:
    amounts = model_usage.c.tokens, model_usage.c.cached_tokens, model_usage.c.cost
    return _sums(model_usage, amounts, only).where(
        model_usage.c.at >= start, model_usage.c.at < end
    )


def _usage(compute: Sequence[Any], model: Sequence[Any]) -> Usage:
    """PostgreSQL gives the sum of whole numbers as a decimal."""
    seconds, unit_seconds, compute_cost, gpu_seconds = map(float, compute)
    tokens, cached, model_cost = int(model[0]), int(model[1]), float(model[2])
    cost = compute_cost + model_cost
    return Usage(
        seconds,
        unit_seconds,
        cost,
        tokens=tokens,
        cached_tokens=cached,
        model_cost=model_cost,
        gpu_seconds=gpu_seconds,
    )


def total(connection: Connection, start: float = 0, end: float = 1e12, **only: str | None) -> Usage:
    """`only` names a sandbox, a key or a project."""
    compute = connection.execute(_compute_sums(start, end, only)).one()
    return _usage(compute, connection.execute(_model_sums(start, end, only)).one())


def rows(
    connection: Connection, by: str, start: float, end: float, limit: int, **only: str | None
) -> list[UsageRow]:
    def grouped(table: Table, sums: Any) -> dict[tuple[str, str | None], Sequence[Any]]:
        column = table.c[f"{by}_id"]
        name = select(api_keys.c.name).where(api_keys.c.id == column).scalar_subquery()
        query = sums.add_columns(column, name).group_by(column).order_by(func.min(table.c.number))
        return {(row[-2], row[-1]): row[:-2] for row in connection.execute(query.limit(limit))}

    compute = grouped(usage, _compute_sums(start, end, only))
    model, none = grouped(model_usage, _model_sums(start, end, only)), (0, 0, 0, 0)
    return [
        UsageRow(
            **vars(_usage(compute.get(group, none), model.get(group, none))),
            id=group[0],
            name=group[1],
        )
        for group in compute | model
    ]
