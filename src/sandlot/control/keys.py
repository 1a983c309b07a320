"""API keys."""

from __future__ import annotations

import asyncio
import hashlib
import hmac
import secrets
from collections.abc import Callable

from sandlot.control.vault import Vault
from sandlot.model.errors import Unauthorized
from sandlot.model.events import Caller
from sandlot.store import keys, sandboxes
from sandlot.store.database import Database

DEFAULT_PROJECT = "default"
_SANDBOXES_TRIED = 2000


def new_key() -> str:
    # Some of E2B's clients refuse a key of any other shape.
    return "e2b_" + secrets.token_hex(24)


def _digest(key: str) -> str:
    # A key is 192 random bits, so a fast hash protects it as well as a slow one would.
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


class Keys:
    def __init__(self, db: Database, vault: Vault) -> None:
        self._db, self._vault = db, vault
        self._searching = asyncio.Lock()  # anybody can ask for it, so it gets one thread
        self._by_id: dict[str, Caller] = {}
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
            self._by_id.clear()

    def token(self, caller: Caller, subject: str) -> str:
        """It stands for the caller's key, for one subject, and as long as the key is valid."""
        return f"{caller.key_id}-{self._vault.token(f'{caller.key_id} {subject}')}"

    async def redeem(self, token: str | None, subject: str) -> Caller:
        key_id = (token or "").partition("-")[0]
        if key_id and key_id not in self._by_id:
            self._by_id = await self._db.read(keys.callers)
        caller, given = self._by_id.get(key_id), (token or "").encode(errors="replace")
        if not caller or not hmac.compare_digest(given, self.token(caller, subject).encode()):
            raise Unauthorized(f"this needs the token for {subject}, from a key that is valid")
        return caller

    async def find_holder(self, fits: Callable[[Caller, str], bool]) -> tuple[Caller, str] | None:
        """Tries each key with each sandbox of its project, for a request that names neither."""
        callers, known = await self._db.read(
            lambda c: (keys.callers(c), sandboxes.reachable(c, _SANDBOXES_TRIED))
        )
        pairs = (
            (caller, sandbox_id)
            for project_id, sandbox_id in known
            for caller in callers.values()
            if caller.project_id == project_id
        )
        async with self._searching:
            return await asyncio.to_thread(next, (pair for pair in pairs if fits(*pair)), None)
