"""A snapshot keeps the kernel's objects. The oracle is the same program on the host, never saved."""

import subprocess
import sys

import pytest
from support.harness import eventually

PROGRAM = r"""
import ctypes, fcntl, mmap, os, pty, signal, socket, tempfile
libc = ctypes.CDLL(None)
os.chdir((scratch := tempfile.TemporaryDirectory()).name)
pipe, terminal, shared = os.pipe(), pty.openpty(), mmap.mmap(-1, 4096)
listener = socket.create_server(("127.0.0.1", 0))
client, accepted = socket.create_connection(listener.getsockname()), listener.accept()[0]
deleted, locked, watcher = open("deleted", "w+b", 0), open("locked", "w"), libc.inotify_init()
os.write(pipe[1], b"pipe"), os.write(terminal[0], b"terminal\n"), client.send(b"tcp")
deleted.write(b"deleted"), os.unlink("deleted"), fcntl.flock(locked, fcntl.LOCK_EX)
libc.inotify_add_watch(watcher, b".", 0x100)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1]), os.kill(os.getpid(), signal.SIGUSR1)
if not (child := os.fork()):
    fcntl.flock(os.open("locked", os.O_RDONLY), fcntl.LOCK_EX)
    shared[:6] = b"shared"
    os._exit(7)
print("ready", flush=True), input()

print(os.read(pipe[0], 9), os.read(terminal[1], 9), accepted.recv(9), os.pread(deleted.fileno(), 9, 0))
print(os.waitpid(child, os.WNOHANG), signal.sigwait([signal.SIGUSR1]).name)
fcntl.flock(locked, fcntl.LOCK_UN), open("new", "w").close()
print(os.waitpid(child, 0)[1] >> 8, shared[:6], os.read(watcher, 99)[16:19])
"""


def test_open_files_sockets_locks_and_signals_survive_in_the_source_and_in_a_copy(
    sandbox, memory_snapshots
):
    on_host = subprocess.check_output([sys.executable, "-c", PROGRAM], input=b"\n", timeout=60)
    command = sandbox.start(["python3", "-c", PROGRAM], stdin=True, timeout=120)
    next(command.output())
    with sandbox.fork(1)[0] as copy:
        for each in sandbox, copy:
            (resumed := each.command(command.id)).write("\n")
            result = resumed.wait()
            assert (result.stdout_bytes, result.stderr) == (on_host, "")


WATCHES = r"""
import ctypes, os, struct
libc = ctypes.CDLL(None)
names, watcher = [f"/tmp/{n}" for n in range(40)], libc.inotify_init()
for name in names:
    open(name, "w").close()
watches = {libc.inotify_add_watch(watcher, name.encode(), 0x20): name for name in [*names, "/etc/shells"]}
os.set_blocking(watcher, False)
print(flush=True), input()
for name in watches.values():
    open(name).close()
    assert watches[struct.unpack_from("i", os.read(watcher, 99))[0]] == name
"""


def test_watches_on_single_files_stay_on_those_files(sandbox, memory_snapshots):
    command = sandbox.start(["python3", "-c", WATCHES], stdin=True, timeout=120)
    next(command.output())
    with sandbox.fork(1)[0] as copy, copy.fork(1)[0] as second:
        for each in copy, second:
            (resumed := each.command(command.id)).write("\n")
            resumed.wait(check=True)


def test_each_copy_has_its_own_random_numbers(sandbox, memory_snapshots):
    script = "import os; print(flush=True); input(); print(os.urandom(16).hex())"
    command = sandbox.start(["python3", "-c", script], stdin=True)
    next(command.output())
    first, second = sandbox.fork(2)
    with first, second:
        resumed = [each.command(command.id) for each in (sandbox, first, second)]
        for each in resumed:
            each.write("\n")
        assert len({each.wait().stdout for each in resumed}) == 3


def test_a_busy_sandbox_is_saved_whole_and_its_copy_keeps_track_of_its_commands(
    client, create, runtime, memory_snapshots
):
    client.volumes.create("data")
    volumes = {} if runtime == "microvm" else {"volumes": {"/data": "data:ro"}}
    with create(**volumes, autosave=True) as sandbox:
        spawner = sandbox.start(["sh", "-c", "setsid sleep 600 & while :; do /bin/true; done"])
        shell = sandbox.start("bash --norc", pty=(24, 80))
        shell.write("kept=$((6 * 7)); echo shared > /dev/shm/file; echo disk > file\n")
        eventually(lambda: sandbox.run("cat file").stdout)
        sandbox.snapshot(memory=False).delete()
        with sandbox.fork(1)[0] as copy:
            for each in sandbox, copy:
                (terminal := each.command(shell.id)).write("exit $kept\n")
                assert terminal.wait().exit_code == 42
                each.command(spawner.id).kill()
                eventually(lambda each=each: each.run("pgrep sleep").exit_code == 1)
                each.run("cat /dev/shm/file >> file" + "; ls /data" * len(volumes), check=True)
                each.pause(memory=False)
                assert each.files.read_text("file") == "disk\nshared\n"


@pytest.mark.extended
def test_later_snapshots_take_room_only_for_what_changed(
    server, runtime, create, sandbox, memory_snapshots
):
    if runtime == "microvm":
        pytest.skip("it has layers instead; see microvm/test_machine.py")

    def room():
        files = (file for folder in server.checkpoints() for file in folder.iterdir())
        return sum({file.stat().st_ino: file.stat().st_blocks * 512 for file in files}.values())

    digest = sandbox.run("head -c 96M /dev/urandom | tee large | md5sum", check=True).stdout
    next(sandbox.start("echo; exec sleep 600").output())
    first, one = sandbox.snapshot(), room()
    sandbox.files.write("note", "second")
    second = sandbox.snapshot()
    sandbox.rollback(second)
    sandbox.files.write("note", "third")
    third = sandbox.snapshot()
    assert room() - one < 96 << 20
    first.delete(), second.delete()
    with create(snapshot=third.id) as copy:
        assert copy.run("md5sum < large; cat note; pgrep -c sleep").stdout == f"{digest}third1\n"
    third.delete()
