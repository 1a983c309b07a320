"""Downloads through the proxy, against a TCP stream straight into the same sandbox."""

from __future__ import annotations

import dataclasses
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from sandlot.bench.rig import Figure, Rig, own_server
from sandlot.client.sync.command import Command
from sandlot.client.sync.sandbox import Sandbox
from sandlot.model.network import SERVERS_LOOPBACK, Network
from sandlot.model.sandbox import MIB

_SIZE_MIB = 256
_PORT = 9000
# The same for both sides. It times itself, so that its start does not count.
_RECEIVER = """
import socket, sys, time
host, port, request, size = sys.argv[1:]
if host:
    start = time.perf_counter()
    source = socket.create_connection((host, int(port)))
else:
    listener = socket.create_server(("", int(port)))
    print("listening", file=sys.stderr, flush=True)
    source = listener.accept()[0]
    start = time.perf_counter()
source.sendall(request.encode())
buffer, total = bytearray(1 << 20), 0
while count := source.recv_into(buffer):
    total += count
assert total > int(size), total
print(time.perf_counter() - start)
"""
# The proxy treats TLS to a host without a secret as it does the first.
_REQUESTS = {"TCP": "\x01", "HTTP": f"GET / HTTP/1.1\r\nHost: {SERVERS_LOOPBACK}\r\n\r\n"}


def _receive(sandbox: Sandbox, host: str, port: int, request: str) -> Command:
    return sandbox.start(
        ["python3", "-c", _RECEIVER, host, str(port), request, str(_SIZE_MIB * MIB)]
    )


def _peak_memory_mib(rig: Rig) -> float:
    status = Path(f"/proc/{rig.home.server_pid()}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def _compare(
    rig: Rig, sandbox: Sandbox, source: subprocess.Popen[str], port: int, kind: str, rounds: int
) -> Figure:
    def proxied() -> float:
        return float(
            _receive(sandbox, SERVERS_LOOPBACK, port, _REQUESTS[kind]).wait(check=True).stdout
        )

    def direct() -> float:
        receiver = _receive(sandbox, "", _PORT, _REQUESTS[kind])
        next(receiver.output())
        print(_PORT, file=source.stdin, flush=True)
        return float(receiver.wait(check=True).stdout)

    before = _peak_memory_mib(rig)
    figure = rig.compare(
        f"{_SIZE_MIB} MiB through the proxy, {kind}", proxied, "plain TCP", direct, rounds
    )
    note = (
        f"{_SIZE_MIB * 1000 / figure.sandlot_ms:.0f} MiB/s, {1 / figure.ratio:.2f} of the baseline's rate; "
        f"the server's peak memory grew by {_peak_memory_mib(rig) - before:.1f} MiB"
    )
    return dataclasses.replace(figure, note=note)


def figures(rounds: int) -> Iterator[Figure]:
    with (
        own_server(pool_size=0, egress_private="127.0.0.1") as rig,
        rig.client.sandboxes.create(ttl=None, network=Network([SERVERS_LOOPBACK])) as sandbox,
        subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "sandlot.bench.source",
                rig.home.node,
                str(_SIZE_MIB * MIB),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as source,
    ):
        assert source.stdout
        port = int(source.stdout.readline())
        for kind in _REQUESTS:
            yield _compare(rig, sandbox, source, port, kind, max(2, rounds // 3))
