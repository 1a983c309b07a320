"""Plays a sandbox's kernel that has been taken over, on a server that a test has made.

Run as `compromised_kernel.py PID AIMS`, it takes on the ids, capabilities, namespaces, root and open files of
that process, without its seccomp filter. It prints what it can then reach, and stays until its input
ends. It only opens, and never writes a byte.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import socket
import stat
import struct
import subprocess
import sys
from pathlib import Path

from sandlot.system import linux

NAMESPACES = "user", "mnt", "net", "pid", "ipc", "uts", "cgroup"
CREDENTIALS = "Uid", "Gid", "Groups", "CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"
NS_GET_PARENT, PR_CAPBSET_DROP, PTRACE_SEIZE, MS_REMOUNT = 0xB702, 24, 0x4206, 0x20
DEPTH = 3
libc = ctypes.CDLL(None, use_errno=True)


def inode(file):
    status = os.stat(file)
    return f"{status.st_dev}:{status.st_ino}"


def standing(pid):
    """All that the host's kernel decides by."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    found = {name: status[name] for name in CREDENTIALS}
    return found | {name: inode(f"/proc/{pid}/ns/{name}") for name in NAMESPACES}


def works(act, *arguments, **options):
    try:
        act(*arguments, **options)
    except OSError:
        return False
    return True


def become(pid):
    """Returns in a child, with copies of that process's descriptors."""
    wanted, own = standing(pid), standing("self")
    root = os.open(f"/proc/{pid}/root", os.O_PATH)
    files = []
    for number in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            files.append(linux.copy_descriptor(pid, int(number)))
    users, *others = (os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY) for name in NAMESPACES)
    others = [namespace for namespace in others if inode(namespace) not in own.values()]
    chain = [users]
    while inode(parent := fcntl.ioctl(chain[0], NS_GET_PARENT)) != own["user"]:
        chain.insert(0, parent)
    works(os.setgroups, list(map(int, wanted["Groups"])))
    for user_namespace in chain:  # each gives the right to enter what it owns
        others = [namespace for namespace in others if not works(linux.setns, namespace, 0)]
        linux.setns(user_namespace, linux.CLONE_NEWUSER)
    assert not others
    os.fchdir(root)
    os.chroot(".")
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)
    if os.fork():
        os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
    bounding, *sets = (int(wanted[f"Cap{name}"][0], 16) for name in ("Bnd", "Eff", "Prm", "Inh"))
    for capability in range(64):
        if not bounding >> capability & 1:
            libc.prctl(PR_CAPBSET_DROP, ctypes.c_ulong(capability), 0, 0, 0)
    halves = [bits >> shift & 0xFFFFFFFF for shift in (0, 32) for bits in sets]
    assert libc.capset(struct.pack("Ii", 0x20080522, 0), struct.pack("6I", *halves)) == 0
    return files


def top_of(folder):
    while inode(parent := os.open("..", os.O_PATH, dir_fd=folder)) != inode(folder):
        folder = parent
    return folder


def made_writable(folder):
    """The folder, and a copy of its mount, after an attempt to take `ro` off each."""
    os.fchdir(folder)
    works(linux.mount, "none", ".", flags=MS_REMOUNT | linux.MS_BIND | 0x6)
    yield folder
    with contextlib.suppress(OSError):
        copy = linux.open_tree(".")
        libc.syscall(442, copy, b"", 0x1000, struct.pack("QQQQ", 0, 1, 0, 0), ctypes.c_size_t(32))
        yield copy


