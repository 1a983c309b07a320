"""What is particular to a microVM. These machines are emulated wherever the tests have no KVM."""

import json
import os
import time
import zipfile
from pathlib import Path

import pytest
from support.harness import eventually
from support.programs import count, start_counter

import sandlot
from sandlot import Resources
from sandlot.runtimes.microvm import accelerator

pytestmark = pytest.mark.extended
MIB = 1 << 20
needs_emulation = pytest.mark.skipif(not accelerator.kvm_problem(), reason="this machine has KVM")


def own_mib(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) >> 10


def hold(sandbox, mib):
    """Each line of its input is answered with a checksum of its memory."""
    script = f"""
import sys, zlib
held = bytearray(range(1, 256)) * ({mib} * 4112)
print(flush=True)
for line in sys.stdin:
    held[int(line)] = 0
    open("sum", "w").write(f"{{line.strip()}} {{zlib.adler32(held)}}")
"""
    next((command := sandbox.start(["python3", "-c", script], stdin=True)).output())
    return command.id


def change(sandbox, command_id, at):
    sandbox.command(command_id).write(f"{at}\n")
    return eventually(lambda: sandbox.run(f"grep '^{at} ' sum").stdout, 120)


@needs_emulation
def test_without_kvm_it_is_refused_unless_the_operator_allows_emulation(new_server):
    client = new_server(microvm_emulation=0).start().client
    assert "microvm_emulation" in client.status().runtimes["microvm"].reason
    for options in {"runtime": "microvm"}, {"template": "docker"}:
        with pytest.raises(sandlot.Unsupported, match="microvm_emulation") as refusal:
            client.sandboxes.create(**options)
        assert "gvisor" in refusal.value.hint


@needs_emulation
def test_status_doctor_and_evidence_say_that_it_is_emulated(server, sandbox, tmp_path):
    status = server.client.status().runtimes["microvm"]
    assert "emulated" in status.isolation and status.version.endswith("+emulated")
    findings = json.loads(server.cli("doctor", "--json").stdout)
    assert any("emulated" in found["detail"] for found in findings)
    assert server.cli("evidence", sandbox.id, "-o", tmp_path / "record.zip").returncode == 0
    with zipfile.ZipFile(tmp_path / "record.zip") as record:
        assert status.version in record.read("sandbox.json").decode()


def test_volumes_are_refused_with_the_reason(client, runtime):
    client.volumes.create("data")
    with pytest.raises(sandlot.Unsupported, match="a microVM has no volumes"):
        client.sandboxes.create(runtime=runtime, volumes={"/data": "data:ro"})


def test_root_has_a_whole_kernel_and_its_modules(sandbox):
    script = """
        unshare --mount --pid --fork --mount-proc sh -c 'echo $$'
        ip link add bridge0 type bridge && grep -o '^bridge' /proc/modules
        /dev/.sandlot/system/busybox mount -t bpf bpf /mnt && cat /proc/1/comm
    """
    said = sandbox.run(script, user="root", check=True).stdout
    assert said.split() == ["1", "bridge", "init"]


def test_each_start_and_resume_has_the_time_and_its_own_randomness(create):
    def look(sandbox):
        before = time.time()
        now, boot_id = sandbox.run(
            "date +%s.%N; cat /proc/sys/kernel/random/boot_id"
        ).stdout.split()
        assert before - 2 < float(now) < time.time() + 2
        return boot_id

    with create() as one, create() as two:
        assert look(one) != look(two)
        one.run("date -s 2001-01-01", user="root", check=True)
        snapshot = one.snapshot()
        look(one)
        one.rollback(snapshot.id)
        look(one)


def test_a_copys_connections_to_the_outside_are_reset(sandbox):
    script = """
import socket
link = socket.create_connection(("169.254.77.1", 53))
print(flush=True)
try: link.recv(1)
except OSError: print("reset")
"""
    next((command := sandbox.start(["python3", "-c", script], timeout=90)).output())
    with sandbox.fork(1)[0] as copy:
        assert copy.command(command.id).wait().stdout.split() == ["reset"]


def test_copies_share_their_parents_memory_and_disk_and_change_only_their_own(server, sandbox):
    holder = hold(sandbox, 300)
    sandbox.run("yes | head -c 50M > big && sync", check=True)
    (parent,) = server.qemus()
    first, second = sandbox.fork(2)
    with first, second:
        layers = server.home.node.glob("keepers/microvm/slots/*/machine/saved/*-*")
        stored = sum({(s := layer.stat()).st_ino: s.st_size for layer in layers}.values())
        assert 350 * MIB < stored < 700 * MIB
        assert change(first, holder, 1) != change(second, holder, 2)
        assert change(first, holder, 2) == change(second, holder, 1).replace("1", "2", 1)
        assert max(own_mib(pid) for pid in server.qemus() if pid != parent) < 150 < own_mib(parent)
        first.run("echo > big", check=True)
        assert {each.files.stat("big").size for each in (sandbox, second)} == {50 * MIB}


