"""Stores sandboxes, from the intent to start one until its records are erased."""

from __future__ import annotations

import dataclasses
import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from sandlot.model import codec
from sandlot.model.access.masking import require_readable
from sandlot.model.errors import Conflict, NotFound
from sandlot.model.ids import new_id
from sandlot.model.network.secret import placeholder
from sandlot.model.paging import Page
from sandlot.model.protocols.node import Placement, SandboxRef, Termination
from sandlot.model.sandboxes.options import Options
from sandlot.model.sandboxes.sandbox import (
    DEFAULT_RUNTIME,
    TRANSITIONS,
    EndReason,
    Resources,
    SandboxInfo,
    SandboxQuery,
    SandboxSpec,
    State,
    for_reading,
)
from sandlot.model.sandboxes.snapshot import Checkpoint
from sandlot.model.sandboxes.volume import Mount, mounts
from sandlot.model.templates.template import Template
from sandlot.store import peer_names
from sandlot.store.sql import database
from sandlot.store.sql.schema import sandbox_metadata, sandboxes

# Naming the wanted states lets the index skip the many sandboxes that have ended.
NOT_ENDED = sandboxes.c.state.in_([state for state in State if state != State.ENDED])
_AT_ONCE = 5000
_GET = select(sandboxes).where(sandboxes.c.id == bindparam("id"))
_INSERT = sandboxes.insert()
_UPDATE = sandboxes.update().where(
    sandboxes.c.id == bindparam("which"), sandboxes.c.state == bindparam("from_state")
)


@dataclass(frozen=True)
class Pause:
    checkpoint: Checkpoint
    at: float
    ttl_left: float | None
    asked: bool = True  # by a caller; if not, waiting for a command resumes the sandbox

    def expiry_from_now(self) -> float | None:
        return None if self.ttl_left is None else time.time() + self.ttl_left