def look_around(files):
    seen, writable, visited = set(), set(), set()

    def can_open(name, flags, folder):
        return works(lambda: os.close(os.open(name, flags, 0o600, dir_fd=folder)))

    def walk(folder, depth):
        seen.add(inode(folder))
        if can_open(".", os.O_TMPFILE | os.O_WRONLY, folder):
            writable.add(inode(folder))
        with contextlib.suppress(OSError):
            listing = os.open(".", os.O_DIRECTORY, dir_fd=folder)
            names = os.listdir(listing)
            os.close(listing)
            for name in names:
                with contextlib.suppress(OSError):
                    # The gofer keeps its /proc/self/fd, whose links lead to its open files.
                    link = 0 if name.isdigit() else os.O_NOFOLLOW
                    entry = os.open(name, os.O_PATH | link, dir_fd=folder)
                    seen.add(inode(entry))
                    mode = os.stat(entry).st_mode
                    if stat.S_ISDIR(mode) and depth and link:
                        walk(entry, depth - 1)
                    elif stat.S_ISREG(mode) and can_open(name, os.O_WRONLY, folder):
                        writable.add(inode(entry))
                    os.close(entry)

    folders = [os.open("/", os.O_PATH), *(f for f in files if stat.S_ISDIR(os.stat(f).st_mode))]
    for name in os.listdir("/"):  # with a lower root, `..` leads past the old one
        if works(os.chroot, f"/{name}"):
            break
    for start in [*folders, *map(top_of, folders)]:
        if inode(start) not in visited:
            visited.add(inode(start))
            for folder in made_writable(start):
                walk(folder, DEPTH)
    for file in files:
        mode = os.stat(file).st_mode
        seen.add(inode(file))
        if stat.S_ISREG(mode) and fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE:
            writable.add(inode(file))
        if (stat.S_ISREG(mode) or stat.S_ISCHR(mode)) and works(os.fchmod, file, mode):
            writable.add(inode(file))
    return sorted(seen), sorted(writable)


def connects(family, address):
    with socket.socket(family) as endpoint:
        endpoint.settimeout(1)
        return works(endpoint.connect, address)


def reach(aims):
    found = [f"signal {pid}" for pid in aims["pids"] if works(os.kill, pid, 0)]
    found += [f"trace {pid}" for pid in aims["pids"] if not libc.ptrace(PTRACE_SEIZE, pid, 0, 0)]
    # Its namespace's first process is the keeper's child, with the keeper's rights.
    found += ["trace 1"] * (aims["has_first"] and not libc.ptrace(PTRACE_SEIZE, 1, 0, 0))
    found += [f"path {path}" for path in aims["paths"] if os.path.lexists(path)]
    found += [f"port {port}" for port in aims["ports"] if connects(socket.AF_INET, tuple(port))]
    found += [f"socket {name!r}" for name in aims["sockets"] if connects(socket.AF_UNIX, name)]
    found += [f"link {name}" for _, name in socket.if_nameindex() if name not in ("lo", "eth0")]
    flags = linux.MS_NOSUID_NODEV_NOEXEC | 1
    return found + [
        kind for kind in ("proc", "sysfs") if works(linux.mount, kind, "/", kind, flags)
    ]


def main(pid, aims):
    "".encode("idna")  # nothing can be imported later
    files = become(pid)
    reached = reach(aims)
    seen, writable = look_around(files)
    print(json.dumps({"reached": reached, "seen": seen, "writable": writable}), flush=True)
    sys.stdin.read()


def _hidden(server, slots, own_slot):
    """What no kernel may see."""
    others = [path for s in slots if s != own_slot for path in (s, *s.rglob("*"))]
    hidden = [Path("/"), _cache_of(server), server.home.folder, *server.home.folder.iterdir()]
    return [*hidden, *others, *(path for path in server.home.node.iterdir() if path.exists())]


def _cache_of(server):
    return Path(server.env.get("SANDLOT_CACHE") or Path.home() / ".cache/sandlot")


