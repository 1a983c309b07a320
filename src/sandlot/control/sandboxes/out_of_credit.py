"""Stops the running sandboxes of a project or key that has used up its credit or spending cap."""

from __future__ import annotations

import contextlib

from sqlalchemy import Connection

from sandlot.control.context import Context
from sandlot.control.limits import quotas
from sandlot.control.sandboxes.auto_pause import AutoPause
from sandlot.control.sandboxes.killing import Killing
from sandlot.model.access.team import Caller
from sandlot.model.errors import OutOfCredit, SandlotError
from sandlot.model.records.events import SYSTEM
from sandlot.model.sandboxes.sandbox import EndReason
from sandlot.store import projects, usage


def _unpaid(connection: Connection) -> list[tuple[str, str]]:
    """Returns pairs of project and sandbox."""
    limits, found = projects.all_limits(connection), []
    capped = [name for name, own in limits.items() if (own.credit, own.monthly_cap) != (None, None)]
    for project_id, key_id in usage.capped_payers(connection, capped):
        try:
            quotas.check_credit(connection, project_id, limits[project_id], key_id)
        except OutOfCredit:
            found += [(project_id, id) for id in usage.paid_by(connection, project_id, key_id)]
    return found


async def sweep(context: Context, auto_pause: AutoPause, killing: Killing) -> None:
    """Pauses the sandboxes that would pause at their expiry, and kills the others."""
    for project_id, sandbox_id in await context.db.read(_unpaid):
        caller = Caller(project_id, SYSTEM)
        with contextlib.suppress(SandlotError):
            pauses = (await context.sandbox(caller, sandbox_id)).spec.on_expiry == "pause"
            if not (pauses and await auto_pause.try_pause(sandbox_id, EndReason.OUT_OF_CREDIT)):
                await killing.kill(caller, sandbox_id, EndReason.OUT_OF_CREDIT)
