"""Searches the files of a sandbox.

Each query lists the tree again and reads the files that changed. There is no watcher, so nothing
keeps a sandbox awake, and a pause, a rollback or a lost index needs no special handling.
"""

from __future__ import annotations

import dataclasses
import time
from functools import partial
from typing import Any, TypeVar

from sandlot.control.access import read_only
from sandlot.control.control import Control
from sandlot.control.tool_runs import ToolRun
from sandlot.model.access.team import Caller, Scope
from sandlot.model.agent import no_model
from sandlot.model.errors import InvalidRequest
from sandlot.model.tasks import together
from sandlot.model.tools.search import (
    INCOMPLETE,
    Found,
    FoundPaths,
    GlobSpec,
    GrepSpec,
    OutlineSpec,
    Packed,
    PackSpec,
    SearchSpec,
    SymbolSpec,
)
from sandlot.tools.confined.worker import Worker
from sandlot.tools.confined.workers import Workers
from sandlot.tools.search import scan
from sandlot.tools.search.deep import DeepSearch
from sandlot.tools.search.location import Location

Answer = TypeVar("Answer", Found, Packed)

_MODULE = "sandlot.tools.search.confined"
_INDEXING_SECONDS = 60  # then it answers from the partial index, and continues at the next query
_STEP_SECONDS = 120
_DEEP_HITS = 6


async def _place(caller: Caller, tool_run: ToolRun, path: str) -> Location:
    path = await tool_run.expand(path)
    await read_only.check_path(caller, tool_run.files(), tool_run.path(path))
    return Location(tool_run.path(path), tool_run.path("."))


async def _refresh(tool_run: ToolRun, place: Location, worker: Worker) -> bool:
    """Updates the worker's index. Returns whether the listing was truncated."""
    known = worker.notes.get(place.root, "")
    digest, listing = await scan.listing(tool_run, place, known)
    if known and digest == known:
        return listing.truncated
    worker.notes.clear()
    deadline = time.monotonic() + _INDEXING_SECONDS

    async def step(function: str, value: Location | None, data: bytes) -> bytes:
        reply = await worker.call(
            function, value, [data], returns=type(None), seconds=_STEP_SECONDS
        )
        return b"".join(reply[1])

    wanted, contents = await step("compare", place, listing.data), b""

    async def take(contents: bytes) -> None:
        nonlocal wanted
        wanted = await step("take", None, contents)

    async def read(paths: bytes) -> None:
        nonlocal contents
        contents = paths and await scan.read(tool_run, place, paths)

    while wanted and time.monotonic() < deadline:
        if not contents:
            await read(wanted)
        # The sandbox reads the next files while the worker indexes these.
        await together(take(contents), read(wanted.split(b"\0", contents.count(b"\0"))[-1]))
    if not wanted:
        worker.notes[place.root] = digest
    return listing.truncated


class Searcher:
    def __init__(self, control: Control, workers: Workers) -> None:
        self._control, self._workers = control, workers

    async def grep(self, caller: Caller, sandbox_id: str, spec: GrepSpec) -> Found:
        tool_run = await self._control.tool_run(caller, sandbox_id)
        return await scan.grep(tool_run, await _place(caller, tool_run, spec.path), spec)

    async def glob(self, caller: Caller, sandbox_id: str, spec: GlobSpec) -> FoundPaths:
        tool_run = await self._control.tool_run(caller, sandbox_id)
        return await scan.glob(tool_run, await _place(caller, tool_run, spec.path), spec)

    async def search(self, caller: Caller, sandbox_id: str, spec: SearchSpec) -> Found:
        if not spec.deep:
            return await self._ask(caller, sandbox_id, "search", spec, Found)
        caller.require(Scope.RUN, sandbox_id)  # it spends the model's tokens, and is logged
        tool_run = await self._control.tool_run(caller, sandbox_id)
        if not (assistant := self._control.agents.assistant):
            raise no_model()
        look_up = partial(self._look_up, caller, sandbox_id, spec.path)
        return await DeepSearch(look_up, tool_run, spec).run(assistant)

    async def _look_up(self, caller: Caller, sandbox_id: str, path: str, lookup: Any) -> Found:
        """Answers a look-up that the model asked for in a deep search."""
        where = caller, sandbox_id
        match lookup:
            case {"search": words}:
                return await self.search(*where, SearchSpec(words, path, _DEEP_HITS))
            case {"grep": text}:
                return await self.grep(*where, GrepSpec(text, path, limit=2 * _DEEP_HITS))
            case {"definitions": name}:
                return await self.definitions(*where, SymbolSpec(name, path, _DEEP_HITS))
            case {"uses": name}:
                return await self.uses(*where, SymbolSpec(name, path, 2 * _DEEP_HITS))
        raise InvalidRequest("a look-up is a search, a grep, definitions or uses")

    async def outline(self, caller: Caller, sandbox_id: str, spec: OutlineSpec) -> Found:
        return await self._ask(caller, sandbox_id, "outline", spec, Found)

    async def definitions(self, caller: Caller, sandbox_id: str, spec: SymbolSpec) -> Found:
        return await self._ask(caller, sandbox_id, "definitions", spec, Found)

    async def uses(self, caller: Caller, sandbox_id: str, spec: SymbolSpec) -> Found:
        return await self._ask(caller, sandbox_id, "uses", spec, Found)

    async def pack_context(self, caller: Caller, sandbox_id: str, spec: PackSpec) -> Packed:
        packed = await self._ask(caller, sandbox_id, "pack_context", spec, Packed)
        return Packed(packed.text + INCOMPLETE, True) if packed.truncated else packed

    async def _ask(
        self,
        caller: Caller,
        sandbox_id: str,
        function: str,
        spec: SearchSpec | OutlineSpec | SymbolSpec | PackSpec,
        returns: type[Answer],
    ) -> Answer:
        tool_run = await self._control.tool_run(caller, sandbox_id)
        async with self._workers.lease(
            caller.project_id, _MODULE, tool_run.ref.sandbox_id
        ) as worker:
            truncated = await _refresh(tool_run, await _place(caller, tool_run, spec.path), worker)
            answer, _ = await worker.call(function, spec, returns=returns, seconds=_STEP_SECONDS)
        return dataclasses.replace(answer, truncated=True) if truncated else answer
