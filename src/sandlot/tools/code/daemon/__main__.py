"""Returns once a daemon listens. With --warm, a Python kernel is ready by then as well."""

from __future__ import annotations

import fcntl
import importlib.util
import os
import sys
import time

from . import ADDRESS, FOLDER, NO_JUPYTER


def _another_listens() -> bool:
    """If not, this process has the lock, and passes it on to its child."""
    lock = os.open(f"{FOLDER}/lock", os.O_CREAT | os.O_WRONLY, 0o600)
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)  # in which the other has removed the address of a dead one
            if os.path.exists(ADDRESS):
                return True
        else:
            if os.path.exists(ADDRESS):
                os.remove(ADDRESS)
            return False


def main() -> int:
    if not importlib.util.find_spec("jupyter_client"):
        return NO_JUPYTER
    os.makedirs(FOLDER, exist_ok=True)
    if _another_listens():
        return 0
    ready, announce = os.pipe()
    if os.fork():
        os.close(announce)
        return 0 if os.read(ready, 1) else 1

    def detach() -> None:
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nothing, stream)
        os.write(announce, b"!")

    import asyncio

    from .serving import Daemon

    os.setsid()
    os.chdir("/")
    asyncio.run(Daemon().run("--warm" in sys.argv, detach))
    return 0


if __name__ == "__main__":
    sys.exit(main())
