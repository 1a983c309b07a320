"""Folders that are made once and appear whole, also in a cache that several homes share."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import fcntl
import os
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

Progress = Callable[[str], None]


def remove_tree(folder: Path) -> None:
    """Also removes what a mode forbids its owner to write."""
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                path.chmod(0o700)
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder)


async def ensure(entry: Path, make: Callable[[Path], Awaitable[None]], progress: Progress) -> Path:
    """`make` fills a scratch folder beside `entry`. What it leaves in `result` there is kept."""
    if entry.exists():
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    # A name of its own, since the helpers of a run that was killed may still be writing to theirs.
    scratch = entry.with_name(f"{entry.name}.partial-{os.urandom(4).hex()}")
    with open(entry.with_name(entry.name + ".lock"), "w") as lock:
        if not _try_lock(lock.fileno()):
            progress(f"Waiting for another Sandlot that is making {entry.name}")
            while not _try_lock(lock.fileno()):
                await asyncio.sleep(0.2)
        if entry.exists():
            return entry
        try:
            await asyncio.to_thread(_clear_scratch, entry)
            (scratch / "result").mkdir(parents=True)
            await make(scratch)
            await asyncio.to_thread(_sync, scratch)
            (scratch / "result").rename(entry)
            await asyncio.to_thread(sync_path, entry.parent)
        finally:
            await asyncio.to_thread(_clear_scratch, entry)
    return entry


def _clear_scratch(entry: Path) -> None:
    for folder in entry.parent.glob(f"{entry.name}.partial-*"):
        with contextlib.suppress(OSError):
            remove_tree(folder)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def sync_path(path: Path) -> None:
    """A file's content, or a folder's entries."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync(folder: Path) -> None:
    """Without this, a power cut could leave an entry of empty files that looks complete."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        ctypes.CDLL(None).syncfs(descriptor)
    finally:
        os.close(descriptor)