@dataclass(frozen=True)
class SandboxRecord:
    id: str
    project_id: str
    state: State
    generation: int
    spec: SandboxSpec  # with its template, sizes and runtime filled in
    template: Template  # its defaults as they were at the start, without owners, labels and ports
    created_at: float
    expires_at: float | None = None
    ended_at: float | None = None
    end_reason: EndReason | None = None
    pause: Pause | None = None  # kept during a transitional state, to fall back on
    kept_until: float | None = None
    parent_id: str | None = None
    options: Options = field(default_factory=Options)
    name: str | None = None
    saved_at: float | None = None  # may lag behind the node's by one round of repair

    @staticmethod
    def new(
        project_id: str,
        spec: SandboxSpec,
        template: Template,
        options: Options,
        parent_id: str | None = None,
    ) -> SandboxRecord:
        config = dataclasses.replace(template.config, labels={}, ports=[])
        defaults = dataclasses.replace(template, owners=[], config=config)
        return SandboxRecord(
            new_id("sb"),
            project_id,
            State.STARTING,
            1,
            dataclasses.replace(spec, name=None),  # which neither forks nor snapshots take along
            defaults,
            time.time(),
            parent_id=parent_id,
            options=options,
            name=spec.name,
        )

    @property
    def resources(self) -> Resources:
        assert self.spec.resources
        return self.spec.resources

    @property
    def runtime(self) -> str:
        return self.spec.runtime or DEFAULT_RUNTIME

    @property
    def persistent(self) -> bool:
        """Whether it is meant to outlive its kernel."""
        spec = self.spec
        return bool(spec.autosave or self.name or spec.on_expiry == "pause" or spec.ttl is None)

    @property
    def autosaves(self) -> bool:
        return self.persistent and self.spec.autosave is not False

    def ttl_left(self, at: float) -> float | None:
        """An expired sandbox gets its whole ttl again when it is resumed."""
        if self.expires_at is None:
            return None
        return self.expires_at - at if self.expires_at > at else self.spec.ttl

    @property
    def saved_service(self) -> str | None:
        """The id of the template's checkpoint with its start command running, if it fits this sandbox."""
        service, fits = self.template.service, self.resources.sizes == self.template.resources.sizes
        usable = fits and not self.spec.volumes and not self.options.has_mounts
        return service.saved.id if service and service.saved and usable else None

    def environment(self) -> dict[str, str]:
        """The variables of the sandbox's commands."""
        require_readable(self.spec.env)
        held = {name: placeholder(self.project_id, name) for name in self.spec.secrets}
        return {**self.template.env, **self.spec.env, **held}

    @property
    def next_ref(self) -> SandboxRef:
        return SandboxRef(self.id, self.generation + 1)

    def placement(self, **changes: Any) -> Placement:
        spec, pauses = self.spec, self.spec.on_expiry == "pause"
        base = Placement(
            self.template, self.resources, spec.ttl, spec.idle_timeout, spec.wait, pauses
        )
        held = mounts(spec.volumes, f"{self.project_id}/")
        held += [Mount(b.path, b.source, b.read_only, from_host=True) for b in self.options.binds]
        return dataclasses.replace(
            base,
            mounts=sorted(held, key=lambda mount: mount.path),
            tmpfs=self.options.tmpfs,
            runtime=self.runtime,
            persistent=self.persistent,
            autosave=self.autosaves,
            **changes,
        )

    def bare_placement(self, checkpoint_id: str) -> Placement:
        """For a copy whose disk is only read: it has no mounts and no GPU, and nothing of it lasts."""
        sizes = for_reading(self.resources)
        return Placement(
            self.template, sizes, None, checkpoint_id=checkpoint_id, runtime=self.runtime
        )

    @property
    def ref(self) -> SandboxRef:
        return SandboxRef(self.id, self.generation)

    @property
    def network_version(self) -> str:
        return hashlib.sha256(repr(self.spec.network).encode()).hexdigest()[:16]

    def info(self) -> SandboxInfo:
        return SandboxInfo(
            id=self.id,
            state=self.state,
            template=self.template.name,
            template_version=self.template.version,
            resources=self.resources,
            metadata=self.spec.metadata,
            idle_timeout=self.spec.idle_timeout,
            created_at=codec.moment(self.created_at),
            expires_at=codec.moment_if_any(self.expires_at),
            ended_at=codec.moment_if_any(self.ended_at),
            end_reason=self.end_reason,
            on_expiry=self.spec.on_expiry,
            auto_resume=self.spec.auto_resume,
            paused_at=codec.moment_if_any(self.pause.at if self.pause else None),
            kept_until=codec.moment_if_any(self.kept_until),
            runsc_version=self.pause.checkpoint.runtime_version if self.pause else None,
            parent_id=self.parent_id,
            snapshot_id=self.spec.snapshot,
            network=self.spec.network,
            network_version=self.network_version,
            secrets=self.spec.secrets,
            volumes=self.spec.volumes,
            name=self.name,
            autosave=self.autosaves,
            saved_at=codec.moment_if_any(self.saved_at or (self.pause.at if self.pause else None)),
            runtime=self.runtime,
            stored_bytes=self.pause.checkpoint.size_bytes if self.pause else None,
        )


def _record(row: Row[Any]) -> SandboxRecord:
    return codec.load(SandboxRecord, row._asdict())


def insert(connection: Connection, record: SandboxRecord) -> None:
    check_name_is_free(connection, record, record.name)
    connection.execute(_INSERT, codec.dump(record))
    _index_metadata(connection, record)
    if record.spec.network.peers:
        _index_peer_names(connection, record)


def _index_peer_names(connection: Connection, record: SandboxRecord) -> None:
    groups = {} if record.ended_at else record.spec.network.groups
    peer_names.put(connection, record.project_id, record.id, record.name, groups)


def set_metadata(
    connection: Connection, record: SandboxRecord, metadata: dict[str, str]
) -> SandboxRecord:
    record = update(connection, record, spec=dataclasses.replace(record.spec, metadata=metadata))
    connection.execute(sandbox_metadata.delete().where(sandbox_metadata.c.sandbox_id == record.id))
    _index_metadata(connection, record)
    return record


def _index_metadata(connection: Connection, record: SandboxRecord) -> None:
    if pairs := [
        {"sandbox_id": record.id, "key": k, "value": v} for k, v in record.spec.metadata.items()
    ]:
        connection.execute(sandbox_metadata.insert(), pairs)


