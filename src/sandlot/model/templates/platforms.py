"""This machine's platform, in the words of OCI images."""

from __future__ import annotations

import platform

from sandlot.model.errors import InvalidRequest

_OCI_NAMES = {"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64"}
ARCHITECTURE = _OCI_NAMES.get(platform.machine(), platform.machine())


def check_platform(text: str) -> None:
    """Takes `OS/ARCHITECTURE/VARIANT`, or a part of it, in any of Docker's spellings."""
    name = text.lower().removeprefix("linux/").partition("/")[0]
    if _OCI_NAMES.get(name, name) not in ("", "linux", ARCHITECTURE):
        raise InvalidRequest(f"invalid platform {text}: this machine is linux/{ARCHITECTURE}")
