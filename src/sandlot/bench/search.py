"""Times queries on 5,000 files, against one pass of ripgrep in the same sandbox."""

from __future__ import annotations

import dataclasses
import itertools
import re
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from sandlot.bench.harness import BenchServer, Figure, figure, temporary_server, timed
from sandlot.client.sync.sandboxes import Sandbox
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.system import linux

_FILES = 5000
_MAX_FILE_BYTES = 32 * 1024
_QUERIES = (
    "where are retries handled when a connection times out",
    "parse the headers of a request",
    "return an error if the file name is not a string",
    "remove temporary folders at exit",
    "decode base64 with missing padding",
)
_NEEDLE = "getaddrinfo"


def _write_corpus(folder: Path) -> int:
    """Fills `folder` with copies of Python's library, as real code that every host has. Returns the size."""
    library = Path(sysconfig.get_path("stdlib"))
    sources = [
        path
        for path in sorted(library.rglob("*.py"))
        if "site-packages" not in path.parts and 0 < path.stat().st_size <= _MAX_FILE_BYTES
    ]
    size = 0
    for number, source in enumerate(itertools.islice(itertools.cycle(sources), _FILES)):
        target = folder / f"copy{number // len(sources)}" / source.relative_to(library)
        target.parent.mkdir(parents=True, exist_ok=True)
        size += target.write_bytes(source.read_bytes())
    return size


def _workers_mib(bench: BenchServer) -> float:
    children = linux.children_of(bench.home.server_pid() or 0)
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in children)
    return sum(map(int, re.findall(r"VmRSS:\s*(\d+)", statuses))) / 1024


def _figures(bench: BenchServer, sandbox: Sandbox, size: int, rounds: int) -> Iterator[Figure]:
    queries, edits = itertools.cycle(_QUERIES), itertools.count()

    def ripgrep(inside: Sandbox = sandbox) -> float:
        return timed(lambda: inside.run(["rg", "-nF", _NEEDLE, "."], check=True))

    def search() -> float:
        return timed(lambda: sandbox.search(next(queries))[0])

    def search_after_a_change() -> float:
        sandbox.files.write("changing.py", f"def version():\n    return {next(edits)}\n")
        return search()

    def compare(measure: str, ours: Callable[[], float]) -> Figure:
        return bench.compare(f"{measure}, {_FILES} files", ours, "ripgrep", ripgrep, rounds)

    def first_search() -> tuple[float, float]:
        """Both sides run in a copy, which has no index yet."""
        with sandbox.fork(1)[0] as copy:
            ripgrep(copy)  # fills its caches
            return 1000 * ripgrep(copy), 1000 * timed(lambda: copy.search(next(queries))[0])

    compared = compare("search", search)
    note = f"{size // MIB} MiB; its process has {_workers_mib(bench):.0f} MiB"
    yield dataclasses.replace(compared, note=note)
    yield compare("search after a change", search_after_a_change)
    yield compare("grep", lambda: timed(lambda: sandbox.grep(_NEEDLE, limit=10_000)[0]))
    theirs, ours = zip(*(first_search() for _ in range(max(2, rounds // 6))), strict=True)
    yield figure(f"the first search, {_FILES} files", ours, "ripgrep", theirs)


def figures(rounds: int) -> Iterator[Figure]:
    with temporary_server(pool_size=0) as bench, bench.client.sandboxes.create(ttl=None) as sandbox:
        with tempfile.TemporaryDirectory() as folder:
            size = _write_corpus(Path(folder))
            sandbox.files.upload(folder, ".")
        yield from _figures(bench, sandbox, size, rounds)
