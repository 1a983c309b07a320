"""Counts the server's model's tokens as usage, and holds them to the spending caps."""

from __future__ import annotations

from dataclasses import dataclass

from sqlalchemy import Connection

from sandlot.control.limits import quotas
from sandlot.model.access.team import Caller
from sandlot.model.agent import Assistant, TurnUsage
from sandlot.model.errors import Conflict
from sandlot.model.outage import retry_during_outage
from sandlot.store import projects, usage
from sandlot.store.sql.database import Database


@dataclass(frozen=True)
class ModelMeter:
    """The key that asks the model pays, whoever made the sandbox."""

    db: Database
    assistant: Assistant
    caller: Caller

    async def admit(self) -> None:
        """Call it before each request. Raises OutOfCredit."""
        project_id, key_id = self.caller.project_id, self.caller.key_id

        def check(connection: Connection) -> bool:
            limits = projects.limits(connection, project_id)
            return quotas.check_credit(connection, project_id, limits, key_id)

        if await self.db.read(check) and not await self.assistant.is_priced():
            raise Conflict(
                f"the price of {self.assistant.name} is not known, so a spending cap cannot be kept",
                "the operator gives it in the setting model_price",
            )

    async def record(self, sandbox_id: str, spent: TurnUsage) -> None:
        await retry_during_outage(
            lambda: self.db.write(
                lambda c: usage.add_tokens(c, self.caller, sandbox_id, spent), [sandbox_id]
            )
        )
