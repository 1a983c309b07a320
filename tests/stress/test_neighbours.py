"""A quiet sandbox stays usable beside a hostile one, and beside clients that are slow or vanish.

STRESS_SECONDS=120 makes it the full run.
"""

import contextlib
import functools
import os
import socket
import struct
import time
from urllib.parse import urlsplit

import pytest

from sandlot import Resources
from sandlot.bench.harness import peak_memory_mib

pytestmark = pytest.mark.extended

SECONDS = float(os.environ.get("STRESS_SECONDS", 1.5))
NUISANCES = {
    "spins": "for _ in 1 2 3 4 5 6 7 8; do while :; do :; done & done; wait",
    "forks": "f() { f | f & }; f 2>/dev/null; read",
    "allocates": "while :; do tail /dev/zero; done",
    "fills its disk": "while :; do cat /dev/zero > big; done 2>/dev/null",
    "makes a million files": "python3 -c 'import os\nfor n in range(10**6): os.mknod(str(n))'; read",
    "floods output": "yes",
    # Its network is closed, so the proxy refuses each, and nothing leaves the machine.
    "opens connections": "python3 -c 'import socket, contextlib\nheld = []\nwhile True:\n"
    '  with contextlib.suppress(OSError): held = [*held[-5000:], socket.create_connection(("one.test", 80))]\'',
}


def use(sandbox):
    sandbox.files.write("note", text := str(time.time()))
    assert sandbox.run(["cat", "note"]).stdout == text


@pytest.mark.timeout(180 + SECONDS)
@pytest.mark.parametrize("nuisance", NUISANCES)
def test_a_neighbour_that(client, runtime, nuisance):
    sizes = Resources(memory_mib=128, disk_mib=64, processes=64)
    create = functools.partial(client.sandboxes.create, runtime=runtime, autosave=True, ttl=None)
    with create() as sandbox, create(resources=sizes) as noisy:
        noise, rounds, slowest = noisy.start(NUISANCES[nuisance], stdin=True), 0, 0
        until = time.monotonic() + SECONDS
        while (began := time.monotonic()) < until:
            use(sandbox)
            rounds, slowest = rounds + 1, max(slowest, time.monotonic() - began)
        print(
            f"{rounds} rounds, the slowest in {slowest:.2f} s; the neighbour: {noise.info().status}"
        )
        assert noise.info().status in ("running", "out_of_memory")
        with create() as newcomer:
            use(newcomer)


def test_clients_that_are_slow_or_vanish(new_server):
    server = new_server().start()
    address = "127.0.0.1", urlsplit(server.url).port
    with server.client.sandboxes.create() as sandbox, contextlib.ExitStack() as held:
        sandbox.run("head -c 200M /dev/zero > big", check=True)
        flood, path = sandbox.start("yes"), f"/v1/sandboxes/{sandbox.id}"

        def request(line, more=""):
            key = f"Authorization: Bearer {server.key}"
            return f"{line} HTTP/1.1\r\nHost: 127.0.0.1\r\n{key}\r\n{more}\r\n".encode()

        beginnings = [
            b"",
            b"\x16\x03",  # of TLS
            request(f"GET {path}")[:30],
            request(f"POST {path}/commands", "Content-Length: 100\r\n") + b'{"cmd": ',
            request(f"PUT {path}/files/content?path=big", "Content-Length: 9000000\r\n")
            + bytes(3 << 20),
            request(f"GET {path}/files/content?path=big"),
            request(f"GET {path}/files/archive?path=."),
            request(f"GET {path}/commands/{flood.id}/output"),
            request(f"GET {path}/events/live"),
        ]
        before = peak_memory_mib(server.home.server_pid())
        for vanishes in False, False, True, True:
            for beginning in beginnings:
                client = held.enter_context(socket.create_connection(address))
                client.sendall(beginning)
                if vanishes:
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    client.close()
            use(sandbox)
        time.sleep(SECONDS)
        use(sandbox)
        assert peak_memory_mib(server.home.server_pid()) - before < 150
        held.close()
        assert sandbox.files.stat("big").size == 200 << 20
