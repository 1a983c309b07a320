"""API keys."""

from __future__ import annotations

import hashlib
import secrets

from sandlot.model.errors import Unauthorized
from sandlot.model.events import Caller
from sandlot.store import keys
from sandlot.store.database import Database

DEFAULT_PROJECT = "default"


def new_key() -> str:
    # Some of E2B's clients refuse a key of any other shape.
    return "e2b_" + secrets.token_hex(24)


def _digest(key: str) -> str:
    # A key is 192 random bits, so a fast hash protects it as well as a slow one would.
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


class Keys:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._known: dict[str, Caller] = {}  # by digest; whatever revokes a key must clear it

    async def authenticate(self, key: str | None) -> Caller:
        hint = "`sandlot env` on the server's machine prints one"
        if not key:
            raise Unauthorized("this needs an API key, as `Authorization: Bearer KEY`", hint)
        digest = _digest(key)
        caller = self._known.get(digest) or await self._db.read(lambda c: keys.find(c, digest))
        if not caller:
            raise Unauthorized("this server does not know that API key", hint)
        self._known[digest] = caller
        return caller

    async def set_owner_key(self, key: str) -> None:
        """Registers the key of whoever owns the home, and revokes the one before it."""
        if not await self._db.read(lambda c: keys.find(c, _digest(key))):
            await self._db.write(lambda c: keys.replace(c, DEFAULT_PROJECT, "owner", _digest(key)))
            self._known.clear()
