"""Writes the diff of what was done, in git's format."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sandlot.tools.edit.document import NEW, Document

_CONTEXT = 3
_Change = tuple[int, int, int, int]  # from and to in the old lines, then in the new


def _name(side: str, path: str) -> str:
    name = side + path.lstrip("/") if side else path
    escaped = re.sub(r'["\\\x00-\x1f]', lambda found: f"\\{ord(found[0]):03o}", name)
    return name if escaped == name else f'"{escaped}"'


def _changes(old: list[str], new: list[str], origins: list[int]) -> Iterator[_Change]:
    i = j = 0
    for at, origin in enumerate([*origins, len(old)]):
        if origin != NEW and (at == len(new) or old[origin] == new[at]):
            if old[i:origin] != new[j:at]:
                yield i, origin, j, at
            i, j = origin + 1, at + 1


def _range(start: int, end: int) -> str:
    return f"{start + 1}" if end - start == 1 else f"{start + (end > start)},{end - start}"


def body(document: Document) -> str:
    old, new = document.before, document.whole_lines()
    groups: list[list[_Change]] = []
    for change in _changes(old, new, document.origins):
        if not groups or change[0] - groups[-1][-1][1] > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(change)
    out = []
    for group in groups:
        (first, _, new_first, _), (_, last, _, new_last) = group[0], group[-1]
        at, end = max(first - _CONTEXT, 0), min(last + _CONTEXT, len(old))
        ranges = _range(at, end), _range(new_first - first + at, new_last + end - last)
        out.append("@@ -{} +{} @@\n".format(*ranges))
        for i, j, k, m in group:
            out += [" " + line for line in old[at:i]] + ["-" + line for line in old[i:j]]
            out += ["+" + line for line in new[k:m]]
            at = j
        out += [" " + line for line in old[at:end]]
    return "".join(x if x[-1] == "\n" else x + "\n\\ No newline at end of file\n" for x in out)


def header(old: str | None, new: str | None, executable: bool | None, has_body: bool) -> str:
    """`executable` is None where the mode stays."""
    modes = ("100644", "100755") if executable else ("100755", "100644")
    out = [f"diff --git {_name('a/', old or new or '')} {_name('b/', new or old or '')}"]
    if not old:
        out.append(f"new file mode {modes[1]}")
    elif not new:
        out.append("deleted file mode 100644")
    elif executable is not None:
        out += [f"old mode {modes[0]}", f"new mode {modes[1]}"]
    if old and new and old != new:
        out += [f"rename from {_name('', old)}", f"rename to {_name('', new)}"]
    if has_body:
        out.append(f"--- {_name('a/', old) if old else '/dev/null'}")
        out.append(f"+++ {_name('b/', new) if new else '/dev/null'}")
    return "".join(line + "\n" for line in out)
