"""Jobs."""

from __future__ import annotations

from sandlot.control.commands import Commands
from sandlot.control.context import Context
from sandlot.control.keys import Keys
from sandlot.control.projects import Projects
from sandlot.control.sandboxes import Sandboxes


class Jobs:
    def __init__(
        self,
        context: Context,
        keys: Keys,
        projects: Projects,
        sandboxes: Sandboxes,
        commands: Commands,
    ) -> None:
        self._context = context

    async def forever(self) -> None:
        pass
