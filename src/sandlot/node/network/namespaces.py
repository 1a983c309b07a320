"""Creates a sandbox's two network namespaces, guest and gateway, joined by a veth and with no uplink.

A virtual machine is joined to its gateway by a tap, and the guest's namespace stays empty.
"""

from __future__ import annotations

import contextlib
import os
import socket
import struct
from collections.abc import Iterable
from pathlib import Path

from sandlot.model.network.addresses import GATEWAY, GUEST, GUEST_MAC, MTU
from sandlot.node.network import nftables
from sandlot.runtimes import wall
from sandlot.runtimes.id_ranges import IdRange
from sandlot.system import linux, netlink
from sandlot.system import tap as taps
from sandlot.system.netlink import NLM_F_CREATE, attribute, message, nested

# Constant, since a restored machine remembers it.
_GATEWAY_MAC = "02:00:00:00:00:01"
# If both ends have the same index, the kernel takes up to a second to notice the carrier.
_LOOPBACK_INDEX, _GUEST_INDEX, _GATEWAY_INDEX = 1, 100, 101
_PREFIX_BITS = 30
_RTM_NEWLINK, _RTM_NEWADDR, _RTM_NEWROUTE, _RTM_NEWNEIGH = 16, 20, 24, 28
_RT_TABLE_MAIN, _RTPROT_BOOT, _RTN_UNICAST, _RTA_GATEWAY = 254, 3, 1, 5
_IFLA_IFNAME, _IFLA_MTU, _IFLA_LINKINFO, _IFLA_NET_NS_FD = 3, 4, 18, 28
_IFLA_INFO_KIND, _IFLA_INFO_DATA, _VETH_INFO_PEER = 1, 2, 1
_IFA_LOCAL, _IFF_UP, _IFLA_ADDRESS = 2, 1, 1
_NUD_PERMANENT, _NDA_DST, _NDA_LLADDR = 0x80, 1, 2


def _current_namespace() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


class SandboxNetwork:
    """The namespaces live as long as this object's descriptors, or any socket in them."""

    tap: int | None = None

    def __init__(
        self, folders: Iterable[Path | str] = (), ids: IdRange | None = None, *, tap: bool = False
    ) -> None:
        """Call this in a thread of its own: it leaves the thread in the gateway's namespace.

        The guest's namespace belongs to the second wall, whose ids depend on the `folders` it mounts.
        """
        with contextlib.ExitStack() as undo:
            linux.unshare(linux.CLONE_NEWNET)
            self.gateway = self._enter(_current_namespace(), undo)
            self.guest = self._enter(wall.new_network_namespace(folders, ids), undo)
            if not tap:
                _route(_veth(self.gateway), *_guest_settings())
            linux.setns(self.gateway, linux.CLONE_NEWNET)
            if tap:
                self.tap = taps.create("sandbox", _GATEWAY_INDEX)
                undo.callback(os.close, self.tap)
            _route(*(_tap_settings() if tap else _bring_up(_GATEWAY_INDEX, GATEWAY)))
            nftables.redirect_to_proxy()
            _sysctl("ipv4/icmp_ratemask", "0")  # or refused UDP would hang, unanswered
            _sysctl("netfilter/nf_conntrack_tcp_be_liberal", "1")  # no reset for a stray segment
            self._descriptors = undo.pop_all()

    @staticmethod
    def _enter(namespace: int, undo: contextlib.ExitStack) -> int:
        undo.callback(os.close, namespace)
        linux.setns(namespace, linux.CLONE_NEWNET)
        # A new namespace can inherit the host's forwarding. Loopback keeps its IPv6.
        _sysctl("ipv4/ip_forward", "0")
        _sysctl("ipv6/conf/default/disable_ipv6", "1")
        return namespace

    def move_guest(self, pid: int) -> None:
        """Moves the guest's end into that process's namespace. Call this in a thread of its own."""
        with contextlib.ExitStack() as held:
            target = self._enter(os.open(f"/proc/{pid}/ns/net", os.O_RDONLY), held)
            linux.setns(self.guest, linux.CLONE_NEWNET)
            elsewhere = attribute(_IFLA_NET_NS_FD, struct.pack("=I", target))
            _route(message(_RTM_NEWLINK, 0, _ifinfomsg(_GUEST_INDEX), elsewhere))
            linux.setns(target, linux.CLONE_NEWNET)
            _route(*_guest_settings())

    def new_socket(self, kind: int = socket.SOCK_STREAM) -> socket.socket:
        """Makes a socket in the gateway's namespace. It stays there, whichever process comes to hold it."""
        home = _current_namespace()
        try:
            linux.setns(self.gateway, linux.CLONE_NEWNET)
            return socket.socket(type=kind)
        finally:
            linux.setns(home, linux.CLONE_NEWNET)
            os.close(home)

    def close(self) -> None:
        self._descriptors.close()


