"""What a confined process does with a sandbox's changed files."""

from __future__ import annotations

import contextlib
import functools
import posixpath
import re
from typing import Any

from pathspec import GitIgnoreSpec

from sandlot.tools.changes import git_format


def _spec(text: bytes) -> GitIgnoreSpec:
    def is_valid(line: str) -> bool:
        with contextlib.suppress(ValueError, re.error):
            return bool(GitIgnoreSpec.from_lines([line]))
        return False

    lines = re.split(r"\r?\n", text.decode(errors="surrogateescape").removeprefix("\ufeff"))
    return GitIgnoreSpec.from_lines(filter(is_valid, lines))


def prepare() -> None:
    _spec(b"*.a\n![b]/\n").check_file("c.a")
    git_format.of_file(b"a", (0o100644, b"\0"), (0o100644, b"b"))


def ignored(state: dict[str, Any], value: Any, blobs: list[bytes]) -> tuple[bool, list[bytes]]:
    """A byte for each path. As in git, the nearest rule wins, and nothing comes back out of an ignored folder."""
    paths, sources = value
    specs = {
        posixpath.dirname(source): _spec(text) for source, text in zip(sources, blobs, strict=True)
    }

    def judge(path: str, mark: str) -> bool:
        folder = path
        while folder != "/":
            folder = posixpath.dirname(folder)
            if folder in specs:
                verdict = specs[folder].check_file(path[len(folder) :].lstrip("/") + mark).include
                if verdict is not None:
                    return verdict
        return False

    @functools.cache
    def folder_is_ignored(folder: str) -> bool:
        parts = folder.split("/")
        return (
            any(judge_folder("/".join(parts[:depth])) for depth in range(2, len(parts) + 1))
            if folder != "/"
            else False
        )

    judge_folder = functools.cache(lambda folder: judge(folder, "/"))
    return True, [
        bytes(folder_is_ignored(posixpath.dirname(path)) or judge(path, "") for path in paths)
    ]


def patch(state: dict[str, Any], value: Any, blobs: list[bytes]) -> tuple[bool, list[bytes]]:
    parts = [
        git_format.of_file(
            bytes.fromhex(name), old_mode and (old_mode, old), new_mode and (new_mode, new)
        )
        for (name, old_mode, new_mode), old, new in zip(value, blobs[::2], blobs[1::2], strict=True)
    ]
    return True, ["".join(parts).encode()]
