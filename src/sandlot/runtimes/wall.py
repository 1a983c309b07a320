"""The second wall: what a sandbox's kernel is to the host, should somebody take it over.

Each sandbox has a user namespace, which owns the sandbox's network and nothing else. Its kernel runs
there, in a process namespace of its own, under a root that holds only the files that it is given.
It cannot change those mounts, since they were made outside. Nothing here knows which program it is.

With root, the namespace's ids are ones that nothing else on the host has, and idmapped mounts show
it the files under their usual owners. Otherwise it keeps the server's ids.
"""

from __future__ import annotations

import asyncio
import contextlib
import errno
import os
import shlex
import shutil
import socket
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sandlot.model.errors import HostNotReady
from sandlot.model.protocols.runtime import Allocation
from sandlot.runtimes import id_ranges
from sandlot.runtimes.id_ranges import IdRange
from sandlot.system import linux, seccomp
from sandlot.system.children import Children
from sandlot.system.seccomp import ALLOW, ERRNO, IF_EQUAL, IF_SET, LOAD, RETURN

# Above the ids that useradd, /etc/subuid and systemd hand out. Each sandbox's root is one from
# here. Its other ids only stand for files' owners, and start at the second.
_FIRST_ROOT_ID, _FIRST_OWNER_ID, _OWNERS = 0x70000000, 0x80000001, 0x7FFFFFFD
PROGRAMS = "unshare", "nsenter"
FIRST_DESCRIPTOR = 5
NEW_ROOT = "/run"  # any folder that every host has
_KEYRING_CALLS = (248, 217), (249, 218), (250, 219)  # add_key, request_key, keyctl
_UNSHARE, _CLONE, _CLONE3, _X32 = (272, 97), (56, 220), 435, 0x40000000


@dataclass(frozen=True)
class Share:
    """A file or folder of the host's, and where the kernel finds it."""

    source: Path | str
    target: str
    writable: bool = False
    mapped: bool = True  # to the sandbox's ids, where Linux can
    from_host: bool = False  # a sandbox may have planted links on its path


def _write_maps(pid: int, id_maps: dict[str, str]) -> None:
    for name, content in id_maps.items():
        Path(f"/proc/{pid}/{name}").write_text(content)


def _take_own_ids(pid: int, folders: Iterable[Path | str]) -> bool:
    """False without root, or if a folder is on a file system that has no idmapped mounts."""
    with _opened(f"/proc/{pid}/ns/user") as user_namespace:
        # No two namespaces of a machine have one inode number, whichever server made them.
        root = _FIRST_ROOT_ID + os.fstat(user_namespace).st_ino % (1 << 28)
        id_map = f"0 {root} 1\n1 {_FIRST_OWNER_ID} {_OWNERS}\n"
        try:
            _write_maps(pid, {"uid_map": id_map, "gid_map": id_map})
        except PermissionError:
            return False
        for folder in filter(os.path.exists, folders):  # the boot will say what is missing
            with _detached_mount(folder) as mount:
                if not linux.map_mount_ids(mount, user_namespace):
                    return False
    return True


def _keep_ids(pid: int) -> None:
    def identity(name: str) -> str:
        ranges = map(str.split, Path("/proc/self", name).read_text().splitlines())
        return "".join(f"{first} {first} {count}\n" for first, _, count in ranges)

    _write_maps(pid, {name: identity(name) for name in ("uid_map", "gid_map")})


def has_all_ids() -> bool:
    """False in a keeper that has neither root nor subordinate ids."""
    return Path("/proc/self/setgroups").read_text().strip() != "deny"


def new_network_namespace(folders: Iterable[Path | str], ids: IdRange | None = None) -> int:
    """Makes a sandbox's user and network namespaces, and returns the second. `folders` will be shared."""
    flags = linux.CLONE_NEWUSER | linux.CLONE_NEWNET
    if ids:
        with contextlib.ExitStack() as held:
            # Linux charges a namespace's processes and inotify watches to the user who made it.
            with linux.as_user(ids.first):
                pid = held.enter_context(linux.idle_process(flags))
            id_map = f"0 {ids.first} {id_ranges.SIZE}\n"
            _write_maps(pid, {"uid_map": id_map, "gid_map": id_map})
            return os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    if has_all_ids():
        with linux.idle_process(flags) as pid:
            if _take_own_ids(pid, folders):
                return os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    with linux.idle_process(flags) as pid:  # a namespace's ids can be set only once
        _keep_ids(pid)
        return os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)


