"""Tells the three forms apart, and works out the new files. Pure: bytes in, bytes out."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from sandlot.model.edit import MAX_FILES, EditConflict, UnknownEditForm
from sandlot.model.errors import FileNotFound, InvalidRequest, TooLarge
from sandlot.tools.edit import blocks, lazy, markers, patching, report, unified
from sandlot.tools.edit.document import NEW, Document, Splice
from sandlot.tools.edit.hunks import Hunk
from sandlot.tools.edit.plan import Form, tidy
from sandlot.tools.edit.unified import Patch

_MOST_WARNINGS = 20


@dataclass(frozen=True)
class Change:
    """Without `old` the file is made, and without `new` removed. `content` is None if it stays."""

    old: str | None
    new: str | None
    content: bytes | None
    executable: bool | None


@dataclass
class Merged:
    changes: list[Change] = field(default_factory=list)
    diff: str = ""
    warnings: list[str] = field(default_factory=list)


@dataclass
class _Task:
    patch: Patch
    blocks: list[Hunk] = field(default_factory=list)
    lazy: list[str] = field(default_factory=list)


class Update:
    def __init__(self, text: str, path: str | None) -> None:
        crlf = "\r\n" in text
        self._line_end = "\r\n" if crlf else "\n"
        text = text.removeprefix("\ufeff")
        lines = (text.replace("\r\n", "\n") if crlf else text).removesuffix("\n").split("\n")
        self.form = _form(text, lines)
        if self.form == "blocks":
            self._tasks = _of_blocks(blocks.parse(lines), path)
        elif self.form == "diff":
            self._tasks = _of_diff(unified.parse(lines), path)
        elif path:
            self._tasks = [_Task(Patch(tidy(path), tidy(path)), lazy=_unfenced(lines))]
        else:
            raise InvalidRequest("a lazy edit does not name its file", "give path")
        names = (name for task in self._tasks for name in (task.patch.old, task.patch.new) if name)
        self.paths = list(dict.fromkeys(names))
        if len(self.paths) > MAX_FILES:
            raise TooLarge(f"the update names {len(self.paths)} files; the limit is {MAX_FILES}")

    def merge(self, files: Mapping[str, bytes | None]) -> Merged:
        """`files` has each of `paths`, with None for one that does not exist."""
        merged = Merged()
        for task in self._tasks:
            self._merge_one(task, files, merged)
        if not merged.changes:
            raise EditConflict(
                f"the update changes nothing in {', '.join(self.paths[:5])}",
                "it may have been applied already",
            )
        del merged.warnings[_MOST_WARNINGS:]
        return merged

    def _merge_one(self, task: _Task, files: Mapping[str, bytes | None], merged: Merged) -> None:
        patch = task.patch
        assert patch.old and patch.new
        data, parts = files[patch.old], [*task.blocks[:1], *patch.hunks]
        makes = patch.created or (parts and not any(line for part in parts for line in part.old))
        if data is None and not makes:
            raise FileNotFound(f"No such file or directory: {patch.old!r}")
        if (patch.created and data) or (patch.new != patch.old and files[patch.new] is not None):
            raise EditConflict(f"the diff makes {patch.new}, which exists already")
        content, body = data or b"", ""
        if parts or task.lazy or patch.deleted or patch.copied:
            with contextlib.suppress(*() if parts or task.lazy else (InvalidRequest,)):
                document = Document(patch.old, content, self._line_end)
                _change(document, task)
                if patch.copied:
                    document.before, document.origins = [], [NEW] * len(document.lines)
                content, body = document.encode(), report.body(document)
                merged.warnings += dict.fromkeys(document.warnings)
        old = None if data is None or patch.copied else patch.old
        new = None if patch.deleted else patch.new
        if body or old != new or patch.executable is not None:
            written = content if new and (body or not old) else None
            merged.changes.append(Change(old, new, written, patch.executable))
            merged.diff += report.header(old, new, patch.executable, bool(body)) + body


def _change(document: Document, task: _Task) -> None:
    if task.lazy:
        lazy.apply(document, task.lazy)
    elif task.blocks:
        blocks.apply(document, task.blocks)
    elif task.patch.hunks:
        patching.apply(document, task.patch.hunks)
    if task.patch.deleted:
        if task.patch.hunks and any(map(str.strip, document.lines)):
            raise EditConflict(f"the diff deletes {document.path}, which has lines that it lacks")
        document.splice([Splice(0, len(document.lines), [])])
    lines = zip(document.lines, document.origins, strict=True)
    if document.guessed and any(origin == NEW and not line.isascii() for line, origin in lines):
        document.warn(f"it is not UTF-8 and names no encoding, so {document.encoding} was assumed")


def _form(text: str, lines: list[str]) -> Form:
    """A diff marks every line that it quotes, so whichever sign comes first is the update's own."""
    if "SEARCH" in text and any(map(blocks.OPENING.fullmatch, lines)):
        return "blocks"
    for at, line in enumerate(lines):
        if line.startswith("*** Begin Patch"):
            break
        if unified.begins(lines, at):
            return "diff"
        if markers.is_marker(line):
            return "lazy"
    raise UnknownEditForm(
        "the update is not a unified diff, SEARCH/REPLACE blocks or a lazy edit",
        "a lazy edit needs a line such as '# ... existing code ...'; for a whole file use files.write",
    )


def _unfenced(lines: list[str]) -> list[str]:
    filled = [at for at, line in enumerate(lines) if line.strip()]
    fenced = re.fullmatch(r"```+\S*\s*\n```+\s*", f"{lines[filled[0]]}\n{lines[filled[-1]]}")
    return lines[filled[0] + 1 : filled[-1]] if fenced else lines


def _of_blocks(found: list[blocks.Block], path: str | None) -> list[_Task]:
    if path and len({tidy(block.path) for block in found if block.path}) > 1:
        raise InvalidRequest("the blocks name several files", "leave path out")
    tasks: dict[str, _Task] = {}
    for block in found:
        if not (name := tidy(path or block.path or "")):
            raise InvalidRequest(
                f"{block.hunk.name} does not name its file", "give path, or a line with it above"
            )
        tasks.setdefault(name, _Task(Patch(name, name))).blocks.append(block.hunk)
    return list(tasks.values())


def _of_diff(patches: list[Patch], path: str | None) -> list[_Task]:
    if path and len({name for patch in patches for name in (patch.old, patch.new)}) > 1:
        raise InvalidRequest("the diff names several files", "leave path out, or give cwd")
    tasks: dict[str, _Task] = {}
    for patch in patches:
        patch.old, patch.new = tidy(path or patch.old or ""), tidy(path or patch.new or "")
        if not (patch.old and patch.new) or (patch.created and patch.deleted):
            raise InvalidRequest("the diff does not name its file", "give path")
        names = [patch.new] if patch.copied else [patch.old, patch.new]
        if not (earlier := tasks.get(names[0]) or tasks.get(names[-1])):
            tasks |= dict.fromkeys(names, _Task(patch))
        elif all(p == Patch(patch.old, patch.old, hunks=p.hunks) for p in (patch, earlier.patch)):
            earlier.patch.hunks += patch.hunks
        else:
            raise InvalidRequest(f"the diff does two things to {patch.new}", "send two edits")
    return list({id(task): task for task in tasks.values()}.values())
