"""The OCI spec that `runsc` is given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sandlot.model.protocols.runtime import Bind
from sandlot.model.sandboxes.sandbox import Resources
from sandlot.runtimes import oci
from sandlot.runtimes.oci import VIEW

BUNDLE = f"{VIEW}/berth"  # the allocation's folder; saved states have this name in their specs

# Init alone keeps the last three. NET_ADMIN and NET_RAW are given to nobody.
_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
    *("SYS_ADMIN", "SYS_RESOURCE", "SYS_PTRACE"),
)


def spec(resources: Resources, binds: Sequence[Bind]) -> dict[str, Any]:
    disk, disk_size = f"{BUNDLE}/disk", f"size={resources.disk_mib}m"
    limits = {"RLIMIT_NPROC": resources.processes, "RLIMIT_NOFILE": oci.OPEN_FILES}
    return {
        "ociVersion": "1.0.2",
        "hostname": "sandbox",
        "root": {"path": f"{VIEW}/root", "readonly": True},
        "process": oci.init_process("gvisor", resources, binds, _CAPABILITIES, limits),
        "mounts": [
            *oci.shared_mounts(resources, binds, only_folders=True),
            oci.mount("/dev/.sandlot/disk", "bind", disk, "bind", "rw", disk_size),
        ],
        # These turn the bind into a tmpfs of that size, whose pages lie in a file in the folder.
        "annotations": {
            "dev.gvisor.spec.mount.disk.source": disk,
            "dev.gvisor.spec.mount.disk.type": "tmpfs",
            "dev.gvisor.spec.mount.disk.share": "container",
            "dev.gvisor.spec.mount.disk.options": disk_size,
        },
        "linux": {
            "namespaces": [
                *({"type": kind} for kind in ("pid", "ipc", "uts", "mount")),
                {"type": "network", "path": "/proc/self/ns/net"},
            ],
        },
    }
