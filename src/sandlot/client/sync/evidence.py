# Generated from ../aio by scripts/generate_sync.py.
"""A sandbox's evidence."""

from __future__ import annotations

import os
from pathlib import Path

from sandlot.client.sync.calls import Calls
from sandlot.client.sync.files import save


class EvidenceCalls(Calls):
    def evidence(self, path: str | os.PathLike[str]) -> Path:
        """Writes the signed zip to `path`, whole or not at all. Also after the sandbox's end."""
        save(self._transport.stream("GET", f"{self._path}/evidence"), Path(path))
        return Path(path)
