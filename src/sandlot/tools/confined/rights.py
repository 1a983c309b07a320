"""Gives up everything but computing, and talking on the descriptor that the process already has."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import mmap
import os
import resource
import signal
import struct
import sys

MEMORY_BYTES = 2 << 30

# Each pair has the number on x86-64, then on arm64.
_MACHINES = "x86_64", "aarch64"
_AUDIT_ARCH = 0xC000003E, 0xC00000B7
_SECCOMP = 317, 277
_ALLOWED = {
    "read": (0, 63),
    "write": (1, 64),
    "brk": (12, 214),
    "munmap": (11, 215),
    "mremap": (25, 216),
    "futex": (202, 98),
    "clock_gettime": (228, 113),
    "getrandom": (318, 278),
    "rt_sigreturn": (15, 139),
    "restart_syscall": (219, 128),
    "exit": (60, 93),
    "exit_group": (231, 94),
}
_ALLOWED_WITHOUT_PROT_EXEC = {"mmap": (9, 222), "mprotect": (10, 226)}

_LOAD, _IF_EQUAL, _IF_SET, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCH, _THIRD_ARGUMENT = 0, 4, 32  # offsets in seccomp_data
_KILL, _REFUSE, _ALLOW = 0x80000000, 0x00050000 | errno.EPERM, 0x7FFF0000
_SET_MODE_FILTER, _ALL_THREADS = 1, 1
_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_NO_NEW_PRIVS = 1, 4, 38
_CAPABILITY_VERSION_3 = 0x20080522


def program(machine: int) -> list[tuple[int, int, int, int]]:
    """Classic BPF: an operation, how far to jump if true and if false, and an operand."""
    steps = [
        (_LOAD, 0, 0, _ARCH),
        (_IF_EQUAL, 1, 0, _AUDIT_ARCH[machine]),  # 32-bit calls have other numbers
        (_RETURN, 0, 0, _KILL),
        (_LOAD, 0, 0, _NUMBER),
    ]
    for numbers in _ALLOWED.values():
        steps += [(_IF_EQUAL, 0, 1, numbers[machine]), (_RETURN, 0, 0, _ALLOW)]
    for numbers in _ALLOWED_WITHOUT_PROT_EXEC.values():
        steps += [
            (_IF_EQUAL, 0, 4, numbers[machine]),
            (_LOAD, 0, 0, _THIRD_ARGUMENT),
            (_IF_SET, 0, 1, mmap.PROT_EXEC),
            (_RETURN, 0, 0, _REFUSE),
            (_RETURN, 0, 0, _ALLOW),
        ]
    return [*steps, (_RETURN, 0, 0, _REFUSE)]


def give_up(parent: int) -> None:
    """Raises OSError unless all of it took effect."""
    name = os.uname().machine
    if name not in _MACHINES or sys.maxsize < 1 << 32:
        raise OSError(f"there is no filter of system calls for this Python on {name}")
    machine, libc = _MACHINES.index(name), ctypes.CDLL(None, use_errno=True)

    def call(function: str, *arguments: int | bytes) -> None:
        words = [ctypes.c_ulong(word) if isinstance(word, int) else word for word in arguments]
        if getattr(libc, function)(*words):
            raise OSError(f"{function}: {os.strerror(ctypes.get_errno())}")

    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # what it holds can be made again
    os.environ.clear()
    os.closerange(3, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    for limit in "CORE", "FSIZE", "NOFILE", "NPROC", "MEMLOCK":
        resource.setrlimit(getattr(resource, f"RLIMIT_{limit}"), (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    call("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))
    call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)  # a core that goes to a pipe ignores RLIMIT_CORE
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        raise OSError("the server has ended")
    steps = program(machine)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    described = struct.pack("HP", len(steps), ctypes.addressof(code))
    call("syscall", _SECCOMP[machine], _SET_MODE_FILTER, _ALL_THREADS, described)
