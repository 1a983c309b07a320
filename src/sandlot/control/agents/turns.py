"""Runs an agent's turn: its work on one message. The server that got the message holds its lock."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from sandlot.control.access.keys import Keys
from sandlot.control.access.sessions import Sessions
from sandlot.control.limits.model_meter import ModelMeter
from sandlot.model.access.team import Caller
from sandlot.model.agent import (
    AgentState,
    Assistant,
    Budget,
    OutOfBudget,
    Step,
    TurnRequest,
    TurnUsage,
)
from sandlot.model.errors import Conflict, SandlotError
from sandlot.model.ids import new_id
from sandlot.model.outage import Outage, retry_during_outage
from sandlot.model.records.events import SYSTEM
from sandlot.model.tasks import Tasks, together
from sandlot.store import agents, events, sandboxes
from sandlot.store.agents import AgentRecord
from sandlot.store.sql.database import Database

log = logging.getLogger(__name__)

_STOPPED = "agent stopped"  # a topic, whose subject is the turn's id
_SERVER_STOPPED = "the server stopped meanwhile; a message takes the work up again"
_STOP_TIMEOUT = 10


def _lock(turn_id: str) -> str:
    return f"agent {turn_id}"


def _end(
    connection: Connection, turn_id: str, actor: str, state: AgentState, error: str | None = None
) -> None:
    """Does nothing if the turn has already ended."""
    error = error and error.encode(errors="replace").decode().replace("\0", "")
    for record in agents.working(connection, turn_id=turn_id):
        agents.update(connection, record, state=state, error=error)
        sandbox = sandboxes.get(connection, record.project_id, record.sandbox_id)
        data = {"id": record.id, "state": state, "steps": record.steps, "tokens": record.tokens}
        events.append(connection, sandbox, actor, "agent.ended", **data)


class AgentTurns:
    def __init__(self, db: Database, keys: Keys, sessions: Sessions) -> None:
        self._db, self._keys, self._sessions = db, keys, sessions
        self._tasks = Tasks()

    async def begin(
        self,
        caller: Caller,
        assistant: Assistant,
        budget: Budget,
        host: str,
        write: Callable[[Connection, str], AgentRecord],
    ) -> AgentRecord:
        """`write` stores the new turn's id and message, unless the request is a retry."""
        turn_id = new_id("turn")
        with self._db.peers.holding(_lock(turn_id)) as held:
            record = await self._db.write(lambda c: write(c, turn_id))
            if record.turn_id == turn_id:
                work = self._run(caller, assistant, record, budget, host)
                self._tasks.start(work, held.pop_all())
        return record

    async def _run(
        self, caller: Caller, assistant: Assistant, record: AgentRecord, budget: Budget, host: str
    ) -> None:
        state, error = AgentState.FAILED, None
        try:
            await together(
                self._work(caller, assistant, record, budget, host),
                self._until_stopped(record.turn_id),
                self._keys.raise_when_invalid(caller),
                until_first=True,
            )
            state = AgentState.DONE
        except OutOfBudget as failure:
            state, error = AgentState.OUT_OF_BUDGET, str(failure)
        except SandlotError as failure:
            error = str(failure)
        except Exception:
            log.exception("the agent %s failed", record.id)
            error = "the server failed in a way that it did not foresee"
        end = partial(_end, turn_id=record.turn_id, actor=SYSTEM, state=state, error=error)
        await retry_during_outage(lambda: self._db.write(end, [record.sandbox_id]))

    async def _work(
        self, caller: Caller, assistant: Assistant, record: AgentRecord, budget: Budget, host: str
    ) -> None:
        def write(connection: Connection, progress: Step | TurnUsage) -> None:
            if not (found := agents.working(connection, turn_id=record.turn_id)):
                raise Conflict("the turn is over")
            if isinstance(progress, Step):
                agents.add_step(connection, record.id, progress)
            else:
                steps, tokens = found[0].steps + progress.steps, found[0].tokens + progress.tokens
                agents.update(connection, found[0], steps=steps, tokens=tokens)

        meter = ModelMeter(self._db, assistant, caller)
        admit = partial(retry_during_outage, meter.admit)

        async def report(progress: Step | TurnUsage) -> None:
            if isinstance(progress, TurnUsage):  # which is owed even if the turn is stopped now
                await asyncio.shield(self._tasks.start(meter.record(record.sandbox_id, progress)))
            await retry_during_outage(
                lambda: self._db.write(
                    lambda c: write(c, progress), [record.sandbox_id], flush=False
                )
            )

        history = partial(agents.steps, agent_id=record.id)
        *past, message = await retry_during_outage(lambda: self._db.read(history))
        open_session = partial(self._sessions.open, caller, f"http://{host}")
        token = (await retry_during_outage(open_session)).token
        try:
            await assistant.work(
                TurnRequest(record.sandbox_id, past, message, budget, admit, host, token), report
            )
        finally:
            with contextlib.suppress(Outage):  # the token then expires unused
                await self._sessions.close(token)

    async def _until_stopped(self, turn_id: str) -> None:
        working = partial(agents.working, turn_id=turn_id)
        while True:
            announced = self._db.peers.next_announcement(_STOPPED, turn_id)
            if not await retry_during_outage(lambda: self._db.read(working)):
                return
            await announced.wait()

    async def stop(self, caller: Caller, turn_id: str) -> None:
        """Returns once the turn's command has been killed, on whichever server runs it."""
        await self._db.write(lambda c: _end(c, turn_id, caller.key_id, AgentState.STOPPED))
        self._db.peers.announce(_STOPPED, turn_id)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._db.peers.wait_for(_lock(turn_id)), _STOP_TIMEOUT)

    async def sweep(self) -> None:
        """Ends the turns whose server is gone."""
        for record in await self._db.read(agents.working):
            if not await self._db.peers.is_locked(_lock(record.turn_id)):
                end = partial(_end, turn_id=record.turn_id, actor=SYSTEM, state=AgentState.FAILED)
                await self._db.write(partial(end, error=_SERVER_STOPPED))

    async def close(self) -> None:
        self._tasks.cancel()
        with contextlib.suppress(TimeoutError):  # turns clean up through the API, now closed
            await asyncio.wait_for(self._tasks.finish(), 1)
