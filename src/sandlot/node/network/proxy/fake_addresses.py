"""Gives a sandbox a fake address for each name that it looks up.

The proxy maps the dialled address back to its name. So the policy applies to names, two names on
one server stay distinct, and a refusal can be explained without looking the name up.
"""

from __future__ import annotations

import collections
import ipaddress

from sandlot.model.network.addresses import FAKE_NETWORK, address_of

_MAX_NAMES = 4096


class FakeAddresses:
    def __init__(self) -> None:
        self._by_offset: collections.OrderedDict[int, str] = collections.OrderedDict()

    def address_of(self, name: str) -> ipaddress.IPv4Address:
        """Derived from the name's hash, so that a fork or a restarted server mostly gives the same address."""
        offset = int(address_of(name)) - int(FAKE_NETWORK.network_address)
        while self._by_offset.setdefault(offset, name) != name:
            # Double hashing, since with linear probing a sandbox could build one long run.
            offset = (offset + (hash(name) | 1)) % FAKE_NETWORK.num_addresses
        self._by_offset.move_to_end(offset)
        if len(self._by_offset) > _MAX_NAMES:
            self._by_offset.popitem(last=False)
        return FAKE_NETWORK[offset]

    def name_of(self, address: ipaddress.IPv4Address) -> str | None:
        return self._by_offset.get(int(address) - int(FAKE_NETWORK.network_address))
