"""A container's writable disk: ext4 on a loop device.

Without root there are no loop devices, and it is a tmpfs of that size.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from sandlot.archive import sparse
from sandlot.archive.sparse import Extent
from sandlot.model.protocols.runtime import Allocation
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.runtimes import ext4, wall
from sandlot.system import linux, loop_devices
from sandlot.system.file_copy import copy_range

IMAGE = "disk.ext4"  # in the allocation's folder


def mount_image(allocation: Allocation, target: Path) -> None:
    """It is idmapped, so that a copy fits any range of ids. The device goes with the last mount."""
    target.mkdir(parents=True)
    with (
        (allocation.folder / IMAGE).open("r+b", 0) as file,
        loop_devices.attach(file.fileno()) as device,
    ):
        linux.mount(device, str(target), "ext4", options=ext4.MOUNT_OPTIONS)
    tree = linux.open_tree(target)
    try:
        wall.map_ids(tree, allocation)
        linux.move_mount(tree, str(target))
    finally:
        os.close(tree)


def mount_in_memory(size_mib: int, target: Path) -> int:
    """Returns a descriptor, by which to measure it."""
    target.mkdir(parents=True)
    sizes = f"size={size_mib}m,nr_inodes={size_mib * MIB // ext4.BYTES_PER_INODE}"
    linux.mount("tmpfs", str(target), "tmpfs", options=f"{sizes},mode=755")
    return os.open(target, os.O_PATH)


def mount_overlay(template: str, disk: Path, root_id: int) -> None:
    """As guest/init/rootfs.c did at the boot, for a restore."""
    layers = f"lowerdir={template},upperdir={disk}/upper,workdir={disk}/work"
    with linux.as_user(root_id):  # the disk has no id for the host's root
        shutil.rmtree(disk / "work/work")  # where `volatile` has marked it as not to be trusted
        linux.mount(
            "overlay", str(disk / "root"), "overlay", options=f"{layers},userxattr,volatile,xino=on"
        )


def save(folder: Path, mounted: str, target: Path) -> tuple[int, list[Extent]]:
    """Writes the image's data without its holes, while nothing changes it. Returns its size and extents."""
    mount = os.open(mounted, os.O_RDONLY)
    try:
        linux.syncfs(mount)
    finally:
        os.close(mount)
    with (folder / IMAGE).open("rb", 0) as image, target.open("xb", 0) as packed:
        extents, at = sparse.extents_of(image.fileno(), status := os.fstat(image.fileno())), 0
        for start, end in extents:
            copy_range(image.fileno(), start, packed.fileno(), at, end - start)
            at += end - start
    return status.st_size, extents


def restore(folder: Path, size: int, extents: Sequence[Extent], source: Path) -> None:
    with source.open("rb", 0) as packed, (folder / IMAGE).open("xb", 0) as image:
        image.truncate(size)
        at = 0
        for start, end in extents:
            copy_range(packed.fileno(), at, image.fileno(), start, end - start)
            at += end - start
