"""Keeps an index up to date with the file listings from `scan`, within a memory budget."""

from __future__ import annotations

import functools
from typing import NamedTuple

from sandlot.model.sandboxes.sandbox import MIB
from sandlot.tools import syntax
from sandlot.tools.search.index import Index
from sandlot.tools.search.location import Location
from sandlot.tools.search.ranking import Scope

BUDGET_BYTES = 320 * MIB  # and a quarter more for parsed files
_SLACK = 0.1  # share of the budget for waste, and for files that change once the budget is spent
_BATCH_FILES = 3000


class _File(NamedTuple):
    path: str
    relative: bytes
    stamp: bytes
    size: int


class Indexer:
    def __init__(self, budget: int = BUDGET_BYTES) -> None:
        self._budget = self._limit = budget
        self._index = Index(budget // 4)
        self._place = Location("/", "/")
        self._listed: dict[str, _File] = {}
        self._stamps: dict[str, bytes] = {}  # of every file that was read, text or not
        self._skipped: dict[str, bytes] = {}
        self._pending: list[_File] = []  # a stack

    @property
    def truncated(self) -> bool:
        return bool(self._pending or self._skipped)

    @functools.cached_property
    def scope(self) -> Scope:
        entries = self._index.entries
        listed = [entries[path] for path in self._listed if path in entries]
        return Scope(self._index, listed, self._place.prefix)

    def has_empty_source(self) -> bool:
        return any(syntax.language_of(f.path) for f in self._listed.values() if not f.size)

    def compare(self, place: Location, listing: bytes) -> None:
        """Queues new and changed files to be read.

        Files outside `place` stay indexed, so that searches can alternate between a folder and its
        parent.
        """
        vars(self).pop("scope", None)
        fields = iter(listing.split(b"\0"))
        files = (
            _File(place.shown(relative), relative, stamp, int(size))
            for stamp, size, relative in zip(fields, fields, fields, strict=False)
        )
        self._place, self._listed = place, {file.path: file for file in files}
        for path, stamp in list(self._stamps.items()):
            if file := self._listed.get(path):
                stays = file.stamp == stamp
            else:
                stays = path in self._index.entries and not place.contains(path)
            if not stays:
                del self._stamps[path]
                self._index.remove(path)
        if self._index.waste > max(self._index.cost / 2, self._budget * _SLACK / 4):
            self._rebuild()
        held = self._index.cost - self._index.waste
        is_full = held > self._budget * (1 - _SLACK) and bool(self._skipped)
        self._limit = int(self._budget * (1 + _SLACK)) if is_full else self._budget
        unread = [file for file in self._listed.values() if file.path not in self._stamps]
        known = self._skipped if is_full else {}
        self._skipped = {f.path: f.stamp for f in unread if known.get(f.path) == f.stamp}
        self._pending = [file for file in unread if file.path not in self._skipped]
        self._pending.sort(key=lambda f: (bool(syntax.language_of(f.path)), -f.size))

    def wanted(self) -> bytes:
        """Paths to read next: source before other text, and small files before large ones."""
        batch = self._pending[: -_BATCH_FILES - 1 : -1]
        return b"".join(self._place.absolute(file.relative) + b"\0" for file in batch)

    def take(self, contents: bytes) -> None:
        """Indexes the contents of the first files that `wanted` named."""
        vars(self).pop("scope", None)
        for text in contents.split(b"\0")[:-1][: len(self._pending)]:
            if self._index.cost > self._limit and not self._make_room():
                self._skipped |= {file.path: file.stamp for file in self._pending}
                self._pending = []
                return
            file = self._pending.pop()
            if text:
                self._index.add(file.path, text)
            self._stamps[file.path] = file.stamp

    def _make_room(self) -> bool:
        entries = self._index.entries
        elsewhere = sum(entries[path].cost for path in entries.keys() - self._listed.keys())
        if self._index.waste + elsewhere > self._budget * _SLACK / 4:
            self._rebuild()
        return self._index.cost <= self._limit

    def _rebuild(self) -> None:
        self._stamps = {path: stamp for path, stamp in self._stamps.items() if path in self._listed}
        self._index.rebuild(self._stamps.keys() & self._index.entries.keys())
