"""Gets gVisor's `runsc`: the operator's own, else a pinned release, else Debian's old one."""

from __future__ import annotations

import asyncio
import bz2
import hashlib
import http.client
import platform
import re
import shutil
import subprocess
import urllib.request
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from sandlot import cache
from sandlot.archive.folder import PIECE_BYTES, Extractor
from sandlot.cache import Progress
from sandlot.images import apt
from sandlot.model.errors import HostNotReady, InvalidRequest, InvalidSetting
from sandlot.server.settings import Settings

PINNED_RELEASE = "20260831.0"
OLDEST_SAFE = 20260831  # earlier releases have serious, known flaws
OLDEST_WORKING = 20240729
HOW_TO_UPGRADE = (
    f"To get a current one, let Sandlot download gVisor {PINNED_RELEASE} (unset SANDLOT_MIRROR_ONLY and "
    "SANDLOT_RUNSC), or install it as https://gvisor.dev/docs/user_guide/install/ says and set SANDLOT_RUNSC."
)
_ARCHIVE = "gvisor.tar.bz2"
_NETWORK_PATIENCE = 15


class Unreachable(Exception):
    pass


@dataclass(frozen=True)
class Runsc:
    path: Path
    version: str

    @property
    def release(self) -> int | None:
        date = re.search(r"20\d{6}", self.version)
        return int(date[0]) if date else None

    @property
    def warning(self) -> str | None:
        if self.release is None:
            return f"runsc {self.version} names no release, so it may lack security fixes. {HOW_TO_UPGRADE}"
        if self.release < OLDEST_SAFE:
            return f"runsc {self.release} lacks security fixes; do not trust it with hostile code. {HOW_TO_UPGRADE}"
        return None


def inspect(path: Path) -> Runsc:
    try:
        said = subprocess.run(
            [path, "--version"], capture_output=True, timeout=30, check=False
        ).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HostNotReady(f"{path} cannot be run: {error}") from None
    version = re.match(rb"runsc version (\S+)", said)
    if not version:
        raise HostNotReady(f"{path} is not gVisor's runsc")
    runsc = Runsc(path, version[1].decode(errors="replace"))
    if runsc.release and runsc.release < OLDEST_WORKING:
        raise HostNotReady(
            f"{path} is runsc {runsc.release}, and Sandlot needs {OLDEST_WORKING} or later"
        )
    return runsc


def _entries(cache_folder: Path) -> tuple[Path, Path]:
    folder, machine = cache_folder / "runsc", platform.machine()
    return folder / f"release-{PINNED_RELEASE}-{machine}", folder / f"debian-{machine}"


def at_hand(settings: Settings, cache_folder: Path) -> Runsc | None:
    """The best one that needs no download."""
    if settings.runsc:
        path = shutil.which(settings.runsc.expanduser())
        if not path:
            raise InvalidSetting(
                f"runsc is set to {settings.runsc}, which is not an executable file"
            )
        return inspect(Path(path).resolve())
    return next(
        (inspect(entry / "runsc") for entry in _entries(cache_folder) if entry.exists()), None
    )


async def obtain(
    settings: Settings,
    cache_folder: Path,
    try_out: Callable[[Path], Awaitable[None]],
    progress: Progress,
) -> Runsc:
    """Only a download that has passed `try_out` enters the cache."""
    release, debian = _entries(cache_folder)

    async def get(entry: Path, fetch: Callable[[Path], None]) -> None:
        async def make(scratch: Path) -> None:
            await asyncio.to_thread(fetch, scratch)
            progress("runsc: trying a boot and a checkpoint")
            await try_out(inspect(scratch / "result" / "runsc").path)

        await cache.ensure(entry, make, progress)

    if not settings.runsc and not settings.mirror_only:
        try:
            await get(
                release, lambda scratch: _download_release(settings.runsc_url, scratch, progress)
            )
        except Unreachable as error:
            progress(f"runsc: {error}")
    if not settings.runsc and not release.exists():
        await get(debian, lambda scratch: _unpack_debians(scratch, progress))
    runsc = at_hand(settings, cache_folder)
    assert runsc
    return runsc


def _download(url: str, path: Path) -> None:
    with path.open("wb") as file:
        try:
            with urllib.request.urlopen(url, timeout=_NETWORK_PATIENCE) as response:
                shutil.copyfileobj(response, file)
                if response.length:
                    raise http.client.IncompleteRead(b"", response.length)
        except (OSError, http.client.HTTPException) as error:
            raise Unreachable(f"{url} cannot be reached: {error}") from None


def _download_release(releases_url: str, scratch: Path, progress: Progress) -> None:
    url = f"{releases_url.rstrip('/')}/{PINNED_RELEASE}/{platform.machine()}/{_ARCHIVE}"
    progress(f"Downloading gVisor {PINNED_RELEASE}")
    _download(f"{url}.sha512", scratch / "checksum")
    _download(url, scratch / _ARCHIVE)
    with (scratch / _ARCHIVE).open("rb") as file:
        digest = hashlib.file_digest(file, "sha512").hexdigest()
    if (scratch / "checksum").read_bytes().lower().split()[:1] != [digest.encode()]:
        raise HostNotReady(
            f"{url} does not match its published checksum", "the download is damaged or forged"
        )
    extractor = Extractor(scratch / "result")
    try:
        with bz2.open(scratch / _ARCHIVE) as archive:
            while data := archive.read(PIECE_BYTES):
                extractor.feed(data)
        extractor.finish()
    except (OSError, EOFError, InvalidRequest) as error:
        extractor.discard()
        raise HostNotReady(f"{url} cannot be unpacked: {error}") from None
    (scratch / "result").chmod(0o755)  # runsc runs its own programs again as other users


def _unpack_debians(scratch: Path, progress: Progress) -> None:
    progress("Fetching runsc from the Debian mirror")
    release = apt.host_release()
    suite = "bookworm-backports" if release == "bookworm" else release  # bookworm's own is of 2022
    sources = [(uri, suite) for uri, found in apt.host_sources(release) if found == release]
    (package,) = apt.PrivateApt(scratch / "apt", sources).download(
        ["runsc"], with_dependencies=False
    )
    apt.unpack(package, scratch / "package")
    (scratch / "package/usr/bin/runsc").rename(scratch / "result/runsc")
    (scratch / "result").chmod(0o755)
