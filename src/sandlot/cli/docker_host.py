"""Finds a Unix socket for Docker's clients: the local server's own, or a relay's to a remote one."""

from __future__ import annotations

import hashlib
import os
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path

from sandlot.client.endpoint import Endpoint
from sandlot.client.sync.client import Client
from sandlot.home import Home
from sandlot.model.errors import HostNotReady

_MAX_PATH_BYTES = 103  # of a socket, on macOS
_START_SECONDS = 60


def _short_path(*identity: object) -> Path:
    """A place for a socket, in a folder that is this user's alone."""
    if not hasattr(os, "getuid"):
        raise HostNotReady("Docker's clients need a Unix socket", "run them in WSL 2")
    folder = Path(os.environ.get("XDG_RUNTIME_DIR") or "/tmp", f"sandlot-docker-{os.getuid()}")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
    except OSError as error:
        raise HostNotReady(f"{folder} cannot be made: {error.strerror}") from None
    if found.st_uid != os.getuid() or found.st_mode != stat.S_IFDIR | 0o700:
        raise HostNotReady(f"{folder} is not a folder of yours alone", "delete it")
    return folder / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:20]}.sock"


def _answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def _own_socket(home: Home) -> Path:
    if not home.docker_socket.exists():
        raise HostNotReady("the running server is from before Docker's door", "sandlot server stop")
    if len(os.fsencode(home.docker_socket)) <= _MAX_PATH_BYTES:
        return home.docker_socket
    if not (link := _short_path(home.folder)).is_symlink():
        link.symlink_to(home.docker_socket)
    return link


def _start_relay(endpoint: Endpoint, path: Path) -> None:
    with Client(endpoint.url, endpoint.api_key) as client:
        client.status()  # so that a wrong URL or key shows now
    relay = subprocess.Popen(
        [sys.executable, "-P", "-m", "sandlot.client.docker_relay", path],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={**os.environ, "SANDLOT_URL": endpoint.url, "SANDLOT_API_KEY": endpoint.api_key},
        start_new_session=True,
    )
    give_up = time.monotonic() + _START_SECONDS
    while not _answers(path):
        if relay.poll() is not None or time.monotonic() > give_up:
            raise HostNotReady(f"the relay for Docker's clients did not start on {path}")
        time.sleep(0.02)


def find(endpoint: Endpoint) -> Path:
    """The server's own socket acts as its owner, so any other key goes through a relay."""
    home = Home()
    state = home.running_server() if sys.platform == "linux" else None
    if state and Endpoint(state.url or "", home.key.read_text().strip()) == endpoint:
        return _own_socket(home)
    path = _short_path(endpoint.url, endpoint.api_key)
    import fcntl  # not on Windows, which is refused by now

    with path.with_name("lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _answers(path):
            _start_relay(endpoint, path)
    return path


def stop_relay(endpoint: Endpoint) -> None:
    _short_path(endpoint.url, endpoint.api_key).unlink(missing_ok=True)
