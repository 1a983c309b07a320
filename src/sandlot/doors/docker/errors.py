"""Words refusals and failures as Docker's clients expect them."""

from __future__ import annotations

from sandlot.model.errors import InvalidRequest, SandlotError


class NotImplementedHere(SandlotError):
    http_status = 501


def refuse(what: str, why: str) -> InvalidRequest:
    return InvalidRequest(f"Sandlot refuses {what}: {why}")


def ignored(what: str, why: str) -> str:
    return f"Sandlot ignores {what}: {why}"


def message_of(error: SandlotError) -> str:
    return str(error).encode(errors="backslashreplace").decode()
