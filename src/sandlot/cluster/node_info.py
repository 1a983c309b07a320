"""The values with which a node describes itself to servers, and the errors that only a node raises."""

from __future__ import annotations

import platform
import re
from dataclasses import dataclass
from pathlib import Path

from sandlot.model.errors import NoCapacity, SandboxEnded
from sandlot.model.status import ServerStatus
from sandlot.node.checkpoints.store import Manifest


@dataclass(frozen=True)
class Processor:
    architecture: str
    features: list[str]

    @staticmethod
    def here() -> Processor:
        listed = re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)
        return Processor(platform.machine(), sorted(listed[1].split()) if listed else [])

    def needed_for(self, saved: Manifest) -> Processor:
        """A disk without memory needs only the architecture."""
        return self if saved.pinned_files else Processor(self.architecture, [])

    def can_restore_from(self, other: Processor) -> bool:
        """Saved memory runs only on a processor with every feature of the one that saved it."""
        return self.architecture == other.architecture and set(self.features) >= set(other.features)


@dataclass(frozen=True)
class NodeProfile:
    id: str
    cpus: int
    memory_mib: int
    processor: Processor
    shares_volumes: bool
    runtimes: dict[str, int]  # those that it can run, each with the GPUs that it can give


@dataclass(frozen=True)
class NodeReport:
    status: ServerStatus
    draining: bool
    cached: list[str]  # the templates' versions and the checkpoints that starts have used there


class NotHere(SandboxEnded):
    code = "not_on_this_node"


class Draining(NoCapacity):
    code = "node_draining"
