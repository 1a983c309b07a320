"""Stores the versions and pools of projects' templates, and the index of pulled images."""

from __future__ import annotations

import dataclasses
import time
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, select

from sandlot.model import codec
from sandlot.model.sandboxes.snapshot import Checkpoint
from sandlot.model.templates.template import TemplateVersion
from sandlot.store.sandboxes import NOT_ENDED
from sandlot.store.sql.schema import images, sandboxes, snapshots, template_pools, template_versions


@dataclass(frozen=True)
class VersionRecord:
    project_id: str
    name: str
    info: TemplateVersion
    saved: Checkpoint | None

    def with_tags(self, tags: list[str]) -> VersionRecord:
        return dataclasses.replace(self, info=dataclasses.replace(self.info, tags=tags))


@dataclass(frozen=True)
class ImageRecord:
    project_id: str
    name: str
    version: str
    layers: list[str]
    used_at: float


def _named(table: Table, project_id: str, name: str) -> ColumnElement[bool]:
    return (table.c.project_id == project_id) & (table.c.name == name)


def _upsert(connection: Connection, table: Table, keys: dict[str, Any], **values: Any) -> None:
    same = [table.c[name] == value for name, value in keys.items()]
    if not connection.execute(table.update().where(*same), values).rowcount:
        connection.execute(table.insert(), {**keys, **values})


def versions(
    connection: Connection,
    project_id: str | None = None,
    name: str | None = None,
    version: str | None = None,
) -> list[VersionRecord]:
    """Newest first."""
    query = select(template_versions.c.details).order_by(template_versions.c.number.desc())
    for column, wanted in (
        (template_versions.c.project_id, project_id),
        (template_versions.c.name, name),
        (template_versions.c.version, version),
    ):
        query = query if wanted is None else query.where(column == wanted)
    return [codec.load(VersionRecord, details) for details in connection.execute(query).scalars()]


def put(connection: Connection, record: VersionRecord) -> None:
    """Also removes the version's tags from the other versions."""
    for other in versions(connection, record.project_id, record.name):
        kept = [tag for tag in other.info.tags if tag not in record.info.tags]
        if kept != other.info.tags:
            _write(connection, other.with_tags(kept))
    _write(connection, record)


def _write(connection: Connection, record: VersionRecord) -> None:
    keys = {"project_id": record.project_id, "name": record.name, "version": record.info.version}
    _upsert(connection, template_versions, keys, details=codec.dump(record))


def delete(connection: Connection, record: VersionRecord) -> None:
    same = _named(template_versions, record.project_id, record.name)
    connection.execute(
        template_versions.delete().where(same, template_versions.c.version == record.info.version)
    )
    if not versions(connection, record.project_id, record.name):
        connection.execute(
            template_pools.delete().where(_named(template_pools, record.project_id, record.name))
        )


def pools(connection: Connection) -> dict[tuple[str, str], int]:
    return {
        (row.project_id, row.name): row.size for row in connection.execute(select(template_pools))
    }


def set_pool(connection: Connection, project_id: str, name: str, size: int) -> None:
    _upsert(connection, template_pools, {"project_id": project_id, "name": name}, size=size)


def use_image(connection: Connection, project_id: str, name: str) -> str | None:
    """Marks the image as just used, and returns its version."""
    same = _named(images, project_id, name)
    connection.execute(images.update().where(same), {"used_at": time.time()})
    return connection.execute(select(images.c.version).where(same)).scalar()


def put_image(
    connection: Connection, project_id: str, name: str, version: str, layers: list[str]
) -> None:
    keys = {"project_id": project_id, "name": name}
    _upsert(connection, images, keys, version=version, layers=layers, used_at=time.time())


def all_images(connection: Connection) -> list[ImageRecord]:
    return [codec.load(ImageRecord, row._asdict()) for row in connection.execute(select(images))]


def delete_image(connection: Connection, record: ImageRecord) -> None:
    same = _named(images, record.project_id, record.name)
    connection.execute(images.delete().where(same, images.c.version == record.version))


def versions_in_use(connection: Connection) -> set[str]:
    """The versions that a snapshot, or a sandbox that has not ended, is based on."""
    queries = (
        select(sandboxes.c.template["version"].as_string()).where(NOT_ENDED),
        select(snapshots.c.template["version"].as_string()),
    )
    return {version for query in queries for version in connection.execute(query).scalars()}
