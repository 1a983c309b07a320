"""Saves a guest's memory as layers: files that never change, and that every later copy maps.

A running guest's memory is a private mapping of them (guest/qemu/preload.c). So Linux knows which
pages it has changed, and a save writes those alone.
"""

from __future__ import annotations

import collections
import os
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_PAGE = 4096
_MAX_BLOCKS = 16384  # each may become a mapping, and Linux allows a process 65,530
_SMALLEST_BLOCK = 64 << 10
_MAX_LAYERS = 8
_MAP_ENTRY = struct.Struct("<QQQ40s")
# By the top byte of an entry in /proc/PID/pagemap: the page is present or swapped, and no file's.
_IS_PRIVATE = bytes(bool(top & 0xC0) and not top & 0x20 for top in range(256))
_MAPPING = re.compile(rb"^(\w+)-(\w+) \S+ (\w+) \S+ \d+ +.*/(memory-\w+)$", re.MULTILINE)


class Extent(NamedTuple):
    """Memory that is in no extent is zeros."""

    address: int
    length: int
    layer: str
    offset: int


def _block_bytes(memory_bytes: int) -> int:
    return max(_SMALLEST_BLOCK, 1 << ((memory_bytes - 1) // _MAX_BLOCKS).bit_length())


def rounded_up(memory_bytes: int) -> int:
    unit = max(2 << 20, _block_bytes(memory_bytes))
    return -(-memory_bytes // unit) * unit


def encode_map(extents: Sequence[Extent], folder: str) -> bytes:
    return b"".join(
        _MAP_ENTRY.pack(address, length, offset, f"{folder}/{layer}".encode())
        for address, length, layer, offset in extents
    )


def _joined(blocks: dict[int, tuple[str, int]], size: int) -> list[Extent]:
    extents: list[Extent] = []
    for number, (layer, offset) in sorted(blocks.items()):
        new, last = Extent(number * size, size, layer, offset), extents[-1] if extents else None
        if last and new == (
            last.address + last.length,
            size,
            last.layer,
            last.offset + last.length,
        ):
            extents[-1] = last._replace(length=last.length + size)
        else:
            extents.append(new)
    return extents


class Memory:
    """That of a stopped guest, at the address `start` in the process `pid`. `folder` has its layers."""

    def __init__(self, pid: int, start: int, size: int, folder: Path) -> None:
        self._proc, self._start, self._size, self._folder = (
            Path(f"/proc/{pid}"),
            start,
            size,
            folder,
        )
        self._block = _block_bytes(size)

    def save(self, target: Path) -> list[Extent]:
        """Links the layers that are still of use into `target`, and writes one more there."""
        kept, changed = self._mapped_blocks()
        changed |= self._written_blocks()
        kept = {number: place for number, place in kept.items() if number not in changed}
        uses = collections.Counter(layer for layer, _ in kept.values())
        layers = {
            layer
            for layer, blocks in uses.most_common(_MAX_LAYERS - 1)
            if 2 * blocks * self._block >= (self._folder / layer).stat().st_size
        }
        changed |= {number for number, (layer, _) in kept.items() if layer not in layers}
        for layer in layers:
            os.link(self._folder / layer, target / layer)
        name = f"memory-{os.urandom(8).hex()}"
        with (target / name).open("xb") as file:
            for number, data in self._read(sorted(changed)):
                kept.pop(number, None)
                if data != bytes(len(data)):
                    kept[number] = name, file.tell()
                    file.write(data)
        return _joined(kept, self._block)

    def _mapped_blocks(self) -> tuple[dict[int, tuple[str, int]], set[int]]:
        """The blocks that lie in a layer, with their place, and those that do so in part."""
        whole, partly, block = {}, set(), self._block
        for *numbers, layer in _MAPPING.findall((self._proc / "maps").read_bytes()):
            first, end, offset = (int(number, 16) for number in numbers)
            first, end = first - self._start, min(end - self._start, self._size)
            for number in range(max(0, first) // block, -(-end // block)):
                if first <= number * block <= end - block:
                    whole[number] = layer.decode(), offset + number * block - first
                else:
                    partly.add(number)
        return whole, partly

    def _written_blocks(self) -> set[int]:
        pages = self._block // _PAGE
        with (self._proc / "pagemap").open("rb") as file:
            file.seek(self._start // _PAGE * 8)
            private = file.read(self._size // _PAGE * 8)[7::8].translate(_IS_PRIVATE)
        if len(private) != self._size // _PAGE:
            raise OSError("its memory is gone")
        return {
            at // pages for at in range(0, len(private), pages) if 1 in private[at : at + pages]
        }

    def _read(self, numbers: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        with (self._proc / "mem").open("rb", 0) as file:
            for number in numbers:
                data = os.pread(file.fileno(), self._block, self._start + number * self._block)
                if len(data) != self._block:
                    raise OSError("its memory is gone")
                yield number, data
