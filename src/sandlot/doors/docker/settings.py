"""The operator's settings for Docker's door."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class DockerSettings:
    internet: Sequence[str]  # the allow list of a container or a build with internet access
    runtime: str | None  # None leaves it to the template
    resources: Mapping[str, Any]  # sizes that replace a template's
    runtimes: Sequence[str]  # all that a client may name
    default_runtime: str
