"""Presents Sandlot's volumes as Docker's, whose names are freer and which have labels."""

from __future__ import annotations

import contextlib
import hashlib
import re

from sandlot.control.control import Control
from sandlot.doors.docker.records import Records, Volume, event
from sandlot.model.access.team import Caller, Scope
from sandlot.model.checks import check_name
from sandlot.model.errors import Conflict, InvalidRequest, NotFound
from sandlot.model.sandboxes.volume import VolumeInfo, VolumeSpec

_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{0,254}")


def own_name(name: str) -> str:
    """The name of the Sandlot volume behind a Docker volume. It is the same where that is valid."""
    if not _NAME.fullmatch(name):
        raise InvalidRequest(
            f"{name!r} cannot name a volume",
            "use letters, digits and _ . -; a host folder needs an absolute path",
        )
    with contextlib.suppress(InvalidRequest):
        check_name("volume", name)
        return name
    return f"docker-{hashlib.sha256(name.encode()).hexdigest()[:32]}"


class Volumes:
    def __init__(self, control: Control, records: Records) -> None:
        self._control, self._records = control, records

    async def all(self, caller: Caller) -> list[Volume]:
        known = {own_name(v.name): v for v in await self._records.all(caller, Volume)}
        infos: list[VolumeInfo] = []
        cursor = None
        while True:
            page = await self._control.volumes.page(caller, cursor, 1000)
            infos += page.items
            if not (cursor := page.next_cursor):
                break
        return [
            known.get(info.name)
            or Volume(
                name=info.name, project_id=caller.project_id, created_at=info.created_at.timestamp()
            )
            for info in infos
        ]

    async def find(self, caller: Caller, name: str) -> Volume:
        for volume in await self.all(caller):
            if volume.name == name:
                return volume
        raise NotFound(f"get {name}: no such volume")

    async def ensure(self, caller: Caller, name: str, labels: dict[str, str]) -> Volume:
        spec = VolumeSpec(own_name(name))
        with await self._control.door_records.lock(f"volume/{caller.project_id}/{name}"):
            with contextlib.suppress(NotFound):
                return await self.find(caller, name)
            caller.require(Scope.CONFIGURE)
            await self._forget(caller, name)  # `sandlot volume rm` leaves the labels
            volume = Volume(name=name, project_id=caller.project_id, labels=labels)
            await self._records.save(caller, volume, is_new=True)
            with contextlib.suppress(Conflict):
                await self._control.volumes.create(caller, spec)
            await self._records.log(caller, event("volume", "create", name, {"driver": "local"}))
            return volume

    async def remove(self, caller: Caller, name: str) -> None:
        with await self._control.door_records.lock(f"volume/{caller.project_id}/{name}"):
            await self._control.volumes.delete(caller, own_name(name))
            await self._forget(caller, name)
            await self._records.log(caller, event("volume", "destroy", name, {"driver": "local"}))

    async def _forget(self, caller: Caller, name: str) -> None:
        for volume in await self._records.all(caller, Volume):
            if volume.name == name:
                await self._records.delete(caller, volume)