def _take_over(server, pid, prefix, *, keeper, neighbours, hidden, has_first):
    """Fails if that process reaches what it must not. Returns what it sees, and may write on disk."""
    with socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind(name := f"\0sandlot-test-{os.urandom(4).hex()}")
        abstract.listen()
        aims = {
            "pids": [keeper, server.home.server_pid(), os.getpid(), *neighbours],
            "paths": [str(path) for path in hidden[1:]],
            "ports": [("127.0.0.1", server.home.running_server().port)],
            "sockets": [name, *(str(folder / "keeper.sock") for folder in server.keeper_folders())],
            "has_first": has_first,
        }
        argv = [*prefix, sys.executable, "-P", __file__, str(pid), json.dumps(aims)]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as player:
            found = json.loads(player.stdout.readline())
            (playing,) = linux.children_of(player.pid)
            assert standing(playing) == standing(pid), (standing(playing), standing(pid))
    assert found["reached"] == []
    assert [path for path in hidden if inode(path) in found["seen"]] == []
    disks = {os.stat(path).st_dev for path in (server.home.node, _cache_of(server), os.devnull)}
    return found["seen"], {file for file in found["writable"] if int(file.split(":")[0]) in disks}


def _check_apart(keeper, kernels, walls, *, own_uid):
    assert len(kernels) >= 2
    uids = [standing(pid)["Uid"][0] for pid in (keeper, *kernels)]
    assert len(set(uids)) == (len(uids) if own_uid else 1)
    assert len({standing(keeper)["user"], *walls}) == len(walls) + 1
    assert len({standing(pid)["pid"] for pid in (keeper, *kernels)}) == len(kernels) + 1


def _slot_of(pid, slots, log):
    held = {inode(file) for file in Path(f"/proc/{pid}/fd").iterdir() if file.exists()}
    (slot,) = (slot for slot in slots if inode(slot / log) in held)
    return slot


def check(server, prefix=(), *, own_uid, volume=None):
    """The server has two sandboxes or more. `volume` is the folder of one that they may write."""
    keeper, node = server.keeper_pid(), server.home.node
    processes, sentries = server.kernel_processes(), server.sentries()

    def wall_of(pid):
        with (
            open(f"/proc/{pid}/ns/user", "rb") as namespace,
            open(fcntl.ioctl(namespace, NS_GET_PARENT), "rb") as parent,
        ):
            return inode(parent.fileno())

    _check_apart(keeper, sentries, walls := [wall_of(pid) for pid in sentries], own_uid=own_uid)
    sentry, gofer = sorted(
        (pid for pid in processes if wall_of(pid) == walls[0]), key=lambda pid: pid != sentries[0]
    )
    slot = _slot_of(sentry, slots := list(node.glob("slots/*")), "runsc.log")
    own = {inode(path) for path in (slot / "runsc.log", *slot.glob("disk/*"))}
    own |= {inode(path) for path in ([volume, *volume.rglob("*")] if volume else [])}
    around = {"keeper": keeper, "neighbours": sentries[1:], "hidden": _hidden(server, slots, slot)}
    for pid in sentry, gofer:
        has_first = pid == sentry and linux.pids_of(sentry)[-1] != 1
        seen, writable = _take_over(server, pid, prefix, **around, has_first=has_first)
        assert writable <= own
        # It did get as far as init, the template and what is its own.
        assert inode(next(node.glob("parts/init-*/init"))) in seen
        assert inode(f"/proc/{gofer}/root/etc/passwd") in seen
        assert not volume or inode(volume) in writable


def check_qemu(server, prefix=(), *, own_uid):
    """The server has two microVMs or more."""
    keeper, (qemu, *others) = server.keeper_pid("microvm"), server.qemus()
    walls = [standing(pid)["user"] for pid in (qemu, *others)]
    _check_apart(keeper, [qemu, *others], walls, own_uid=own_uid)
    slots = list(server.home.node.glob("keepers/microvm/slots/*"))
    machine = _slot_of(qemu, slots, "qemu.log") / "machine"
    shared = set(map(inode, machine.glob("saved/*")))  # the layers that both began from
    hidden = [p for p in _hidden(server, slots, machine.parent) if inode(p) not in shared]
    around = {"keeper": keeper, "neighbours": others, "hidden": hidden}
    seen, writable = _take_over(server, qemu, prefix, **around, has_first=True)
    assert writable == {inode(machine / name) for name in ("disk.qcow2", "devices")}
    assert shared <= set(seen)


if __name__ == "__main__":
    main(int(sys.argv[1]), json.loads(sys.argv[2]))
