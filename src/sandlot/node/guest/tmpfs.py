"""Mounts folders that lie in a sandbox's memory. They need nothing of the host, so a pooled one will do."""

from __future__ import annotations

import os
from collections.abc import Sequence

from sandlot.model.errors import InvalidRequest
from sandlot.model.sandboxes.volume import Tmpfs
from sandlot.node.guest.guest import Guest
from sandlot.node.link import wire
from sandlot.node.link.wire import Op


async def mount(guest: Guest, wanted: Sequence[Tmpfs]) -> None:
    if not wanted or guest.plan.checkpoint:  # saved memory has them
        return
    for each in sorted(wanted, key=lambda each: each.path):
        size_mib = each.size_mib or guest.plan.resources.memory_mib // 2
        options = f"size={size_mib}m,mode={each.mode:o}"
        request = wire.request(Op.MOUNT_VOLUME, 0, each.path, False, options)
        with guest.use():
            (reply,) = await guest.link.exchange([request], repeat=False)
        if reply.error:
            raise InvalidRequest(f"a tmpfs cannot be at {each.path!r}: {os.strerror(reply.error)}")
