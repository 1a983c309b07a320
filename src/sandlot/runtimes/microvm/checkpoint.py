"""A saved microVM: layers of its memory and disk, the state of its devices, and a file that lists them.

A layer never changes, so saves and the machines that come from them share it by hard links.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sandlot import cache
from sandlot.model import codec
from sandlot.model.errors import HostNotReady
from sandlot.model.sandboxes.sandbox import Resources
from sandlot.runtimes.microvm.accelerator import Accelerator
from sandlot.runtimes.microvm.images import BLANK_DISK
from sandlot.runtimes.microvm.memory import Extent

FORMAT = 1
DEVICES = "devices"
_LISTING = "microvm.json"


@dataclass(frozen=True)
class Saved:
    accelerator: Accelerator
    resources: Resources
    root_checksum: str
    memory: list[Extent]
    disk_layers: list[str]  # the oldest first

    def write(self, folder: Path) -> None:
        (folder / _LISTING).write_text(json.dumps({"format": FORMAT, **codec.dump(self)}))

    def link(self, folder: Path, target: Path) -> None:
        """So that the checkpoint may be deleted while a machine runs from it."""
        memory_layers = {extent.layer for extent in self.memory}
        for name in DEVICES, BLANK_DISK, *self.disk_layers, *memory_layers:
            cache.link_or_copy(str(folder / name), str(target / name))


def read(folder: Path) -> Saved:
    stored = json.loads((folder / _LISTING).read_bytes())
    if stored["format"] > FORMAT:
        raise HostNotReady("this was saved by a newer version of Sandlot", "upgrade Sandlot")
    return codec.load(Saved, stored | {"memory": [Extent(*each) for each in stored["memory"]]})


def save_disk(top: Path, folder: Path, layers: Sequence[str], target: Path) -> list[str]:
    """The top layer is copied, since QEMU can still write to it. `folder` has the others."""
    for layer in BLANK_DISK, *layers:
        os.link(folder / layer, target / layer)
    name = f"disk-{os.urandom(8).hex()}"
    shutil.copyfile(top, target / name)
    return [*layers, name]
