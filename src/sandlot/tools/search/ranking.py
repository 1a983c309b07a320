"""Ranks files by their words, path and kind, and by the BM25 score of their best chunk.

The weights were fitted to commit subjects, and rounded: see docs/search.md. Compared with plain
BM25 they favour matching many words over matching one rare word, which is often incidental.

Only the files that score best as a whole are parsed into chunks.
"""

from __future__ import annotations

import functools
import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from sandlot.tools.search.documents import Chunk, Document
from sandlot.tools.search.index import COUNT_BITS, MAX_COUNT, Entry, Index
from sandlot.tools.search.words import count_terms, query_terms

_K1, _B = 1.2, 0.4
_FILE_K1, _FILE_B = 2.0, 0.5
_CHUNK, _RARITY, _FREQUENCY, _LOG_LENGTH = 0.1, 0.17, 0.45, 0.4
_FOLDER, _PART_OF_NAME, _WHOLE_NAME = 0.5, 0.22, 1.4
_DEFINITION = 20  # added to the BM25 of a chunk whose symbol the query names
_REPEAT = 0.75  # a factor for each better hit in the same file
_NAME_COUNT = 4  # the weight of a term in a definition's name
_CHUNK_TERMS = 50  # a usual chunk's length
_LEAST_PARSED, _MOST_PARSED = 20, 300  # files
# What stands before a name where it is probably being defined.
_DEFINING = re.compile(
    rb"(?:[\w>\])*&](?<!return)(?<!import)(?<!await)(?<!new) [*&]*|\n[ \t]*|::)\Z"
)

# People mostly look for the code itself, unless they say otherwise.
_PRIORS = {"code": 1.2, "test": 0.7, "prose": 0.3, "derived": 0.0}
_ASKED_FOR = 2.7
_ASKED_BY = {"test": {"test", "exampl"}, "prose": {"doc", "document", "readm"}}
_KINDS = {
    "derived": r"(?i)(?:^|/)(?:vendor|third_party|dist)/|[.-]lock(?:\.\w+)?$"
    r"|\.(?:sum|map|snap|svg|min\.\w+)$|(?:^|/)(?:changelog|changes|history|news)(?:\.(?:md|rst|txt))?$",
    "prose": r"(?i)\.(?:md|mdx|rst|adoc)$",
    "test": r"(?:^|[/_.-])(?:tests?|specs?|testdata|fixtures?|mocks?|examples?)[/_.-]|[a-z]Tests?\.",
}


class Ranked(NamedTuple):
    score: float
    entry: Entry
    document: Document
    chunk: Chunk


class _Term(NamedTuple):
    """What a term of the query is worth in a chunk, and its share of each file's score."""

    chunk_gain: float
    file_gain: float
    counts: dict[Entry, int]


@functools.lru_cache(1 << 15)
def _kind_of(path: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, path)), "code")


def _rarity(having: float, total: float) -> float:
    return math.log(1 + (total - having + 0.5) / (having + 0.5))


def _names_in(query: str) -> set[str]:
    """Identifiers in the query. Among several words, only those that cannot be English count."""
    words = re.findall(r"\w+", query)
    return {word for word in words if len(query.split()) == 1 or re.search(r"_|[a-z][A-Z]", word)}


def _seems_to_define(text: bytes, name: str) -> bool:
    places = (found.start() for found in re.finditer(re.escape(name.encode()) + rb"\b", text))
    return any(not at or _DEFINING.search(text, max(0, at - 24), at) for at in places)


def _saturated(count: float, relative_length: float, k1: float, b: float) -> float:
    return (k1 + 1) * count / (count + k1 * (1 - b + b * relative_length))