def test_a_save_of_a_restored_machine_writes_only_what_changed(server, client, sandbox):
    holder = hold(sandbox, 200)
    earlier = sandbox.snapshot()
    with client.sandboxes.create(snapshot=earlier.id) as copy:
        expected = change(copy, holder, 5)
        later = copy.snapshot()
    files = list((server.home.node / "checkpoints" / later.id).iterdir())
    assert sum(file.stat().st_size for file in files if file.stat().st_nlink == 1) < 60 * MIB
    earlier.delete()
    with client.sandboxes.create(snapshot=later.id) as last:
        last.files.remove("sum")
        assert change(last, holder, 5) == expected


@pytest.mark.slow
def test_a_resize_keeps_the_files_and_boots_a_kernel_of_the_new_size(sandbox):
    sandbox.files.write("work", "kept")
    sandbox.resize(Resources(memory_mib=512))
    said = sandbox.run("cat work; echo; free -m | awk '/Mem/ {print $2}'").stdout.split()
    assert said[0] == "kept" and 512 < int(said[1]) < 612
    assert "sandbox.recovered" not in [event.type for event in sandbox.events()]


@pytest.mark.slow
def test_layers_are_merged_and_lose_nothing(forgetful_server, runtime):
    with forgetful_server.client.sandboxes.create(runtime=runtime) as sandbox:
        counter = start_counter(sandbox)
        for turn in range(1, 20):
            sandbox.run(f"seq {turn}0000 > {turn}; rm -f {turn - 3}; sync", check=True)
            sandbox.pause()
            assert count(sandbox, 1) == turn, counter
            sandbox.run("echo 3 > /proc/sys/vm/drop_caches", user="root", check=True)
            sandbox.run("for n in *; do seq ${n}0000 | cmp - $n || exit; done", check=True)
        saved = next(forgetful_server.home.node.glob("keepers/microvm/slots/*/machine/saved"))
        assert max(len([*saved.glob(kind)]) for kind in ("disk-*", "memory-*")) <= 8


@pytest.mark.slow
def test_freed_memory_and_disk_go_back_to_the_host(server, sandbox):
    (qemu,) = server.qemus()
    holder = hold(sandbox, 600)
    assert own_mib(qemu) > 600
    sandbox.command(holder).kill()
    eventually(lambda: own_mib(qemu) < 300, 180)

    (disk,) = server.home.node.glob("keepers/microvm/slots/*/machine/disk.qcow2")
    sandbox.run("yes | head -c 200M > big && sync", check=True)
    assert disk.stat().st_blocks * 512 > 200 * MIB
    sandbox.run("rm big && sync", check=True)
    eventually(lambda: os.stat(disk).st_blocks * 512 < 50 * MIB)


@pytest.mark.slow
def test_a_build_runs_its_steps_in_microvms(client, runtime, tmp_path):
    steps = "RUN uname -r > /tmp/first\nRUN cat /tmp/first > /tmp/second && rm /tmp/first"
    (tmp_path / "Dockerfile").write_text(f"FROM base\n{steps}\n")
    client.templates.build("built", tmp_path, runtime=runtime)
    with client.sandboxes.create("built", resources=Resources(cpus=2)) as sandbox:
        said = sandbox.run("ls /tmp; nproc; uname -r | cmp - /tmp/second", check=True).stdout
        assert said.split() == ["second", "2"]


def test_what_a_loop_device_writes_is_saved(create, sandbox):
    attach = "import fcntl, os; fcntl.ioctl(os.open('/dev/loop0', 2), 0x4C00, os.open('/image', 2))"
    sandbox.run(
        "/dev/.sandlot/system/modprobe loop; truncate -s 1M /image", user="root", check=True
    )
    sandbox.run(["python3", "-c", attach], user="root", check=True)
    for word in "first", "later":
        write = f"printf {word} | dd of=/dev/loop0 conv=fsync"
        sandbox.run(write, user="root", check=True)
        snapshot = sandbox.snapshot(memory=False)
        with create(snapshot=snapshot.id) as copy:
            assert copy.run("head -c 5 /image").stdout == word
        snapshot.delete()
