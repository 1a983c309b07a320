"""Adds the client's part of `src/sandlot`, and the licence, to the sdist or wheel of sandlot-client."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PARTS = (
    *("__init__.py", "__main__.py", "py.typed", "home.py", "home_paths.py", "socket_stream.py"),
    *("agent", "archive", "cli", "client", "model"),
)


class ClientSource(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root)
        root = here if (here / "PKG-INFO").exists() else here.parent.parent  # an sdist has it all
        is_sdist = self.target_name == "sdist"
        for part in PARTS:
            target = f"src/sandlot/{part}" if is_sdist else f"sandlot/{part}"
            build_data["force_include"][str(root / "src" / "sandlot" / part)] = target
        for name in "LICENSE", "NOTICE":
            build_data["force_include" if is_sdist else "extra_metadata"][str(root / name)] = name
