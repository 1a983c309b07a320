"""An inverted index from terms to files. Parsing is far dearer, so it waits until a query needs the file.

Postings of removed files stay, counted as `waste`, until a rebuild.
"""

from __future__ import annotations

import posixpath
from array import array
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sandlot.tools.search.documents import Document, is_generated
from sandlot.tools.search.words import count_terms

COUNT_BITS = 8  # a posting packs a file's number and the term's count in that file
MAX_COUNT = (1 << COUNT_BITS) - 1
# Measured memory use in CPython, in bytes
_PER_TERM, _PER_POSTING, _PER_CHUNK, _PER_SYMBOL, _PER_LINE, _PER_FILE = 220, 5, 170, 330, 4, 1500


@dataclass(eq=False, slots=True)
class Entry:
    path: str
    text: bytes
    generated: bool
    name_terms: frozenset[str]
    number: int
    length: int  # in terms
    cost: int = 0


def _cost_of(document: Document) -> int:
    parts = _PER_CHUNK * len(document.chunks) + _PER_SYMBOL * len(document.symbols)
    return _PER_FILE + parts + _PER_LINE * document.line_count


class Index:
    def __init__(self, documents_budget: int) -> None:
        self.entries: dict[str, Entry] = {}
        self.postings: dict[str, array[int]] = defaultdict(lambda: array("I"))
        self.paths: dict[str, list[Entry]] = defaultdict(list)
        self.by_number: list[Entry | None] = []
        self.cost = self.waste = 0  # estimated bytes of memory
        self._documents: OrderedDict[str, Document] = OrderedDict()  # the last used at the end
        self._documents_cost, self._documents_budget = 0, documents_budget

    def document(self, entry: Entry) -> Document:
        if document := self._documents.get(entry.path):
            self._documents.move_to_end(entry.path)
            return document
        document = self._documents[entry.path] = Document(entry.path, entry.text)
        self._documents_cost += _cost_of(document)
        while self._documents_cost > self._documents_budget:
            self._forget_document(next(iter(self._documents)))
        return document

    def _forget_document(self, path: str) -> None:
        if document := self._documents.pop(path, None):
            self._documents_cost -= _cost_of(document)

    def add(self, path: str, text: bytes) -> None:
        self.remove(path)
        name, terms = posixpath.splitext(posixpath.basename(path))[0], count_terms(text)
        name_terms, number = frozenset(count_terms(name.encode())), len(self.by_number)
        entry = Entry(path, text, is_generated(text), name_terms, number, terms.total())
        postings, known = self.postings, len(self.postings) + len(self.paths)
        base = number << COUNT_BITS
        for term, times in terms.items():
            postings[term].append(base | (times if times < MAX_COUNT else MAX_COUNT))
        for term in count_terms(path.encode()):
            self.paths[term].append(entry)
        entry.cost = _PER_FILE + 2 * len(path) + len(text) + _PER_POSTING * len(terms)
        entry.cost += _PER_TERM * (len(postings) + len(self.paths) - known)
        self.by_number.append(entry)
        self.entries[path] = entry
        self.cost += entry.cost

    def remove(self, path: str) -> None:
        if entry := self.entries.pop(path, None):
            self._forget_document(path)
            self.by_number[entry.number] = None
            self.waste += entry.cost

    def rebuild(self, paths: Iterable[str]) -> None:
        """Keeps only these files, and frees the waste."""
        texts = {path: self.entries[path].text for path in paths}
        vars(self).update(vars(Index(self._documents_budget)))
        for path, text in texts.items():
            self.add(path, text)
