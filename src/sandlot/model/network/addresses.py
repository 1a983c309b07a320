"""The network addresses of a sandbox. All have the same ones, each in its own namespaces."""

import ipaddress
import zlib

GATEWAY = "169.254.77.1"
GUEST = "169.254.77.2"
GUEST_MAC = "02:00:00:00:00:02"  # of a virtual machine
MTU = 65000
# Init's token until the sandbox is claimed, before which nothing else runs in it. It is constant
# because a restore compares specs.
BOOT_TOKEN = "0" * 32
PROXY_PORT = 1053  # at the gateway, for all TCP and for DNS
FAKE_NETWORK = ipaddress.IPv4Network("198.18.0.0/15")  # reserved for benchmarks, and never routed


def address_of(name: str) -> ipaddress.IPv4Address:
    """The stand-in address that a sandbox gets for a name, unless it has that one for another."""
    return FAKE_NETWORK[zlib.crc32(name.lower().encode()) % FAKE_NETWORK.num_addresses]
