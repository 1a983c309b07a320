"""`sandlot ssh` and `sandlot ssh-config`."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys

import click

from sandlot.cli.subcommands.exec import IdThenCommand
from sandlot.cli.subcommands.ssh_proxy import HOST_SUFFIX
from sandlot.client.endpoint import ServerLocator
from sandlot.client.sync.transport import Transport, segment
from sandlot.home import Home
from sandlot.model import codec
from sandlot.model.errors import HostNotReady, InvalidRequest
from sandlot.model.sandboxes.tunnel import SshLogin

_OPTIONS = {
    # The API has authenticated both ends, and each connection has a new host key.
    "StrictHostKeyChecking": "no",
    "UserKnownHostsFile": os.devnull,
    "LogLevel": "ERROR",
    # A sandbox may be hostile, whatever the settings for other hosts allow.
    "ForwardAgent": "no",
    "ForwardX11": "no",
    "Ciphers": "^aes128-gcm@openssh.com",  # several times faster than the default
}


def _proxy_command(*options: str) -> str:
    argv = [sys.executable, "-P", "-m", "sandlot", "ssh-proxy", *options]
    if any(character in word for word in argv for character in "\r\n"):
        raise InvalidRequest("a path with a line break cannot be written in SSH's configuration")
    if sys.platform == "win32":
        return f"{subprocess.list2cmdline(argv).replace('%', '%%')} -- %r %n"
    return f"{shlex.join(argv).replace('%', '%%')} -- '%r' '%n'"


@click.command("ssh", cls=IdThenCommand)
@click.option("--user", help="Log in as this user.")
@click.option("-t", "--tty", is_flag=True, help="Give CMD a terminal.")
@click.argument("sandbox_id", metavar="ID")
@click.argument("cmd", nargs=-1, type=click.UNPROCESSED)
def ssh_command(sandbox_id: str, cmd: tuple[str, ...], user: str | None, tty: bool) -> int:
    """Log in to a sandbox with OpenSSH, or run CMD in its working folder.

    A CMD of one word goes to the shell. As with ssh, output reaches your terminal unescaped.
    """
    if not (ssh := shutil.which("ssh")):
        raise HostNotReady("there is no ssh on PATH", "install OpenSSH, or use `sandlot shell`")
    login = codec.load(SshLogin, Transport().call("GET", f"/sandboxes/{segment(sandbox_id)}/ssh"))
    options = {**_OPTIONS, "ProxyCommand": _proxy_command()}
    argv = [ssh, *(f"-o{name}={value}" for name, value in options.items()), *["-tt"] * tty]
    argv += ["-l", user or login.user, "--", sandbox_id + HOST_SUFFIX]
    if cmd:
        script = cmd[0] if len(cmd) == 1 else shlex.join(cmd)
        argv.append(f"cd {shlex.quote(login.workdir)} || exit\n{script}")
    if sys.platform != "win32":
        os.execv(ssh, argv)
    return subprocess.call(argv)


@click.command("ssh-config")
@click.option(
    "--key-file",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="A file with the API key, for programs that run without SANDLOT_API_KEY.",
)
def ssh_config_command(key_file: str | None) -> None:
    """Print a block for ~/.ssh/config, after which NAME.sandlot and ID.sandlot are hosts."""
    url = ServerLocator().url
    server = ["--url", url] if url else ["--home", str(Home().folder)]
    proxy = _proxy_command(*server, *(["--key-file", key_file] if key_file else []))
    # A name can come from a git submodule, and must not end the quotes around it.
    print(f'Host *{HOST_SUFFIX} "!*\'*"')
    for name, value in {"User": "user", "ProxyCommand": proxy, **_OPTIONS}.items():
        print(f"    {name} {value}")
