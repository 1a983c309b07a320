"""Stays with a command to its end, as if it ran on this machine."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterable
from pathlib import Path

from sandlot.archive.folder import make_way
from sandlot.cli import show
from sandlot.client.local_files import local_errors
from sandlot.client.sync.artifact import Artifact
from sandlot.client.sync.command import STDIN_PIECE_BYTES, Command
from sandlot.client.sync.sandbox import Sandbox
from sandlot.model.command import CommandInfo, Status, Stream
from sandlot.model.errors import SandlotError

_TIMED_OUT, _OWN_FAILURE, _KILLED, _BROKEN_PIPE = 124, 125, 137, 141


def pass_stdin(command: Command) -> None:
    def work() -> None:
        with contextlib.suppress(SandlotError):  # the command need not read it all
            with contextlib.suppress(OSError):
                # A job in the background would be stopped for reading its terminal.
                if os.name == "nt" or not os.isatty(0) or os.tcgetpgrp(0) == os.getpgrp():
                    while data := os.read(0, STDIN_PIECE_BYTES):
                        command.write(data)
            command.close_stdin()

    threading.Thread(target=work, daemon=True).start()


def relay_output(command: Command, *, follow: bool = True, interrupts_it: bool = False) -> None:
    """With `interrupts_it`, the first Ctrl-C goes to the command."""
    relays = {Stream.STDOUT: show.Relay(sys.stdout), Stream.STDERR: show.Relay(sys.stderr)}
    after = 0
    while True:
        try:
            for chunk in command.output(after, follow=follow):
                after = chunk.seq
                relays[chunk.stream].write(chunk.data)
            return
        except KeyboardInterrupt:
            if not interrupts_it:
                raise
            interrupts_it = False
            command.kill(signal.SIGINT)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python complains as it exits
            sys.exit(_BROKEN_PIPE)


def exit_code(info: CommandInfo) -> int:
    if info.message:
        show.note(info.message)
    if info.truncated:
        show.note(
            f"the output was cut after {info.output_bytes} bytes",
            "the server's output_limit_mib sets that",
        )
    if info.status == Status.TIMED_OUT:
        return _TIMED_OUT
    if info.exit_code is None:
        return _KILLED if info.status == Status.OUT_OF_MEMORY else _OWN_FAILURE
    return info.exit_code


def download(artifacts: Iterable[Artifact], out: Path) -> None:
    for artifact in artifacts:
        with local_errors():
            out.mkdir(parents=True, exist_ok=True)
            path = make_way(out, artifact.name)
        show.progress(f"Collected {artifact.download(path)}")


def attend(sandbox: Sandbox, command: Command, out: Path) -> int:
    """Returns the code to exit with."""
    pass_stdin(command)
    try:
        relay_output(command, interrupts_it=True)
    except (KeyboardInterrupt, SystemExit):
        command.kill()
        raise
    info = command.info()
    for error in info.collect_errors:
        show.note(f"not collected: {show.plain(error.path)}: {show.plain(error.message)}")
    if info.artifacts:
        download(
            (artifact for artifact in sandbox.artifacts() if artifact.command_id == info.id), out
        )
    return exit_code(info)
