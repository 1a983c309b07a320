"""The built-in templates. Each is a Dockerfile here, whose first line describes it.

The comments `# start:` and `# ready:` make a template warm, and `# runtime:` names its default.
COPY names folders of this package.
"""

from __future__ import annotations

import io
import re
import tarfile
from importlib import resources

from sandlot.model.templates.template import PublicTemplate, Service

NAMES = ("base", "code", "browser", "polyglot", "ide", "desktop", "docker")
RESERVED = NAMES[:4]  # projects had the later names first, so their own templates of these win
_READY_SECONDS = 900  # a start that fails ends the wait, so this only matters on a busy machine


def dockerfile(name: str) -> str:
    return (resources.files(__name__) / f"{name}.Dockerfile").read_text()


def _after(opening: str, name: str) -> list[str]:
    return re.findall(rf"^{opening} (.+)$", dockerfile(name), re.MULTILINE)


def parent(name: str) -> str | None:
    return next((base for base in _after("FROM", name) if base in NAMES), None)


def is_version(version: str) -> bool:
    """Whether it is a built-in template's, which is RECIPE+BUILD."""
    return "+" in version


def runtime(name: str) -> str | None:
    return next(iter(_after("# runtime:", name)), None)


def service(name: str) -> Service | None:
    start, ready = (next(iter(_after(f"# {key}:", name)), None) for key in ("start", "ready"))
    return Service(start, ready, _READY_SECONDS) if start else None


def context(name: str) -> bytes:
    """The build context, as a tar that depends only on the files' names and contents."""
    if not (folders := [line.split()[0] for line in _after("COPY", name)]):
        return b""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for folder in folders:
            for file in sorted((resources.files("sandlot") / folder).iterdir(), key=str):
                if file.is_file():
                    entry, content = tarfile.TarInfo(f"{folder}/{file.name}"), file.read_bytes()
                    entry.size = len(content)
                    archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def listing() -> list[PublicTemplate]:
    return [
        PublicTemplate(name, dockerfile(name).splitlines()[0].removeprefix("# ")) for name in NAMES
    ]
