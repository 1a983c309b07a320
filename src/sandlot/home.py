"""Names the files in a server's home, and keeps the state by which clients find the server."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sandlot import home_paths
from sandlot.model import codec

ALREADY_RUNNING = 75  # a server's exit code if another runs in its home
PAUSE_AND_STOP = 10  # SIGUSR1, which Windows' `signal` lacks


def cache_folder() -> Path:
    return Path(home_paths.folder("SANDLOT_CACHE", "XDG_CACHE_HOME", "~/.cache"))


def read_or_create_secret(path: Path, make: Callable[[], bytes]) -> bytes:
    """Returns the file's content. A missing file is first written, privately and durably."""
    if not path.exists():
        partial = path.with_suffix(".partial")
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(make())
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    return path.read_bytes()


@dataclass(frozen=True)
class ServerState:
    """The state that a server last published. `url` is set only while it serves."""

    pid: int
    port: int | None = None
    url: str | None = None
    progress: str | None = None
    warnings: list[str] = field(default_factory=list)
    error: dict[str, Any] | None = None
    left_running: list[str] = field(default_factory=list)  # sandboxes that the stop failed to pause


class Home:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or Path(home_paths.home_folder())
        self.config = self.folder / "config.toml"
        self.key = self.folder / home_paths.OWNER_KEY
        self.master_key = self.folder / "master.key"
        self.local_authority = self.folder / "localhost-authority.pem"
        self.local_certificate = self.folder / "localhost.crt"
        self.local_bundle = self.folder / "localhost-bundle.crt"
        self.public_key = self.folder / "evidence.pub"
        self.lock = self.folder / home_paths.LOCK
        self.docker_socket = self.folder / "docker.sock"
        self.log = self.folder / "server.log"
        self.node = self.folder / "node"
        self.head = self.folder / "head"  # the state of Ray's head, if that runs here
        self.member = self.folder / "member"  # the home of this machine as a node of a cluster
        self._state = self.folder / home_paths.STATE

    def server_pid(self) -> int | None:
        return home_paths.server_pid(self.folder)

    def read_state(self) -> ServerState | None:
        try:
            return codec.load(ServerState, json.loads(self._state.read_bytes()))
        except (OSError, ValueError):
            return None

    def write_state(self, state: ServerState) -> None:
        partial = self._state.with_suffix(".partial")
        partial.write_text(json.dumps(codec.dump(state)))
        partial.replace(self._state)

    def running_server(self) -> ServerState | None:
        """A server that is still starting counts as running."""
        pid, state = self.server_pid(), self.read_state()
        return state if state and state.pid == pid else None
