"""A workspace outlives its kernel."""

import contextlib
import os
import signal
import time

import pytest
from support.harness import Server, eventually, needs_writable_volumes
from support.programs import count, start_counter

import sandlot
from sandlot import Limits, Resources

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def shared_host(shared_server, tmp_path_factory):
    with contextlib.closing(Server(tmp_path_factory.mktemp("home"))) as server:
        server.expected_in_log = ["the keeper died"]
        yield server


@pytest.fixture
def host(shared_host):
    yield shared_host.start()
    shared_host.check_clean()


def workspace(server, **options):
    sandbox = server.client.sandboxes.create(on_expiry="pause", **options)
    sandbox.files.write("work", "days of it")
    return sandbox


def await_save(sandbox):
    since = time.time()
    sandbox.files.write("mark", "")
    eventually(lambda: sandbox.info().saved_at.timestamp() > since)


def facts(sandbox, kind):
    return [event.data for event in sandbox.events() if event.type == kind]


def kill_kernels(server):
    for pid in server.sentries():
        os.kill(pid, signal.SIGKILL)


@pytest.mark.quick
def test_a_power_cut_leaves_it_paused_with_its_files(host):
    with workspace(host) as sandbox, host.client.sandboxes.create() as passing:
        command = sandbox.start("sleep 600")
        await_save(sandbox)
        saved_at = sandbox.info().saved_at
        host.reboot()
        host.start()
        info = sandbox.info()
        assert (info.state, info.saved_at, info.kept_until) == ("paused", saved_at, None)
        assert passing.info().end_reason == "crashed"
        assert facts(sandbox, "sandbox.recovered") == [
            {"reason": "crashed", "saved_at": saved_at.isoformat()}
        ]
        result = command.wait()
        assert result.status == "sandbox_ended"
        assert "lost its kernel: crashed; it is paused, with its files as of" in result.message
        assert sandbox.run("cat work; hostname").stdout == f"days of it{sandbox.id}\n"


def test_a_crash_just_after_a_start_of_any_kind_loses_nothing(host):
    """No autosave has run yet, so each goes back to what it was started from."""
    create = host.client.sandboxes.create
    with contextlib.ExitStack() as stack:
        from_memory, from_disk, turned, unsaved = (
            stack.enter_context(workspace(host, autosave=autosave))
            for autosave in (None, None, None, False)
        )
        with create() as source:
            source.files.write("work", "days of it")
            snapshot = source.snapshot()
        turned.files.write("work", "undone")
        turned.snapshot(memory=False)
        for sandbox, memory in (from_memory, True), (from_disk, False), (unsaved, True):
            sandbox.pause(memory)
            sandbox.resume()
        turned.rollback(snapshot)
        copies = [*from_memory.fork(), create(snapshot=snapshot, name="copy")]
        fresh = stack.enter_context(create(ttl=None))
        snapshot.delete()
        host.reboot()
        host.start()
        for sandbox in from_memory, from_disk, turned, unsaved, *map(stack.enter_context, copies):
            assert sandbox.info().state == "paused"
            assert sandbox.run("cat work; hostname").stdout == f"days of it{sandbox.id}\n"
        assert fresh.run("ls; hostname; sudo id -u").stdout == f"{fresh.id}\n0\n"


@pytest.mark.parametrize("victim", ["kernel", "keeper"])
def test_the_next_request_finds_it_back_while_the_server_runs(host, victim):
    with host.client.sandboxes.create() as sandbox:
        sandbox.files.write("work", "days of it")
        assert sandbox.update(name="now-lasting").autosave
        sandbox.snapshot(memory=False)
        kill_kernels(host) if victim == "kernel" else os.kill(host.keeper_pid(), signal.SIGKILL)
        eventually(lambda: sandbox.info().state == "paused")
        assert sandbox.files.read_text("work") == "days of it"
        assert len(facts(sandbox, "sandbox.recovered")) == 1


def test_autosave_goes_on_without_a_server(host):
    with workspace(host) as sandbox:
        sandbox.run(
            "(until [ -e go ]; do sleep 0.1; done; sleep 1; echo later > work) > /dev/null 2>&1 &"
        )
        sandbox.files.write("go", "")
        host.crash()

        def saved():
            with contextlib.suppress(FileNotFoundError):
                return any(
                    b"later" in f.read_bytes() for f in host.home.node.glob("checkpoints/*/log-*")
                )

        eventually(saved, pause=0.2)
        time.sleep(0.5)  # for its manifest
        os.kill(host.keeper_pid(), signal.SIGKILL)
        eventually(lambda: not host.keeper_pid())
        host.start()
        assert sandbox.files.read_text("work") == "later\n"


