"""A sandbox's evidence."""

from __future__ import annotations

import os
from pathlib import Path

from sandlot.client.aio.calls import AsyncCalls
from sandlot.client.aio.files import save


class AsyncEvidenceCalls(AsyncCalls):
    async def evidence(self, path: str | os.PathLike[str]) -> Path:
        """Writes the signed zip to `path`, whole or not at all. Also after the sandbox's end."""
        await save(self._transport.stream("GET", f"{self._path}/evidence"), Path(path))
        return Path(path)
