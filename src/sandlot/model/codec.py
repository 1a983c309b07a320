"""Converts dataclasses to and from JSON values, for data that Sandlot itself wrote.

Requests go through pydantic, which is too slow to import for the SDK and the keeper. Unknown fields
are dropped on reading, so that an old reader accepts a newer writer.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
import typing
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

from sandlot.model.migrations import STORED_NAMES

T = TypeVar("T")
_PLAIN = frozenset({str, int, float, bool, type(None)})


def dump(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, dict):
        return {key: dump(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [dump(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        stored = STORED_NAMES.get(type(value).__name__, {})
        return {stored.get(name, name): dump(item) for name, item in vars(value).items()}
    return value


def dump_given(value: Any) -> dict[str, Any]:
    """Leaves out the fields that are at their default, which an older server may not know."""
    defaults: dict[str, object] = {
        field.name: {} if field.default_factory is dict else field.default
        for field in dataclasses.fields(value)
    }
    return {
        name: dump_given(item) if dataclasses.is_dataclass(item) else dump(item)
        for name, item in vars(value).items()
        if item != defaults[name]
    }


def load(kind: type[T], value: Any) -> T:
    return typing.cast(T, _loader(typing.cast(Any, kind))(value))


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def moment_if_any(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else moment(timestamp)


def timestamp(moment: datetime) -> float:
    """Converts a user's datetime, in UTC unless it has a zone, clamped to a plausible range."""
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    return min(max(0.0, since.total_seconds()), 1e11)


@functools.cache
def _loader(kind: Any) -> Callable[[Any], Any]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union) and arguments[1:] == (type(None),):
        present = _loader(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin in (types.UnionType, typing.Union) and arguments[1:] == (bool,):
        detailed = _loader(arguments[0])
        return lambda value: value if isinstance(value, bool) else detailed(value)
    if origin is list:
        item = _loader(arguments[0])
        return lambda values: [item(value) for value in values]
    if origin is dict and hasattr(arguments[1], "__dataclass_fields__"):
        item = _loader(arguments[1])
        return lambda values: {key: item(value) for key, value in values.items()}
    if kind is datetime:
        return datetime.fromisoformat
    if isinstance(kind, enum.EnumType):
        # The enums are strings, so a member added by a newer writer can stay one.
        members: dict[str, Any] = {member.value: member for member in list(kind)}  # type: ignore[var-annotated]
        return lambda value: members.get(value, value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = {name: _loader(hint) for name, hint in typing.get_type_hints(kind).items()}
        names = {STORED_NAMES.get(kind.__name__, {}).get(name, name): name for name in fields}
        return lambda value: kind(
            **{names[k]: fields[names[k]](v) for k, v in value.items() if k in names}
        )
    return lambda value: value