def allows_own_ids(folders: Iterable[Path]) -> bool:
    """Whether a kernel with files in these folders gets a uid of its own. They need not exist yet."""
    nearest = (next(p for p in (f, *f.parents) if p.exists()) for f in folders)
    with contextlib.suppress(OSError), linux.idle_process(linux.CLONE_NEWUSER) as pid:
        return _take_own_ids(pid, nearest)
    return False


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _opened(path: str) -> contextlib.AbstractContextManager[int]:
    return _closing(os.open(path, os.O_RDONLY))


def _detached_mount(
    source: Path | str, from_host: bool = False
) -> contextlib.AbstractContextManager[int]:
    return _closing(linux.open_plain_tree(source) if from_host else linux.open_tree(source))


def _attach(mount: int, target: str, *, writable: bool) -> None:
    if not os.path.exists(target):
        is_folder = stat.S_ISDIR(os.fstat(mount).st_mode)
        os.makedirs(target if is_folder else os.path.dirname(target), exist_ok=True)
        if not is_folder:
            Path(target).touch()
    linux.move_mount(mount, target)
    if not writable:
        linux.remount_read_only(target)


def map_ids(mount: int, allocation: Allocation) -> None:
    """Shows a detached mount's files under the sandbox's ids. Where it cannot, they are the server's."""
    with _closing(linux.owner_of(allocation.network_namespace)) as user_namespace:
        linux.map_mount_ids(mount, user_namespace)


def mount_shares(shares: Sequence[Share], allocation: Allocation) -> Path:
    """Gives the calling thread mounts of its own, and returns a new folder that has the shares."""
    linux.unshare(linux.CLONE_NEWNS)
    with contextlib.ExitStack() as stack:
        # Taken first, in case one lies below the folder that is about to be covered.
        mounts = [stack.enter_context(_detached_mount(s.source, s.from_host)) for s in shares]
        linux.mount("tmpfs", NEW_ROOT, "tmpfs", options="mode=755")
        for share, mount in zip(shares, mounts, strict=True):
            if share.mapped:
                map_ids(mount, allocation)
            _attach(mount, NEW_ROOT + share.target, writable=share.writable)
    return Path(NEW_ROOT)


def in_cgroup(allocation: Allocation, argv: Sequence[str]) -> list[str]:
    """Joining before the exec puts every process and page of the sandbox in its cgroup."""
    joins = [f"echo 0 > {shlex.quote(str(entry))}" for entry in allocation.cgroup_entries]
    # A shutdown may signal every process at once, and the keeper needs the kernel to save it.
    script = " && ".join([*joins, "trap '' TERM HUP", 'exec "$@"'])
    return ["/bin/sh", "-c", script, "sh", *argv]


def refuse_shared_state() -> None:
    """Keyrings and cgroups go by uid alone, and a kernel may have the server's.

    A new cgroup namespace is what it would take to mount the cgroups.
    """
    machine, refuse = seccomp.machine(), ERRNO | errno.EPERM
    steps = [
        (LOAD, 0, 0, seccomp.ARCH),
        (IF_EQUAL, 1, 0, seccomp.AUDIT_ARCH[machine]),  # 32-bit calls have other numbers
        (RETURN, 0, 0, refuse),
        (LOAD, 0, 0, seccomp.NUMBER),
        (IF_SET, 1, 0, _X32),
        (IF_EQUAL, 0, 1, _CLONE3),  # a filter cannot read its flags, and callers go on to clone
        (RETURN, 0, 0, ERRNO | errno.ENOSYS),
    ]
    for numbers in _KEYRING_CALLS:
        steps += [(IF_EQUAL, 0, 1, numbers[machine]), (RETURN, 0, 0, refuse)]
    steps += [
        (IF_EQUAL, 1, 0, _UNSHARE[machine]),
        (IF_EQUAL, 0, 3, _CLONE[machine]),
        (LOAD, 0, 0, seccomp.FIRST_ARGUMENT),
        (IF_SET, 0, 1, linux.CLONE_NEWCGROUP),
        (RETURN, 0, 0, refuse),
        (RETURN, 0, 0, ALLOW),
    ]
    seccomp.install(steps, seccomp.KEEP_SPECULATION)


def find_program(name: str) -> str:
    if not (path := shutil.which(name, path=f"{os.defpath}:{os.environ.get('PATH', '')}")):
        raise HostNotReady(f"the program {name} is missing", "install the package util-linux")
    return path


