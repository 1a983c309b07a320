"""The folder of Sandlot's own programs that every sandbox has mounted."""

from __future__ import annotations

import hashlib
import platform
import shutil
from importlib import resources
from pathlib import Path

from sandlot.model.errors import HostNotReady


def install(parent: Path) -> Path:
    """Copies init out of the package, since an upgrade must not change it under a sandbox."""
    packaged = resources.files("sandlot.node") / "bin" / f"init-{platform.machine()}"
    if not packaged.is_file():
        raise HostNotReady(
            f"this installation has no init for {platform.machine()}", "reinstall Sandlot"
        )
    program = packaged.read_bytes()
    folder = parent / hashlib.sha256(program).hexdigest()[:16]
    if not folder.exists():
        partial = parent / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        (partial / "init").write_bytes(program)
        for path in partial / "init", partial:
            path.chmod(0o755)
        partial.rename(folder)
    return folder
