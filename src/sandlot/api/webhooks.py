"""/v1/webhooks"""

from sandlot.api import routing
from sandlot.api.inputs import Caller, Cursor, IdempotencyKey, Lot, PageSize
from sandlot.model.paging import Page
from sandlot.model.team import Scope
from sandlot.model.webhook import Delivery, DeliveryState, WebhookInfo, WebhookSpec

router = routing.router("/v1/webhooks", "webhooks", changes=Scope.CONFIGURE)


@router.post("", status_code=201)
async def create_webhook(
    spec: WebhookSpec, caller: Caller, lot: Lot, idempotency_key: IdempotencyKey = None
) -> WebhookInfo:
    """The secret is in this reply alone. It also needs `read`."""
    return await lot.webhooks.create(caller, spec, idempotency_key)


@router.get("")
async def list_webhooks(caller: Caller, lot: Lot) -> Page[WebhookInfo]:
    """One page has them all."""
    return Page(await lot.webhooks.of_project(caller), None)


@router.get("/{webhook_id}")
async def get_webhook(webhook_id: str, caller: Caller, lot: Lot) -> WebhookInfo:
    return await lot.webhooks.get(caller, webhook_id)


@router.delete("/{webhook_id}", status_code=204)
async def delete_webhook(webhook_id: str, caller: Caller, lot: Lot) -> None:
    await lot.webhooks.delete(caller, webhook_id)


@router.post("/{webhook_id}/enable")
async def enable_webhook(webhook_id: str, caller: Caller, lot: Lot) -> WebhookInfo:
    """One that was disabled is told of what happens from now on."""
    return await lot.webhooks.enable(caller, webhook_id)


@router.get("/{webhook_id}/deliveries")
async def list_deliveries(
    webhook_id: str,
    caller: Caller,
    lot: Lot,
    state: DeliveryState | None = None,
    cursor: Cursor = None,
    limit: PageSize = 100,
) -> Page[Delivery]:
    """Newest first."""
    return await lot.webhooks.deliveries(caller, webhook_id, state, cursor, limit)


@router.post("/{webhook_id}/deliveries/{delivery_id}/retry")
async def retry_delivery(webhook_id: str, delivery_id: str, caller: Caller, lot: Lot) -> Delivery:
    """Sends it now, whatever became of it."""
    return await lot.webhooks.retry(caller, webhook_id, delivery_id)
