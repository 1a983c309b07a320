"""Makes a sandbox's empty disk: ext4 in a sparse file, so that a kernel enforces its size."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import IO

from sandlot.archive import sparse
from sandlot.model.errors import HostNotReady
from sandlot.model.sandboxes.sandbox import MIB

_BLOCK_BYTES, BYTES_PER_INODE = 4096, 8192
_OVERHEAD_BLOCKS = 1024 + 0x248  # where the superblock counts the blocks that hold no file
# No journal and no spare superblocks, since the file is never opened again after a crash.
_FORMAT = (
    *("-q", "-b", str(_BLOCK_BYTES), "-m", "0", "-I", "256"),
    *("-O", "^has_journal,^resize_inode,sparse_super2"),
    *("-E", "lazy_itable_init,nodiscard,num_backup_sb=0"),
)
# `discard` gives deleted files' room back to the host.
MOUNT_OPTIONS = "discard,nobarrier,noinit_itable"


def find_mkfs() -> str:
    if not (path := shutil.which("mkfs.ext4", path=f"/usr/sbin:/sbin:{os.defpath}")):
        raise HostNotReady("the program mkfs.ext4 is missing", "install the package e2fsprogs")
    return path


def _format(file: IO[bytes], size: int, inodes: int) -> int:
    """Returns the bytes that ext4 takes for itself."""
    file.truncate(0)
    file.truncate(size)
    # The keeper reaps every child, so the exit code may be lost.
    argv = [find_mkfs(), *_FORMAT, "-N", str(inodes), file.name]
    said = subprocess.run(argv, capture_output=True, text=True, check=False).stderr
    if not (blocks := int.from_bytes(os.pread(file.fileno(), 4, _OVERHEAD_BLOCKS), "little")):
        raise HostNotReady(f"mkfs.ext4 failed: {said.strip()}")
    return blocks * _BLOCK_BYTES


@functools.lru_cache(16)
def _empty_image(size_mib: int) -> tuple[int, list[tuple[int, bytes]]]:
    """The size of an image that has this much room, and its few pieces that are not holes."""
    room = size_mib * MIB
    with tempfile.NamedTemporaryFile() as file:
        size = room + _format(file, room, inodes := room // BYTES_PER_INODE)
        _format(file, size, inodes)
        extents = sparse.extents_of(file.fileno(), os.fstat(file.fileno()))
        return size, [(at, os.pread(file.fileno(), end - at, at)) for at, end in extents]


def create(path: Path, size_mib: int) -> int:
    """Returns the size of the file."""
    size, pieces = _empty_image(size_mib)
    with path.open("xb", buffering=0) as file:
        file.truncate(size)
        for offset, piece in pieces:
            os.pwrite(file.fileno(), piece, offset)
    return size
