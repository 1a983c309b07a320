"""Stores a large file of a checkpoint as pieces of files that it shares with an earlier checkpoint.

`NAME.pieces` stands for `NAME`, and lists `[file, start, size]` in JSON. Each of those files is called
`shared-CHECKSUM`, and never changes. A runtime needs the file whole, so a restore first joins it.
"""

from __future__ import annotations

import collections
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import xxhash

from sandlot.model.sandboxes.sandbox import MIB
from sandlot.system.checksums import checksum
from sandlot.system.file_copy import copy_range

SUFFIX, _PREFIX = ".pieces", "shared-"
_PAGE = 4096
_LEAST_BYTES = 32 * MIB  # a smaller file is not worth a slower restore
_LEAST_USED = 0.5  # of an earlier file, or else it would keep mostly outdated pages alive
_NEW = ""  # stands for the file of the pages that no earlier one has

Piece = tuple[str, int, int]


def _read_pages(path: Path) -> tuple[list[bytes], str]:
    """The digest of each page, and the checksum of the whole."""
    whole, digests, buffer = xxhash.xxh3_128(), list[bytes](), memoryview(bytearray(MIB))
    pages = [buffer[at : at + _PAGE] for at in range(0, MIB, _PAGE)]
    with path.open("rb") as file:
        while size := file.readinto(buffer):
            whole.update(buffer[:size])
            digests += map(xxhash.xxh3_128_digest, pages[: size // _PAGE])
            if rest := size % _PAGE:
                digests.append(xxhash.xxh3_128_digest(buffer[size - rest : size]))
    return digests, whole.hexdigest()


def _pieces_in(listing: Path) -> list[Piece]:
    return [(name, start, size) for name, start, size in json.loads(listing.read_bytes())]


def _match(pages: list[bytes], size: int, earlier: Mapping[str, list[bytes]]) -> list[Piece]:
    """Where each page is already stored. A piece of `_NEW` has its start in the file itself."""
    places: dict[bytes, tuple[str, int]] = {}
    for name, digests in earlier.items():
        places.update(zip(digests, ((name, n) for n in range(len(digests))), strict=True))
    runs: list[tuple[str, int, int]] = []  # the source, its first page, and this file's
    source, shift, digests = None, 0, []
    for number, page in enumerate(pages):
        # Going on where the last page was keeps runs of equal pages in one piece.
        if number + shift >= len(digests) or digests[number + shift] != page:
            name, first = places.get(page, (_NEW, number))
            if name or source != _NEW:
                runs.append((name, first, number))
            source, shift, digests = name, first - number, earlier.get(name, [])
    ends = [*(at * _PAGE for _, _, at in runs[1:]), size]
    return [
        (n, first * _PAGE, end - at * _PAGE) for (n, first, at), end in zip(runs, ends, strict=True)
    ]


def _undamaged(
    name: str, base: Path, checksums: Mapping[str, str]
) -> Iterator[tuple[str, list[bytes]]]:
    """The files in which `base` has the pages of `name`, each with its digests."""
    names = {name} & checksums.keys()
    if name + SUFFIX in checksums:
        names = {piece[0] for piece in _pieces_in(base / (name + SUFFIX))} & checksums.keys()
    for each in sorted(names):
        digests, found = _read_pages(base / each)
        if found == checksums[each]:
            yield each, digests


def _share(file: Path, base: Path, checksums: Mapping[str, str]) -> dict[str, str]:
    try:
        earlier = dict(_undamaged(file.name, base, checksums))
    except (OSError, ValueError, TypeError):
        earlier = {}  # damage to an earlier checkpoint must not reach this one
    if not earlier:
        return {}
    (pages, _), size = _read_pages(file), file.stat().st_size
    wanted = set(pages)
    earlier = {
        name: digests
        for name, digests in earlier.items()
        if sum(map(wanted.__contains__, digests)) >= _LEAST_USED * len(digests)
    }
    if not earlier:
        return {}
    pieces, kept, draft = _match(pages, size, earlier), {}, file.with_name(_PREFIX)
    with file.open("rb", 0) as source, draft.open("xb", 0) as target:
        at = 0
        for number, (name, start, length) in enumerate(pieces):
            if name == _NEW:
                copy_range(source.fileno(), start, target.fileno(), at, length)
                pieces[number], at = (name, at, length), at + length
    shutil.copymode(file, draft)
    names = {name: _PREFIX + checksums[name] for name, _, _ in pieces if name != _NEW}
    for name, shared in names.items():
        if not (link := file.with_name(shared)).exists():
            os.link(base / name, link)
        kept[shared] = checksums[name]
    names[_NEW] = _PREFIX + checksum(draft)
    if at and not file.with_name(names[_NEW]).exists():
        draft.rename(file.with_name(names[_NEW]))
    draft.unlink(missing_ok=True)
    listing = [(names[name], start, length) for name, start, length in pieces]
    file.with_name(file.name + SUFFIX).write_text(json.dumps(listing))
    file.unlink()
    return kept


def share(files: Iterable[Path], base: Path, checksums: Mapping[str, str]) -> dict[str, str]:
    """Replaces the large files that `base` mostly has. Returns the checksums of the files that it linked."""
    linked: dict[str, str] = {}
    for file in files:
        status = file.stat()
        is_dense = status.st_blocks * 512 >= status.st_size
        if status.st_size >= _LEAST_BYTES and status.st_nlink == 1 and is_dense:
            linked |= _share(file, base, checksums)
    return linked


def joined_bytes(folder: Path, names: Iterable[str]) -> int:
    listings = (folder / name for name in names if name.endswith(SUFFIX))
    return sum(size for listing in listings for _, _, size in _pieces_in(listing))


def join(folder: Path, names: Iterable[str], target: Path) -> None:
    """Fills `target` with the files as the runtime wrote them."""
    shutil.copymode(folder, target)
    for name in names:
        if name.endswith(SUFFIX):
            _join(folder, _pieces_in(folder / name), target / name.removesuffix(SUFFIX))
        elif not name.startswith(_PREFIX):
            os.link(folder / name, target / name)


def _join(folder: Path, pieces: list[Piece], path: Path) -> None:
    by_source, at = collections.defaultdict(list), 0
    for name, start, size in pieces:
        by_source[name].append((start, at, size))
        at += size
    with path.open("xb", 0) as whole:
        for name, ranges in by_source.items():
            with (folder / name).open("rb", 0) as source:
                for start, to, size in ranges:
                    copy_range(source.fileno(), start, whole.fileno(), to, size)
    shutil.copymode(folder / pieces[0][0], path)
