"""BM25 over chunks, added to BM25 over their files and paths."""

from __future__ import annotations

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from sandlot.tools.search.documents import Chunk
from sandlot.tools.search.index import COUNT_BITS, MAX_COUNT, Entry, Index
from sandlot.tools.search.words import query_terms

_K1, _B = 1.2, 0.6
_FILE_K1, _FILE_B = 2.0, 0.5
_FILE_WEIGHT = 1.0
_FOLDER_WEIGHT, _NAME_WEIGHT = 0.5, 1.0
_REPEAT = 0.8  # for each better hit in the same file
_TEST, _PROSE, _DERIVED = 0.75, 0.75, 0.5
_IS_TEST = re.compile(
    r"(?:^|[/_.-])(?:tests?|specs?|testdata|fixtures?|mocks?|examples?)(?:$|[/_.-])|[a-z]Tests?\."
)
_IS_DERIVED = re.compile(
    r"(?i)(?:^|/)(?:vendor|third_party|dist)/|[.-]lock(?:\.\w+)?$|\.(?:sum|map|snap|svg|min\.\w+)$"
    r"|(?:^|/)(?:changelog|changes|history|news)(?:\.(?:md|rst|txt))?$"
)
_IS_PROSE = re.compile(r"(?i)\.(?:md|mdx|rst|txt|adoc)$")
_ABOUT_TESTS, _ABOUT_DOCS = {"test", "exampl"}, {"doc", "document", "readm"}


class Ranked(NamedTuple):
    score: float
    entry: Entry
    chunk: Chunk


class Scope:
    """The files under one folder. Scores depend on nothing else that the index holds."""

    def __init__(self, index: Index, entries: Collection[Entry], root: str) -> None:
        self.index = index
        self.relative = {entry: entry.path.removeprefix(root) for entry in entries}
        self._chunk_count = sum(len(entry.document.chunks) for entry in entries)
        self._length = max(1, sum(entry.length for entry in entries))

    def prior(self, entry: Entry, terms: Collection[str] = ()) -> float:
        """People mostly look for the code itself, unless they say otherwise."""
        path = self.relative[entry]
        if entry.document.generated or _IS_DERIVED.search(path):
            return _DERIVED
        if _IS_PROSE.search(path):
            return _PROSE if _ABOUT_DOCS.isdisjoint(terms) else 1
        return _TEST if _IS_TEST.search(path) and _ABOUT_TESTS.isdisjoint(terms) else 1

    def rank(self, query: str) -> Iterator[Ranked]:
        """Best first, worked out only as far as it is read."""
        terms = query_terms(query)
        chunks: dict[int, float] = defaultdict(float)
        files: dict[Entry, float] = defaultdict(float)
        for term, weight in terms.items():
            self._score(term, weight, chunks, files)
        by_file: dict[Entry | None, list[tuple[float, int]]] = defaultdict(list)
        for number, score in chunks.items():
            by_file[self.index.owners[number]].append((-score, number))

        def of_file(entry: Entry, score: float) -> Iterator[Ranked]:
            factor = self.prior(entry, terms)
            # Where only its path matches, a file shows its start.
            for negated, number in sorted(by_file[entry]) or [(0, entry.first_chunk)]:
                total = factor * (_FILE_WEIGHT * score - negated)
                yield Ranked(total, entry, self.index.chunk(entry, number))
                factor *= _REPEAT

        streams = [of_file(*pair) for pair in files.items() if pair[0].document.chunks]
        return heapq.merge(*streams, key=lambda hit: (-hit.score, hit.entry.path))

    def _score(
        self, term: str, weight: float, chunks: dict[int, float], files: dict[Entry, float]
    ) -> None:
        owners, lengths, inside = self.index.owners, self.index.lengths, self.relative
        postings = self.index.postings.get(term, ())
        counts: dict[Entry, int] = defaultdict(int)
        found = []
        for posting in postings:
            if (entry := owners[posting >> COUNT_BITS]) in inside:
                counts[entry] += posting & MAX_COUNT
                found.append(posting)
        gain = weight * _rarity(len(found), self._chunk_count) * (_K1 + 1)
        floor, slope = _K1 * (1 - _B), _K1 * _B * self._chunk_count / self._length
        for posting in found:
            number, count = posting >> COUNT_BITS, posting & MAX_COUNT
            chunks[number] += gain * count / (count + floor + slope * lengths[number])

        gain = weight * _rarity(len(counts), len(inside)) * (_FILE_K1 + 1)
        floor, slope = _FILE_K1 * (1 - _FILE_B), _FILE_K1 * _FILE_B * len(inside) / self._length
        for entry, count in counts.items():
            files[entry] += gain * count / (count + floor + slope * entry.length)

        named = [entry for entry in self.index.paths.get(term, ()) if entry in inside]
        gain = weight * _rarity(len(named), len(inside))
        for entry in named:
            files[entry] += gain * (_NAME_WEIGHT if term in entry.name_terms else _FOLDER_WEIGHT)


def _rarity(having: int, total: int) -> float:
    return math.log(1 + (total - having + 0.5) / (having + 0.5))
