"""Printing. What comes from a sandbox or a user must not be able to command the terminal."""

from __future__ import annotations

import codecs
import json
import re
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TextIO

from sandlot.model import codec
from sandlot.model.errors import SandlotError

_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
# Colours, cursor moves and erasing pass. Clipboard writes, titles and queries do not.
_DRAWING = re.compile(rf"(\x1b\[[0-9;:]*[mABCDGJK]|\x1b\[\?25[hl]|[\r\b\a])|{_CONTROLS}")
_UNFINISHED = re.compile(r"\x1b(\[[0-9;:?]{0,64})?\Z")


def _visible(match: re.Match[str]) -> str:
    return repr(match[0])[1:-1]


def plain(text: object) -> str:
    """On one line."""
    return re.sub(rf"{_CONTROLS}|[\t\n]", _visible, str(text))


def note(message: str, hint: str | None = None) -> None:
    lines = f"sandlot: {message}" + (f"\n  hint: {hint}" if hint else "")
    print(re.sub(_CONTROLS, _visible, lines), file=sys.stderr, flush=True)


def each(items: Sequence[str], act: Callable[[str], object]) -> int:
    """Goes on after a failure, and returns the exit code."""
    code = 0
    for item in items:
        try:
            act(item)
        except SandlotError as error:
            note(error.message, error.hint)
            code = 1
    return code


def clock(moment: datetime | None) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S") if moment else "never"


def progress(message: str) -> None:
    if sys.stderr.isatty():
        print(plain(message), file=sys.stderr, flush=True)


def as_json(value: object) -> None:
    print(json.dumps(codec.dump(value), indent=2))


def table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


class Relay:
    """Passes on a command's output: byte for byte to a file or pipe, and tamed to a terminal."""

    def __init__(self, target: TextIO) -> None:
        self._target = target.buffer
        self._tame = target.isatty()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def write(self, data: bytes) -> None:
        if self._tame:
            text = self._held + self._decoder.decode(data)
            unfinished = _UNFINISHED.search(text)
            self._held = unfinished[0] if unfinished else ""
            text = text.removesuffix(self._held)
            data = _DRAWING.sub(lambda match: match[1] or _visible(match), text).encode()
        self._target.write(data)
        self._target.flush()
