"""The built-in templates. Each is a Dockerfile here, whose first line describes it."""

from __future__ import annotations

from importlib import resources

from sandlot.model.template import PublicTemplate

NAMES = ("base", "code", "browser", "polyglot")


def dockerfile(name: str) -> str:
    return (resources.files(__name__) / f"{name}.Dockerfile").read_text()


def listing() -> list[PublicTemplate]:
    return [
        PublicTemplate(name, dockerfile(name).splitlines()[0].removeprefix("# ")) for name in NAMES
    ]
