"""Checksums of files."""

from __future__ import annotations

from pathlib import Path

import xxhash

_PIECE_BYTES = 1 << 20


def checksum(path: Path) -> str:
    """Against damage, not forgery, and several times as fast as SHA-256."""
    digest, piece = xxhash.xxh3_128(), memoryview(bytearray(_PIECE_BYTES))
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(piece):
            digest.update(piece[:size])
    return digest.hexdigest()
