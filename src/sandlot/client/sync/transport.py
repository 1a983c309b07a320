# Generated from ../aio by scripts/generate_sync.py.
"""Sends HTTP requests to the server, with retries. The HTTP library's exceptions do not leave here."""

from __future__ import annotations

import contextlib
import json
import os
import ssl
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2

from sandlot.client.endpoint import Endpoint, ServerLocator
from sandlot.client.replies import EventParser, ServerOutage, ServerUnreachable, error_from
from sandlot.client.sync.concurrency import closing, connection_scope, run_blocking, sleep
from sandlot.model.errors import (
    InvalidRequest,
    RateLimited,
    SandlotError,
    Unauthorized,
    Unavailable,
)
from sandlot.model.hints import SDK_USER_AGENT

# A restart of the server takes a few seconds, and over ten on a slow machine that is busy.
RETRY_DELAYS = (0.0, 0.1, 0.4, 1.0, 1.5, 2.0, 2.0, 2.0, 3.0, 3.0)
_RETRIES_BEFORE_FIRST_ANSWER = 6  # fewer, since the address may be wrong
_MAX_RETRY_AFTER = 10
_OUTAGE_SECONDS = sum(RETRY_DELAYS)  # a limit in time too, since each refusal may be slow to come
# No read timeout, since a command may be silent for any length of time.
_TIMEOUT = httpx2.Timeout(None, connect=10)
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=60)
_SETTINGS = ("SANDLOT_URL", "SANDLOT_API_KEY", "SANDLOT_HOME", "XDG_DATA_HOME")

Params = Mapping[str, Any]


def segment(name: str, *, slashes: bool = False) -> str:
    """Quotes an id or name from the user as one segment of a URL's path."""
    parts = name.split("/") if isinstance(name, str) else [""]
    if {"", ".", ".."} & set(parts) or (len(parts) > 1 and not slashes):
        raise InvalidRequest(f"{name!r} is not an id")
    return quote(name, safe="", errors="replace")


