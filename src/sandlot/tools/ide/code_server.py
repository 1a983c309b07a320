"""Starts code-server in a sandbox. It asks for no password, so its preview is always private."""

from __future__ import annotations

import dataclasses
from importlib import resources
from urllib.parse import quote, urlencode

from sandlot.control.control import Control
from sandlot.control.tool_runs import ToolRun
from sandlot.model.access.team import Caller
from sandlot.model.errors import Conflict, NotADirectory, ProgramNotFound
from sandlot.model.protocols.node import Limit
from sandlot.model.sandboxes.files import FileType
from sandlot.model.sandboxes.preview import IDE_PORT, PreviewInfo, PreviewSpec
from sandlot.model.tools.ide import IdeSpec

_START_SECONDS = 300  # on a very busy machine
_NOT_FOUND = 127


async def _start(tool_run: ToolRun) -> None:
    """It is not a logged command, so the sandbox can still go idle."""
    script = (resources.files(__package__) / "start.sh").read_text()
    argv = ["sh", "-c", script, "sh", str(IDE_PORT)]
    done = await tool_run.run(argv, timeout=_START_SECONDS, output_limit=4096)
    if done.exit.code == _NOT_FOUND:
        raise ProgramNotFound(
            f"the template {tool_run.template.name} has no editor",
            "use the template ide, or install code-server",
        )
    if done.exit.limit == Limit.WALL_TIME:
        raise Conflict(f"the editor did not start within {_START_SECONDS} s")
    if done.exit.code:
        raise Conflict(f"the editor did not start: {done.stderr.decode(errors='replace').strip()}")


async def link(
    control: Control,
    caller: Caller,
    sandbox_id: str,
    spec: IdeSpec,
    reached_at: str,
    idempotency_key: str | None,
) -> PreviewInfo:
    tool_run = await control.tool_run(caller, sandbox_id)
    folder = tool_run.path(await tool_run.expand(spec.path))
    if (await tool_run.files().stat(folder, follow=True)).type != FileType.DIRECTORY:
        raise NotADirectory(f"{folder!r} is not a folder")
    await _start(tool_run)
    preview = await control.previews.create(
        caller, sandbox_id, PreviewSpec(IDE_PORT, spec.ttl), reached_at, idempotency_key
    )
    query = urlencode({"folder": folder}, quote_via=quote)
    return dataclasses.replace(preview, url=f"{preview.url}&{query}")
