"""Describes the server's abilities and limits, for clients that have no key yet."""

from __future__ import annotations

import dataclasses
import os

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

import sandlot
from sandlot.control.control import Control
from sandlot.doors.http.routing import MAX_BODY_BYTES
from sandlot.images import builtin
from sandlot.model.sandboxes.sandbox import MIB, Resources
from sandlot.model.sandboxes.snapshot import MAX_FORKS
from sandlot.model.status import Discovery, ServerStatus
from sandlot.server.settings import Settings
from sandlot.system import linux

_ALWAYS = (
    *("commands", "files", "pause", "snapshots", "fork", "network", "secrets", "previews"),
    *("templates", "volumes", "code", "edit", "search", "git", "browser", "changes", "evidence"),
    *("jobs", "webhooks", "usage", "e2b", "docker", "console", "mcp"),
)
_SETTINGS = (
    *("max_sandboxes", "output_limit_mib", "artifact_limit_mib", "retention", "paused_retention"),
    *("max_connections", "max_template_mib"),
)


def evidence_key(control: Control) -> str:
    public = control.signing_key.public_key()
    return public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def describe(config: Settings, control: Control, status: ServerStatus) -> Discovery:
    """Leaves out the runtimes' versions, which would tell a stranger which flaws to try."""
    abilities = [
        *_ALWAYS,
        *["writable_volumes"] * status.writable_volumes,
        *["agents"] * bool(config.model),
        *["preview_domain"] * bool(config.preview_domain),
    ]
    limits = {
        "cpus": len(os.sched_getaffinity(0)),
        "memory_mib": linux.meminfo_bytes("MemTotal") // MIB,
        "forks": MAX_FORKS,
        "body_bytes": MAX_BODY_BYTES,
        **{name: getattr(config, name) for name in _SETTINGS if getattr(config, name)},
    }
    return Discovery(
        sandlot.__version__,
        config.default_runtime,
        abilities,
        list(builtin.NAMES),
        Resources(),
        limits,
        config.price,
        evidence_key(control),
        {name: dataclasses.replace(r, version=None) for name, r in status.runtimes.items()},
    )