def named(connection: Connection, project_id: str, name: str) -> str | None:
    """The id of the sandbox that has this name and has not ended."""
    which = sandboxes.c.project_id == project_id, sandboxes.c.name == name
    alive = sandboxes.c.name.is_not(None), sandboxes.c.ended_at.is_(None)  # matches the index
    return connection.execute(select(sandboxes.c.id).where(*which, *alive)).scalar()


def check_name_is_free(connection: Connection, record: SandboxRecord, name: str | None) -> None:
    if not name:
        return
    database.extend_scope(connection, f"name {record.project_id} {name}")
    if (holder := named(connection, record.project_id, name)) not in (None, record.id):
        raise Conflict(
            f"sandbox {holder} already has the name {name!r}",
            "use that one, or choose another name",
        )


def find(connection: Connection, sandbox_id: str) -> SandboxRecord | None:
    row = connection.execute(_GET, {"id": sandbox_id}).first()
    return _record(row) if row else None


def get(connection: Connection, project_id: str, sandbox_id: str) -> SandboxRecord:
    return owned(find(connection, sandbox_id), project_id, sandbox_id)


def owned(record: SandboxRecord | None, project_id: str, sandbox_id: str) -> SandboxRecord:
    if not record or record.project_id != project_id:
        raise NotFound(f"there is no sandbox {sandbox_id!r}", "sandlot ls --all")
    return record


def update(connection: Connection, record: SandboxRecord, **values: Any) -> SandboxRecord:
    if "state" in values:
        assert values["state"] in TRANSITIONS[record.state], (record.state, values["state"])
    changed = connection.execute(
        _UPDATE, {"which": record.id, "from_state": record.state, **codec.dump(values)}
    )
    if not changed.rowcount:
        raise Conflict(f"sandbox {record.id} is no longer {record.state}")
    updated = dataclasses.replace(record, **values)
    in_group = record.spec.network.peers or updated.spec.network.peers
    if in_group and values.keys() & {"spec", "name", "ended_at"}:
        _index_peer_names(connection, updated)
    return updated


def set_running(
    connection: Connection,
    record: SandboxRecord,
    ref: SandboxRef,
    expires_at: float | None,
    saved_at: float | None,
) -> SandboxRecord:
    return update(
        connection,
        record,
        state=State.RUNNING,
        generation=ref.generation,
        expires_at=expires_at,
        pause=None,
        kept_until=None,
        saved_at=saved_at if record.persistent else None,
    )


def set_paused(
    connection: Connection,
    record: SandboxRecord,
    ref: SandboxRef,
    pause: Pause,
    kept_until: float | None,
    saved_at: float | None,
) -> SandboxRecord:
    times = {"expires_at": None, "kept_until": kept_until, "saved_at": saved_at}
    return update(
        connection, record, state=State.PAUSED, generation=ref.generation, pause=pause, **times
    )


def set_ended(connection: Connection, record: SandboxRecord, end: Termination) -> None:
    cleared = {"pause": None, "kept_until": None, "saved_at": None}
    update(connection, record, state=State.ENDED, ended_at=end.at, end_reason=end.reason, **cleared)


def set_saved_at(connection: Connection, ref: SandboxRef, at: float) -> None:
    which = sandboxes.c.id == ref.sandbox_id, sandboxes.c.generation == ref.generation
    connection.execute(
        sandboxes.update().where(*which, sandboxes.c.state == State.RUNNING), {"saved_at": at}
    )


def delete(connection: Connection, sandbox_id: str, state: State) -> bool:
    """Also deletes every row that belongs to the sandbox."""
    query = sandboxes.delete().where(sandboxes.c.id == sandbox_id, sandboxes.c.state == state)
    return bool(connection.execute(query).rowcount)


def page(
    connection: Connection,
    project_id: str,
    wanted: SandboxQuery,
    cursor: str | None,
    limit: int,
) -> Page[SandboxRecord]:
    query = select(sandboxes).where(sandboxes.c.project_id == project_id)
    if wanted.states:
        query = query.where(sandboxes.c.state.in_(wanted.states))
    if wanted.template is not None:
        query = query.where(sandboxes.c.template["name"].as_string() == wanted.template)
    if wanted.created_since:  # which a client knows only to the microsecond
        query = query.where(sandboxes.c.created_at > codec.timestamp(wanted.created_since) - 1e-6)
    for key, value in wanted.metadata.items():
        pair = sandbox_metadata.c.key == key, sandbox_metadata.c.value == value
        query = query.where(sandboxes.c.id.in_(select(sandbox_metadata.c.sandbox_id).where(*pair)))
    return database.page(
        connection,
        query,
        sandboxes.c.number,
        _record,
        cursor=cursor,
        limit=limit,
        newest_first=wanted.newest_first,
    )


