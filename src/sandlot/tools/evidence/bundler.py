"""Streams a sandbox's evidence bundle. CPU-heavy work runs off the event loop."""

from __future__ import annotations

import asyncio
import dataclasses
import json
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, TypeVar

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import sandlot
from sandlot.archive import bundle, dsse
from sandlot.control.control import Control
from sandlot.control.records.records import SandboxHistory
from sandlot.model import codec
from sandlot.model.access.team import Caller
from sandlot.model.commands.command import Chunk, Stream
from sandlot.model.errors import NotFound, SandlotError
from sandlot.model.network.policy import Connection
from sandlot.model.records.changes import Changes
from sandlot.model.records.events import Event
from sandlot.model.records.evidence import CommandRun
from sandlot.model.sandboxes.files import ArtifactInfo
from sandlot.model.sandboxes.sandbox import DEFAULT_RUNTIME, State
from sandlot.tools.changes.differ import Differ
from sandlot.tools.evidence import report
from sandlot.tools.evidence.gaps import SOURCES, Gaps
from sandlot.tools.evidence.highlights import LINEAGE_EVENTS, POLICY_EVENTS, Excerpt, Highlights

T = TypeVar("T")

_MAX_FILES = bundle.MAX_MEMBERS - 100  # of logs and artifacts
_SEND_BYTES = 1 << 16
_CHANGES_SECONDS = 120
_POLICY_PARTS = ("network", "secrets", "ingress", "header_rules")
# Other suffixes get `.bin` added, so that no double click or preview executes the file.
_INERT = re.compile(r"\.(txt|log|md|jsonl?|ya?ml|toml|patch|diff|png|jpe?g|gif|webp|bin)\Z", re.I)


def _log_name(run_info: CommandRun, stream: Stream) -> str:
    return f"logs/{run_info.id}-{run_info.generation}.{stream}.txt"


def _artifact_name(artifact: ArtifactInfo) -> str:
    """The id prefix makes the name unique, and avoids names that Windows reserves."""
    name = re.sub(r"[^A-Za-z0-9._-]+", "_", artifact.name.rpartition("/")[2][-60:])
    return f"artifacts/{artifact.id}-{name}{'' if _INERT.search(name) else '.bin'}"


def _document(value: object) -> bytes:
    return json.dumps(codec.dump(value), indent=2).encode() + b"\n"


