"""Finding a workspace, growing it, and when it counts as in use."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import eventually
from support.programs import count, start_counter

import sandlot
from sandlot import Resources

pytestmark = pytest.mark.extended


def types(sandbox):
    return [event.type for event in sandbox.events()]


def test_a_name_stands_wherever_an_id_does(server, client):
    with client.sandboxes.create(name="dev") as sandbox:
        assert client.sandboxes.get("dev").id == sandbox.id
        assert server.http.put(
            "/v1/sandboxes/dev/files/content", params={"path": "a"}, content=b"hi"
        ).is_success
        assert server.cli("exec", "dev", "--", "cat", "a").stdout == "hi"
        snapshot = sandbox.snapshot(memory=False)
        assert [found.id for found in client.snapshots.list("dev")] == [snapshot.id]
        assert " dev " in server.cli("ls").stdout
        (child,) = sandbox.fork()
        with child:
            assert (child.info().name, child.info().autosave) == (None, True)
        sandbox.pause()
        with pytest.raises(sandlot.Conflict, match=sandbox.id):
            client.sandboxes.create(name="dev")
    with pytest.raises(sandlot.NotFound):
        client.sandboxes.get("dev")
    client.sandboxes.create(name="dev").kill()


@pytest.mark.quick
def test_of_several_creates_with_one_name_one_wins(client):
    with ThreadPoolExecutor(4) as threads:
        attempts = [threads.submit(client.sandboxes.create, name="one") for _ in range(4)]
    assert sorted(type(a.exception()).__name__ for a in attempts) == [*["Conflict"] * 3, "NoneType"]
    client.sandboxes.get("one").kill()


@pytest.mark.parametrize(
    "name", ["", "a b", "a/b", "-a", "é", "x" * 64, "sb" + "a" * 16, "metrics", 7]
)
def test_a_name_that_could_be_misread_is_refused(server, name):
    reply = server.http.post("/v1/sandboxes", json={"name": name})
    assert reply.status_code in (400, 413) and "name" in reply.json()["error"]["message"]


def test_update_changes_what_is_given(server, client):
    with client.sandboxes.create(name="a", metadata={"k": "1", "l": "2"}) as sandbox:
        with client.sandboxes.create(name="b"), pytest.raises(sandlot.Conflict):
            sandbox.update(name="b", metadata={})
        assert sandbox.update(name="c").metadata == {"k": "1", "l": "2"}
        server.cli("update", "c", "--metadata", "m=3", "--unset", "k").check_returncode()
        assert [s.id for s in client.sandboxes.list("running", {"l": "2", "m": "3"})] == [
            sandbox.id
        ]
        assert not client.sandboxes.list("running", {"k": "1"})
        info = sandbox.update(name="")
        assert (info.name, info.autosave) == (None, True)


def test_more_memory_keeps_the_processes(client):
    with client.sandboxes.create(resources=Resources(memory_mib=128)) as sandbox:
        start_counter(sandbox)
        count(sandbox, 2)
        before = sandbox.snapshot()
        info = sandbox.resize(Resources(memory_mib=512))
        assert (info.state, info.resources.memory_mib, count(sandbox, 1)) == ("running", 512, 3)
        assert sandbox.run("free -m | awk '/Mem/ {print $2}'").stdout == "512\n"
        assert (
            sandbox.run(
                ["python3", "-c", "import time; b = b'x' * (300 << 20); time.sleep(0.3)"]
            ).exit_code
            == 0
        )
        assert count(sandbox.rollback(before)) == 2


def test_other_sizes_keep_the_files(server, client):
    with client.sandboxes.create(resources=Resources(disk_mib=32)) as sandbox:
        assert sandbox.run("head -c 48M /dev/zero > big").exit_code == 1
        sandbox.run("rm big; echo kept > work")
        command = sandbox.start("sleep 600")
        sandbox.pause()
        server.cli("resize", sandbox.id, "--disk-mib", 128).check_returncode()
        assert (sandbox.info().state, command.wait().status) == ("paused", "killed")
        assert (
            sandbox.run("yes | head -c 48M > big; wc -c < big; cat work").stdout
            == f"{48 << 20}\nkept\n"
        )
        for wanted, cause in (
            (Resources(disk_mib=32), "uses 49 MiB"),
            (Resources(cpus=1000), "cpus"),
        ):
            with pytest.raises(sandlot.InvalidRequest, match=cause):
                sandbox.resize(wanted)
        info = sandbox.info()
        assert (info.state, info.resources) == ("running", Resources(disk_mib=128))


def test_a_name_reaches_only_own_and_ancestors_snapshots(client, sandbox):
    sandbox.files.write("whose", "first")
    theirs = sandbox.snapshot("clean", memory=False)
    (child,) = sandbox.fork(memory=False)
    with (
        child,
        client.sandboxes.create() as stranger,
        client.sandboxes.create(snapshot=theirs) as made,
    ):
        for by_name in stranger.rollback, lambda name: stranger.changes(since=name):
            with pytest.raises(sandlot.NotFound, match="by its id"):
                by_name("clean")
        stranger.snapshot("clean", memory=False)  # the newest of that name
        for heir in child, made:
            heir.files.write("whose", "changed")
            assert heir.rollback("clean").files.read_text("whose") == "first"
        assert stranger.rollback(theirs.id).files.read_text("whose") == "first"


def test_a_copy_of_the_disk_alone_leaves_its_source_undisturbed(client, sandbox):
    start_counter(sandbox)
    count(sandbox, 2)
    sandbox.files.write("work", "kept")
    sandbox.pause()
    assert not sandbox.snapshot(memory=False).memory
    (child,) = sandbox.fork(memory=False)
    with child:
        assert child.run("cat work; pgrep python").stdout == "kept"
    assert count(sandbox) == 2


def test_waiting_for_a_command_puts_off_the_pause(client):
    def waited(how):
        with client.sandboxes.create(ttl=2, on_expiry="pause") as sandbox:
            assert how(sandbox, "sleep 5; echo done").stdout == "done\n"
            eventually(lambda: sandbox.info().state == "paused")
            return types(sandbox).count("sandbox.paused")

    def late(sandbox, cmd):
        command = sandbox.start(cmd)
        eventually(lambda: sandbox.info().state == "paused")
        return command.wait()

    ways = [lambda s, cmd: s.run(cmd), lambda s, cmd: s.run(cmd, on_stdout=print), late]
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(waited, ways)) == [1, 1, 2]


def test_a_job_that_computes_is_not_idle_and_a_sleeping_server_is(client):
    compute = "import time\nend = time.time() + 8\nwhile time.time() < end: pass\nopen('done', 'w')"
    with (
        client.sandboxes.create(idle_timeout=3, on_expiry="pause") as busy,
        client.sandboxes.create(idle_timeout=3) as asleep,
    ):
        busy.files.write("job.py", compute)
        busy.run("nohup python3 job.py > /dev/null 2>&1 &")
        asleep.run("nohup python3 -m http.server > /dev/null 2>&1 &")
        eventually(lambda: busy.info().state == "paused" and asleep.info().end_reason == "idle")
        assert busy.files.read_text("done") == ""


def test_no_call_fails_for_a_pause_that_was_about_to_begin(client):
    with client.sandboxes.create(idle_timeout=0.05, on_expiry="pause") as sandbox:
        sandbox.run("for n in $(seq 500); do echo $n > $n; done", check=True)
        for milliseconds in range(40, 80, 4):
            time.sleep(milliseconds / 1000)
            assert len(sandbox.changes().files) == 500
            time.sleep(milliseconds / 1000)
            assert sandbox.files.read_text("7") == "7\n"
        eventually(lambda: "sandbox.paused" in types(sandbox))


def test_holes_that_take_hours_to_read_hold_up_neither_a_pause_with_memory_nor_a_kill(
    client, sandbox
):
    # A page of zeros hides where the data is, so all of the file would be read.
    sandbox.run("head -c 4096 /dev/zero > zeros; truncate -s 100T huge", check=True)
    sandbox.pause()
    sandbox.resume()
    with ThreadPoolExecutor() as threads:
        pause = threads.submit(sandbox.pause, memory=False)
        eventually(lambda: sandbox.info().state == "pausing")
        sandbox.kill()
    assert isinstance(pause.exception(), sandlot.SandboxEnded)
    assert sandbox.info().end_reason == "killed"
