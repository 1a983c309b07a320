"""Wraps the system calls that Python 3.11 lacks, under the kernel's names."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import ctypes
import errno
import fcntl
import os
import signal
import struct
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

CLONE_NEWNS = 0x00020000
CLONE_NEWCGROUP = 0x02000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000
MS_NOSUID_NODEV_NOEXEC = 0xE
MS_BIND = 0x1000
MS_REC = 0x4000
MS_PRIVATE = 0x40000
_MS_RDONLY, _MS_REMOUNT, _MNT_DETACH = 0x1, 0x20, 0x2
_CLONE_VM, _CLONE_FILES, _WALL = 0x100, 0x400, 0x40000000
_SYS_OPEN_TREE, _SYS_MOVE_MOUNT, _SYS_PIDFD_GETFD, _SYS_MOUNT_SETATTR = 428, 429, 438, 442
_SYS_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}
_SYS_SETRESUID_AND_GID = {"x86_64": (117, 119), "aarch64": (147, 149)}
_PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP = 28, 0x4
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, _CAPABILITY_VERSION_3 = 47, 2, 0x20080522
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH, _MOUNT_ATTR_IDMAP = 0x1, 0x4, 0x100000
_NS_GET_USERNS = 0xB701
_SYS_OPENAT2, _RESOLVE_NO_MAGICLINKS, _RESOLVE_BENEATH = 437, 0x2, 0x8
_RESOLVE_NO_SYMLINKS = 0x04
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_OPENAT2_RETRIES = 20

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, step: str) -> None:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{step}: {os.strerror(number)}")


def unshare(flags: int) -> None:
    _check(_libc.unshare(flags), "unshare")


def setns(namespace: int, kind: int) -> None:
    _check(_libc.setns(namespace, kind), "setns")


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    paths = os.fsencode(source), os.fsencode(target)
    result = _libc.mount(*paths, kind.encode(), ctypes.c_ulong(flags), options.encode() or None)
    _check(result, f"mount {target}")


def remount_read_only(target: str) -> None:
    """Keeps the mount's other flags, since a user namespace may not drop them."""
    kept = os.statvfs(target).f_flag & MS_NOSUID_NODEV_NOEXEC
    mount("none", target, flags=_MS_REMOUNT | MS_BIND | _MS_RDONLY | kept)


def open_tree(source: Path | str) -> int:
    """Returns a bind mount of `source` that is not attached anywhere yet."""
    flags = _OPEN_TREE_CLONE | _AT_RECURSIVE | os.O_CLOEXEC
    result = _libc.syscall(_SYS_OPEN_TREE, _AT_FDCWD, os.fsencode(source), flags)
    _check(result, str(source))
    return int(result)


def open_without_links(path: Path | str) -> int:
    """An O_PATH descriptor. Fails with ELOOP if any part of the absolute path is a link."""
    root = os.open("/", os.O_PATH)
    try:
        return open_beneath(root, os.path.relpath(path, "/"), os.O_PATH, links=False)
    finally:
        os.close(root)


def open_plain_tree(source: Path | str) -> int:
    """As `open_tree`, but follows no link, and leaves out whatever is mounted below."""
    place, flags = open_without_links(source), _OPEN_TREE_CLONE | _AT_EMPTY_PATH | os.O_CLOEXEC
    try:
        _check(result := _libc.syscall(_SYS_OPEN_TREE, place, b"", flags), str(source))
    finally:
        os.close(place)
    return int(result)


def map_mount_ids(tree: int, user_namespace: int) -> bool:
    """Makes `tree` an idmapped mount. Returns False without root, Linux 5.12, or the file system's support."""
    attributes = struct.pack("QQQQ", _MOUNT_ATTR_IDMAP, 0, 0, user_namespace)
    flags, size = _AT_EMPTY_PATH | _AT_RECURSIVE, ctypes.c_size_t(len(attributes))
    result = _libc.syscall(_SYS_MOUNT_SETATTR, tree, b"", flags, attributes, size)
    if result < 0 and ctypes.get_errno() in (errno.EPERM, errno.ENOSYS, errno.EINVAL):
        return False
    _check(result, "mount_setattr")
    return True


def move_mount(tree: int, target: str) -> None:
    where = _AT_FDCWD, os.fsencode(target), _MOVE_MOUNT_F_EMPTY_PATH
    _check(_libc.syscall(_SYS_MOVE_MOUNT, tree, b"", *where), f"mount {target}")


def pivot_root(root: Path) -> None:
    """The old root lands on top of the new one, from where it is detached."""
    os.chdir(root)
    _check(_libc.syscall(_SYS_PIVOT_ROOT[os.uname().machine], b".", b"."), "pivot_root")
    _check(_libc.umount2(b".", _MNT_DETACH), "umount")


def owner_of(namespace: int) -> int:
    """Opens the user namespace that owns `namespace`."""
    return fcntl.ioctl(namespace, _NS_GET_USERNS)


@contextlib.contextmanager
def idle_process(namespaces: int) -> Iterator[int]:
    """Runs a child that only holds new namespaces, since a thread cannot have a user namespace.

    The child shares our memory, which saves a fork, and so runs no Python. It sends no SIGCHLD, so
    a loop that reaps children leaves it alone.
    """
    stack = ctypes.create_string_buffer(64 * 1024)
    top = ctypes.c_void_p((ctypes.addressof(stack) + len(stack)) & ~15)
    pid = _libc.clone(_libc.pause, top, namespaces | _CLONE_VM | _CLONE_FILES, None)
    _check(pid, "clone")
    try:
        yield pid
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, _WALL)


def _prctl(*arguments: int) -> None:
    _check(_libc.prctl(*map(ctypes.c_ulong, (*arguments, 0, 0, 0, 0)[:5])), "prctl")