def _sysctl(setting: str, value: str) -> None:
    with contextlib.suppress(OSError):
        Path("/proc/sys/net", setting).write_text(value)


def _route(*messages: bytes) -> None:
    netlink.send(socket.NETLINK_ROUTE, messages, "setting up a link")


def _ifinfomsg(index: int, flags: int = 0) -> bytes:
    return struct.pack("=BxHiII", socket.AF_UNSPEC, 0, index, flags, flags)


def _veth(peer_namespace: int) -> bytes:
    def end(index: int, name: str) -> bytes:
        mtu = attribute(_IFLA_MTU, struct.pack("=I", MTU))
        return _ifinfomsg(index) + attribute(_IFLA_IFNAME, name) + mtu

    elsewhere = attribute(_IFLA_NET_NS_FD, struct.pack("=I", peer_namespace))
    peer = attribute(_VETH_INFO_PEER, end(_GATEWAY_INDEX, "sandbox") + elsewhere)
    kind = nested(_IFLA_LINKINFO, attribute(_IFLA_INFO_KIND, "veth"), nested(_IFLA_INFO_DATA, peer))
    return message(_RTM_NEWLINK, NLM_F_CREATE, end(_GUEST_INDEX, "eth0"), kind)


def _link_up(index: int) -> bytes:
    return message(_RTM_NEWLINK, 0, _ifinfomsg(index, _IFF_UP))


def _bring_up(index: int, address: str) -> list[bytes]:
    ifaddrmsg = struct.pack("=BBBBI", socket.AF_INET, _PREFIX_BITS, 0, 0, index)
    local = attribute(_IFA_LOCAL, socket.inet_aton(address))
    return [message(_RTM_NEWADDR, NLM_F_CREATE, ifaddrmsg, local), _link_up(index)]


def _guest_settings() -> list[bytes]:
    return [_link_up(_LOOPBACK_INDEX), *_bring_up(_GUEST_INDEX, GUEST), _default_route()]


def _tap_settings() -> list[bytes]:
    ours, its = (bytes.fromhex(mac.replace(":", "")) for mac in (_GATEWAY_MAC, GUEST_MAC))
    link = attribute(_IFLA_ADDRESS, ours), attribute(_IFLA_MTU, struct.pack("=I", MTU))
    # A machine that is stopped answers no ARP, and connections to it would fail and not wait.
    ndmsg = struct.pack("=BxxxiHxx", socket.AF_INET, _GATEWAY_INDEX, _NUD_PERMANENT)
    neighbour = attribute(_NDA_DST, socket.inet_aton(GUEST)), attribute(_NDA_LLADDR, its)
    return [
        message(_RTM_NEWLINK, 0, _ifinfomsg(_GATEWAY_INDEX), *link),
        *_bring_up(_GATEWAY_INDEX, GATEWAY),
        message(_RTM_NEWNEIGH, NLM_F_CREATE, ndmsg, *neighbour),
    ]


def _default_route() -> bytes:
    rtmsg = struct.pack("=BxxxBBxBI", socket.AF_INET, _RT_TABLE_MAIN, _RTPROT_BOOT, _RTN_UNICAST, 0)
    return message(
        _RTM_NEWROUTE, NLM_F_CREATE, rtmsg, attribute(_RTA_GATEWAY, socket.inet_aton(GATEWAY))
    )
