"""Private networks: who reaches whom, and what the outside learns."""

import contextlib

import pytest
from support.harness import eventually
from support.programs import read_until

from sandlot import Client, Entrypoint, HealthCheck, InvalidRequest, Limits, Network

pytestmark = pytest.mark.extended

# Greets first, as a database does, and echoes once the client has sent all.
SERVER = """
import socketserver, sys
class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"hello\\n")
        self.wfile.write(self.rfile.read())
socketserver.ThreadingTCPServer((sys.argv[1], int(sys.argv[2])), Echo).serve_forever()
"""
CLIENT = """
import socket, sys
for target in sys.argv[1:]:
    host, port = target.split(":")
    try:
        with socket.create_connection((host, port), 1 if port == "7001" else 60) as peer:
            reply = peer.makefile("rb")
            assert reply.readline() == b"hello\\n"
            peer.sendall(sent := b"x" * 1_000_000)
            peer.shutdown(socket.SHUT_WR)
            print("reached" if reply.read() == sent else "garbled")
    except socket.gaierror:
        print("unknown")
    except OSError:
        print("refused")
"""
HOLDER = """
import socket
peer = socket.create_connection(("db", 7000))
print(peer.recv(6).decode(), flush=True)
peer.recv(1)
"""


@pytest.fixture
def joining(client):
    with contextlib.ExitStack() as stack:

        def make(peers, allow=(), deny=(), client=client, **options):
            network = Network(allow, deny, peers)
            return stack.enter_context(client.sandboxes.create(network=network, **options))

        yield make


def serve(sandbox, address="0.0.0.0", port=7000):
    sandbox.start(["python3", "-c", SERVER, address, str(port)])
    sandbox.wait_for_port(port)
    return sandbox


def reach(sandbox, *targets):
    return sandbox.run(["python3", "-c", CLIENT, *targets], check=True).stdout.split()


def test_peers_reach_each_other_by_name_and_on_record(joining, runtime):
    db = serve(joining({"app": ["Store.internal"]}, name="db", runtime=runtime))
    web = serve(joining("app"))
    assert reach(web, "db:7000", "store.INTERNAL:7000", f"{db.id}:7000") == ["reached"] * 3
    assert reach(db, f"{web.id}:7000") == ["reached"]
    eventually(lambda: all(connection.ended_at for connection in web.connections()))
    first = web.connections()[0]
    assert (first.place, first.rule, first.address) == ("db:7000", "peers: app", db.id)
    assert (first.bytes_sent, first.bytes_received, first.error) == (1_000_000, 1_000_006, None)


def test_nobody_else_reaches_a_peer(server, client, joining):
    db = serve(serve(joining({"back": [], "admin": ["root-db"]}, name="db")), "127.0.0.1", 7001)
    web = joining({"back": [], "front": []})
    address = web.run("getent hosts db").stdout.split()[0]
    assert reach(web, "db:7000", "db:7001", "db:4", "root-db:7000") == [
        *("reached", "refused", "refused", "unknown")
    ]
    web.set_network(Network(deny=["db:7000"], peers="back"))
    assert reach(web, "db:7000") == ["refused"]

    client.projects.set("others", Limits())
    other = Client(server.url, client.keys.create("theirs", project="others").key)
    targets = "db:7000", f"{db.id}:7000", f"{address}:7000"
    for stranger in joining("front"), joining(None), joining("back", client=other):
        assert "reached" not in reach(stranger, *targets)
        assert not any(connection.allowed for connection in stranger.connections())
        stranger.kill()
    assert reach(joining("back"), f"{address}:7000") == ["reached"]  # with no look-up


def test_no_name_of_a_group_is_looked_up_outside(joining, internet):
    db = joining({"app": ["one.test"]}, auto_resume=False)
    web = joining("app", allow=["*"])
    ask = """
import socket, sys
for name, kind in ("one.test", 1), ("one.test", 16), ("_http._tcp.one.test", 33), ("later", 1):
    labels = b"".join(bytes([len(part)]) + part.encode() for part in name.split("."))
    peer = socket.socket(type=socket.SOCK_DGRAM)
    peer.sendto(b"id\\1\\0\\0\\1" + bytes(6) + labels + bytes([0, 0, kind, 0, 1]), ("169.254.77.1", 53))
    print(peer.recv(512)[3] & 15)
"""
    assert web.run(["python3", "-c", ask], check=True).stdout.split() == ["0", "0", "3", "3"]
    db.pause()
    assert web.run(["python3", "-c", ask], check=True).stdout.split() == ["3"] * 4
    assert (db.info().state, internet.lookups) == ("paused", [])
    assert web.run("curl -sf https://two.test").exit_code == 0


def test_a_connection_resumes_its_peer_and_ends_with_the_membership(joining):
    db, web = serve(joining({"app": ["db"]})), joining("app")
    db.pause()
    for leaver in web, db:
        network = leaver.info().network
        read_until(holder := web.start(["python3", "-c", HOLDER]), "hello")
        leaver.set_network(Network())
        assert "ConnectionResetError" in holder.wait().stderr
        leaver.set_network(network)
    read_until(holder := web.start(["python3", "-c", HOLDER], timeout=60), "hello")
    db.kill()
    assert holder.wait().status == "exited"
    assert reach(web, "db:7000") == ["unknown"]


def test_a_fork_is_in_the_group_without_the_names(joining):
    db = joining({"app": ["db"]})
    with db.fork()[0] as child:
        assert child.info().network.peers == {"app": []}
        db.update(name="renamed")
        assert child.run("getent hosts renamed").exit_code == 0


@pytest.mark.parametrize("peers", ["", ["a"], {"a": "db"}, {"a": ["10.0.0.1"]}, {"a": ["a b"]}])
def test_bad_groups_are_refused(peers):
    with pytest.raises(InvalidRequest):
        Network(peers=peers)


def test_a_service_and_its_peers_outlive_the_server(new_server):
    server = new_server(pool_size=0).start()
    check = HealthCheck(["CMD", "test", "!", "-e", "/tmp/sick"], interval=0.1, retries=1)
    service = Entrypoint(["python3", "-c", SERVER, "0.0.0.0", "7000"], health=check)
    db = server.client.sandboxes.create(entrypoint=service, network=Network(peers={"app": ["db"]}))
    web = server.client.sandboxes.create(network=Network(peers="app"))
    address = web.run("getent hosts db").stdout.split()[0]
    db.wait_for_port(7000)
    server.crash()
    server.start()
    assert reach(web, f"{address}:7000", "db:7000") == ["reached"] * 2
    assert db.service.info().health == "healthy"
    db.files.write("/tmp/sick", "")
    eventually(lambda: db.service.info().health == "unhealthy")
    db.kill()
    web.kill()
