"""Turns a survey of a sandbox's disk into a list and a patch."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping, Sequence
from functools import partial

from sandlot.control.lot import Lot
from sandlot.control.surveys import NotKept
from sandlot.model.changes import MAX_CONTENT_BYTES, Changes, Difference, FileChange
from sandlot.model.files import printable
from sandlot.model.team import Caller
from sandlot.tools.confined.workers import Workers

_MODULE = "sandlot.tools.changes.confined"
_SECONDS = 120


def _why_omitted(difference: Difference) -> str | None:
    versions = [version for version in (difference.old, difference.new) if version]
    if ".git" in difference.path.lower().split("/"):
        return "it lies in .git"
    if any(version.size > MAX_CONTENT_BYTES for version in versions):
        return f"it has more than {MAX_CONTENT_BYTES} bytes"
    return (
        "its content was not read" if any(version.content is None for version in versions) else None
    )


class Differ:
    def __init__(self, lot: Lot, workers: Workers) -> None:
        self._lot, self._workers = lot, workers

    async def _ask(
        self, caller: Caller, function: str, value: object, blobs: Sequence[bytes]
    ) -> bytes:
        async with self._workers.lease(caller.project_id, _MODULE) as worker:
            _, answer = await worker.call(function, value, blobs, returns=bool, seconds=_SECONDS)
        return b"".join(answer)

    async def _unignored(
        self, caller: Caller, paths: Sequence[str], rules: Mapping[str, bytes]
    ) -> list[str]:
        paths = [path for path in paths if "/.git/" not in path]
        if not rules or not paths:
            return paths
        marks = await self._ask(caller, "ignored", [paths, list(rules)], list(rules.values()))
        return [path for path, ignored in zip(paths, marks, strict=False) if not ignored]

    async def changes(
        self,
        caller: Caller,
        sandbox_id: str,
        *,
        since: str | None = None,
        path: str | None = None,
        gitignore: bool = True,
    ) -> Changes:
        unignored = partial(self._unignored, caller)
        try:
            folder, survey = await self._lot.surveys.take(
                caller, sandbox_id, since, path, unignored if gitignore else None
            )
        except NotKept as error:
            return Changes(path or ".", [], "", unavailable=error.message)
        files, described, contents, patch = [], [], [], b""
        for difference in survey.differences:
            old, new, omitted = difference.old, difference.new, _why_omitted(difference)
            name = difference.path[len(folder) :].lstrip("/") or posixpath.basename(folder)
            size = next(version.size for version in (new, old) if version)
            files.append(
                FileChange(
                    printable(name),
                    "modified" if old and new else "added" if new else "removed",
                    size,
                    omitted,
                )
            )
            if not omitted:
                described.append([os.fsencode(name).hex(), old and old.mode, new and new.mode])
                contents += [(version and version.content) or b"" for version in (old, new)]
        if described:
            patch = await self._ask(caller, "patch", described, contents)
        return Changes(printable(folder), files, patch.decode(errors="replace"), survey.truncated)
