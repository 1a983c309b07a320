"""All of control, as the doors see it."""

from __future__ import annotations

from collections.abc import Mapping

from sandlot.control.artifacts import Artifacts
from sandlot.control.commands import Commands
from sandlot.control.connections import Connections
from sandlot.control.context import Context
from sandlot.control.files import SandboxFiles
from sandlot.control.grants import Grants
from sandlot.control.keys import Keys
from sandlot.control.pausing import Pausing
from sandlot.control.previews import Origins, Previews
from sandlot.control.recorder import Recorder
from sandlot.control.repair import Repair
from sandlot.control.sandboxes import Sandboxes
from sandlot.control.snapshots import Snapshots
from sandlot.control.turns import Turns
from sandlot.model.checks import check_text
from sandlot.model.events import Caller
from sandlot.model.tasks import Tasks
from sandlot.model.template import Template


class Lot:
    def __init__(
        self, context: Context, templates: Mapping[str, Template], origins: Origins
    ) -> None:
        self._context = context
        self.connections = Connections(context)
        recorder = self._recorder = Recorder(context, self.connections)
        turns = Turns(context)
        self._tasks = Tasks()
        self.keys = Keys(context.db)
        self.grants = Grants(context, turns, self.connections)
        self.pausing = Pausing(context, recorder, turns, self.grants)
        self.snapshots = Snapshots(context, recorder, turns, self.grants)
        self.sandboxes = Sandboxes(context, recorder, turns, self.grants, self.pausing, templates)
        self.previews = Previews(context, self.pausing, origins)
        self.commands = Commands(context, recorder, self.pausing)
        self.artifacts = Artifacts(context)
        self._repair = Repair(
            context, recorder, turns, self.sandboxes, self.pausing, self.snapshots, self.previews
        )

    async def files(self, caller: Caller, sandbox_id: str, user: str | None) -> SandboxFiles:
        if user is not None:
            check_text("user", user, 255)
        return SandboxFiles(
            self._context, caller, await self.pausing.awake(caller, sandbox_id), user
        )

    async def take_over(self) -> None:
        """Clears away what the last server left half made, however it ended."""
        await self._repair.take_over()
        await self.connections.take_over()

    async def open(self) -> None:
        await self._repair.once()
        await self.grants.apply_all()
        await self.previews.take_over()
        self._tasks.start(self._repair.forever())
        self._tasks.start(self.connections.forever())

    async def close(self) -> None:
        await self._tasks.stop()
        await self.connections.catch_up_all()
        await self.pausing.stop()
        await self.commands.stop()
        await self._recorder.stop()