def awake(connection: Connection) -> list[SandboxRecord]:
    states = [state for state in State if state not in (State.PAUSED, State.ENDED)]
    return [
        _record(row)
        for row in connection.execute(select(sandboxes).where(sandboxes.c.state.in_(states)))
    ]


def changing_or_among(connection: Connection, ids: Sequence[str]) -> list[SandboxRecord]:
    """Those in a transitional state, and the running ones among `ids`."""
    states = [state for state in State if state not in (State.RUNNING, State.PAUSED, State.ENDED)]
    rows = list(connection.execute(select(sandboxes).where(sandboxes.c.state.in_(states))))
    for start in range(0, len(ids), _AT_ONCE):
        named = select(sandboxes).where(sandboxes.c.id.in_(ids[start:][:_AT_ONCE]))
        rows += [row for row in connection.execute(named) if row.state == State.RUNNING]
    return [_record(row) for row in rows]


def running_except(connection: Connection, present: set[SandboxRef]) -> set[SandboxRef]:
    query = select(sandboxes.c.id, sandboxes.c.generation).where(sandboxes.c.state == State.RUNNING)
    return {ref for row in connection.execute(query) if (ref := SandboxRef(*row)) not in present}


def reachable(connection: Connection, limit: int) -> list[tuple[str, str]]:
    """Project and id of the newest running sandboxes, and then of the newest paused ones."""
    query = select(sandboxes.c.project_id, sandboxes.c.id).order_by(sandboxes.c.number.desc())
    return [
        (row.project_id, row.id)
        for state in (State.RUNNING, State.PAUSED)
        for row in connection.execute(query.where(sandboxes.c.state == state).limit(limit))
    ]


def paused(connection: Connection, among: Sequence[SandboxRef]) -> set[SandboxRef]:
    query = select(sandboxes.c.id, sandboxes.c.generation).where(sandboxes.c.state == State.PAUSED)
    ids = [ref.sandbox_id for ref in among]
    return {
        SandboxRef(*row)
        for start in range(0, len(ids), _AT_ONCE)
        for row in connection.execute(query.where(sandboxes.c.id.in_(ids[start:][:_AT_ONCE])))
    }


def past_retention(connection: Connection, moment: float, limit: int) -> list[SandboxRef]:
    query = select(sandboxes.c.id, sandboxes.c.generation).where(sandboxes.c.kept_until < moment)
    return [SandboxRef(*row) for row in connection.execute(query.limit(limit))]


def with_pause(connection: Connection, project_id: str | None) -> list[SandboxRecord]:
    query = select(sandboxes).where(NOT_ENDED)
    if project_id:
        query = query.where(sandboxes.c.project_id == project_id)
    return [record for row in connection.execute(query) if (record := _record(row)).pause]


def checkpoint_ids(connection: Connection) -> set[str]:
    """The checkpoints of paused sandboxes, and the ids under which running ones may be saved."""
    found = set()
    columns = sandboxes.c.id, sandboxes.c.generation, sandboxes.c.pause
    for sandbox_id, generation, pause in connection.execute(select(*columns).where(NOT_ENDED)):
        ref = SandboxRef(sandbox_id, generation)
        while_running = {ref.autosave_id, ref.shutdown_id}
        found |= {codec.load(Pause, pause).checkpoint.id} if pause else while_running
    return found


def ended_before(connection: Connection, project_id: str, moment: float, limit: int) -> list[str]:
    # As an expression, so that the index of ends is chosen over that of the project.
    own = (sandboxes.c.project_id + "") == project_id
    query = select(sandboxes.c.id).where(sandboxes.c.ended_at < moment, own).limit(limit)
    return list(connection.execute(query).scalars())
