"""A template: the read-only files that sandboxes start from, and their defaults."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Owner:
    """A file that root does not own. On the host, every file belongs to whoever runs Sandlot."""

    path: str
    uid: int
    gid: int
    mode: int | None  # None for a link


@dataclass(frozen=True)
class Template:
    name: str
    version: str  # never used for other files: its recipe's name, `+`, and that of the build
    user: str
    workdir: str
    shell: str
    env: dict[str, str]
    owners: list[Owner] = field(default_factory=list)
    sudo_gid: int | None = None

    @property
    def folder(self) -> str:
        return self.version.replace("+", "/")
