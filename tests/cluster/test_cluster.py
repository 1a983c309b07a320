"""Two servers and three nodes. The moved home comes first, and what breaks things last."""

import contextlib
import json
import os
import shlex
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from cluster.several_servers import SeveralServers
from support.harness import eventually, failed_tests
from support.local_cluster import JOIN_SECONDS, MAX_SANDBOXES, RAY_ADDRESS, Cluster
from support.programs import start_dev_server
from websockets.sync.client import connect

from sandlot import (
    Conflict,
    FileNotFound,
    InvalidRequest,
    Network,
    NoCapacity,
    NotFound,
    Resources,
    SandboxEnded,
    Unavailable,
)
from sandlot.cache import remove_tree

pytestmark = pytest.mark.extended

# Its number is in its memory alone, and each line that it is sent adds one.
COUNTER = ["sh", "-c", "n=0; while read _; do n=$((n + 1)); echo $n > /tmp/count; done"]
REFUSED_OVER_TLS = "curl -s https://refused.test/"
RESET = 56  # curl's code; it is 60 if the proxy's certificate is not trusted
THROUGH_E2B = """
import e2b
with e2b.Sandbox.create() as sandbox:
    sandbox.files.write("/tmp/given", "hello")
    print(sandbox.commands.run("cat /tmp/given").stdout)
"""


def start_counter(sandbox):
    counter = sandbox.start(COUNTER, stdin=True)
    count_to(1, sandbox, counter.id)
    return counter.id


def count_to(number, sandbox, counter_id):
    sandbox.command(counter_id).write("\n")
    eventually(lambda: sandbox.run("cat /tmp/count").stdout == f"{number}\n")


def seen_by(server, sandbox):
    return server.client.sandboxes.get(sandbox.id)


def type_into_terminal(server, sandbox):
    command = sandbox.start("read line; stty size; echo got $line", pty=True)
    url = f"ws{server.url[4:]}/v1/sandboxes/{sandbox.id}/commands/{command.id}/terminal"
    headers = {"Authorization": f"Bearer {server.key}"}
    with connect(url, additional_headers=headers, proxy=None) as socket:
        socket.send(json.dumps({"rows": 50, "cols": 99}))
        socket.send(b"this\n")
        return b"".join(list(socket)[:-1])


def fill_home(client):
    client.volumes.create("old").files.write("kept", "from before")
    sandbox = client.sandboxes.create(volumes={"/old": "old"})
    return sandbox, start_counter(sandbox)


@pytest.fixture(scope="module")
def shared_cluster(shared_server, tmp_path_factory):
    """The shared server has put runsc and `base` in the cache, which takes the mirror."""
    if os.geteuid():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the hosts of a cluster need root")
    failures_before = len(failed_tests)
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        yield cluster.start(fill_home)
    if len(failed_tests) == failures_before:
        remove_tree(cluster.folder)


@pytest.fixture
def cluster(shared_cluster):
    """Fails the test if it leaves a checkpoint or a sandbox on a node, or an error in a log."""
    shared_cluster.until_whole()
    yield shared_cluster
    shared_cluster.check_clean()


def test_what_one_machine_had_paused_resumes_in_the_cluster(cluster):
    sandbox, counter = cluster.prepared
    there = seen_by(cluster.servers[1], sandbox)
    there.resume()
    count_to(2, there, counter)
    assert there.run("cat /old/kept").stdout == "from before"
    assert there.run(REFUSED_OVER_TLS).exit_code == RESET


@pytest.mark.quick
def test_the_main_job_runs_through_each_server(cluster):
    payload = os.urandom(5 << 20)
    for maker, other in cluster.servers, reversed(cluster.servers):
        sandbox = maker.client.sandboxes.create()
        there = seen_by(other, sandbox)
        there.files.write("in.bin", payload)
        job = "cat in.bin in.bin > out.bin; printf odd > $'\\xff'; seq 100000"
        result = there.run(job, collect=["out.bin"], check=True)
        assert result.stdout.split() == [str(n) for n in range(1, 100001)]
        assert sandbox.files.read_bytes("out.bin") == payload * 2
        assert len(sandbox.files.list()) == 3
        with pytest.raises(FileNotFound):
            there.files.read_bytes("missing")
        assert there.run(REFUSED_OVER_TLS).exit_code == RESET
        assert [c.host for c in sandbox.connections()] == ["refused.test"]
        assert type_into_terminal(other, sandbox).endswith(b"50 99\r\ngot this\r\n")
        there.kill()
        (artifact,) = sandbox.artifacts()
        assert artifact.read_bytes() == payload * 2
        assert {"in.bin", "out.bin"} <= {file.path for file in sandbox.changes().files}
    exports = shlex.split(other.cli("env", "e2b").stdout)[1::2]
    assert cluster.python(THROUGH_E2B, dict(word.split("=", 1) for word in exports)) == "hello\n"


