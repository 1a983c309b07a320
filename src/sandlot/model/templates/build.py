"""Describes builds, which make a template from an image, an archive or a Dockerfile."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from sandlot.model.checks import (
    MAX_PATH_BYTES,
    Strict,
    check_env,
    check_int,
    check_seconds,
    check_text,
    check_texts,
)
from sandlot.model.errors import InvalidRequest
from sandlot.model.network.policy import Network
from sandlot.model.network.secret import check_names
from sandlot.model.sandboxes.sandbox import Resources
from sandlot.model.templates import names
from sandlot.model.templates.template import ImageConfig, check_tag

MAX_POOL_SIZE = 1000
SENT_DOCKERFILE = (
    ".sandlot-Dockerfile"  # the Dockerfile's name in the SDK's tar; COPY never sees it
)
PACKAGES = ("@pypi", "@npm", "@apt")

Source = Literal["image", "archive", "dockerfile"]


@dataclass(frozen=True)
class Login(Strict):
    """A login for `registry`, or by default for the registry of `image`. It is not stored."""

    username: str
    password: str = field(repr=False)
    registry: str | None = None

    def __post_init__(self) -> None:
        check_text("username", self.username, 1024)
        check_text("password", self.password, 16384)


@dataclass(frozen=True)
class BuildSpec(Strict):
    """How to build a template. An archive or a Dockerfile's folder is uploaded afterwards.

    `image` is the reference to pull, or which of an archive's images to take. `network` is for the
    build's steps, and by default allows the presets of pip, npm and apt. `runtime` runs the steps,
    and becomes the default of the template's sandboxes.
    """

    name: str
    source: Source
    image: str | None = None
    tags: list[str] = field(default_factory=list)
    login: Login | None = None
    dockerfile: str = "Dockerfile"
    args: dict[str, str] = field(default_factory=dict)
    target: str | None = None
    cache: bool = True
    network: Network | None = None
    secrets: list[str] = field(default_factory=list)
    timeout: float = 3600
    resources: Resources | None = None
    start: str | None = None
    ready: str | None = None
    ready_timeout: float = 120
    pool_size: int | None = None
    runtime: str | None = None
    labels: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", names.checked(self.name))
        for tag in check_texts("tags", self.tags, 100):
            check_tag(tag)
        for name in "image", "dockerfile", "target", "start", "ready", "runtime":
            if (value := getattr(self, name)) is not None:
                check_text(name, value, MAX_PATH_BYTES)
        check_env(self.args)
        ImageConfig(labels=self.labels)
        check_names(self.secrets)
        check_seconds("timeout", self.timeout)
        check_seconds("ready_timeout", self.ready_timeout)
        if self.pool_size is not None:
            check_int("pool_size", self.pool_size, 0, MAX_POOL_SIZE)
        if self.source == "image" and not self.image:
            raise InvalidRequest("a pull needs an image")
        if self.source == "dockerfile" and self.image:
            raise InvalidRequest("image has no meaning for a Dockerfile, which has FROM")
        if self.source != "dockerfile" and (self.args or self.target or self.labels):
            raise InvalidRequest("args, target and labels are for a Dockerfile")
        if self.ready and not self.start:
            raise InvalidRequest("ready checks on what start has started, and there is no start")


@dataclass(frozen=True)
class BuildInfo:
    id: str
    name: str
    source: str
    state: str  # waiting for its input, running, succeeded or failed
    version: str | None
    error: dict[str, str | None] | None
    created_at: datetime
    ended_at: datetime | None
