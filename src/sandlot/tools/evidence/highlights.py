"""Collects a bounded selection of the records for the report, as they are streamed."""

from __future__ import annotations

import collections
import dataclasses
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from sandlot.model.commands.command import Chunk, Status, Stream
from sandlot.model.network.policy import Connection, Network
from sandlot.model.records.events import Event
from sandlot.model.records.evidence import CommandRun
from sandlot.model.sandboxes.files import ArtifactInfo
from sandlot.tools.evidence import pictures, wording
from sandlot.tools.evidence.markup import clip
from sandlot.tools.evidence.wording import TimelineEntry

T = TypeVar("T")

POLICY_EVENTS = ("sandbox.created", "sandbox.network_set", "sandbox.secrets_set")
LINEAGE_EVENTS = ("sandbox.forked", "sandbox.rolled_back", "snapshot.*")
_EXCERPT_BYTES, _EXCERPT_RUNS = 2500, 100  # at each end
_CODE_CHARACTERS = 3000
_MAX_DESTINATIONS = 100  # of the allowed, and of the refused
_MAX_ACTORS = 1000
_MAX_PICTURES, _PICTURE_BYTES, _ALL_PICTURES_BYTES = 40, 2 << 20, 8 << 20


class FirstAndLast(Generic[T]):
    """Keeps the first and the last `each` items of a sequence, and counts all."""

    def __init__(self, each: int) -> None:
        self.first: list[T] = []
        self.last: collections.deque[T] = collections.deque(maxlen=each)
        self._each, self.count = each, 0

    def add(self, item: T) -> None:
        self.count += 1
        (self.first if self.count <= self._each else self.last).append(item)

    @property
    def left_out(self) -> int:
        return self.count - len(self.first) - len(self.last)


class Excerpt:
    """The start and the end of a command's output, as (stream, data) pairs."""

    def __init__(self) -> None:
        self.head: list[tuple[Stream, bytes]] = []
        self.tail: list[tuple[Stream, bytes]] = []
        self.has_stderr, self._room, self.size = False, _EXCERPT_BYTES, 0

    def add(self, chunks: list[Chunk]) -> None:
        for chunk in chunks:
            self.has_stderr |= chunk.stream == Stream.STDERR
            self.size += len(data := chunk.data)
            if self._room:
                self._join(self.head, chunk.stream, data[: self._room])
                data, self._room = data[self._room :], max(0, self._room - len(data))
                self._room *= len(self.head) < _EXCERPT_RUNS
            if data:
                self._join(self.tail, chunk.stream, data)
                del self.tail[:-_EXCERPT_RUNS]
        room, kept = _EXCERPT_BYTES, []
        for stream, data in reversed(self.tail):
            if room > 0:
                kept.append((stream, data[-room:]))
            room -= len(data)
        self.tail = kept[::-1]

    @staticmethod
    def _join(runs: list[tuple[Stream, bytes]], stream: Stream, data: bytes) -> None:
        before = runs.pop()[1] if runs and runs[-1][0] == stream else b""
        runs.append((stream, (before + data)[-_EXCERPT_BYTES:]))


@dataclass(frozen=True)
class Run:
    run_info: CommandRun  # with its command as one truncated string
    excerpt: Excerpt


@dataclass
class Cell:
    start: TimelineEntry
    language: str
    code: str
    end: dict[str, Any] = field(default_factory=dict)


@dataclass
class Destination:
    first: Connection
    count: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0
    secrets: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Picture:
    artifact: ArtifactInfo
    media_type: str
    content: bytes


def has_failed(run_info: CommandRun) -> bool:
    return run_info.status in (Status.TIMED_OUT, Status.OUT_OF_MEMORY) or (
        run_info.status == Status.EXITED and run_info.exit_code != 0
    )


class Highlights:
    def __init__(self) -> None:
        self.timeline: FirstAndLast[TimelineEntry] = FirstAndLast(200)
        self.lineage: FirstAndLast[TimelineEntry] = FirstAndLast(50)
        self.policies: FirstAndLast[dict[str, Any]] = FirstAndLast(20)
        self.runs: FirstAndLast[Run] = FirstAndLast(100)
        self.cells: FirstAndLast[Cell] = FirstAndLast(50)
        self.artifacts: FirstAndLast[tuple[ArtifactInfo, str | None]] = FirstAndLast(100)
        self.pictures: list[Picture] = []
        self.destinations: dict[bool, dict[tuple[str, int, str], Destination]] = {
            False: {},
            True: {},
        }
        self.connections: collections.Counter[bool] = collections.Counter()
        self.failures = 0
        # Sets in order of appearance
        self.actors: dict[str, None] = {}
        self.runtime_versions: dict[str, None] = {}

    def add_event(self, event: Event) -> None:
        data, moment = event.data, wording.moment(event)
        if len(self.actors) < _MAX_ACTORS:
            self.actors[event.actor] = None
        if event.type in ("cell.ended", "cell.failed"):
            self._end_cell(event)
        if not moment:
            return
        self._add_to_timeline(moment)
        if event.type in LINEAGE_EVENTS or event.type.startswith("snapshot."):
            self.lineage.add(moment)
        elif event.type == "cell.started":
            code = clip(data["code"], _CODE_CHARACTERS)
            self.cells.add(Cell(moment, data["language"] or "", code))

    def _add_to_timeline(self, moment: TimelineEntry) -> None:
        """Merges repeats, so that a download of many packages does not fill the timeline."""
        kept = self.timeline.last or self.timeline.first
        if kept and (before := kept[-1]).is_like(moment):
            kept[-1] = dataclasses.replace(before, times=before.times + 1)
        else:
            self.timeline.add(moment)

    def _end_cell(self, event: Event) -> None:
        for cell in *self.cells.first, *self.cells.last:
            if cell.start.subject == event.data["id"]:
                cell.end = event.data

    def add_policy(self, policy: dict[str, Any]) -> None:
        lists = {**policy["network"], "secrets": policy["secrets"]}
        if groups := Network(peers=lists.pop("peers", None)).groups:
            lists["allow"] = [*lists["allow"], *(f"its peers in {group}" for group in groups)]
        shown = {name: clip(", ".join(items), 1000) for name, items in lists.items()}
        self.policies.add({"at": policy["at"], **shown})

    def add_command(self, run_info: CommandRun, excerpt: Excerpt) -> None:
        self.failures += has_failed(run_info)
        text = clip(wording.command_line(run_info.spec.cmd), _CODE_CHARACTERS)
        spec = dataclasses.replace(run_info.spec, cmd=text, collect=[])
        self.runs.add(Run(dataclasses.replace(run_info, spec=spec, collect_errors=[]), excerpt))

    def add_connection(self, connection: Connection) -> None:
        self.connections[connection.allowed] += connection.count
        known = self.destinations[connection.allowed]
        key = connection.host, connection.port, connection.rule
        if key in known or len(known) < _MAX_DESTINATIONS:
            destination = known.setdefault(key, Destination(connection))
            destination.count += connection.count
            destination.bytes_sent += connection.bytes_sent
            destination.bytes_received += connection.bytes_received
            destination.secrets.update(connection.secrets)

    def has_room_for_picture(self, artifact: ArtifactInfo) -> bool:
        left = _ALL_PICTURES_BYTES - sum(len(picture.content) for picture in self.pictures)
        return len(self.pictures) < _MAX_PICTURES and artifact.size <= min(left, _PICTURE_BYTES)

    def add_picture(self, artifact: ArtifactInfo, content: bytes) -> None:
        """Does nothing unless the content is an image."""
        if kind := pictures.media_type(content):
            self.pictures.append(Picture(artifact, kind, content))
