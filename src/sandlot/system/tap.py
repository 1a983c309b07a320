"""Makes tap devices: network links whose other end is a file descriptor."""

from __future__ import annotations

import fcntl
import os
import struct

DEVICE = "/dev/net/tun"
_TUNSETIFF, _TUNSETIFINDEX = 0x400454CA, 0x400454DA
_IFF_TAP, _IFF_NO_PI, _IFF_VNET_HDR = 0x2, 0x1000, 0x4000


def create(name: str, index: int) -> int:
    """In the calling thread's network namespace. The link goes with the last copy of the descriptor."""
    with open(DEVICE, "r+b", 0) as device:
        fcntl.ioctl(device, _TUNSETIFINDEX, struct.pack("i", index))
        flags = _IFF_TAP | _IFF_NO_PI | _IFF_VNET_HDR
        fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", name.encode(), flags))
        return os.dup(device.fileno())