class Transport:
    def __init__(self, url: str | None = None, api_key: str | None = None) -> None:
        self._locator = ServerLocator(url, api_key)
        self._endpoint: Endpoint | None = None
        self._has_answered = False
        parts = urlsplit(self._locator.url or "http://localhost")
        self._http = httpx2.Client(
            headers={"User-Agent": SDK_USER_AGENT},
            timeout=_TIMEOUT,
            limits=_LIMITS,
            # A proxy from the environment must not see the key of a server on this machine.
            trust_env=parts.hostname not in ("localhost", "127.0.0.1", "::1"),
            # Loading the trusted certificates is slow, and plain HTTP needs none.
            verify=parts.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    def set_host_header(self, host: str) -> None:
        """For a door that calls the API for its own client: preview URLs are built from this host."""
        self._http.headers["Host"] = host

    def close(self) -> None:
        self._http.close()

    def endpoint(self) -> Endpoint:
        endpoint = self._endpoint = self._endpoint or run_blocking(self._locator.find)
        return endpoint

    def _unreachable(self, error: Exception) -> ServerUnreachable:
        self._endpoint = None  # a local server may come back on another port
        return ServerUnreachable(
            f"no answer from {self._locator.url or 'the local server'}: {error or type(error).__name__}"
        )

    def _delays(self) -> Iterator[float | None]:
        """The delay before each retry, and then None. An answer to any call meanwhile adds retries."""
        yield from RETRY_DELAYS[:_RETRIES_BEFORE_FIRST_ANSWER]
        if self._has_answered:
            yield from RETRY_DELAYS[_RETRIES_BEFORE_FIRST_ANSWER:]
        yield None

    def _send(
        self,
        method: str,
        path: str,
        params: Params | None,
        content: bytes | Iterable[bytes] | None,
        headers: Mapping[str, str],
    ) -> httpx2.Response:
        endpoint = self.endpoint()
        key = {"Authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}
        query = {name: value for name, value in (params or {}).items() if value is not None}
        try:
            request = self._http.build_request(
                method,
                f"{endpoint.url}/v1{path}",
                params=query,
                content=content,
                headers={**key, **headers},
            )
        except (UnicodeEncodeError, httpx2.InvalidURL) as error:
            raise InvalidRequest(f"the request cannot be sent: {error}") from None
        response = self._http.send(request, stream=True)
        self._has_answered = True
        if response.status_code == Unauthorized.http_status and not self._locator.url:
            self._endpoint = None
            if self.endpoint() != endpoint:
                response.close()
                raise ServerUnreachable("the local server has been replaced")
        if response.status_code >= 300:
            refusal = error_from(response.status_code, response.read())
            after = response.headers.get("retry-after", "")
            if isinstance(refusal, RateLimited) and after.isdecimal():
                refusal.retry_after = int(after)
            if isinstance(refusal, Unavailable) and after:
                refusal = ServerOutage(refusal.message, refusal.hint)
            raise refusal
        return response

    @contextlib.contextmanager
    def open(
        self,
        method: str,
        path: str,
        *,
        params: Params | None = None,
        content: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = True,
        buffered: bool = False,
    ) -> Iterator[httpx2.Response]:
        """Sends a request. Unless it is `repeatable`, it is retried only if it never left.

        With `buffered`, the body is read here too, so a reply that breaks off is retried.
        """
        give_up = 0.0
        for delay in self._delays():
            try:
                response = self._send(method, path, params, content, headers or {})
                if buffered:
                    response.read()
                break
            except (httpx2.HTTPError, ServerUnreachable) as error:
                failure = error if isinstance(error, SandlotError) else self._unreachable(error)
                if delay is None or not (repeatable or isinstance(error, httpx2.ConnectError)):
                    raise failure from None
                sleep(delay)
            except ServerOutage:
                give_up = give_up or time.monotonic() + _OUTAGE_SECONDS
                if delay is None or not repeatable or time.monotonic() > give_up:
                    raise
                sleep(delay)
            except RateLimited as error:
                if (
                    delay is None
                    or not isinstance(content, bytes | None)
                    or error.retry_after > _MAX_RETRY_AFTER
                ):
                    raise
                sleep(error.retry_after)
        try:
            yield response
        except httpx2.HTTPError as error:
            raise self._unreachable(error) from None
        finally:
            response.close()

    def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Params | None = None,
        content: bytes | Iterable[bytes] | None = None,
        creates: bool | str = False,
        repeatable: bool = True,
    ) -> Any:
        """Sends `body` as JSON, and returns the reply's JSON.

        `creates` adds an idempotency key: a new one if True, or else the given key of an earlier attempt.
        """
        key = os.urandom(16).hex() if creates is True else creates
        headers = {"Idempotency-Key": key} if key else {}
        if body is not None:
            content, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
        with self.open(
            method,
            path,
            params=params,
            content=content,
            headers=headers,
            repeatable=repeatable,
            buffered=True,
        ) as response:
            data = response.content
        try:
            return json.loads(data) if data else None
        except ValueError:
            raise error_from(response.status_code, data) from None

    def all_pages(self, path: str, params: Params | None = None) -> list[Any]:
        items, cursor = [], (params or {}).get("cursor")
        while True:
            page = self.call(
                "GET", path, params={**(params or {}), "cursor": cursor, "limit": 1000}
            )
            items += page["items"]
            if not (cursor := page["next_cursor"]):
                return items

    def stream(self, method: str, path: str, params: Params | None = None) -> Generator[bytes]:
        with self.open(method, path, params=params) as response:
            for data in response.iter_bytes():
                yield data

    def events(
        self, method: str, path: str, params: Params | None = None, body: bytes | None = None
    ) -> Generator[tuple[str, Any]]:
        """Server-sent events. The first, `open`, says that the server has accepted the request."""
        parser, headers = EventParser(), {"Content-Type": "application/json"} if body else None
        with self.open(method, path, params=params, content=body, headers=headers) as response:
            yield "open", None
            for data in response.iter_bytes():
                for event in parser.feed(data):
                    yield event

    def follow(self, path: str, params: Params) -> Generator[tuple[str, Any]]:
        """Like `events`, but reconnects for ever, also through restarts of the server.

        Each reconnection sends `params` again, so the caller keeps its position there.
        """
        while True:
            connected = False
            try:
                with closing(self.events("GET", path, params)) as events:
                    for event in events:
                        connected = True
                        yield event
            except ServerUnreachable:
                if not connected:
                    raise
            sleep(RETRY_DELAYS[1])


class Calls:
    """The base of the mixins that make up `Sandbox`. Their routes are below `_path`."""

    id: str
    _transport: Transport
    _path: str


_default: tuple[object, Transport] | None = None


def default_transport() -> Transport:
    """The transport for calls that name no client. It is reused until the settings change."""
    global _default
    key, known = (connection_scope(), *map(os.environ.get, _SETTINGS)), _default
    if not known or known[0] != key:
        known = _default = key, Transport()
    return known[1]
