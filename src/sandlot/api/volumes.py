"""/v1/volumes"""

from sandlot.api import files, routing
from sandlot.api.inputs import Caller, Cursor, IdempotencyKey, Lot, PageSize
from sandlot.control.files import ManagedFiles
from sandlot.model.paging import Page
from sandlot.model.team import Scope
from sandlot.model.volume import VolumeInfo, VolumeSpec

router = routing.router("/v1/volumes", "volumes", changes=Scope.CONFIGURE)


@router.post("", status_code=201)
async def create_volume(
    spec: VolumeSpec, caller: Caller, lot: Lot, idempotency_key: IdempotencyKey = None
) -> VolumeInfo:
    return await lot.volumes.create(caller, spec, idempotency_key)


@router.get("")
async def list_volumes(
    caller: Caller, lot: Lot, cursor: Cursor = None, limit: PageSize = 100
) -> Page[VolumeInfo]:
    return await lot.volumes.page(caller, cursor, limit)


@router.get("/{name}")
async def get_volume(name: str, caller: Caller, lot: Lot) -> VolumeInfo:
    return await lot.volumes.get(caller, name)


@router.delete("/{name}", status_code=204)
async def delete_volume(name: str, caller: Caller, lot: Lot) -> None:
    """With all its files. It is refused while a sandbox, running or paused, has it."""
    await lot.volumes.delete(caller, name)


async def _files(name: str, caller: Caller, lot: Lot) -> ManagedFiles:
    return await lot.volumes.files(caller, name)


files.add_routes(router, "/{name}", _files)