@pytest.mark.parametrize("with_server", [True, False])
def test_a_shutdown_pauses_every_sandbox_with_its_processes(host, with_server):
    with workspace(host) as lasting, host.client.sandboxes.create() as plain:
        for sandbox in lasting, plain:
            start_counter(sandbox)
            count(sandbox, 3)
        talker = plain.start("echo one; read x; echo two", stdin=True)
        next(talker.output())
        keeper = host.keeper_pid()
        for pid in [host.home.server_pid()] * with_server + [keeper]:
            os.kill(pid, signal.SIGTERM)
        eventually(
            lambda: host.keeper_pid() != keeper and not (with_server and host.home.server_pid())
        )
        host.start()
        for sandbox in lasting, plain:
            assert eventually(lambda s=sandbox: facts(s, "sandbox.paused")) == [
                {"memory": True, "reason": "shutdown"}
            ]
            assert count(sandbox) == 3
        talker.write("\n")
        assert talker.wait().stdout == "one\ntwo\n"


def test_damaged_memory_falls_back_to_the_disk(forgetful_server):
    with forgetful_server.client.sandboxes.create() as sandbox:
        sandbox.files.write("work", "days of it")
        command = sandbox.start("sleep 600")
        sandbox.pause()
        (image,) = forgetful_server.home.node.glob("checkpoints/pause*/checkpoint.img")
        image.write_bytes(b"rot")
        assert sandbox.files.read_text("work") == "days of it"
        (recovery,) = facts(sandbox, "sandbox.recovered")
        assert recovery["reason"] == "memory_lost" and "checkpoint.img" in recovery["error"]
        assert "came back without its memory" in command.wait().message


@needs_writable_volumes
@pytest.mark.parametrize("stop", ["server stop", "shutdown"])
def test_memory_that_cannot_be_saved_does_not_cost_the_files(host, stop):
    host.client.volumes.create("data")
    with workspace(host, volumes={"/data": "data"}) as sandbox:
        script = (
            "import tempfile; f = tempfile.TemporaryFile(dir='/data'); print(flush=True); input()"
        )
        next(sandbox.start(["python3", "-c", script], stdin=True).output())
        if stop == "shutdown":
            os.kill(host.keeper_pid(), signal.SIGTERM)
        else:
            host.cli("server", "stop").check_returncode()
            host.start()
        eventually(lambda: sandbox.info().state == "paused")
        assert sandbox.files.read_text("work") == "days of it"


@needs_writable_volumes
def test_it_resumes_though_a_file_that_it_had_open_on_a_volume_is_gone(forgetful_server):
    volume = forgetful_server.client.volumes.create("data")
    with workspace(forgetful_server, volumes={"/data": "data"}) as sandbox:
        next(sandbox.start("exec 3> /data/open; echo; sleep 600").output())
        sandbox.pause()
        volume.files.remove("open")
        assert sandbox.resume().state == "running"
        assert sandbox.files.read_text("work") == "days of it"
        assert [event["reason"] for event in facts(sandbox, "sandbox.recovered")] == ["memory_lost"]


def test_memory_that_no_process_accounts_for_costs_the_kernel_and_not_the_files(host):
    with workspace(host, resources=Resources(memory_mib=64)) as sandbox:
        sandbox.snapshot(memory=False)
        hoard = "import os\nkept = [os.pipe() for _ in range(20000)]\nfor _, end in kept: os.write(end, bytes(65536))"
        result = sandbox.run(["python3", "-c", hoard])
        assert result.status == "out_of_memory"
        assert sandbox.files.read_text("work") == "days of it"
        assert [event["reason"] for event in facts(sandbox, "sandbox.recovered")] == [
            "out_of_memory"
        ]


def test_a_paused_sandbox_is_kept_until_somebody_sets_a_limit(new_server):
    server = new_server(paused_retention=1000).start()
    with workspace(server) as sandbox:

        def kept_for():
            info = sandbox.info()
            return info.kept_until and round((info.kept_until - info.paused_at).total_seconds())

        def restart(**settings):
            server.cli("server", "stop").check_returncode()
            server.env.pop("SANDLOT_PAUSED_RETENTION", None)
            server.env.update(settings)
            server.start()

        assert sandbox.pause().stored_bytes > 0
        assert "1 take " in server.cli("doctor").stdout and " MiB" in server.cli("ls").stdout
        assert kept_for() == 1000
        restart(SANDLOT_PAUSED_RETENTION="5000")
        assert kept_for() == 5000
        restart()
        assert kept_for() is None
        server.client.projects.set("default", Limits(paused_retention=700))
        assert kept_for() == 700
        server.client.projects.set("default", Limits(paused_retention=0.1))
        eventually(lambda: sandbox.info().end_reason == "expired")
        with pytest.raises(sandlot.SandboxEnded):
            sandbox.resume()
