"""Packs the code that matches a query, and a map of the other files, into a byte budget."""

from __future__ import annotations

import itertools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from sandlot.tools import syntax
from sandlot.tools.search.documents import Document
from sandlot.tools.search.index import Entry
from sandlot.tools.search.ranking import Ranked, Scope

_MAP_SHARE, _FOLDERS_SHARE = 0.25, 0.3  # of the whole budget, and of the map
_MAX_CANDIDATES, _MAX_MISFITS = 5000, 20
_MIN_SCORE = 0.3  # share of the best score
_MAX_NAMES = 8
_LEAST_LINES, _USUAL_BLOCK_BYTES = 3, 600
_MAP_TITLE, _CODE_TITLE = "# Map\n\n", "\n# Code\n"


def _size(text: str) -> int:
    return len(text.encode())


def _fitting(lines: Iterable[str], room: int) -> list[str]:
    taken = []
    for line in lines:
        if (room := room - _size(line)) < 0:
            break
        taken.append(line)
    return taken


def _one_line(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _block(entry: Entry, document: Document, start: int, stop: int, name: str) -> str:
    code = document.shown(start, stop)
    fence = "`" * (max(map(len, re.findall("`{3,}", code)), default=2) + 1)
    title = _one_line(f"{entry.path}:{start + 1}-{stop} {name}".rstrip())
    return f"\n{title}\n{fence}\n{code}\n{fence}\n"


def _code(ranked: Sequence[Ranked], room: int) -> str:
    """The best file first, with its chunks in file order."""
    blocks: dict[Entry, dict[int, str]] = defaultdict(dict)
    misfits = 0
    for score, entry, document, (start, stop, symbol) in ranked:
        if score < ranked[0].score * _MIN_SCORE or misfits > _MAX_MISFITS:
            break
        if symbol and stop - start == 1 and symbol.last > symbol.line:
            continue  # such as `class Name:`, which the map also shows
        name = symbol.full_name if symbol else ""
        block = _block(entry, document, start, stop, name)
        while not blocks and _size(block) > room and stop - start > _LEAST_LINES:
            block = _block(entry, document, start, stop := stop - 1, name)
        if _size(block) > room:
            misfits += 1
            continue
        blocks[entry][start] = block
        room -= _size(block)
    return "".join(pieces[start] for pieces in blocks.values() for start in sorted(pieces))


def _folders(scope: Scope, room: int) -> list[str]:
    """The shallowest folders first, then the largest."""
    counts: Counter[str] = Counter()
    for entry, relative in scope.relative.items():
        folder = entry.path
        for _ in range(relative.count("/")):
            counts[folder := posixpath.dirname(folder)] += 1
    order = sorted(counts, key=lambda folder: (folder.count("/"), -counts[folder], folder))
    lines = (f"{_one_line(f)}/ ({counts[f]} file{'s' * (counts[f] > 1)})\n" for f in order)
    return _fitting(lines, room)


def _file_line(scope: Scope, entry: Entry, matched: list[str]) -> str:
    found = scope.index.document(entry).symbols
    symbols = [s for s in found if s.kind not in ("variable", "macro", "module")]
    symbols.sort(key=lambda symbol: (symbol.kind == "method", symbol.name.startswith("_")))
    names = list(dict.fromkeys([*matched, *(symbol.full_name for symbol in symbols)]))
    listed = ", ".join(names[:_MAX_NAMES]) + ", …" * (len(names) > _MAX_NAMES)
    return _one_line(f"{entry.path}: {listed}" if names else entry.path) + "\n"


def _map(scope: Scope, ranked: Sequence[Ranked], room: int) -> str:
    matched: dict[Entry, list[str]] = defaultdict(list)
    for _, entry, _, chunk in ranked:
        matched[entry] += [chunk.symbol.full_name] if chunk.symbol else []
    others = sorted(
        (entry for entry in scope.relative if entry not in matched),
        key=lambda entry: (-scope.prior(entry), not syntax.language_of(entry.path), -entry.length),
    )
    folders = _folders(scope, int(room * _FOLDERS_SHARE))
    lines = (_file_line(scope, entry, matched.get(entry, [])) for entry in (*matched, *others))
    return "".join(sorted(folders + _fitting(lines, room - _size("".join(folders)))))


def pack(scope: Scope, query: str, room: int) -> str:
    best = scope.rank(query, room // _USUAL_BLOCK_BYTES)
    ranked = list(itertools.islice(best, min(_MAX_CANDIDATES, room // 40)))
    room -= _size(_MAP_TITLE + _CODE_TITLE)
    least_map = _map(scope, ranked, int(room * _MAP_SHARE))
    code = _code(ranked, room - _size(least_map))
    return _MAP_TITLE + _map(scope, ranked, room - _size(code)) + (code and _CODE_TITLE + code)
