"""Defines column types that are encrypted in the database, and plain for the code that reads them."""

from __future__ import annotations

import base64
import json
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from sqlalchemy import JSON, Dialect, Text, TypeDecorator

from sandlot.model.access.masking import Unreadable

_LABEL, _FIELD, _PREFIX = "column", "sealed", "sealed:"


class Cipher(Protocol):
    def seal(self, value: str, label: str) -> bytes: ...

    def unseal(self, sealed: bytes, label: str) -> str | None: ...


# A column type is told only the dialect, of which each engine has its own.
ciphers: WeakKeyDictionary[Dialect, Cipher] = WeakKeyDictionary()


def _seal(text: str, dialect: Dialect) -> str:
    return base64.b64encode(ciphers[dialect].seal(text, _LABEL)).decode()


def _unseal(sealed: str, dialect: Dialect) -> str | None:
    return ciphers[dialect].unseal(base64.b64decode(sealed), _LABEL)


class SealedText(TypeDecorator[str]):
    impl, cache_ok = Text, True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if isinstance(value, Unreadable):
            return _PREFIX + value.sealed
        return value and _PREFIX + _seal(value, dialect)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        if not value:
            return value
        sealed = value.removeprefix(_PREFIX)
        return _unseal(sealed, dialect) or Unreadable(sealed)


class SealedFields(TypeDecorator[Any]):
    """A JSON object whose named fields are sealed. Queries can still use the others.

    Under another master key, the first field is `Unreadable`, and is written back as it was.
    """

    impl, cache_ok = JSON, True

    def __init__(self, fields: tuple[str, ...]) -> None:
        super().__init__()
        self.fields = fields

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        if not (hidden := {name: value[name] for name in self.fields if value.get(name)}):
            return value
        first = value.get(self.fields[0])
        lost = first.get(Unreadable.NAME) if isinstance(first, dict) else first
        sealed = lost.sealed if isinstance(lost, Unreadable) else _seal(json.dumps(hidden), dialect)
        return {**{k: v for k, v in value.items() if k not in hidden}, _FIELD: sealed}

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        if not isinstance(value, dict) or not (sealed := value.pop(_FIELD, None)):
            return value
        if text := _unseal(sealed, dialect):
            return value | json.loads(text)
        first, lost = self.fields[0], Unreadable(sealed)
        return value | {first: {Unreadable.NAME: lost} if first == "env" else lost}


class SealedCommands(TypeDecorator[Any]):
    """The commands that a snapshot holds, each with its spec sealed as in their own table."""

    impl, cache_ok = JSON, True

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return [_with_spec(item, COMMAND_SPEC.process_bind_param, dialect) for item in value]

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return [_with_spec(item, COMMAND_SPEC.process_result_value, dialect) for item in value]


def _with_spec(item: dict[str, Any], convert: Any, dialect: Dialect) -> dict[str, Any]:
    command = item["command"]
    return {**item, "command": {**command, "spec": convert(command["spec"], dialect)}}


SANDBOX_SPEC = SealedFields(("env", "entrypoint"))
COMMAND_SPEC = SealedFields(("cmd", "env"))
AGENT_STEP = SealedFields(("text", "arguments"))
