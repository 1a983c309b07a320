"""Sets up a booted or restored sandbox: its files' owners, volumes, host name and token."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from sandlot.model.errors import HostNotReady, InvalidRequest
from sandlot.model.network.addresses import GATEWAY
from sandlot.model.protocols.runtime import Bind
from sandlot.model.templates.template import Owner, Template
from sandlot.node.link import wire
from sandlot.node.link.connection import Link
from sandlot.node.link.wire import CHUNK_BYTES, Op, Reply

_REQUESTS_AT_ONCE = 512
_ATTRIBUTES_RECORD = 3  # see guest/init/disk/layer.c
_AS_ROOT = wire.request(Op.ACT_AS, "0:0")
_RESOLVER = {"/etc/resolv.conf": f"nameserver {GATEWAY}\n".encode()}
_HOSTNAME_FILES = ("/etc/hosts", "/etc/hostname")


def _put(path: str, content: bytes, *, replace: bool = True) -> bytes:
    return wire.request(Op.PUT_FILE, path, replace, 0o644 if replace else None, None, content)


def _set_xattrs(file: Owner) -> bytes:
    pairs = [part for name, value in file.xattrs.items() for part in (name, bytes.fromhex(value))]
    record = _ATTRIBUTES_RECORD, file.path, file.mode, None, file.uid, file.gid, *pairs, ""
    return wire.request(Op.IMPORT_LAYER, *record)


def _hostname_files(name: str) -> dict[str, bytes]:
    hosts = f"127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n127.0.1.1 {name}\n"
    return dict(zip(_HOSTNAME_FILES, (hosts.encode(), f"{name}\n".encode()), strict=True))


def _write_hostname(name: str) -> list[bytes]:
    return [_put(*file) for file in _hostname_files(name).items()]


def own_files(name: str) -> dict[str, bytes]:
    return {**_hostname_files(name), **_RESOLVER}


def _check(replies: Sequence[Reply]) -> None:
    for reply in replies:
        if reply.error:
            raise HostNotReady(f"a sandbox could not be set up: {os.strerror(reply.error)}")


async def _set_up(link: Link, steps: Sequence[bytes]) -> None:
    for first in range(0, len(steps), _REQUESTS_AT_ONCE):
        requests = [_AS_ROOT, *steps[first : first + _REQUESTS_AT_ONCE]]
        _check(await link.exchange(requests, repeat=False))


async def prepare(link: Link, template: Template, files: Mapping[str, bytes] | None) -> None:
    """Does the set-up that needs no claim. If `files` is None, the disk stays untouched."""
    steps = []
    if files is not None:
        steps += [
            wire.request(Op.SET_ATTRIBUTES, owner.path, owner.mode, None, owner.uid, owner.gid)
            for owner in template.owners
        ]
        steps += [_put(*file) for file in _RESOLVER.items()]
        # Last, since init stops acting as root at this operation.
        steps += [_set_xattrs(owner) for owner in template.owners if owner.xattrs]
    if template.sudo_gid is not None:
        steps.append(wire.request(Op.SERVE_SUDO, template.sudo_gid))
    await _set_up(link, steps)
    if files:  # failures are ignored, since an image may have something else at these paths
        await link.exchange([_AS_ROOT, *(_put(*file) for file in files.items())], repeat=False)


async def name_for_now(link: Link) -> None:
    """Writes a placeholder host name, so that a claim only overwrites, which is several times quicker."""
    await _set_up(link, _write_hostname("sandbox"))


async def mount_volumes(link: Link, binds: Sequence[Bind]) -> None:
    """Call this last, so that nothing meant for the sandbox's own disk is written to a volume."""
    for number, bind in enumerate(binds):
        (reply,) = await link.exchange(
            [wire.request(Op.MOUNT_VOLUME, number, bind.path, bind.is_file)], repeat=False
        )
        if reply.error:
            raise InvalidRequest(f"a volume cannot be at {bind.path!r}: {os.strerror(reply.error)}")


async def assume(link: Link, name: str, token: str, former_name: str | None) -> None:
    """Gives the sandbox its name and token. The reply also shows that a restored init is alive."""
    claim = wire.request(Op.CLAIM, token.encode(), name)
    if former_name is None:
        await _set_up(link, [*_write_hostname(name), claim])
    else:
        renaming = [] if former_name == name else await _replace_hostname(link, former_name, name)
        requests = [claim, wire.request(Op.UNWATCH, None), _AS_ROOT, *renaming]
        _check((await link.exchange(requests, repeat=False))[:2])
    link.token = token


async def _replace_hostname(link: Link, former_name: str, name: str) -> list[bytes]:
    """The user may have edited these files: other lines are kept, and a missing file is skipped."""
    reads = [wire.request(Op.READ_FILE, path, 0, CHUNK_BYTES) for path in _HOSTNAME_FILES]
    _, *replies = await link.exchange([_AS_ROOT, *reads])
    steps = []
    for path, reply in zip(_HOSTNAME_FILES, replies, strict=True):
        if not reply.error:
            _inode, size, content = reply.number(), reply.number(), reply.data(CHUNK_BYTES)
            if size == len(content):
                renamed = content.replace(former_name.encode(), name.encode())
                steps.append(_put(path, renamed, replace=False))
    return steps
