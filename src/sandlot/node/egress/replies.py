"""What the proxy itself says to an HTTP client, in the places where each tool shows it."""

from __future__ import annotations

import json

import h11

from sandlot.http1 import Headers, Peer, values


def _asks_for_an_index(headers: Headers) -> bool:
    return b"".join(values(headers, b"user-agent")).startswith(b"pip/") and (
        b"text/html" in b"".join(values(headers, b"accept"))
    )


async def explain(
    client: Peer, request: h11.Request | None, status: int, code: str, message: str
) -> None:
    headers = request.headers.raw_items() if request else []
    line = "".join(c if " " <= c <= "~" else "?" for c in message).strip()
    kind, body = "text/plain", line + "\n"
    if _asks_for_an_index(headers):
        # pip hides a failed status behind "no versions found", but prints a type that it cannot read.
        status, kind = 200, f"text/plain; {line}"
    elif values(headers, b"npm-command") or b"json" in b"".join(values(headers, b"accept")):
        kind, body = "application/json", json.dumps({"error": line, "code": code})
    head = h11.Response(
        status_code=status,
        reason=line,
        headers=[
            ("Content-Type", kind),
            ("Content-Length", str(len(body))),
            ("Sandlot-Error", code),
            ("Cache-Control", "no-store"),
            ("X-Content-Type-Options", "nosniff"),
            ("Connection", "close"),
        ],
    )
    data = b"" if request and request.method == b"HEAD" else body.encode()
    await client.send(head, h11.Data(data), h11.EndOfMessage())
