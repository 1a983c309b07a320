"""Describes a command: its spec, its output, and how it ended."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal

from sandlot.model.checks import (
    MAX_PATH_BYTES,
    Strict,
    check_env,
    check_int,
    check_seconds,
    check_text,
)
from sandlot.model.errors import InvalidRequest, TooLarge
from sandlot.model.sandboxes.files import ArtifactInfo, CollectError

MAX_ARGUMENT_BYTES = 128 * 1024 - 1  # the kernel's limit for one argument
MAX_COMMAND_BYTES = 2 << 20  # and for all of them, with the environment
UNLIMITED = 1 << 62  # bytes of output
MAX_COLLECT_PATTERNS = 256


class Status(StrEnum):
    RUNNING = "running"
    EXITED = "exited"
    TIMED_OUT = "timed_out"
    KILLED = "killed"
    OUT_OF_MEMORY = "out_of_memory"
    SANDBOX_ENDED = "sandbox_ended"


class Stream(StrEnum):
    STDOUT = "stdout"
    STDERR = "stderr"


@dataclass(frozen=True)
class Pty(Strict):
    """The size of a command's terminal."""

    rows: int = 24
    cols: int = 80

    def __post_init__(self) -> None:
        check_int("rows", self.rows, 1, 10_000)
        check_int("cols", self.cols, 1, 10_000)


@dataclass(frozen=True)
class CommandSpec(Strict):
    cmd: str | list[str]
    cwd: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    user: str | None = None
    timeout: float | None = None
    cpu_time: float | None = None
    login: bool = False
    collect: list[str] = field(default_factory=list)
    collect_on: Literal["always", "success"] = "always"
    stdin: bool = False
    pty: Pty | None = None

    def __post_init__(self) -> None:
        self._check_cmd()
        if self.cwd is not None:
            check_text("cwd", self.cwd, MAX_PATH_BYTES)
        if self.user is not None:
            check_text("user", self.user, 255)
        check_env(self.env)
        check_seconds("timeout", self.timeout)
        check_seconds("cpu_time", self.cpu_time)
        if len(self.collect) > MAX_COLLECT_PATTERNS:
            raise TooLarge(f"collect takes at most {MAX_COLLECT_PATTERNS} patterns")
        for pattern in self.collect:
            check_text("a pattern in collect", pattern, MAX_PATH_BYTES)
        if self.collect_on not in ("always", "success"):
            raise InvalidRequest(
                f"collect_on must be 'always' or 'success', not {self.collect_on!r}"
            )

    def _check_cmd(self) -> None:
        if isinstance(self.cmd, str):
            check_text("cmd", self.cmd, MAX_ARGUMENT_BYTES, empty=True)
            return
        if not self.cmd or not self.cmd[0]:
            raise InvalidRequest("cmd must name a program")
        sizes = (check_text("an item of cmd", a, MAX_ARGUMENT_BYTES, empty=True) for a in self.cmd)
        if sum(sizes) + 8 * len(self.cmd) > MAX_COMMAND_BYTES:
            raise TooLarge(f"cmd is longer than {MAX_COMMAND_BYTES} bytes")


@dataclass(frozen=True)
class CommandInfo:
    """A command, and its outcome once it has ended.

    After a signal, `exit_code` is 128 plus the signal's number, as in a shell. `output_bytes`
    counts all that the command wrote. With `truncated`, the stored log lacks the middle of that.
    """

    id: str
    sandbox_id: str
    cmd: str | list[str]
    status: Status
    exit_code: int | None
    signal: int | None
    message: str | None
    truncated: bool
    output_bytes: int
    started_at: datetime
    duration: float | None
    artifacts: list[ArtifactInfo]
    collect_errors: list[CollectError]
    pid: int | None = None  # inside the sandbox; unknown if the start waited for the exit
    output_open: bool = False  # it has exited, but processes that it left may still write
    pty: bool = False
    generation: int = 0  # a rollback restores a running command under its id, with a higher number


def lost_artifacts(errors: Sequence[CollectError]) -> list[CollectError]:
    """Leaves out the patterns that merely matched nothing."""
    return [error for error in errors if error.message != "nothing matches"]


@dataclass(frozen=True)
class Chunk:
    """A piece of output. `seq` counts the bytes of both streams up to the end of this chunk.

    A chunk with `skipped` has no data, and stands for that many bytes that the log has dropped.
    """

    seq: int
    stream: Stream
    data: bytes
    skipped: int = 0
    stored_at: float | None = field(default=None, compare=False, repr=False)  # in the server only

    @classmethod
    def gap(cls, start: int, stop: int) -> Chunk:
        return cls(stop, Stream.STDOUT, b"", stop - start)


def gap_note(skipped: int) -> bytes:
    return b"\n[... %d bytes of output left out ...]\n" % skipped


def join_streams(chunks: Sequence[Chunk]) -> tuple[bytes, bytes]:
    """Returns stdout and stderr. A gap is noted in each stream that spans it, or else in stdout."""
    spans: dict[Stream, range] = {}
    for chunk in chunks:
        if chunk.data:
            first = spans[chunk.stream].start if chunk.stream in spans else chunk.seq
            spans[chunk.stream] = range(first, chunk.seq)
    pieces: dict[Stream, list[bytes]] = {stream: [] for stream in Stream}
    for chunk in chunks:
        pieces[chunk.stream].append(chunk.data)
        if chunk.skipped:
            around = [stream for stream, span in spans.items() if chunk.seq in span]
            for stream in around or [Stream.STDOUT]:
                pieces[stream].append(gap_note(chunk.skipped))
    return b"".join(pieces[Stream.STDOUT]), b"".join(pieces[Stream.STDERR])


# Output travels from init, and is stored, as records: this header, then the data. Format 1.
_RECORD = struct.Struct("<BI")
_STREAMS = (Stream.STDOUT, Stream.STDERR)


def split_records(records: bytes, start: int) -> Iterator[Chunk]:
    """Raises ValueError for anything but whole records."""
    at, seq = 0, start
    while at < len(records):
        if len(records) - at < _RECORD.size:
            raise ValueError("a cut record header")
        stream, size = _RECORD.unpack_from(records, at)
        at += _RECORD.size + size
        if stream >= len(_STREAMS) or not size or at > len(records):
            raise ValueError("a malformed record")
        seq += size
        yield Chunk(seq, _STREAMS[stream], records[at - size : at])
