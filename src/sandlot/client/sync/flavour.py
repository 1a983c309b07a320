"""What differs between the sync SDK and the async one. Each has its own, written by hand."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, TypeVar

__all__ = ["call_back", "closing", "off_loop", "pieces_of", "scope", "sleep", "undone_if_cancelled"]

T = TypeVar("T")

sleep = time.sleep


def scope() -> object:
    """Connections can be shared between threads, and not across a fork."""
    return os.getpid()


def off_loop(work: Callable[..., T], *arguments: Any) -> T:
    return work(*arguments)


def undone_if_cancelled(work: T, undo: Callable[[T], object]) -> T:
    return work


def pieces_of(source: Iterator[bytes]) -> Iterator[bytes]:
    return source


def call_back(callback: Callable[[str], object], text: str) -> None:
    callback(text)