def test_the_clusters_runtimes_are_those_of_its_nodes(cluster):
    server = cluster.servers[0]
    status = server.client.status()
    assert status.runtimes["gvisor"].available
    versions = {node.runsc_version for node in server.client.nodes.list()}
    assert versions == {status.runsc_version} == {status.runtimes["gvisor"].version}
    discovery = server.http.get("/.well-known/sandlot.json").json()
    assert discovery["isolation"] == "gvisor"
    assert discovery["runtimes"] == {
        name: {**vars(runtime), "version": None} for name, runtime in status.runtimes.items()
    }


def test_sandboxes_spread_until_the_cluster_is_full_and_ray_sees_who_waits(cluster):
    def groups():
        program = f"""
import json, ray
ray.init("{RAY_ADDRESS}", logging_level="ERROR")
print(json.dumps([g for g in ray.util.placement_group_table().values() if g["state"] != "REMOVED"]))
"""
        return json.loads(cluster.python(program))

    one, two = (server.client for server in cluster.servers)
    unpooled = Resources(memory_mib=512)
    made = [client.sandboxes.create(resources=unpooled) for client in (one, two, one)]
    assert len({cluster.host_of(sandbox) for sandbox in made}) == 3
    with ThreadPoolExecutor(3) as threads:
        made += threads.map(lambda _: two.sandboxes.create(wait=60), range(3 * MAX_SANDBOXES - 3))
        assert [len(node.sandboxes) for node in one.nodes.list()] == [MAX_SANDBOXES] * 3
        with pytest.raises(NoCapacity, match="the cluster has no room"):
            one.sandboxes.create()
        with pytest.raises(InvalidRequest, match="no node has 1000 cpus"):
            one.sandboxes.create(resources=Resources(cpus=1000))

        waiting = threads.submit(one.sandboxes.create, resources=unpooled, wait=120)
        (demand,) = eventually(lambda: [g for g in groups() if g["state"] == "PENDING"], 60)
        assert demand["bundles"]["0"]["memory"] == (512 << 20) / 16  # the default overcommit
        freed = cluster.host_of(made[0])
        made[0].kill()
        assert cluster.host_of(waiting.result()) is freed


def test_a_paused_sandbox_resumes_on_another_node_and_forks_spread(cluster):
    one, two = cluster.servers
    sandbox = one.client.sandboxes.create()
    counter, first = start_counter(sandbox), cluster.host_of(sandbox)
    snapshot = sandbox.snapshot()
    with two.client.sandboxes.create(snapshot=snapshot.id) as copy:
        assert cluster.host_of(copy) is first  # which has the data
    sandbox.pause()
    assert one.client.nodes.drain(first.id).moved == []
    there = seen_by(two, sandbox)
    there.resume()
    assert cluster.host_of(sandbox) is not first
    count_to(2, there, counter)
    assert there.run(REFUSED_OVER_TLS).exit_code == RESET  # it trusts this node's proxy too
    two.client.nodes.reopen(first.id)

    forks = sandbox.fork(MAX_SANDBOXES + 1)
    assert len({cluster.host_of(fork) for fork in forks}) > 1
    for fork in forks:
        count_to(3, seen_by(two, fork), counter)
        fork.kill()
    there.rollback(snapshot.id)
    count_to(2, sandbox, counter)


@pytest.mark.parametrize("kind", ["container", "microvm"])
def test_each_runtimes_sandbox_moves_to_another_node_with_its_processes(cluster, kind):
    nodes = cluster.servers[0].client.nodes
    with cluster.servers[0].client.sandboxes.create(runtime=kind) as sandbox:
        counter, first = start_counter(sandbox), cluster.host_of(sandbox)
        assert nodes.drain(first.id).moved == [sandbox.id]
        nodes.reopen(first.id)
        assert cluster.host_of(sandbox) is not first
        assert not [event.data for event in sandbox.events() if event.type == "sandbox.recovered"]
        count_to(2, sandbox, counter)

        sandbox.pause()
        *equipped, _without_mirror = cluster.hosts
        for host in equipped:
            nodes.drain(host.id)
        with pytest.raises(NoCapacity, match=f"{kind} could not be installed"):
            sandbox.resume()
        for host in equipped:
            nodes.reopen(host.id)
        sandbox.resume()
        count_to(3, sandbox, counter)


