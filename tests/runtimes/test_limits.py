import contextlib

import pytest
from support.harness import eventually

import sandlot
from sandlot import Resources


@pytest.fixture
def create(limited_server, runtime):
    if reason := limited_server.client.status().runtimes[runtime].reason:
        assert "needs cgroups" in reason
        pytest.skip(reason)
    with contextlib.ExitStack() as stack:
        sandboxes = limited_server.client.sandboxes
        yield lambda **sizes: stack.enter_context(
            sandboxes.create(runtime=runtime, resources=Resources(**sizes))
        )


@pytest.mark.extended
def test_only_the_process_that_takes_too_much_memory_dies(create):
    sandbox = create(memory_mib=256)
    sandbox.files.write("kept", "still here")
    bystander = sandbox.start(
        ["python3", "-c", "x = b'x' * (30 << 20); print(flush=True); input()"], stdin=True
    )
    next(bystander.output())

    result = sandbox.run(["python3", "-c", "import time; x = b'x' * (400 << 20); time.sleep(20)"])
    assert result.status == "out_of_memory"
    assert "256 MiB" in result.message
    killed = sandbox.run("kill -9 $$")
    assert (killed.status, killed.exit_code) == ("killed", 137)
    assert "memory" not in killed.message

    bystander.write("\n")
    assert bystander.wait().exit_code == 0
    assert sandbox.files.read_text("kept") == "still here"
    assert (
        sandbox.run(
            ["python3", "-c", "import time; x = b'x' * (180 << 20); time.sleep(1)"]
        ).exit_code
        == 0
    )


def test_memory_that_grows_without_end_is_stopped(create):
    sandbox = create(memory_mib=128)
    script = "x = []\nfor _ in range(300): x.append(b'x' * (10 << 20))"
    assert sandbox.run(f'python3 -c "{script}"; exit $?').status == "out_of_memory"
    assert sandbox.run("echo alive").stdout == "alive\n"


@pytest.mark.parametrize(
    "greedy",
    [
        # With one block, dd could exit by itself as soon as the call returns, before any signal.
        "dd if=/dev/zero of=/dev/null bs=3G count=100",
        "python3 -c 'import mmap, time; m = mmap.mmap(-1, 2 << 30, mmap.MAP_PRIVATE); "
        """open("/dev/zero", "rb", 0).readinto(m); time.sleep(60)'""",
    ],
    ids=["dd", "readinto"],
)
@pytest.mark.extended
def test_memory_taken_in_one_system_call_costs_that_process_alone(create, greedy):
    sandbox = create(memory_mib=128)
    sandbox.files.write("kept", "still here")
    script = "x = b'x' * (30 << 20); print(flush=True); input()"
    next((bystander := sandbox.start(["python3", "-c", script], stdin=True)).output())
    result = sandbox.run(greedy)
    assert (result.status, result.message) == (
        "out_of_memory",
        "a process was killed at the sandbox's memory limit of 128 MiB",
    )
    eventually(lambda: sandbox.metrics().memory_used_bytes < 128 << 20)
    bystander.write("\n")
    assert (bystander.wait().exit_code, sandbox.files.read_text("kept")) == (0, "still here")


def test_the_sandbox_sees_its_own_sizes(create, runtime):
    sandbox = create(cpus=1, memory_mib=300, disk_mib=200)
    counts = (
        "nproc; grep -c ^processor /proc/cpuinfo; python3 -c 'import os; print(os.cpu_count())'"
    )
    assert sandbox.run(counts).stdout.split() == ["1"] * 3
    for_kernel = 100 if runtime == "microvm" else 0
    assert 300 <= int(sandbox.run("free -m | awk '/Mem/ {print $2}'").stdout) <= 300 + for_kernel
    assert sandbox.run("df -m --output=size / /tmp | tail -2").stdout.split() == ["200", "200"]


@pytest.mark.extended
@pytest.mark.parametrize("user", ["user", "root"])
def test_the_limit_on_processes_holds(create, user):
    sandbox = create(cpus=1, processes=64)
    script = """
import subprocess
started = []
try:
    for _ in range(100):
        started.append(subprocess.Popen(["sleep", "60"]))
except BlockingIOError:
    print(len(started))
"""
    assert 40 < int(sandbox.run(["python3", "-c", script], user=user).stdout) <= 64
    assert sandbox.run(["echo", "next"], user=user).stdout == "next\n"


@pytest.mark.extended
def test_a_fork_bomb_ends_at_its_timeout(create):
    sandbox = create(processes=64)
    bomb = sandbox.start("f() { f | f & }; f 2>/dev/null; read", timeout=3, stdin=True)
    assert bomb.wait().status == "timed_out"
    eventually(lambda: sandbox.metrics().processes == 0)


def test_a_full_disk_stays_usable_and_spares_the_neighbour(create, tmp_path):
    sandbox, neighbour = create(disk_mib=64), create(disk_mib=64)
    sandbox.files.write("small", "old")
    assert "No space left" in sandbox.run("cat /dev/zero > big").stderr
    sandbox.run("dd if=/dev/zero >> big")  # a large write can fail while small ones still fit
    for size in 100_000, 3_000_000:
        with pytest.raises(sandlot.DiskFull):
            sandbox.files.write("small", bytes(size))
    assert sandbox.files.read_text("small") == "old"
    assert [entry.name for entry in sandbox.files.list()] == ["big", "small"]
    assert neighbour.run("head -c 50000000 /dev/zero > fits").exit_code == 0

    sandbox.files.download("big", tmp_path / "big")
    assert 60 << 20 < (tmp_path / "big").stat().st_size <= 64 << 20
    sandbox.files.remove("big")
    sandbox.files.write("small", bytes(3_000_000))


@pytest.mark.extended
def test_files_do_not_count_as_memory(create):
    sandbox = create(memory_mib=64)
    result = sandbox.run("head -c 900M /dev/zero > big && wc -c < big && cksum big")
    assert (result.status, result.exit_code) == ("exited", 0)
