"""A sandbox's network: two namespaces joined by a veth, and no uplink."""

from __future__ import annotations

import contextlib
import os
import socket
from pathlib import Path

from pyroute2 import IPRoute

from sandlot.node import linux
from sandlot.node.addresses import GATEWAY, GUEST

_MTU = 65000
# If both ends have the same index, the kernel takes up to a second to notice the carrier.
_GUEST_INDEX = 100


def _current_namespace() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


class Network:
    """The namespaces last as long as their descriptors here, or a socket in them."""

    def __init__(self) -> None:
        """Call this in a thread of its own: it leaves the thread in the gateway's namespace."""
        with contextlib.ExitStack() as undo:
            self.gateway = self._new_namespace(undo)
            self.guest = self._new_namespace(undo)
            with IPRoute(groups=0) as guest:
                peer = {"ifname": "sandbox", "mtu": _MTU, "net_ns_fd": self.gateway}
                guest.link(
                    "add", kind="veth", ifname="eth0", index=_GUEST_INDEX, mtu=_MTU, peer=peer
                )
                guest.link("set", index=1, state="up")
                _bring_up(guest, _GUEST_INDEX, GUEST)
            linux.setns(self.gateway, linux.CLONE_NEWNET)
            with IPRoute(groups=0) as gateway:
                _bring_up(gateway, socket.if_nametoindex("sandbox"), GATEWAY)
            self._descriptors = undo.pop_all()

    @staticmethod
    def _new_namespace(undo: contextlib.ExitStack) -> int:
        linux.unshare(linux.CLONE_NEWNET)
        namespace = _current_namespace()
        undo.callback(os.close, namespace)
        # A new namespace can inherit the host's forwarding. Loopback keeps its IPv6.
        for setting, value in ("ipv4/ip_forward", "0"), ("ipv6/conf/default/disable_ipv6", "1"):
            with contextlib.suppress(OSError):
                Path("/proc/sys/net", setting).write_text(value)
        return namespace

    def new_socket(self) -> socket.socket:
        """A socket stays in the namespace where it was made, whichever process comes to hold it."""
        home = _current_namespace()
        try:
            linux.setns(self.gateway, linux.CLONE_NEWNET)
            return socket.socket()
        finally:
            linux.setns(home, linux.CLONE_NEWNET)
            os.close(home)

    def close(self) -> None:
        self._descriptors.close()


def _bring_up(namespace: IPRoute, index: int, address: str) -> None:
    namespace.addr("add", index=index, address=address, prefixlen=30)
    namespace.link("set", index=index, state="up")
