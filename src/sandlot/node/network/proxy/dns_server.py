"""Answers a sandbox's DNS queries. No packet is forwarded: the host looks up the allowed names itself."""

from __future__ import annotations

import asyncio
import re
import socket

import dns.asyncresolver
import dns.exception
import dns.flags
import dns.message
import dns.opcode
import dns.rcode
import dns.rdataclass
import dns.resolver
import dns.rrset
from dns.rdatatype import RdataType

from sandlot.model.network.policy import as_host
from sandlot.model.protocols.duplex import Duplex
from sandlot.node.network.proxy.connection_log import record_of
from sandlot.node.network.proxy.context import SandboxContext
from sandlot.node.network.proxy.policy import Refusal
from sandlot.node.network.proxy.sniffing import Protocol

PORT = 53
MAX_QUERY_BYTES = 1024
_DATAGRAM_BYTES, _STREAM_BYTES = 512, 65535
_TTL = 5
_STREAM_SECONDS, _QUERIES_PER_STREAM = 30, 16
# Other types get an empty answer: a sandbox has no IPv6, and HTTPS records would let it hide SNI.
_RESOLVED_TYPES = (RdataType.SRV, RdataType.TXT, RdataType.MX, RdataType.NS, RdataType.CAA)
_SERVICE = re.compile(r"\A_[a-z0-9-]+\._(tcp|udp)\.")
_UNKNOWN = (socket.EAI_NONAME, socket.EAI_NODATA)


def _parse(packet: bytes) -> dns.message.Message | None:
    try:
        query = dns.message.from_wire(packet, question_only=True, ignore_trailing=True)
    except dns.exception.DNSException:
        return None
    is_query = query.opcode() == dns.opcode.QUERY and not query.flags & dns.flags.QR
    return query if is_query and len(query.question) == 1 else None


async def answer(
    context: SandboxContext, packet: bytes, most_bytes: int = _DATAGRAM_BYTES
) -> bytes | None:
    """Returns the reply, or None if the packet is not a query."""
    if not (query := _parse(packet)):
        return None
    reply, question = dns.message.make_response(query, recursion_available=True), query.question[0]
    name = as_host(question.name.to_text())
    if not isinstance(name, str) or question.rdclass != dns.rdataclass.IN:
        reply.set_rcode(dns.rcode.NXDOMAIN)
    elif question.rdtype == RdataType.A or question.rdtype in _RESOLVED_TYPES:
        reply.set_rcode(await _fill(context, name, question, reply))
    return reply.to_wire(max_size=most_bytes, prefer_truncation=True)


async def _fill(
    context: SandboxContext, name: str, question: dns.rrset.RRset, reply: dns.message.Message
) -> dns.rcode.Rcode:
    if (
        context.policy.groups
        and (code := await _fill_for_peer(context, name, question, reply)) is not None
    ):
        return code
    try:
        context.policy.check(name, None)
        if question.rdtype != RdataType.A:
            return await _resolve(question, reply)
        if not context.dialer.host_network.proxy_for(name, None):
            await context.dialer.resolve(name)
    except Refusal as refusal:
        if question.rdtype == RdataType.SRV and (host := _SERVICE.sub("", name)) != name:
            # apt and others ask for SRV before each connection, so the host is what gets checked.
            return _probe(context, host)
        context.log(record_of(refusal, PORT, Protocol.DNS))
        if question.rdtype != RdataType.A:
            return dns.rcode.REFUSED
    except OSError as error:
        return dns.rcode.NXDOMAIN if error.errno in _UNKNOWN else dns.rcode.SERVFAIL
    # A refused name gets an address too, so that a connection to it can be told the reason.
    return _give_address(context, name, question, reply)


async def _fill_for_peer(
    context: SandboxContext, name: str, question: dns.rrset.RRset, reply: dns.message.Message
) -> dns.rcode.Rcode | None:
    """None only if the name is surely no peer's, and so may be looked up outside."""
    host = _SERVICE.sub("", name)
    try:
        peer = await context.ask_for_peer(host)
    except OSError:
        return dns.rcode.SERVFAIL
    if not peer:
        return _probe(context, host) if context.policy.is_for_peers(host) else None
    if peer.error or host != name:
        return dns.rcode.NXDOMAIN
    if question.rdtype != RdataType.A:
        return dns.rcode.NOERROR
    return _give_address(context, name, question, reply)


def _give_address(
    context: SandboxContext, name: str, question: dns.rrset.RRset, reply: dns.message.Message
) -> dns.rcode.Rcode:
    address = str(context.names.address_of(name))
    reply.answer.append(dns.rrset.from_text(question.name, _TTL, "IN", "A", address))
    return dns.rcode.NOERROR


def _probe(context: SandboxContext, host: str) -> dns.rcode.Rcode:
    try:
        context.policy.check(host, None)
    except Refusal as refusal:
        context.log(record_of(refusal, PORT, Protocol.DNS))
    return dns.rcode.NXDOMAIN


async def _resolve(question: dns.rrset.RRset, reply: dns.message.Message) -> dns.rcode.Rcode:
    try:
        found = await dns.asyncresolver.resolve(
            question.name, question.rdtype, raise_on_no_answer=False
        )
    except dns.resolver.NXDOMAIN:
        return dns.rcode.NXDOMAIN
    except dns.exception.DNSException:
        return dns.rcode.SERVFAIL
    if found.rrset:
        reply.answer.append(dns.rrset.from_rdata_list(question.name, _TTL, list(found.rrset)))
    return dns.rcode.NOERROR


async def serve_stream(context: SandboxContext, client: Duplex) -> None:
    data = b""
    async with asyncio.timeout(_STREAM_SECONDS):
        for _ in range(_QUERIES_PER_STREAM):
            while len(data) < (end := 2 + min(int.from_bytes(data[:2]), MAX_QUERY_BYTES)):
                if not (more := await client.read()):
                    return
                data += more
            if not (reply := await answer(context, data[2:end], _STREAM_BYTES)):
                return
            await client.write(len(reply).to_bytes(2) + reply)
            data = data[end:]
