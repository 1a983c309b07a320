"""What the door stores: containers, their execs, networks, and the labels of volumes."""

from __future__ import annotations

import secrets
import time
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import ClassVar, Literal, TypeVar

from pydantic import BaseModel, Field

from sandlot.control.door_records import DoorRecord, DoorRecords, Entry, NameTaken
from sandlot.doors.docker.bodies import Config, Host, NewExec
from sandlot.model.access.team import Caller
from sandlot.model.checks import check_text
from sandlot.model.errors import Conflict, InvalidRequest, NotFound
from sandlot.model.sandboxes import service
from sandlot.model.sandboxes.sandbox import Resources

EVENT_PREFIX = "docker."


def event(kind: str, action: str, id: str, attributes: Mapping[str, str]) -> Entry:
    """An entry for the project's event log, from which `/events` is served."""
    data = {"action": action, "id": id, "attributes": dict(attributes)}
    return f"{EVENT_PREFIX}{kind}.{action.partition(':')[0]}", data


class Record(BaseModel):
    noun: ClassVar[str]

    id: str = Field(default_factory=lambda: secrets.token_hex(32))
    name: str
    project_id: str
    created_at: float = Field(default_factory=time.time)

    @property
    def kind(self) -> str:
        return f"docker {self.noun}"

    @property
    def parent_id(self) -> str | None:
        return None


class Status(StrEnum):
    CREATED = "created"
    RUNNING = "running"
    PAUSED = "paused"
    RESTARTING = "restarting"  # it waits for its restart policy's delay
    EXITED = "exited"
    REMOVED = "removing"  # kept for a minute, for the clients that still wait for it


class Run(BaseModel):
    """One run of a container's main process."""

    number: int
    command_id: str
    started_at: float
    ended_at: float | None = None
    exit_code: int = 0


class Probe(BaseModel):
    started_at: float
    ended_at: float
    exit_code: int
    output: str


class Health(BaseModel):
    status: service.Health = "starting"
    failing_streak: int = 0
    log: list[Probe] = []


class Mounted(BaseModel):
    type: Literal["bind", "volume", "tmpfs"]
    source: str
    path: str
    read_only: bool = False
    prepare: bool = True  # make a missing folder, or fill an empty volume from the image
    size_mib: int | None = None
    mode: int = 0o1777


class Published(BaseModel):
    port: int
    address: str
    host_port: int


class Attachment(BaseModel):
    """A container's place in a network."""

    network_id: str
    internal: bool = False
    aliases: list[str] = []


class Container(Record):
    noun = "container"

    key_id: str
    version: str  # of its template
    config: Config  # merged with the image's
    host: Host
    resources: Resources
    runtime: str | None
    mounts: list[Mounted]
    makes_workdir: bool  # the image may lack it
    networks: dict[str, Attachment]
    publishes_here: bool = False  # on the server's machine; otherwise a relay publishes its ports
    status: Status = Status.CREATED
    sandbox_id: str | None = None
    runs: list[Run] = []  # the last few
    ports: list[Published] = []
    health: Health | None = None
    exit_code: int = 0
    error: str = ""
    out_of_memory: bool = False
    restart_count: int = 0
    ending_for: Literal["stop", "restart"] | None = None

    @property
    def kind(self) -> str:
        return REMOVED_KIND if self.status == Status.REMOVED else super().kind

    @property
    def argv(self) -> list[str]:
        return [*(self.config.Entrypoint or ()), *(self.config.Cmd or ())]

    @property
    def run(self) -> Run | None:
        """The run that has not ended."""
        return self.runs[-1] if self.status in (Status.RUNNING, Status.PAUSED) else None

    @property
    def is_active(self) -> bool:
        return self.status in (Status.RUNNING, Status.PAUSED, Status.RESTARTING)

    @property
    def next_run(self) -> int:
        return self.runs[-1].number + 1 if self.runs else 1

    def event(self, action: str, **more: str) -> Entry:
        named = {"image": self.config.Image, "name": self.name}
        return event(self.noun, action, self.id, {**self.config.Labels, **named, **more})


REMOVED_KIND = "docker removed container"


class Exec(Record):
    noun = "exec instance"

    container_id: str
    sandbox_id: str
    config: NewExec
    command_id: str | None = None
    failure_code: int | None = None  # if its program could not be started

    @property
    def parent_id(self) -> str:
        return self.container_id


class Network(Record):
    noun = "network"

    driver: str = "bridge"
    internal: bool = False
    attachable: bool = False
    labels: dict[str, str] = {}

    def event(self, action: str, **more: str) -> Entry:
        return event(self.noun, action, self.id, {"name": self.name, "type": self.driver, **more})


class Volume(Record):
    noun = "volume"

    labels: dict[str, str] = {}


R = TypeVar("R", bound=Record)


def _load(kind: type[R], stored: DoorRecord) -> R:
    return kind.model_validate_json(stored.content)


class Records:
    def __init__(self, stored: DoorRecords) -> None:
        self._stored = stored
        self.next_change, self.log = stored.next_change, stored.log

    async def find(self, caller: Caller, kind: type[R], text: str) -> R:
        """By its id, its name, or the start of its id."""
        check_text(f"the {kind.noun}'s name", text, 1024)
        found = await self._stored.matching(caller, f"docker {kind.noun}", text.removeprefix("/"))
        if len(found) > 1:
            raise InvalidRequest(f"multiple IDs found with provided prefix: {text}")
        if not found:
            raise NotFound(f"No such {kind.noun}: {text}")
        return _load(kind, found[0])

    async def reload(self, caller: Caller, record: R) -> R:
        """Also finds a container that has just been removed."""
        if not (stored := await self._stored.get(caller, record.id)):
            raise NotFound(f"No such {record.noun}: {record.id}")
        return _load(type(record), stored)

    async def all(self, caller: Caller | None, kind: type[R]) -> list[R]:
        return [_load(kind, r) for r in await self._stored.of_kind(caller, f"docker {kind.noun}")]

    async def removed(self) -> list[Container]:
        return [_load(Container, r) for r in await self._stored.of_kind(None, REMOVED_KIND)]

    async def save(
        self,
        caller: Caller,
        record: Record,
        events: Sequence[Entry] = (),
        *,
        is_new: bool = False,
        flush: bool = True,
    ) -> None:
        name = record.id if record.kind == REMOVED_KIND else record.name
        content = record.model_dump_json()
        stored = DoorRecord(
            record.id, record.project_id, record.kind, name, content, record.parent_id
        )
        try:
            await self._stored.put(caller, stored, events, is_new=is_new, flush=flush)
        except NameTaken as taken:
            if not isinstance(record, Container):
                raise Conflict(f"{record.noun} with name {name} already exists") from None
            raise Conflict(
                f'Conflict. The container name "/{name}" is already in use by container'
                f' "{taken.message}". Remove or rename that container to use the name.'
            ) from None

    async def delete(self, caller: Caller, record: Record, *events: Entry) -> None:
        await self._stored.delete(caller, record.id, events, flush=bool(events))