@contextlib.contextmanager
def as_user(uid: int) -> Iterator[None]:
    """Sets the user and the group of the calling thread alone, which is root's and keeps its capabilities."""

    def become(uid: int) -> None:
        for call in _SYS_SETRESUID_AND_GID[os.uname().machine]:
            _check(_libc.syscall(call, uid, uid, -1), "setresuid")

    _prctl(_PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP)
    become(uid)
    try:
        yield
    finally:
        become(0)
        _prctl(_PR_SET_SECUREBITS, 0)


def _capabilities() -> tuple[bytes, ctypes.Array[ctypes.c_uint32]]:
    header, sets = struct.pack("Ii", _CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    _check(_libc.capget(header, sets), "capget")
    return header, sets


def has_capabilities() -> bool:
    return any(_capabilities()[1])


def pass_on_capabilities() -> None:
    """Makes the calling thread's capabilities ambient, so that its programs have them without being root."""
    header, sets = _capabilities()
    sets[2], sets[5] = sets[1], sets[4]  # each half has the effective, permitted and inheritable
    _check(_libc.capset(header, sets), "capset")
    for number in range(64):
        if (sets[4] << 32 | sets[1]) >> number & 1:
            _prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, number)


class Process:
    """A handle that stays this process's, whoever gets its id next."""

    def __init__(self, pid: int) -> None:
        self.pid, self._descriptor, self.exited = pid, os.pidfd_open(pid), False

    def kill(self, number: int = signal.SIGKILL) -> None:
        if not self.exited:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._descriptor, number)

    async def wait(self) -> None:
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._descriptor, ended.set)
        try:
            await ended.wait()
        finally:
            loop.remove_reader(self._descriptor)
        self.exited = True
        os.close(self._descriptor)


def lists_children() -> bool:
    return os.path.exists("/proc/thread-self/children")


def children_of(pid: int) -> Iterator[int]:
    """Nothing, on a Linux that is built without these lists."""
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            yield from map(int, listing.read_text().split())


def descendants_of(pid: int) -> Iterator[int]:
    for child in children_of(pid):
        yield child
        yield from descendants_of(child)


def pids_of(pid: int) -> list[int]:
    """The process's id in our namespace, and in each one below that it is in."""
    status = Path(f"/proc/{pid}/status").read_bytes()
    return [*map(int, status.partition(b"\nNSpid:")[2].partition(b"\n")[0].split())]


def write_memory(thread: int, address: int, data: bytes) -> bool:
    """process_vm_writev"""
    source = ctypes.create_string_buffer(data, len(data))
    ours, theirs = (struct.pack("PN", at, len(data)) for at in (ctypes.addressof(source), address))
    one, no_flags = ctypes.c_ulong(1), ctypes.c_ulong(0)
    return bool(_libc.process_vm_writev(thread, ours, one, theirs, one, no_flags) == len(data))


def syncfs(file: int) -> None:
    _check(_libc.syncfs(file), "syncfs")


def copy_descriptor(pid: int, number: int) -> int:
    """pidfd_getfd. The copy shares its flags and offset with the original, as after `dup`."""
    process = os.pidfd_open(pid)
    try:
        _check(result := _libc.syscall(_SYS_PIDFD_GETFD, process, number, 0), "pidfd_getfd")
    finally:
        os.close(process)
    return int(result)


def open_beneath(folder: int, path: str, flags: int, *, links: bool = True) -> int:
    """openat2. It fails with EXDEV where a link or `..` leads out of the folder."""
    rules = _RESOLVE_BENEATH | (_RESOLVE_NO_MAGICLINKS if links else _RESOLVE_NO_SYMLINKS)
    how = struct.pack("QQQ", flags | os.O_CLOEXEC, 0, rules)
    for _ in range(_OPENAT2_RETRIES):  # a concurrent rename causes EAGAIN
        result = _libc.syscall(
            _SYS_OPENAT2, folder, os.fsencode(path), how, ctypes.c_size_t(len(how))
        )
        if result >= 0 or ctypes.get_errno() != errno.EAGAIN:
            break
    _check(result, "openat2")
    return int(result)


def enter_namespaces() -> bool:
    """Leaves the host's mounts and network, and gives the next child a process namespace.

    Returns whether that took a user namespace. The process must have a single thread.
    """
    flags = CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID
    uid, gid = os.geteuid(), os.getegid()
    try:
        unshare(flags)
        rootless = False
    except PermissionError:
        unshare(flags | CLONE_NEWUSER)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
        Path("/proc/self/gid_map").write_text(f"0 {gid} 1")
        rootless = True
    # Otherwise mounts made here would appear on the host.
    mount("none", "/", flags=MS_REC | MS_PRIVATE)
    return rootless


@contextlib.contextmanager
def short_address(path: Path) -> Iterator[str]:
    """Gives a short alias of a Unix socket's path, since an address holds only 107 bytes."""
    descriptor = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/{path.name}"
    finally:
        os.close(descriptor)


def keep_spare_heap(size: int) -> None:
    """Keeps glibc from returning each large buffer to the kernel, only to fault the next one in."""
    if mallopt := getattr(_libc, "mallopt", None):
        mallopt(_M_TRIM_THRESHOLD, size)
        mallopt(_M_MMAP_THRESHOLD, size // 2)


def meminfo_bytes(field: str) -> int:
    with open("/proc/meminfo") as lines:
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field + ":"))


async def in_own_thread(work: Callable[[], T]) -> T:
    """Namespaces and affinity belong to a thread, so work that changes them gets a fresh one."""
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    outcome.set_running_or_notify_cancel()
    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)
