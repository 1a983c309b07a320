"""The entry points of the confined search worker. Its state is one sandbox's index."""

from __future__ import annotations

import gc
import itertools
from collections.abc import Iterable
from typing import Any

from sandlot.model.commands.excerpt import BYTES_PER_TOKEN
from sandlot.model.errors import InvalidRequest
from sandlot.model.tools.search import (
    INCOMPLETE,
    Found,
    Hit,
    OutlineSpec,
    Packed,
    PackSpec,
    SearchSpec,
    SymbolSpec,
)
from sandlot.tools import syntax
from sandlot.tools.search import packing
from sandlot.tools.search.documents import language_to_parse
from sandlot.tools.search.indexer import Indexer
from sandlot.tools.search.location import Location
from sandlot.tools.search.lookups import Lookup, hit

State = dict[str, Indexer]
Reply = tuple[object, list[bytes]]


def prepare() -> None:
    syntax.load_grammars()
    gc.set_threshold(100_000)  # an index is many objects, with no cycles


def compare(state: State, place: dict[str, Any], blobs: list[bytes]) -> Reply:
    indexer = state.setdefault("indexer", Indexer())
    indexer.compare(Location(place["root"], place["workdir"]), blobs[0])
    return None, [indexer.wanted()]


def take(state: State, _: None, blobs: list[bytes]) -> Reply:
    state["indexer"].take(blobs[0])
    return None, [state["indexer"].wanted()]


def _found(
    indexer: Indexer, hits: Iterable[Hit], limit: int, lookup: Lookup | None = None
) -> Reply:
    taken = list(itertools.islice(hits, limit + 1))
    missed = indexer.truncated or len(taken) > limit or bool(lookup and lookup.missed)
    return Found(taken[:limit], missed), []


def search(state: State, value: dict[str, Any], _: list[bytes]) -> Reply:
    indexer, spec = state["indexer"], SearchSpec(**value)
    best = itertools.islice(indexer.scope.rank(spec.query, spec.limit), spec.limit)
    hits = (
        hit(entry, start, stop - 1, document.shown(start, stop), symbol, score)
        for score, entry, document, chunk in best
        for start, stop, symbol in [chunk.widened()]
    )
    return _found(indexer, hits, spec.limit)


def outline(state: State, value: dict[str, Any], _: list[bytes]) -> Reply:
    indexer, spec = state["indexer"], OutlineSpec(**value)
    has_source = any(language_to_parse(entry.path, entry.text) for entry in indexer.scope.relative)
    if not has_source and not indexer.has_empty_source():
        raise InvalidRequest(
            f"{spec.path!r} has no source that can be outlined",
            f"that takes a file of up to 1 MiB, not minified, in {', '.join(syntax.LANGUAGES)}",
        )
    lookup = Lookup(indexer.scope)
    return _found(indexer, lookup.outline(), spec.limit, lookup)


def definitions(state: State, value: dict[str, Any], _: list[bytes]) -> Reply:
    indexer, spec = state["indexer"], SymbolSpec(**value)
    lookup = Lookup(indexer.scope)
    return _found(indexer, lookup.definitions(spec.parts()), spec.limit, lookup)


def uses(state: State, value: dict[str, Any], _: list[bytes]) -> Reply:
    indexer, spec = state["indexer"], SymbolSpec(**value)
    lookup = Lookup(indexer.scope)
    return _found(indexer, lookup.uses(spec.parts()[-1]), spec.limit, lookup)


def pack_context(state: State, value: dict[str, Any], _: list[bytes]) -> Reply:
    indexer, spec = state["indexer"], PackSpec(**value)
    room = spec.tokens * BYTES_PER_TOKEN - len(INCOMPLETE)
    text = packing.pack(indexer.scope, spec.query, room)
    return Packed(text, indexer.truncated), []
