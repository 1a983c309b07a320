"""Encodes and decodes init's protocol, which guest/init/wire.h describes. Replies are untrusted."""

from __future__ import annotations

import enum
import struct
from collections.abc import Sequence

from sandlot.model.errors import Unavailable

PROTOCOL_VERSION = 1
CHUNK_BYTES = 1 << 20
MAX_FRAME_BYTES = 4 << 20
UNSET = (1 << 64) - 1
LENGTH = struct.Struct("<I")
_NUMBER = struct.Struct("<Q")
_MAX_TEXT_BYTES = 4096
_MAX_ERRNO = 4095


class Op(enum.IntEnum):
    HELLO = 0
    CLAIM = 1
    STATUS = 2
    KILL_LARGEST = 3
    PROBE_PORT = 4
    SERVE_SUDO = 5
    SPAWN = 6
    READ_OUTPUT = 7
    WRITE_STDIN = 8
    RESIZE = 9
    SIGNAL = 10
    RELEASE = 11
    ACT_AS = 12
    STAT = 13
    LIST = 14
    READ_FILE = 15
    PUT_FILE = 16
    WRITE_PART = 17
    COMMIT_FILE = 18
    MKDIR = 19
    MOVE = 20
    REMOVE = 21
    LINK = 22
    SET_ATTRIBUTES = 23
    WATCH = 24
    READ_WATCH = 25
    UNWATCH = 26
    SET_STOPPED = 27
    EXPORT_LAYER = 28
    IMPORT_LAYER = 29
    DIAL = 30
    KILL_WRITERS = 31
    MOUNT_VOLUME = 32
    OVERRIDE_MODES = 33
    INSPECT = 34
    ADOPT = 35
    LOOK_UP = 36
    POLL_WATCH = 37
    LIST_LAYER = 38
    RETIRE = 39
    SAVE_DISK = 44
    PREPARE_CHECKPOINT = 45
    FIND_DATA = 48
    REPORT_CPU = 49


class Cause(enum.IntEnum):
    """The limit for which a command and its descendants were killed."""

    NONE = 0
    CPU_TIME = 1
    WALL_TIME = 2


class BadReply(Unavailable):
    def __init__(self, what: str, hint: str | None = None) -> None:
        super().__init__(f"the sandbox answered with nonsense: {what}", hint)


Field = int | str | bytes | Sequence[str] | None


def request(op: Op, *fields: Field) -> bytes:
    """Encodes a request. None stands for an unset number."""
    parts: list[bytes] = []
    for field in (op, *fields):
        _encode(field, parts)
    return b"".join([LENGTH.pack(sum(map(len, parts))), *parts])


def request_with_data(op: Op, *fields: Field, data: Sequence[memoryview]) -> bytes:
    """Like `request`, with a last field that is given in pieces and copied only once."""
    head, size = request(op, *fields)[LENGTH.size :], sum(map(len, data))
    total = len(head) + LENGTH.size + size
    return b"".join([LENGTH.pack(total), head, LENGTH.pack(size), *data])


def framed(op: Op, encoded_fields: bytes) -> bytes:
    return LENGTH.pack(_NUMBER.size + len(encoded_fields)) + _NUMBER.pack(op) + encoded_fields


def _encode(field: Field, parts: list[bytes]) -> None:
    if field is None or isinstance(field, int):
        parts.append(_NUMBER.pack(UNSET if field is None else field))
    elif isinstance(field, str):
        _encode(field.encode(errors="surrogateescape") + b"\0", parts)
    elif isinstance(field, bytes):
        parts += LENGTH.pack(len(field)), field
    else:
        _encode(len(field), parts)
        for item in field:
            _encode(item, parts)


class Reply:
    """`error` is an errno or 0, and `step` names what failed where the errno leaves a doubt."""

    def __init__(self, body: bytes) -> None:
        self._body, self._at = body, 0
        self.error = self.number(most=_MAX_ERRNO)
        self.step = self.text() if self.error else ""

    @property
    def exhausted(self) -> bool:
        return self._at == len(self._body)

    def _take(self, size: int) -> bytes:
        if size > len(self._body) - self._at:
            raise BadReply("a reply that ends too early")
        self._at += size
        return self._body[self._at - size : self._at]

    def rest(self) -> bytes:
        return self._take(len(self._body) - self._at)

    def number(self, most: int = UNSET) -> int:
        number: int = _NUMBER.unpack(self._take(_NUMBER.size))[0]
        if number > most:
            raise BadReply("a number out of range")
        return number

    def data(self, most: int = MAX_FRAME_BYTES) -> bytes:
        size: int = LENGTH.unpack(self._take(LENGTH.size))[0]
        if size > most:
            raise BadReply("more data than was asked for")
        return self._take(size)

    def text(self) -> str:
        text, nul, rest = self.data(most=_MAX_TEXT_BYTES).partition(b"\0")
        if not nul or rest:
            raise BadReply("malformed text")
        return text.decode("utf-8", "surrogateescape")
