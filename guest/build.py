"""Compiles init, scan and QEMU's library, with the C compiler of the `ziglang` package."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

MACHINES = ("x86_64", "aarch64")
SOURCES = Path(__file__).parent
OUTPUT = SOURCES.parent / "src" / "sandlot" / "node" / "bin"
# One level for all: zig builds musl anew for each, which takes half a minute.
_FLAGS = ("-std=gnu11", "-D_GNU_SOURCE", "-O2", "-s", "-Wall", "-Wextra", "-Werror")
# By name: the folders of its sources, and the C library and flags that it is linked with.
_PRODUCTS = {
    "scan": (["scan"], "musl", ["-static"]),
    "init": (["init", "runtimes"], "musl", ["-static"]),
    "qemu-preload.so": (["qemu"], "gnu", ["-shared", "-fPIC"]),
}


def build(machine: str, output: Path = OUTPUT) -> None:
    output.mkdir(exist_ok=True)
    partial = output / f"partial-{machine}"
    for name, (folders, libc, linking) in _PRODUCTS.items():
        compiler = [sys.executable, "-m", "ziglang", "cc", "-target", f"{machine}-linux-{libc}"]
        sources = sorted(file for folder in folders for file in (SOURCES / folder).rglob("*.c"))
        subprocess.run([*compiler, *_FLAGS, *linking, *sources, "-o", partial], check=True)
        partial.replace(output / f"{name}-{machine}")


if __name__ == "__main__":
    for name in sys.argv[1:] or MACHINES:
        build(name)
