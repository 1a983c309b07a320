"""What runs the guest's instructions: KVM, or QEMU's emulator. All that differs between them is here."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sandlot.model.errors import HostNotReady

KVM = "/dev/kvm"
EMULATED = "emulated"  # an empty folder of this name lies beside a program that must not use KVM
PRELOAD = "qemu-preload.so"  # among init's tools; see guest/qemu/preload.c
_MEASURING_SECONDS = 0.2


@functools.cache
def cpu_flags() -> frozenset[str]:
    flags = re.search(r"^flags\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return frozenset(flags[1].split() if flags else ())


def kvm_problem() -> str | None:
    # Some hosts offer a /dev/kvm without these, and its guests hang.
    if not cpu_flags() & {"vmx", "svm"}:
        return "this CPU offers no virtualization (vmx or svm)"
    if not os.access(KVM, os.R_OK | os.W_OK):
        return f"this user cannot open {KVM}"
    return None


@functools.cache
def _counter_khz(tools: str) -> int:
    """An emulated guest reads the host's time stamp counter, and on a busy host cannot measure its rate."""
    read = ctypes.CDLL(f"{tools}/{PRELOAD}", os.RTLD_LAZY).read_time_stamp_counter
    read.restype = ctypes.c_uint64

    def sample() -> tuple[int, int]:
        tries = [(time.monotonic_ns(), read(), time.monotonic_ns()) for _ in range(50)]
        before, ticks, _ = min(tries, key=lambda each: each[2] - each[0])
        return before, ticks

    began, first = sample()
    time.sleep(_MEASURING_SECONDS)
    ended, last = sample()
    return round((last - first) * 1e6 / (ended - began))


@dataclass(frozen=True)
class Accelerator:
    counter_khz: int | None  # None for KVM, which gives its guests a clock

    @staticmethod
    def of(program: str, tools: str) -> Accelerator:
        """Blocks for a moment, the first time."""
        if Path(program).with_name(EMULATED).exists():
            return Accelerator(_counter_khz(tools))
        if problem := kvm_problem():
            raise HostNotReady(f"this microVM needs KVM, and {problem}")
        return Accelerator(None)

    def open_device(self) -> BinaryIO:
        """Passed to QEMU open, since its uid may not open it."""
        return open(os.devnull if self.counter_khz else KVM, "r+b", 0)

    def qemu_options(self, descriptor: int | None = None) -> list[str]:
        """`descriptor` is QEMU's number for the open device."""
        if self.counter_khz:
            return ["-accel", "tcg,tb-size=128", "-cpu", "max,la57=off"]
        passed = ["-add-fd", f"fd={descriptor},set=1"] if descriptor else []
        return [
            *passed,
            "-accel",
            f"kvm,device={'/dev/fdset/1' if passed else KVM}",
            "-cpu",
            "host",
        ]

    @property
    def kernel_options(self) -> list[str]:
        if not self.counter_khz:
            return []
        return [f"tsc_early_khz={self.counter_khz}", "tsc=reliable", "mitigations=off"]

    def check_fits(self, saved: Accelerator) -> None:
        ours, its = self.counter_khz or 1, saved.counter_khz or 1
        if abs(ours - its) > ours / 1000:
            raise HostNotReady(
                f"it was saved on a CPU whose clock ticks at {its // 1000} MHz, "
                f"and this one's ticks at {ours // 1000}"
            )
