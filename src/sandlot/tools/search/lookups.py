"""Finds outlines, definitions and uses by name alone, without resolving types or imports."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator

from sandlot.model.tools.search import Hit
from sandlot.tools import syntax
from sandlot.tools.search.documents import Document
from sandlot.tools.search.index import Entry
from sandlot.tools.search.ranking import Scope
from sandlot.tools.search.symbols import Symbol, is_name, parse_in_time

_WORD = rb"[\w\x80-\xff]"
_SECONDS = 50  # of parsing, after which it answers with what it has


def _whole_word(name: str) -> re.Pattern[bytes]:
    return re.compile(b"%b(?<!%b%b)(?!%b)" % (n := re.escape(name.encode()), _WORD, n, _WORD))


def hit(
    entry: Entry, line: int, last: int, text: str, symbol: Symbol | None, score: float = 1
) -> Hit:
    name, kind = (symbol.full_name, symbol.kind) if symbol else (None, None)
    return Hit(entry.path, line + 1, last + 1, text, round(score, 3), name, kind)


def _heading(entry: Entry, document: Document, symbol: Symbol) -> Hit:
    text = document.shown(symbol.line, symbol.line + 1)
    return hit(entry, symbol.line, symbol.last, text, symbol)


class Lookup:
    """One query. It parses files only as its hits are taken, and `missed` says if one was passed over."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._deadline = scope, time.monotonic() + _SECONDS
        self.missed = False

    def _parsed(self, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Document]]:
        for entry in entries:
            if time.monotonic() > self._deadline:
                self.missed = True
                return
            yield entry, self._scope.index.document(entry)

    def _sources(self, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Document]]:
        for entry, document in self._parsed(e for e in entries if syntax.language_of(e.path)):
            self.missed |= not document.language  # it is minified, or took too long to parse
            yield entry, document

    def _with_word(self, name: str) -> Iterator[Entry]:
        """The files that have the name, with code before tests and docs."""
        needle, word, scope = name.encode(), _whole_word(name), self._scope
        entries = [entry for entry in scope.relative if needle in entry.text]
        entries.sort(key=lambda entry: (-scope.prior(entry), not syntax.language_of(entry.path)))
        return (entry for entry in entries if word.search(entry.text))

    def outline(self) -> Iterator[Hit]:
        for entry, document in self._sources(self._scope.relative):
            yield from (_heading(entry, document, symbol) for symbol in document.symbols)

    def definitions(self, parts: list[str]) -> Iterator[Hit]:
        ending = "." + ".".join(parts)
        for entry, document in self._sources(self._with_word(parts[-1])):
            for symbol in document.symbols:
                if symbol.name == parts[-1] and f".{symbol.full_name}".endswith(ending):
                    yield _heading(entry, document, symbol)

    def uses(self, name: str) -> Iterator[Hit]:
        """Skips comments and strings in parsed languages. In others, matches every line."""
        word = _whole_word(name)
        for entry, document in self._parsed(self._with_word(name)):
            defined = {symbol.name_at for symbol in document.symbols if symbol.kind != "impl"}
            if not any(match.start() not in defined for match in word.finditer(document.text)):
                continue
            root = parse_in_time(document.language, document.text) if document.language else None
            owners, reported = document.owners(), -1
            for match in word.finditer(document.text):
                if (
                    line := document.line_at(match.start())
                ) == reported or match.start() in defined:
                    continue
                node = root and root.named_descendant_for_byte_range(*match.span())
                # The body of a C macro is not parsed.
                if not node or is_name(node) or node.type == "preproc_arg":
                    reported = line
                    yield hit(entry, line, line, document.shown(line, line + 1), owners[line])
