"""Splits a file into the chunks that are ranked: definitions, and windows of the lines between."""

from __future__ import annotations

import bisect
import itertools
import re
from array import array
from collections.abc import Iterator
from typing import NamedTuple

from sandlot.tools import syntax
from sandlot.tools.search.symbols import Symbol, find_symbols, parse_in_time

_MAX_LINES, _WINDOW_LINES, _HEAD_LINES = 60, 40, 15
_MAX_SHOWN = 300  # characters of a line
_MINIFIED_LINE_BYTES = 500
_ONE_LINERS = "variable", "macro", "module", "type"
_HAS_WORD = re.compile(rb"[\w\x80-\xff]{2}")
_GENERATED = re.compile(rb"(?i)@generated|generated.{0,80}do not (?:edit|modify)")


class Chunk(NamedTuple):
    """Lines `start` to `stop`, counted from 0, with `stop` exclusive."""

    start: int
    stop: int
    symbol: Symbol | None

    def widened(self) -> Chunk:
        """Extends a definition's first chunk: a class header says little without some members."""
        if not self.symbol or not self.start <= self.symbol.line < self.stop:
            return self
        stop = min(self.symbol.last + 1, self.start + _HEAD_LINES)
        return self._replace(stop=max(self.stop, stop))


def _is_minified(text: bytes) -> bool:
    lines = text.count(b"\n") + (not text.endswith(b"\n"))
    return len(text) > max(4096, lines * _MINIFIED_LINE_BYTES)


def is_generated(text: bytes) -> bool:
    return _is_minified(text) or bool(_GENERATED.search(text, 0, 1000))


def language_to_parse(path: str, text: bytes) -> str | None:
    return None if _is_minified(text) else syntax.language_of(path)


class Document:
    __slots__ = "_offsets", "chunks", "language", "symbols", "text"

    def __init__(self, path: str, text: bytes) -> None:
        self.text = text
        sizes = (len(line) + 1 for line in text.removesuffix(b"\n").split(b"\n"))
        self._offsets = array("I", itertools.accumulate(sizes, initial=0))
        language = language_to_parse(path, text)
        root = parse_in_time(language, text) if language else None
        self.language = language if root else None
        self.symbols = find_symbols(root, text) if root else []
        self.chunks = list(self._cut())

    @property
    def line_count(self) -> int:
        return len(self._offsets) - 1

    def line_at(self, offset: int) -> int:
        return bisect.bisect(self._offsets, offset) - 1

    def lines(self, start: int, stop: int) -> bytes:
        return self.text[self._offsets[start] : self._offsets[min(stop, self.line_count)]]

    def shown(self, start: int, stop: int) -> str:
        text = self.lines(start, stop).decode(errors="replace").removesuffix("\n")
        lines = (line.removesuffix("\r") for line in text.split("\n"))
        return "\n".join(s if len(s) <= _MAX_SHOWN else s[:_MAX_SHOWN] + "…" for s in lines)

    def owners(self) -> list[Symbol | None]:
        """For each line, the innermost definition that is large enough to be a hit."""
        owners: list[Symbol | None] = [None] * self.line_count
        for symbol in self.symbols:
            if symbol.kind not in _ONE_LINERS or symbol.last - symbol.line > 1:
                stop = min(symbol.last + 1, self.line_count)
                owners[symbol.first : stop] = [symbol] * (stop - symbol.first)
        return owners

    def _cut(self) -> Iterator[Chunk]:
        stop = 0
        for symbol, run in itertools.groupby(self.owners()):
            start, size = stop, len(list(run))
            stop += size
            count = -(-size // (_MAX_LINES if symbol else _WINDOW_LINES))
            for first, end in itertools.pairwise(
                start + size * n // count for n in range(count + 1)
            ):
                if _HAS_WORD.search(self.text, self._offsets[first], self._offsets[end]):
                    while self.lines(first, first + 1).isspace():
                        first += 1
                    while self.lines(end - 1, end).isspace():
                        end -= 1
                    yield Chunk(first, end, symbol)
