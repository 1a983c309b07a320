"""A runtime's part of the network: the proxy is the only way out, and init can reach servers inside."""

import pytest
from support.fake_internet import ECHO_PORT
from support.harness import require_runtime
from support.isolated_network import OTHER_PUBLIC, PUBLIC, RESOLVER
from support.programs import python, refusals

from sandlot import Network
from sandlot.model.network.addresses import GUEST

WAYS_OUT = f"""
import socket
def echo(host, port, kind=socket.SOCK_STREAM, family=socket.AF_INET):
    try:
        with socket.socket(family, kind) as server:
            server.settimeout(30), server.connect((host, port)), server.send(b"ping\\n")
            return server.recv(9).decode().strip()
    except OSError as error:
        return "timeout" if isinstance(error, TimeoutError) else "failed"
print(echo("one.test", {ECHO_PORT}), echo("{OTHER_PUBLIC}", {ECHO_PORT}), echo("{RESOLVER}", 123, socket.SOCK_DGRAM))
print(echo("2001:db8::1", {ECHO_PORT}, family=socket.AF_INET6))
"""


@pytest.fixture
def server(shared_isolated_server, runtime):
    require_runtime(shared_isolated_server, runtime)  # without root, its namespace has one id
    yield shared_isolated_server
    shared_isolated_server.check_clean()


def test_only_what_the_proxy_allows_gets_out_and_root_cannot_change_that(create, runtime, internet):
    with create(network=Network([f"one.test:{ECHO_PORT}"])) as sandbox:
        for attempt in (
            "ip address add 11.0.0.99/24 dev eth0",
            "ip route del default",
            "python3 -c 'import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW)'",
        ):
            if runtime != "microvm":  # see microvm/test_hostile_root.py
                assert sandbox.run(attempt, user="root").exit_code != 0, attempt
        assert python(sandbox, WAYS_OUT).split() == ["ping", "failed", "failed", "failed"]
        assert internet.connections == [(PUBLIC, ECHO_PORT)]
        assert [(host, port) for host, port, _ in refusals(sandbox)] == [(OTHER_PUBLIC, ECHO_PORT)]


def test_a_server_is_found_on_each_of_the_sandboxs_addresses(sandbox):
    script = f"""
import socket
servers = [socket.create_server(a) for a in (("127.0.0.1", 8001), ("{GUEST}", 8002))]
servers.append(socket.create_server(("::1", 8003), family=socket.AF_INET6))
input()
"""
    sandbox.start(["python3", "-c", script], stdin=True)
    for port in 8001, 8002, 8003:
        sandbox.wait_for_port(port)