class _BundleWriter:
    def __init__(self, history: SandboxHistory, changes: Changes, key: Ed25519PrivateKey) -> None:
        self._history, self._header, self._changes, self._key = (
            history,
            history.header,
            changes,
            key,
        )
        self._writer = bundle.Writer()
        self._gaps, self._highlights = Gaps(self._header), Highlights()
        self._chain = bundle.Chain(self._header.sandbox.id)
        self._policy: dict[str, Any] = {}

    def parts(self) -> list[AsyncGenerator[bytes]]:
        """In the zip's order. Files precede their list, which says which ones were included."""
        history = self._history
        return [
            self._list(bundle.EVENTS, history.events(), self._event),
            self._list("policies.jsonl", history.events(POLICY_EVENTS), self._policy_after),
            self._list("lineage.jsonl", history.events(LINEAGE_EVENTS), self._lineage_row),
            self._list("connections.jsonl", history.connections(), self._connection),
            self._logs(),
            self._list("commands.jsonl", history.commands(), self._command),
            self._artifacts(),
            self._list("artifacts.jsonl", history.artifacts(), self._artifact),
            self._ending(),
        ]

    async def _list(
        self, name: str, batches: AsyncGenerator[list[T]], row: Callable[[T], object]
    ) -> AsyncGenerator[bytes]:
        def write(batch: list[T]) -> bytes:
            lines = (json.dumps(codec.dump(row(item))) + "\n" for item in batch)
            return self._writer.write(name, "".join(lines).encode())

        async for batch in batches:
            yield await asyncio.to_thread(write, batch)
        yield await asyncio.to_thread(self._writer.end_member)

    def _event(self, event: Event) -> object:
        self._chain.add(row := codec.dump(event))
        self._gaps.of_event(event)
        self._highlights.add_event(event)
        if version := event.data.get("runsc") or event.data.get("runtime_version"):
            self._highlights.runtime_versions[version] = None
        return row

    def _policy_after(self, event: Event) -> object:
        """The policy after an event. Events omit the network and secrets if those are unchanged."""
        before = {"network": self._policy.get("network"), "secrets": self._policy.get("secrets")}
        parts = {part: event.data.get(part, before.get(part)) for part in _POLICY_PARTS}
        self._policy = {"event": event.seq, "at": event.at, "actor": event.actor, **parts}
        self._highlights.add_policy(self._policy)
        return self._policy

    def _lineage_row(self, event: Event) -> object:
        return {"event": event.seq, "at": event.at, "type": event.type, **event.data}

    def _connection(self, connection: Connection) -> object:
        self._gaps.of_connection(connection)
        self._highlights.add_connection(connection)
        return connection

    def _has_room(self, id: str) -> bool:
        if not (has_room := len(self._writer.members) < _MAX_FILES):
            self._gaps.add("too_many_members", id)
        return has_room

    def _if_included(self, name: str) -> str | None:
        return name if name in self._writer.members else None

    async def _logs(self) -> AsyncGenerator[bytes]:
        async for batch in self._history.commands():
            for run_info in batch:
                excerpt = Excerpt()
                if run_info.output_bytes and self._has_room(run_info.id):
                    async for data in self._log(run_info, excerpt):
                        yield data
                self._highlights.add_command(run_info, excerpt)

    async def _log(self, run_info: CommandRun, excerpt: Excerpt) -> AsyncGenerator[bytes]:
        def write(chunks: list[Chunk], stream: Stream) -> bytes:
            if stream == Stream.STDOUT:
                excerpt.add(chunks)
            data = b"".join(chunk.data for chunk in chunks if chunk.stream == stream)
            return data and self._writer.write(_log_name(run_info, stream), data)

        # a zip is written one member at a time, so stderr takes a second pass
        for stream in Stream:
            if stream == Stream.STDOUT or excerpt.has_stderr:
                try:
                    async for chunks in self._history.output(run_info):
                        yield await asyncio.to_thread(write, chunks, stream)
                except (NotFound, ValueError):
                    self._gaps.add("output_gone", run_info.id, count=stream == Stream.STDOUT)
                yield self._writer.end_member()

    def _command(self, run_info: CommandRun) -> object:
        self._gaps.of_command(run_info)
        facts = {**vars(run_info.spec), **vars(run_info)}
        del facts["spec"], facts["env"]
        return {
            **facts,
            **{stream.value: self._if_included(_log_name(run_info, stream)) for stream in Stream},
        }

    async def _artifacts(self) -> AsyncGenerator[bytes]:
        async for batch in self._history.artifacts():
            for artifact in batch:
                if self._has_room(artifact.id):
                    async with aclosing(self._content(artifact)) as pieces:
                        async for data in pieces:
                            yield data

    async def _content(self, artifact: ArtifactInfo) -> AsyncGenerator[bytes]:
        name, kept = _artifact_name(artifact), bytearray()
        is_wanted = self._highlights.has_room_for_picture(artifact)
        try:
            async with aclosing(self._history.content(artifact)) as pieces:
                async for piece in pieces:
                    if is_wanted and len(kept) < artifact.size:
                        kept += piece
                    yield await asyncio.to_thread(self._writer.write, name, piece)
        except NotFound:
            self._gaps.add("artifact_gone", artifact.name)
            yield self._writer.end_member()
            return
        yield self._writer.add(name, b"")
        if artifact.id in self._history.masked:
            return
        if self._writer.members[name] != (artifact.sha256, artifact.size):
            self._gaps.add("artifact_damaged", artifact.name)
        elif is_wanted:
            self._highlights.add_picture(artifact, bytes(kept))

    def _artifact(self, artifact: ArtifactInfo) -> object:
        member = self._if_included(_artifact_name(artifact))
        self._highlights.artifacts.add((artifact, member))
        return {**vars(artifact), "member": member}

    async def _ending(self) -> AsyncGenerator[bytes]:
        names = await self._history.key_names(list(self._highlights.actors))
        await self._history.check_still_there()
        yield await asyncio.to_thread(self._summary_and_signature, names)

    def _summary_and_signature(self, key_names: dict[str, str]) -> bytes:
        header, changes, sandbox = self._header, self._changes, self._header.sandbox
        self._gaps.of_changes(changes)
        if (patch := self._history.mask.text(changes.patch)) != changes.patch:
            changes = dataclasses.replace(changes, patch=patch)
            self._gaps.add("masked", "changes.patch")
        for id in sorted(self._history.masked):
            self._gaps.add("masked", id)
        if self._chain.is_broken:
            self._gaps.add("chain_broken", f"event {self._chain.count + 1}")
        gaps, signer = self._gaps.found(), dsse.key_id(self._key.public_key())
        predicate = {
            "sandbox_id": sandbox.id,
            "state": sandbox.state,
            "made_at": f"{header.at:%Y-%m-%dT%H:%M:%S.%fZ}",
            "sandlot": sandlot.__version__,
            "events": {"count": header.event_count, "head": header.event_head},
            "gaps": gaps,
        }
        summary = {
            "format": bundle.FORMAT,
            **predicate,
            "project": header.project,
            "sandbox": sandbox,
            "template": {
                "name": sandbox.template,
                "version": sandbox.template_version,
                "workdir": header.workdir,
                "sha256": header.template_sha256,
            },
            "runtime": sandbox.runtime,
            "runtime_versions": (versions := list(self._highlights.runtime_versions)),
            "runsc": versions if sandbox.runtime == DEFAULT_RUNTIME else [],
            "ancestors": header.ancestors,
            "usage": header.usage,
            "tombstone": sandbox.ended_at
            and {"at": sandbox.ended_at, "reason": sandbox.end_reason},
            "keys": key_names,
            "sources": SOURCES,
        }
        listed = {name: value for name, value in vars(changes).items() if name != "patch"}
        page = report.render(header, self._highlights, changes, gaps, key_names, signer)
        members = {
            "changes.json": _document(listed),
            "changes.patch": changes.patch.encode(),
            "sandbox.json": _document(summary),
            "report.html": page.encode(),
        }
        data = b"".join(self._writer.add(*member) for member in members.items())
        return data + self._writer.seal(codec.dump(predicate), self._key)


