"""All of control, as the doors see it."""

from __future__ import annotations

from collections.abc import Mapping

from sandlot.control.artifacts import Artifacts
from sandlot.control.commands import Commands
from sandlot.control.context import Context
from sandlot.control.files import SandboxFiles
from sandlot.control.keys import Keys
from sandlot.control.recorder import Recorder
from sandlot.control.repair import Repair
from sandlot.control.sandboxes import Sandboxes
from sandlot.model.events import Caller
from sandlot.model.tasks import Tasks
from sandlot.model.template import Template


class Lot:
    def __init__(self, context: Context, templates: Mapping[str, Template]) -> None:
        self._context = context
        self._recorder = Recorder(context)
        self._tasks = Tasks()
        self.keys = Keys(context.db)
        self.sandboxes = Sandboxes(context, self._recorder, templates)
        self.commands = Commands(context, self._recorder)
        self.artifacts = Artifacts(context)

    async def files(self, caller: Caller, sandbox_id: str, user: str | None) -> SandboxFiles:
        return await SandboxFiles.open(self._context, caller, sandbox_id, user)

    async def open(self) -> None:
        """Takes over from the last server, however it ended."""
        repair = Repair(self._context, self.sandboxes, self.commands)
        await repair.once()
        self._tasks.start(repair.forever())

    async def close(self) -> None:
        await self._tasks.stop()
        await self.commands.stop()
        await self._recorder.stop()
