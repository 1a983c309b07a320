"""Parses an image's untrusted JSON: its index, manifest and config, in OCI's or Docker's form."""

from __future__ import annotations

import dataclasses
import posixpath
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import BaseModel, Field

from sandlot.images.oci import digests
from sandlot.images.template_store import SCRATCH
from sandlot.model.checks import MAX_PATH_BYTES, check_env, check_text
from sandlot.model.errors import InvalidRequest
from sandlot.model.sandboxes.service import HealthCheck
from sandlot.model.templates.platforms import ARCHITECTURE
from sandlot.model.templates.template import ImageConfig, Template

M = TypeVar("M", bound=BaseModel)

MAX_JSON_BYTES = 4 << 20
MEDIA_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)


class Platform(BaseModel):
    os: str = "linux"
    architecture: str = ARCHITECTURE
    variant: str | None = None

    def __str__(self) -> str:
        return f"{self.os}/{self.architecture}"


HERE = Platform()


class Descriptor(BaseModel):
    digest: Annotated[str, Field(pattern=f"^{digests.PATTERN}$")]
    size: Annotated[int, Field(ge=0)]
    media_type: Annotated[str, Field(alias="mediaType")] = ""
    platform: Platform | None = None
    annotations: dict[str, str] | None = None


class Manifest(BaseModel):
    """An index has `manifests`. An image has `config` and `layers`."""

    manifests: list[Descriptor] | None = None
    config: Descriptor | None = None
    layers: Annotated[list[Descriptor], Field(max_length=500)] | None = None


class _Healthcheck(BaseModel):
    """Times are in nanoseconds, and 0 stands for the default."""

    Test: list[str] | None = None
    Interval: int = 0
    Timeout: int = 0
    StartPeriod: int = 0
    StartInterval: int = 0
    Retries: int = 0

    def parsed(self) -> HealthCheck:
        times = self.Interval, self.Timeout, self.StartPeriod, self.StartInterval
        interval, timeout, *early = (
            min(time, 1 << 57) / 1e9 if time > 0 else None for time in times
        )
        return HealthCheck(self.Test or [], interval, timeout, self.Retries or None, *early)


class _Settings(BaseModel):
    Env: list[str] | None = None
    User: str | None = None
    WorkingDir: str | None = None
    Entrypoint: list[str] | None = None
    Cmd: list[str] | None = None
    Healthcheck: _Healthcheck | None = None
    StopSignal: Annotated[str, Field(max_length=64)] | None = None
    Labels: dict[str, str] | None = None
    ExposedPorts: dict[str, Any] | None = None
    Volumes: dict[str, Any] | None = None

    def image_config(self) -> ImageConfig:
        return ImageConfig(
            self.Entrypoint or [],
            self.Cmd or [],
            self.Healthcheck.parsed() if self.Healthcheck else None,
            self.StopSignal or None,
            self.Labels or {},
            sorted(port if "/" in port else f"{port}/tcp" for port in self.ExposedPorts or ()),
            sorted(filter(None, self.Volumes or ())),
        )


class Config(Platform):
    config: _Settings | None = None


def read(kind: type[M], data: bytes, what: str) -> M:
    try:
        return kind.model_validate_json(data)
    except pydantic.ValidationError as error:
        problem: Any = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise InvalidRequest(f"the image's {what} is malformed: {place} {problem['msg']}") from None


def for_this_machine(manifests: list[Descriptor]) -> Descriptor:
    fitting = [m for m in manifests if str(m.platform or HERE) == str(HERE)]
    if not fitting:
        offered = ", ".join(sorted({str(m.platform) for m in manifests})) or "nothing"
        raise InvalidRequest(f"the image is for {offered}, and this machine is {HERE}")
    # The lowest variant runs on every processor.
    return min(fitting, key=lambda m: (not m.platform, (m.platform and m.platform.variant) or ""))


def draft_from(data: bytes, name: str, version: str) -> Template:
    config = read(Config, data, "config")
    if str(config) != str(HERE):
        raise InvalidRequest(f"the image is for {config}, and this machine is {HERE}")
    settings = config.config or _Settings()
    env = SCRATCH.env | {
        k: v for k, _, v in (pair.partition("=") for pair in settings.Env or ()) if k
    }
    user, workdir = settings.User or "root", posixpath.join("/", settings.WorkingDir or "")
    check_env(env)
    check_text("the image's USER", user, 255)
    check_text("the image's WORKDIR", workdir, MAX_PATH_BYTES)
    return dataclasses.replace(
        SCRATCH,
        name=name,
        version=version,
        user=user,
        workdir=workdir,
        env=env,
        config=settings.image_config(),
    )