def test_peers_reach_each_other_across_nodes(cluster):
    one, two = (server.client for server in cluster.servers)
    options = {"network": Network(peers="app"), "resources": Resources(memory_mib=512)}
    with one.sandboxes.create(name="db", **options) as db, two.sandboxes.create(**options) as web:
        assert cluster.host_of(db) is not cluster.host_of(web)
        db.files.write("data", payload := os.urandom(3 << 20))
        db.start("python3 -m http.server 8000")
        db.wait_for_port(8000)
        web.run("curl -sSfO db:8000/data", check=True)
        assert web.files.read_bytes("data") == payload
        assert [(c.place, c.address) for c in web.connections()] == [("db:8000", db.id)]


def test_a_preview_reaches_its_node_from_either_server_and_follows_a_drain(cluster):
    one, two = cluster.servers
    sandbox = one.client.sandboxes.create()
    start_dev_server(sandbox)
    counter, first = start_counter(sandbox), cluster.host_of(sandbox)
    headers = sandbox.preview(8000).headers

    def check_preview():
        for server in cluster.servers:
            assert httpx2.get(server.url, headers=headers, trust_env=False, timeout=60).is_success
            url = server.url.replace("http", "ws") + "/socket"
            options = {"additional_headers": headers, "subprotocols": ["echo"], "max_size": None}
            with connect(url, proxy=None, **options) as socket:
                socket.send(message := os.urandom(1 << 20))
                assert socket.recv(60) == message

    check_preview()
    with ThreadPoolExecutor(1) as threads:
        waited = threads.submit(
            sandbox.run, "until grep -q 2 /tmp/count; do sleep 0.1; done; echo on"
        )
        eventually(lambda: sum(c.info().status == "running" for c in sandbox.commands()) == 3)
        drained = two.cli("node", "drain", first.id)
        assert (drained.returncode, drained.stdout) == (0, f"{sandbox.id}\n"), drained.stderr
        assert cluster.host_of(sandbox) is not first
        count_to(2, sandbox, counter)
        assert waited.result().stdout == "on\n"
    check_preview()
    eventually(lambda: not first.slots())
    rows = [row.split() for row in one.cli("node", "ls").stdout.splitlines()]
    assert [row[3] for row in rows if row[0] == first.id] == ["draining"]
    assert first not in {cluster.host_of(one.client.sandboxes.create()) for _ in range(3)}
    assert one.cli("node", "drain", "--undo", first.id).returncode == 0
    with pytest.raises(NotFound, match="no node"):
        one.client.nodes.drain("missing")


def test_a_volume_is_in_the_shared_folder_or_keeps_its_sandboxes_on_its_node(cluster):
    one, two = (server.client for server in cluster.servers)
    *sharing, apart = cluster.hosts
    one.volumes.create("shared")
    sandbox = two.sandboxes.create(volumes={"/shared": "shared"})
    sandbox.run("echo before > /shared/log", check=True)
    first = cluster.host_of(sandbox)
    assert one.nodes.drain(first.id).moved == [sandbox.id]
    (second,) = set(sharing) - {first}
    assert cluster.host_of(sandbox) is second
    sandbox.run("echo after >> /shared/log", check=True)
    assert one.volumes.get("shared").files.read_text("log") == "before\nafter\n"
    sandbox.kill()

    one.nodes.drain(second.id)
    one.volumes.create("own").files.write("given", "by the API")
    for host in sharing:
        two.nodes.reopen(host.id)
    sandboxes = [client.sandboxes.create(volumes={"/own": "own"}) for client in (one, two)]
    assert {cluster.host_of(sandbox) for sandbox in sandboxes} == {apart}
    drained = two.nodes.drain(apart.id)
    assert drained.left == {s.id: "it has a volume that lies on this node" for s in sandboxes}
    assert sandboxes[0].run("cat /own/given").stdout == "by the API"
    two.nodes.reopen(apart.id)
    with pytest.raises(Conflict, match="different nodes"):
        one.sandboxes.create(volumes={"/own": "own", "/shared": "shared"})


