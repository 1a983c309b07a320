"""Fetches QEMU, a kernel and a few tools from the Debian mirror, with their own libraries and loader."""

from __future__ import annotations

import asyncio
import hashlib
import lzma
import re
import shutil
import subprocess
from pathlib import Path

from sandlot import cache
from sandlot.model.errors import HostNotReady
from sandlot.system import apt
from sandlot.system.checksums import checksum

# The program is the loader, and these folders lie beside it.
PROGRAM, HOST, GUEST = "qemu", "host", "guest"
QEMU = "qemu-system-x86_64"
FIRMWARE, KERNEL, SYSTEM_IMAGE, EARLY_MODULES = "qboot.rom", "vmlinuz", "system.erofs", "modules"
_RECIPE = 1  # raise it when `_fetch` makes something else
_PACKAGES = (
    *("qemu-system-x86", "qemu-utils", "erofs-utils", "util-linux"),
    *("busybox-static", "kmod", "linux-image-cloud-amd64"),
)
_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_TOOLS = QEMU, "qemu-img", "mkfs.erofs", "setpriv", "prlimit"
# What the first program needs before it can read any disk, and what each restore needs.
_EARLY = (
    *("virtio_mmio", "virtio_blk", "virtio_net", "virtio_balloon"),
    *("erofs", "overlay", "tcp_diag"),
)
# The kernel calls this for a module that it lacks, since a template has none.
_MODPROBE = """#!/dev/.sandlot/system/busybox sh
exec /dev/.sandlot/system/busybox chroot /dev/.sandlot/system /busybox modprobe "$@"
"""
# Without these, two runs of mkfs.erofs would not give the same bytes.
REPRODUCIBLE = "-T0", "--mkfs-time", "-Uclear", "-x-1", "--hard-dereference", "-b4096", "--quiet"


def _entry(cache_folder: Path) -> Path:
    return cache_folder / "qemu" / f"{apt.BASE_RELEASE}-{_RECIPE}"


def find(cache_folder: Path) -> Path | None:
    return entry if (entry := _entry(cache_folder)).exists() else None


def version_of(folder: Path) -> str:
    return (folder / "version").read_text()


async def obtain(cache_folder: Path, progress: cache.Progress) -> Path:
    async def make(scratch: Path) -> None:
        progress("Fetching QEMU and a kernel from the Debian mirror")
        await asyncio.to_thread(_fetch, scratch)

    return await cache.ensure(_entry(cache_folder), make, progress)


def command(folder: Path | str, tool: str, *options: str) -> list[str]:
    """Runs a tool of the installation in `folder`. `options` are the loader's."""
    host = f"{folder}/{HOST}"
    return [f"{folder}/{PROGRAM}", "--library-path", host, *options, f"{host}/{tool}"]


def _output(*argv: str | Path) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    if done.returncode:
        raise HostNotReady(f"QEMU could not be set up: {done.stderr.strip()}")
    return done.stdout


def _fetch(scratch: Path) -> None:
    unpacked, result = scratch / "packages", scratch / "result"
    private = apt.PrivateApt(scratch / "apt", apt.host_sources(apt.BASE_RELEASE))
    for package in private.download(_PACKAGES, with_dependencies=True):
        apt.unpack(package, unpacked)
    _copy_tools(unpacked, result)
    kernel = _copy_kernel(unpacked, scratch / "system", result)
    qemu = _output(*command(result, QEMU), "--version").split()[3]
    # Saved memory needs the very same files, and Debian changes them under one version.
    sums = [checksum(file) for file in sorted(result.rglob("*")) if file.is_file()]
    build = hashlib.sha256("".join(sums).encode()).hexdigest()[:8]
    (result / "version").write_text(f"{qemu}+linux{kernel.partition('+')[0]}+{build}")
    result.chmod(0o755)


def _copy_tools(unpacked: Path, result: Path) -> None:
    usr, libraries, host = unpacked / "usr", unpacked / _LIBRARIES, result / HOST
    host.mkdir()
    loader = shutil.copy(libraries / "ld-linux-x86-64.so.2", result / PROGRAM)
    for tool in _TOOLS:
        shutil.copy(usr / "bin" / tool, host)
        listing = _output(loader, "--library-path", libraries, "--list", host / tool)
        for name in re.findall(r"^\s(\S+) =>", listing, re.MULTILINE):
            shutil.copy(libraries / Path(name).name, host)
    # The C library loads the first when a thread ends, and our own library needs the second.
    for name in "libgcc_s.so.1", "libpthread.so.0":
        shutil.copy(libraries / name, host)
    shutil.copy(usr / "share/qemu" / FIRMWARE, host)


def _copy_kernel(unpacked: Path, system: Path, result: Path) -> str:
    """Returns its release."""
    (guest := result / GUEST).mkdir()
    (modules,) = unpacked.glob("usr/lib/modules/*")
    shutil.copy(unpacked / f"boot/vmlinuz-{modules.name}", guest / KERNEL)
    busybox = shutil.copy(unpacked / "usr/bin/busybox", guest)

    (system / "lib/modules").mkdir(parents=True)
    modules = modules.rename(system / "lib/modules" / modules.name)
    loader = result / PROGRAM, "--library-path", unpacked / _LIBRARIES
    _output(*loader, "--argv0", "depmod", unpacked / "usr/bin/kmod", "-b", system, modules.name)
    shutil.copy(busybox, system)
    (system / "modprobe").write_text(_MODPROBE)
    (system / "modprobe").chmod(0o755)
    options = *REPRODUCIBLE, "--all-root", "--ignore-mtime"
    _output(*command(result, "mkfs.erofs"), *options, guest / SYSTEM_IMAGE, system)

    (guest / EARLY_MODULES).mkdir()
    for number, path in enumerate(_in_loading_order(modules)):
        target = guest / EARLY_MODULES / f"{number:02}-{Path(path).stem}"
        target.write_bytes(lzma.decompress((modules / path).read_bytes()))
    return modules.name


def _in_loading_order(modules: Path) -> list[str]:
    lines = (line.partition(":") for line in (modules / "modules.dep").read_text().splitlines())
    needs = {Path(path).name: [*reversed(others.split()), path] for path, _, others in lines}
    return [*dict.fromkeys(path for name in _EARLY for path in needs[f"{name}.ko.xz"])]