class Bundler:
    def __init__(self, control: Control, differ: Differ) -> None:
        self._control, self._differ = control, differ

    async def _changes(self, caller: Caller, sandbox_id: str) -> Changes:
        state = (await self._control.sandboxes.get(caller, sandbox_id)).state
        if state not in (State.RUNNING, State.ENDING, State.ENDED):
            return Changes("/", [], "", unavailable=f"the sandbox is {state}, and was not woken")
        mask = (await self._control.records.open(caller, sandbox_id)).mask
        try:
            async with asyncio.timeout(_CHANGES_SECONDS):
                return await self._differ.changes(caller, sandbox_id, path="/", for_others=mask)
        except SandlotError as error:  # a sandbox must not be able to withhold its evidence
            return Changes("/", [], "", unavailable=error.message)
        except TimeoutError:
            return Changes("/", [], "", unavailable=f"they took over {_CHANGES_SECONDS} s to find")

    async def bundle(self, caller: Caller, sandbox_id: str) -> AsyncGenerator[bytes]:
        """Yields the zip. If it fails midway, the part that was sent has no signature."""
        changes = await self._changes(caller, sandbox_id)
        history = await self._control.records.open(caller, sandbox_id)
        gathered = bytearray()
        for part in _BundleWriter(history, changes, self._control.signing_key).parts():
            async with aclosing(part):
                async for data in part:
                    gathered += data
                    if len(gathered) >= _SEND_BYTES:
                        yield bytes(gathered)
                        gathered.clear()
        yield bytes(gathered)