def test_a_template_built_through_one_server_runs_through_the_other(cluster, tmp_path):
    one, two = (server.client for server in cluster.servers)
    (tmp_path / "Dockerfile").write_text(
        "FROM base AS maker\nUSER root\n"
        "RUN mkdir -p /out/etc"
        " && cp -L --parents /usr/bin/dash /usr/bin/stat $(ldd /usr/bin/stat | grep -o '/[^ ]*') /out"
        " && mkdir /out/bin && ln -s /usr/bin/dash /out/bin/sh"
        " && echo root:x:0:0::/:/bin/sh > /out/etc/passwd"
        " && echo built > /out/owned && chown 7:8 /out/owned && chmod 640 /out/owned\n"
        "FROM scratch\nCOPY --from=maker /out /\n"
    )
    one.templates.build("small", tmp_path)
    (tmp_path / "Dockerfile").write_text("FROM small\nRUN echo again >> /owned\n")
    two.templates.build("derived", tmp_path)
    time.sleep(6)  # until no node's report counts a step of the builds
    cpus = one.nodes.list()[0].cpus
    sandboxes = [one.sandboxes.create("derived") for _ in range(min(cpus, MAX_SANDBOXES) + 1)]
    *with_files, another = map(cluster.host_of, sandboxes)
    assert len(set(with_files)) == 1 and another not in with_files
    for sandbox in sandboxes:
        assert sandbox.run("stat -c %u:%g:%a /owned").stdout == "7:8:640\n"
        assert sandbox.files.read_text("/owned") == "built\nagain\n"


def test_sandboxes_outlive_their_nodes_actor(cluster):
    sandbox = cluster.servers[0].client.sandboxes.create()
    counter, host = start_counter(sandbox), cluster.host_of(sandbox)
    for server in cluster.servers:
        server.expected_in_log.append("A worker died")  # as Ray tells every driver
    starts = host.own.log.read_text().count("listens on")
    os.kill(host.own.server_pid(), signal.SIGKILL)
    eventually(lambda: host.own.log.read_text().count("listens on") > starts, 120)
    cluster.until_whole()
    count_to(2, sandbox, counter)
    assert sandbox.run(REFUSED_OVER_TLS).exit_code == RESET  # or it would wait for its policy


def test_nothing_is_lost_with_a_killed_server_or_a_restart_of_postgresql(cluster):
    one, two = cluster.servers
    sandbox = one.client.sandboxes.create()
    there, counter = seen_by(two, sandbox), start_counter(sandbox)
    job = sandbox.start(
        "seq 3; read; seq 4 6; read; seq 7 9 | tee out", stdin=True, collect=["out"]
    )
    doomed = one.client.sandboxes.create(ttl=2)
    one.crash()
    there.command(job.id).write("\n")
    count_to(2, there, counter)
    eventually(lambda: seen_by(two, doomed).info().end_reason == "expired")

    cluster.postgres.stop()
    reply = two.http.get(f"/v1/sandboxes/{sandbox.id}")
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "unavailable")
    cluster.postgres.start()
    one.start()
    job.write("\n")
    for seen in sandbox, there:
        result = seen.command(job.id).wait()
        assert result.stdout.split() == list("123456789")
        assert [artifact.read_bytes() for artifact in result.artifacts] == [b"7\n8\n9\n"]
    count_to(3, there, counter)


def test_nothing_is_lost_under_load_with_rays_head_or_the_database(cluster):
    one, two = cluster.servers
    sandboxes = [server.client.sandboxes.create() for server in (one, two, one)]
    counters = [start_counter(sandbox) for sandbox in sandboxes]
    stopping, acknowledged = threading.Event(), {sandbox.id: [] for sandbox in sandboxes}

    def load(sandbox):
        for number in range(2000):
            with contextlib.suppress(Unavailable):
                sandbox.run(f"echo {number} >> lines", check=True)
                acknowledged[sandbox.id].append(str(number))
            if stopping.wait(0.3):
                return

    def until_all_go_on():
        before = {id: len(numbers) for id, numbers in acknowledged.items()}
        eventually(lambda: all(len(acknowledged[id]) > n for id, n in before.items()), 120)

    with ThreadPoolExecutor() as threads:
        try:
            loads = [threads.submit(load, sandbox) for sandbox in sandboxes]
            cluster.kill_heads_service()
            eventually(lambda: "the list of nodes is old" in two.home.log.read_text(), 60)
            until_all_go_on()
            with two.client.sandboxes.create(resources=Resources(memory_mib=300)) as unpooled:
                assert unpooled.run("echo placed").stdout == "placed\n"
            cluster.postgres.stop()
            cluster.postgres.start()
            until_all_go_on()
            cluster.restart_hub()
            cluster.until_whole()
            until_all_go_on()
        finally:
            stopping.set()
    for sandbox, counter, finished in zip(sandboxes, counters, loads, strict=True):
        finished.result()
        count_to(2, sandbox, counter)
        lines = sandbox.files.read_text("lines").split()
        assert len(lines) == len(set(lines)) and set(acknowledged[sandbox.id]) <= set(lines)
    one.client.sandboxes.create(resources=Resources(memory_mib=300)).kill()  # placed by Ray again


