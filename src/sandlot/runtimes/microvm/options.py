"""The command lines of QEMU and of the guest's kernel."""

from __future__ import annotations

import json
from collections.abc import Sequence

from sandlot.model.network.addresses import GUEST_MAC, MTU
from sandlot.model.sandboxes.sandbox import MIB, Resources
from sandlot.runtimes import ext4, oci
from sandlot.runtimes.microvm import install, memory
from sandlot.runtimes.microvm.accelerator import Accelerator
from sandlot.runtimes.wall import FIRST_DESCRIPTOR

# What QEMU finds behind the wall.
ROOT, DISK, SAVED, DEVICES, INITRD = "/root.erofs", "/disk", "/saved", "/devices", "/initrd"
TAP, MONITOR, PORT, MEMORY, ACCELERATOR = range(FIRST_DESCRIPTOR, FIRST_DESCRIPTOR + 5)
_KERNEL_MIB, _KERNEL_SHARE = 96, 1 / 50
_SECCOMP = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"


def ram_bytes(resources: Resources) -> int:
    """The kernel's own needs come on top, so that programs get all of `memory_mib`."""
    return memory.rounded_up(int((resources.memory_mib * (1 + _KERNEL_SHARE) + _KERNEL_MIB) * MIB))


def disk_node(number: int) -> str:
    return f"layer{number}"


def _block_device(node: str, driver: str, path: str, **more: object) -> list[str]:
    # No flush is needed, since a disk is never opened again after a crash.
    shared = {"read-only": path != DISK, "discard": "unmap", "cache": {"no-flush": True}}
    file = {"driver": "file", "filename": path, "locking": "off"}
    device = {"node-name": node, "driver": driver, "file": file, **shared, **more}
    return ["-blockdev", json.dumps(device)]


def _disks(installed: str, layers: Sequence[str]) -> list[str]:
    options = _block_device("root", "raw", ROOT)
    options += _block_device("system", "raw", f"{installed}/{install.GUEST}/{install.SYSTEM_IMAGE}")
    # Each layer's base is given here, so that no name inside a file is followed.
    for number, path in enumerate([*(f"{SAVED}/{layer}" for layer in layers), DISK]):
        below = disk_node(number - 1) if number else None
        options += _block_device(disk_node(number), "qcow2", path, backing=below)
    for node in "root", "system", disk_node(len(layers)):
        options += ["-device", f"virtio-blk-device,drive={node},num-queues=1,werror=report"]
    return options


def bare_machine(installed: str, resources: Resources) -> list[str]:
    return [
        *("-nodefaults", "-no-user-config", "-display", "none", "-no-reboot"),
        *("-machine", "microvm,acpi=on,rtc=on,x-option-roms=off"),
        *("-bios", f"{installed}/{install.HOST}/{install.FIRMWARE}"),
        *("-smp", str(resources.cpus), "-m", f"{ram_bytes(resources) // MIB}M"),
    ]


def machine(
    installed: str, resources: Resources, accelerator: Accelerator, disk_layers: Sequence[str]
) -> list[str]:
    """A saved machine can be restored only with the same devices."""
    backend = f"memory-backend-file,id=memory,size={ram_bytes(resources)},share=on"
    return [
        *bare_machine(installed, resources),
        *("-sandbox", _SECCOMP),
        *accelerator.qemu_options(ACCELERATOR),
        *("-machine", "memory-backend=memory"),
        *("-object", f"{backend},mem-path=/proc/self/fd/{MEMORY}"),
        *("-global", "virtio-mmio.force-legacy=false"),
        *_disks(installed, disk_layers),
        *("-netdev", f"tap,id=tap,fd={TAP}"),
        *("-device", f"virtio-net-device,netdev=tap,mac={GUEST_MAC},host_mtu={MTU}"),
        *("-device", "virtio-balloon-device,free-page-reporting=on"),
        *("-chardev", f"socket,id=port,fd={PORT}", "-device", "virtio-serial-device,max_ports=2"),
        *("-device", "virtserialport,chardev=port,nr=1"),
        *("-chardev", f"socket,id=monitor,fd={MONITOR}", "-mon", "monitor,mode=control"),
    ]


def to_restore() -> list[str]:
    return ["-serial", "null", "-S", "-incoming", "defer"]


def kernel_options(accelerator: Accelerator) -> list[str]:
    # A panic ends QEMU. The kernel's watchdogs would take a busy host for a fault.
    ends = "panic=-1", "reboot=t", "nowatchdog", "rcupdate.rcu_cpu_stall_suppress=1"
    lean = (
        "swiotlb=noforce",
        "cryptomgr.notests",
        "no_timer_check",
        "pci=off",
        "transparent_hugepage=madvise",
    )
    return ["console=ttyS0", "quiet", *ends, *lean, *accelerator.kernel_options]


def to_boot(installed: str, resources: Resources, accelerator: Accelerator) -> list[str]:
    init = oci.init_process("microvm", resources, (), (), {})
    variables = {
        "MEMORY_MIB": resources.memory_mib,
        "PROCESSES": resources.processes,
        "OPEN_FILES": oci.OPEN_FILES,
        "DISK_OPTIONS": ext4.MOUNT_OPTIONS,
    }
    words = [*kernel_options(accelerator), *init["env"]]
    words += [*(f"{name}={value}" for name, value in variables.items()), "--", *init["args"][1:]]
    kernel = f"{installed}/{install.GUEST}/{install.KERNEL}"
    return ["-serial", "stdio", "-kernel", kernel, "-initrd", INITRD, "-append", " ".join(words)]
