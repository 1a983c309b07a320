"""What a server runs on, and which of the kernel's limits it has."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class ServerStatus:
    version: str
    runsc_version: str
    rootless: bool
    cgroup_version: int
    cgroup_controllers: list[str]
    running: int
    pool_ready: int
    pool_size: int
    warnings: list[str]
