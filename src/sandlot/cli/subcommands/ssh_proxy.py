"""`sandlot ssh-proxy`. OpenSSH runs it for each connection, so it imports little."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sys
from pathlib import Path
from urllib.parse import quote, urlencode

import click

from sandlot.cli import show
from sandlot.client import tunnels
from sandlot.client.endpoint import ServerLocator
from sandlot.model.errors import InvalidRequest, SandlotError

HOST_SUFFIX = ".sandlot"


class _StandardStreams:
    def __init__(self) -> None:
        if sys.platform == "linux":
            import fcntl

            for pipe in 0, 1:
                with contextlib.suppress(OSError):  # a larger pipe gives fewer, larger messages
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, tunnels.READ_BYTES)

    async def read(self) -> bytes:
        return await asyncio.to_thread(os.read, 0, tunnels.READ_BYTES)

    async def write(self, data: bytes) -> None:
        def write_all() -> None:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()

        await asyncio.to_thread(write_all)

    async def write_eof(self) -> None:
        os.close(1)


def _read_key(path: str) -> str:
    try:
        return Path(path).read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InvalidRequest(f"no key can be read from {path}: {error}") from None


@click.command("ssh-proxy")
@click.option("--url", help="The server, unless SANDLOT_URL is set.")
@click.option("--home", help="The local server's home, unless SANDLOT_HOME is set.")
@click.option("--key-file", help="A file with the API key for that server.")
@click.argument("user")
@click.argument("host")
def ssh_proxy_command(
    user: str, host: str, url: str | None, home: str | None, key_file: str | None
) -> None:
    """Carry an SSH connection on stdin and stdout. This is the ProxyCommand of `ssh-config`."""
    if home:
        os.environ.setdefault("SANDLOT_HOME", home)
    if os.environ.get("SANDLOT_URL", url) not in (url, ""):
        url = key_file = None  # a key goes only to the server that it is for
    endpoint = ServerLocator(url, _read_key(key_file) if key_file else None).find()
    sandbox_id = quote(host.removesuffix(HOST_SUFFIX), safe="", errors="replace")
    path = f"/sandboxes/{sandbox_id}/ssh/tunnel?{urlencode({'user': user})}"

    async def carry() -> None:
        code = 0
        try:
            async with tunnels.connect(endpoint, path) as tunnel:
                await tunnels.relay(tunnel, _StandardStreams())
        except SandlotError as error:
            show.note(error.message, error.hint)
            code = 1
        except OSError:  # ssh has left
            pass
        os._exit(code)  # a usual exit would wait for the thread that reads stdin

    asyncio.run(carry())
