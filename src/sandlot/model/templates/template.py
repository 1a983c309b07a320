"""Describes templates: the read-only files that sandboxes start from, and their defaults."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sandlot.model.checks import MAX_PATH_BYTES, check_text
from sandlot.model.errors import InvalidRequest, TooLarge
from sandlot.model.sandboxes.sandbox import Resources
from sandlot.model.sandboxes.service import HealthCheck, check_arguments
from sandlot.model.sandboxes.snapshot import Checkpoint

LATEST = "latest"
WORK_FOLDER_PREFIX = "work-"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
INIT_PATH = "/dev/.sandlot/bin/init"
MAX_LISTED = 1 << 16
_MAX_CONFIG_BYTES = 1 << 20
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)


def check_tag(tag: object) -> None:
    if not isinstance(tag, str) or not _TAG.fullmatch(tag):
        raise InvalidRequest(f"{tag!r} is not a tag", "use letters, digits and _ . -")


@dataclass(frozen=True)
class ImageConfig:
    """What an image says of its service, and of itself. `ports` are like `80/tcp`."""

    entrypoint: list[str] = field(default_factory=list)
    cmd: list[str] = field(default_factory=list)
    health: HealthCheck | None = None
    stop_signal: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    ports: list[str] = field(default_factory=list)
    volumes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_arguments("ENTRYPOINT", self.entrypoint)
        check_arguments("CMD", self.cmd)
        for path in self.volumes:
            check_text("a path in VOLUME", path, MAX_PATH_BYTES)
        texts = *self.labels, *self.labels.values(), *self.ports, *self.volumes
        if sum(len(text) + 4 for text in texts) > _MAX_CONFIG_BYTES:
            raise TooLarge(f"labels, ports and volumes take more than {_MAX_CONFIG_BYTES} bytes")

    def argv(self, entrypoint: list[str] | None = None, cmd: list[str] | None = None) -> list[str]:
        """The service's command. As in Docker, another entrypoint does not get the image's CMD."""
        if entrypoint is None:
            return [*self.entrypoint, *(cmd or self.cmd)]
        if entrypoint == [""]:
            return cmd or []
        return [*entrypoint, *(cmd or ([] if entrypoint else self.cmd))]


@dataclass(frozen=True)
class Owner:
    """The owner, mode and extended attributes of a file that the host could not set them on.

    Init sets them at each boot.
    """

    path: str
    uid: int
    gid: int
    mode: int | None  # None for a link
    xattrs: dict[str, str] = field(default_factory=dict)  # values are in hex


@dataclass(frozen=True)
class Service:
    """A command that is started, and ready, in each sandbox before the sandbox is handed out."""

    start: str
    ready: str | None
    ready_timeout: float
    saved: Checkpoint | None = None  # with the template's own sizes, and no volumes


@dataclass(frozen=True)
class Template:
    name: str
    version: str  # never reused for other files; RECIPE+BUILD for a built-in template
    user: str
    workdir: str
    shell: str
    env: dict[str, str]
    owners: list[Owner] = field(default_factory=list)
    sudo_gid: int | None = None
    uses_host_apt: bool = False  # it is Debian with no sources of its own, and gets the host's
    apt_hosts: list[str] = field(default_factory=list)  # the hosts of its own apt sources
    tool_hosts: dict[str, list[str]] = field(default_factory=dict)  # its tools' defaults, by preset
    resources: Resources = field(default_factory=Resources)
    service: Service | None = None
    # The default of its sandboxes, if its build named one. The repr feeds base's digest.
    runtime: str | None = field(default=None, repr=False)
    # With `uses_host_apt`. Templates that do not name one are of the host's release.
    debian_release: str | None = field(default=None, repr=False)
    began_as: str | None = field(default=None, repr=False)  # the version that a draft changes
    config: ImageConfig = field(default_factory=ImageConfig, repr=False)

    @staticmethod
    def is_draft(version: str) -> bool:
        """A draft is the state of a build before one step. Its files are in a scratch folder."""
        return version.startswith(WORK_FOLDER_PREFIX) or ".partial-" in version

    def as_version(self, tags: list[str], source: str) -> TemplateVersion:
        start = self.service.start if self.service else None
        return TemplateVersion(self.version, tags, source, self.resources, start, datetime.now(UTC))

    @property
    def folder(self) -> str:
        return self.version.replace("+", "/")


@dataclass(frozen=True)
class TemplateVersion:
    """One version of a template. `source` is an image's reference, or says what else it was made of."""

    version: str
    tags: list[str]
    source: str
    resources: Resources
    start: str | None
    created_at: datetime


@dataclass(frozen=True)
class TemplateInfo:
    """A template, with its newest version first. The pool holds the version tagged `latest`."""

    name: str
    built_in: bool
    pool_size: int
    versions: list[TemplateVersion]


@dataclass(frozen=True)
class ImageInfo:
    """A version as Docker would show it: with every NAME:TAG that stands for it."""

    version: str
    names: list[str]
    template: Template
    size_bytes: int
    created_at: datetime


@dataclass(frozen=True)
class PublicTemplate:
    name: str
    description: str