class Scope:
    """The files under one folder. Scores do not depend on other files in the index."""

    def __init__(self, index: Index, entries: Collection[Entry], root: str) -> None:
        self.index = index
        self.relative = {entry: entry.path.removeprefix(root) for entry in entries}
        length = max(1, sum(entry.length for entry in entries))
        self._chunk_count = len(entries) + length / _CHUNK_TERMS
        self._mean_length = length / max(1, len(entries))

    def _kind(self, entry: Entry) -> str:
        return "derived" if entry.generated else _kind_of(self.relative[entry])

    def prior(self, entry: Entry) -> float:
        return _PRIORS[self._kind(entry)]

    def rank(self, query: str, wanted: int) -> Iterator[Ranked]:
        """Yields the best first, from enough files for `wanted` hits."""
        weights, names = query_terms(query), _names_in(query)
        files: dict[Entry, float] = defaultdict(float)
        terms = {term: self._score_files(term, weight, files) for term, weight in weights.items()}
        asked = {kind for kind, words in _ASKED_BY.items() if not words.isdisjoint(terms)}
        for entry in files:
            kind = self._kind(entry)
            files[entry] += _PRIORS[kind] + _ASKED_FOR * (kind in asked)
            files[entry] += _LOG_LENGTH * math.log(entry.length + 20)
            files[entry] += _WHOLE_NAME * (
                bool(entry.name_terms) and entry.name_terms <= terms.keys()
            )
        count = min(_MOST_PARSED, _LEAST_PARSED + 2 * wanted)
        candidates = self._candidates(files, terms.values(), names, count)
        streams = [self._hits(entry, files[entry], terms, names) for entry in candidates]
        return heapq.merge(*streams, key=lambda hit: (-hit.score, hit.entry.path))

    def _score_files(self, term: str, weight: float, files: dict[Entry, float]) -> _Term:
        """Adds what does not depend on how often a file has the term."""
        by_number, inside = self.index.by_number, self.relative
        counts = {
            entry: posting & MAX_COUNT
            for posting in self.index.postings.get(term, ())
            if (entry := by_number[posting >> COUNT_BITS]) in inside
        }
        present, chunks_having = weight * _RARITY * _rarity(len(counts), len(inside)), 0.0
        for entry, count in counts.items():
            files[entry] += present
            # An estimate: a term's uses cluster, and a file has only so many chunks.
            chunks_having += min((1 + count) / 2, 1 + entry.length / _CHUNK_TERMS)
        named = [entry for entry in self.index.paths.get(term, ()) if entry in inside]
        gain = weight * _rarity(len(named), len(inside))
        for entry in named:
            files[entry] += gain * (_PART_OF_NAME if term in entry.name_terms else _FOLDER)
        return _Term(
            weight * _rarity(chunks_having, self._chunk_count), weight * _FREQUENCY, counts
        )

    def _frequency(self, entry: Entry, count: int) -> float:
        return _saturated(count, entry.length / self._mean_length, _FILE_K1, _FILE_B)

    def _candidates(
        self, files: dict[Entry, float], terms: Iterable[_Term], names: set[str], count: int
    ) -> list[Entry]:
        """It guesses that a file's best chunk has each of the file's terms once."""
        defining = {e for name in names for e in files if _seems_to_define(e.text, name)}
        guess = {e: score + _CHUNK * _DEFINITION * (e in defining) for e, score in files.items()}
        for term in terms:
            for entry, times in term.counts.items():
                frequency = self._frequency(entry, times + _NAME_COUNT * (entry in defining))
                guess[entry] += term.file_gain * frequency + _CHUNK * term.chunk_gain
        return heapq.nsmallest(count, guess, key=lambda entry: (-guess[entry], entry.path))

    def _hits(
        self, entry: Entry, score: float, terms: dict[str, _Term], names: set[str]
    ) -> Iterator[Ranked]:
        document, in_file = self.index.document(entry), Counter[str]()
        own: list[tuple[float, Chunk]] = []
        for chunk in document.chunks:
            counts = count_terms(document.lines(chunk.start, chunk.stop))
            length, symbol = counts.total() / _CHUNK_TERMS, chunk.symbol
            if symbol:
                counts.update(dict.fromkeys(count_terms(symbol.name.encode()), _NAME_COUNT))
                counts.update(count_terms(symbol.owner.encode()))
            if found := {term: counts[term] for term in terms if term in counts}:
                in_file.update(found)
                bm25 = sum(
                    terms[t].chunk_gain * _saturated(n, length, _K1, _B) for t, n in found.items()
                )
                defines = bool(symbol and symbol.name in names and symbol.kind != "impl")
                own.append((bm25 + _DEFINITION * defines, chunk))
        # If only its path matches, a file's hit is its first chunk.
        own = sorted(own, key=lambda pair: -pair[0]) or [
            (1, chunk) for chunk in document.chunks[:1]
        ]
        score += sum(terms[t].file_gain * self._frequency(entry, n) for t, n in in_file.items())
        for place, (bm25, chunk) in enumerate(own):
            best = own[0][0]
            yield Ranked(
                (score + _CHUNK * best) * _REPEAT**place * bm25 / best, entry, document, chunk
            )