class TestSeveralServers(SeveralServers):
    """Here, since the tests of one file share a process, and so a cluster."""


def test_a_lost_node_ends_its_running_sandboxes_and_keeps_no_second_copy(cluster):
    """One host is killed while another is cut off, since each takes Ray seconds to notice."""
    one, two = cluster.servers
    running, paused, counters = {}, {}, {}
    for place in running, paused:
        for _ in cluster.hosts:
            cluster.until_whole()  # so that each is from the pool, which the nodes take turns at
            sandbox = one.client.sandboxes.create()
            place[cluster.host_of(sandbox)], counters[sandbox.id] = sandbox, start_counter(sandbox)
    killed, cut, spared = cluster.hosts
    job = running[killed].run("echo logged; echo kept > out", collect=["out"])
    for host in killed, cut:
        paused[host].pause()
    workspaces = {}
    while not {killed, cut} <= workspaces.keys():
        cluster.until_whole()
        sandbox = one.client.sandboxes.create(on_expiry="pause")
        host = cluster.host_of(sandbox)
        if host is spared or workspaces.setdefault(host, sandbox) is not sandbox:
            sandbox.kill()
    for sandbox in workspaces.values():
        since = time.time()
        sandbox.files.write("work", "days of it")
        sandbox.snapshot(memory=False).delete()
        eventually(lambda s=sandbox, since=since: s.info().saved_at.timestamp() > since)
    slots_before, asked_at = cut.slots(), time.time()
    for server in one, two:
        server.client.nodes.list()

    cut.cut()
    killed.kill()
    lost_at = time.time() + 1  # an answer may still be on its way
    with pytest.raises((Unavailable, SandboxEnded)):
        running[killed].run("true")
    assert seen_by(two, running[spared]).run("echo fine").stdout == "fine\n"
    for host in killed, cut:
        eventually(lambda host=host: running[host].info().state == "ended", 90)
        assert running[host].info().end_reason == "node_lost"
        assert asked_at < running[host].info().ended_at.timestamp() < lost_at  # and billed so far
        assert running[host].command(counters[running[host].id]).wait().status == "sandbox_ended"
        there = seen_by(two, paused[host])
        count_to(2, there, counters[there.id])
        assert cluster.host_of(there) is spared
    for sandbox in workspaces.values():
        eventually(lambda sandbox=sandbox: sandbox.info().state == "paused", 90)
        (recovery,) = (e.data for e in sandbox.events() if e.type == "sandbox.recovered")
        assert recovery["reason"] == "node_lost"
    lost = seen_by(two, running[killed])
    assert lost.command(job.id).wait().stdout == "logged\n"
    assert [artifact.read_bytes() for artifact in lost.artifacts()] == [b"kept\n"]

    assert cut.slots() >= slots_before  # it knows nothing yet, and has both in memory
    cut.heal()
    killed.start()
    cluster.until_whole()
    assert not cut.slots() & slots_before
    assert cluster.host_of(paused[cut]) is spared
    count_to(3, paused[cut], counters[paused[cut].id])
    assert running[cut].info().end_reason == "node_lost"
    for sandbox in workspaces.values():
        assert seen_by(two, sandbox).files.read_text("work") == "days of it"


def test_a_node_without_criu_is_given_no_saved_memory(cluster):
    client = cluster.servers[0].client
    with client.sandboxes.create(runtime="container") as sandbox:
        counter, first = start_counter(sandbox), cluster.host_of(sandbox)
        sandbox.pause()
        *equipped, without_mirror = cluster.hosts
        (without_criu,) = set(equipped) - {first}
        without_criu.rejoin(criu="false")
        eventually(lambda: not client.status().runtimes["container"].memory_snapshots, JOIN_SECONDS)
        cluster.until_whole()

        for host in first, without_mirror:
            client.nodes.drain(host.id)
        with pytest.raises(NoCapacity, match="cannot restore memory"):
            sandbox.resume()
        for host in first, without_mirror:
            client.nodes.reopen(host.id)
        sandbox.resume()
        count_to(2, sandbox, counter)
