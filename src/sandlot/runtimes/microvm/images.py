"""Makes what a microVM boots from: the template's image, an empty disk, and the initial RAM disk."""

from __future__ import annotations

import asyncio
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from sandlot import cache
from sandlot.model.protocols.runtime import DERIVED_FILES, BootPlan
from sandlot.runtimes import ext4
from sandlot.runtimes.microvm import install
from sandlot.runtimes.microvm.behind_wall import Programs
from sandlot.runtimes.wall import Share
from sandlot.system.checksums import checksum

DISK, BLANK_DISK = "disk.qcow2", "blank.qcow2"
_ROOT, _CHECKSUM = "root.erofs", "checksum"


@dataclass(frozen=True)
class RootImage:
    path: Path
    checksum: str  # a saved kernel has parts of the image in its cache, and needs the very same


async def root_image(programs: Programs, plan: BootPlan, folder: Path) -> RootImage:
    """It is made once and kept beside the template's files. A draft's is made in `folder`."""

    async def make(scratch: Path) -> None:
        (image := scratch / "result" / _ROOT).touch()
        shares = Share(plan.root, "/root"), Share(image, "/image", writable=True)
        arguments = *install.REPRODUCIBLE, "/image", "/root"
        await programs.run("mkfs.erofs", *arguments, shares=shares, capability="dac_read_search")
        image.with_name(_CHECKSUM).write_text(await asyncio.to_thread(checksum, image))

    place = folder if plan.root_is_draft else Path(plan.root).with_name(DERIVED_FILES)
    entry = await cache.ensure(place / programs.path().name, make, lambda _: None)
    return RootImage(entry / _ROOT, (entry / _CHECKSUM).read_text())


async def make_disk(programs: Programs, folder: Path, size_mib: int) -> None:
    """Writes DISK, with an empty file system, and BLANK_DISK, a layer of that size with no changes."""
    (scratch := folder / "formatting").mkdir()
    size = await asyncio.to_thread(ext4.create, scratch / "raw", size_mib)
    shares = [Share(scratch, "/new", writable=True)]
    convert = "convert", "-f", "raw", "-O", "qcow2", "/new/raw", f"/new/{DISK}"
    create = "create", "-q", "-f", "qcow2", f"/new/{BLANK_DISK}", str(size)
    for arguments, name in (convert, DISK), (create, BLANK_DISK):
        await programs.run("qemu-img", *arguments, shares=shares)
        (scratch / name).rename(folder / name)
    cache.remove_tree(scratch)


def boot_script() -> bytes:
    return (resources.files(__package__) / "boot.sh").read_bytes()


def _cpio_entry(name: str, mode: int, content: bytes = b"") -> Iterator[bytes]:
    fields = 0, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0
    header = f"070701{''.join(f'{field:08x}' for field in fields)}{name}\0".encode()
    for part in header, content:
        yield part + bytes(-len(part) % 4)


def write_initrd(guest: Path, tools: Path, target: Path) -> None:
    """`guest` is that folder of the installation."""
    program = stat.S_IFREG | 0o755
    with target.open("xb") as file:
        file.writelines(_cpio_entry("init", program, boot_script()))
        file.writelines(_cpio_entry("busybox", program, (guest / "busybox").read_bytes()))
        for name, folder in ("modules", guest / install.EARLY_MODULES), ("tools", tools):
            file.writelines(_cpio_entry(name, stat.S_IFDIR | 0o755))
            for each in folder.iterdir():
                file.writelines(_cpio_entry(f"{name}/{each.name}", program, each.read_bytes()))
        file.writelines(_cpio_entry("TRAILER!!!", 0))
