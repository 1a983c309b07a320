"""Puts init and scan, for every machine, into the wheel. The wheel itself then suits any platform."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildInit(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: object) -> None:
        subprocess.run([sys.executable, Path(self.root, "guest", "build.py")], check=True)
