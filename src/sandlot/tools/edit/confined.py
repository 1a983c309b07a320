"""What runs in a confined worker: everything that looks at an update or at a file."""

from __future__ import annotations

import importlib
import json
import symtable
import tomllib
import warnings
from typing import Any

from sandlot.model.files import printable
from sandlot.tools import syntax
from sandlot.tools.edit import document
from sandlot.tools.edit.engine import Update
from sandlot.tools.edit.plan import Plan, Write

_MOST_PARSED_BYTES = 1 << 20


def prepare() -> None:
    syntax.load_grammars()
    document.load_codecs()
    importlib.import_module("unicodedata")  # which Python's parser wants for names beyond ASCII
    warnings.simplefilter("ignore")


def paths(state: dict[str, Any], value: None, blobs: list[bytes]) -> tuple[list[str], list[bytes]]:
    return Update(blobs[0].decode(), None).paths, []


def merge(state: dict[str, Any], value: Any, blobs: list[bytes]) -> tuple[Plan, list[bytes]]:
    """Takes the update and the files that exist. Gives the diff and the files' new contents."""
    path, existing = value
    update = Update(blobs[0].decode(), path)
    merged = update.merge(dict.fromkeys(update.paths) | dict(zip(existing, blobs[1:], strict=True)))
    writes = [Write(c.old, c.new, c.content is not None, c.executable) for c in merged.changes]
    contents = [change.content or b"" for change in merged.changes]
    return Plan(update.form, writes, merged.warnings), [printable(merged.diff).encode(), *contents]


def check(
    state: dict[str, Any], names: list[str], blobs: list[bytes]
) -> tuple[list[str], list[bytes]]:
    """Takes each file's old and new content. Warns of those that parsed and no longer do."""
    found = []
    for name, old, new in zip(names, blobs[::2], blobs[1::2], strict=True):
        if (fault := _fault(name, new)) and not (old and _fault(name, old)):
            found.append(f"{name}: the result does not parse: {fault}")
    return found, []


def _fault(name: str, content: bytes) -> str | None:
    if len(content) > _MOST_PARSED_BYTES:
        return None
    if (language := syntax.language_of(name)) == "python":
        # Python's own parser is quicker and sees wrong indentation, but may be too old for the file.
        try:
            symtable.symtable(content.decode("utf-8-sig", "replace"), "<file>", "exec")
            return None
        except IndentationError as error:
            return f"{error.msg}, at line {error.lineno}"
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            pass
    if language:
        node = syntax.parse(language, content).root_node
        if not node.has_error:
            return None
        while inner := next((child for child in node.children if child.has_error), None):
            node = inner
        return f"see line {node.start_point[0] + 1}"
    try:
        if name.endswith(".json"):
            json.loads(content)
        elif name.endswith(".toml"):
            tomllib.loads(content.decode())
    except (ValueError, RecursionError) as error:
        return str(error)[:200]
    return None
