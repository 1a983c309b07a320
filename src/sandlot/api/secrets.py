"""/v1/secrets. No route gives a value back."""

from sandlot.api import routing
from sandlot.api.inputs import Caller, Cursor, Lot, PageSize
from sandlot.model.paging import Page
from sandlot.model.secret import SecretInfo, SecretSpec
from sandlot.model.team import Scope

router = routing.router("/v1/secrets", "secrets", changes=Scope.CONFIGURE)


@router.put("/{name}")
async def set_secret(name: str, spec: SecretSpec, caller: Caller, lot: Lot) -> SecretInfo:
    """Creates or rotates it. Sandboxes that hold it use the new value from their next request."""
    return await lot.secrets.set(caller, name, spec)


@router.get("")
async def list_secrets(
    caller: Caller, lot: Lot, cursor: Cursor = None, limit: PageSize = 100
) -> Page[SecretInfo]:
    return await lot.secrets.page(caller, cursor, limit)


@router.get("/{name}")
async def get_secret(name: str, caller: Caller, lot: Lot) -> SecretInfo:
    return await lot.secrets.get(caller, name)


@router.delete("/{name}", status_code=204)
async def delete_secret(name: str, caller: Caller, lot: Lot) -> None:
    """Returns once the connections that have used it are cut."""
    await lot.secrets.delete(caller, name)
