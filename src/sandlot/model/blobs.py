"""The seam to where logs and artifacts are kept."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterable
from typing import Protocol


class Blobs(Protocol):
    """Keys are made by Sandlot, from ids and slashes."""

    async def put(self, key: str, content: AsyncIterable[bytes]) -> None:
        """Returns once the blob is durable. A failure leaves no part of it."""

    async def copy(self, source: str, target: str) -> None:
        """As durable as `put`, to a key that is not in use."""

    def get(self, key: str) -> AsyncGenerator[bytes]:
        """Raises NotFound at the first step."""

    async def delete_below(self, prefix: str) -> None:
        """Deletes every key that starts with `prefix` and a slash."""
