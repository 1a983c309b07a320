"""Copies a range of one file to another."""

from __future__ import annotations

import errno
import os


def copy_range(source: int, start: int, target: int, to: int, size: int) -> None:
    """In the kernel, which shares the blocks where the file system can."""
    while size:
        if not (copied := os.copy_file_range(source, target, size, start, to)):
            raise OSError(errno.EIO, "a saved file ends too soon")
        start, to, size = start + copied, to + copied, size - copied