def _children_of(pid: int) -> Iterator[int]:
    if linux.lists_children():
        yield from linux.children_of(pid)
    else:
        for status in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(OSError):
                if f"\nPPid:\t{pid}\n" in status.read_text(errors="replace"):
                    yield int(status.parent.name)


class Wall:
    """A process namespace whose first process only waits. When that ends, Linux ends all the others."""

    ended: asyncio.Future[int]
    _pid: int | None = None

    def __init__(self, children: Children, allocation: Allocation) -> None:
        self._children, self._allocation = children, allocation

    async def open(self) -> None:
        ours, its = socket.socketpair()

        def start() -> tuple[int, asyncio.Future[int]]:
            linux.unshare(linux.CLONE_NEWPID)
            # Only a process in the namespace can mount its /proc.
            argv = [find_program("unshare"), "--mount-proc", "/bin/sh", "-c", "echo; read _"]
            return self._children.spawn(argv, [its.fileno()] * 3)

        with contextlib.ExitStack() as undo, its:
            undo.enter_context(ours)
            self._pid, self.ended = await linux.in_own_thread(start)
            undo.pop_all()
        self.ended.add_done_callback(lambda _: ours.close())
        ours.setblocking(False)
        if (said := await asyncio.get_running_loop().sock_recv(ours, 1000)) != b"\n":
            await self.close()
            raise HostNotReady(f"its namespaces could not be made: {said.decode(errors='replace')}")

    async def close(self) -> None:
        """Returns once no process is left behind the wall. It need not have been opened."""
        if self._pid:
            self._children.kill(self._pid)
            await asyncio.shield(self.ended)

    def pids(self) -> dict[int, int]:
        """The processes that its programs have left running: our id for each, by the id inside."""
        assert self._pid
        return {linux.pids_of(pid)[1]: pid for pid in _children_of(self._pid)}

    def spawn(
        self,
        argv: Sequence[str],
        shares: Sequence[Share],
        prepare_root: Callable[[Path], None],
        log: Path,
        descriptors: Sequence[int] = (),
    ) -> tuple[int, asyncio.Future[int]]:
        """Starts a program behind the wall. It changes the calling thread, so use a throwaway one.

        The program's root has /proc, /dev/null, `shares`, and what `prepare_root` adds to it.
        It has `descriptors` under the numbers from FIRST_DESCRIPTOR.
        """
        linux.setns(self._allocation.network_namespace, linux.CLONE_NEWNET)
        with contextlib.ExitStack() as stack:
            hold = stack.enter_context
            users = hold(_closing(linux.owner_of(self._allocation.network_namespace)))
            processes = hold(_opened(f"/proc/{self._pid}/ns/pid"))
            host = hold(_opened("/proc/thread-self/ns/mnt"))
            root = mount_shares([*shares, Share(os.devnull, os.devnull)], self._allocation)
            view = hold(_opened("/proc/thread-self/ns/mnt"))
            linux.setns(hold(_opened(f"/proc/{self._pid}/ns/mnt")), linux.CLONE_NEWNS)
            proc = hold(_detached_mount("/proc"))
            linux.setns(view, linux.CLONE_NEWNS)
            _attach(proc, f"{root}/proc", writable=True)
            prepare_root(root)
            # Through a second mount: another thread's new child may still hold a file that was written here.
            linux.mount(str(root), str(root), flags=linux.MS_BIND | linux.MS_REC)
            linux.remount_read_only(str(root))
            linux.pivot_root(root)
            nothing = hold(_opened(os.devnull))  # from here, so that its mode cannot be changed
            linux.setns(host, linux.CLONE_NEWNS)
            linux.setns(processes, linux.CLONE_NEWPID)
            refuse_shared_state()
            output = hold(log.open("ab")).fileno()
            passed = [nothing, output, output, view, users, *descriptors]
            return self._children.spawn(self._enter(argv), passed)

    def _enter(self, argv: Sequence[str]) -> list[str]:
        # Only a process with one thread can enter a user namespace. nsenter becomes root there,
        # which a keeper with one id already is.
        enter = [find_program("nsenter"), "--mount=/proc/self/fd/3", "--user=/proc/self/fd/4"]
        enter += [] if has_all_ids() else ["--preserve-credentials"]
        return in_cgroup(self._allocation, [*enter, "--", *argv])
