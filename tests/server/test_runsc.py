"""The download of a release, against a stand-in on loopback that serves the runsc at hand."""

import asyncio
import functools
import hashlib
import http.server
import os
import platform
import tarfile
import threading

import pytest

from sandlot import HostNotReady, InvalidSetting
from sandlot.home import cache_folder
from sandlot.images import templates
from sandlot.node.admission import Capacity
from sandlot.node.local import LocalNode
from sandlot.server import runsc
from sandlot.server.settings import Settings


class Releases:
    def __init__(self, folder):
        self.requests = requests = []
        self.folder = folder / runsc.PINNED_RELEASE / platform.machine()
        self.folder.mkdir(parents=True)

        class Handler(http.server.SimpleHTTPRequestHandler):
            def log_message(self, *_):
                requests.append(self.path)

        self.http = http.server.HTTPServer(
            ("127.0.0.1", 0), functools.partial(Handler, directory=folder)
        )
        self.url = f"http://127.0.0.1:{self.http.server_port}"

    def publish(self, program):
        archive = self.folder / "gvisor.tar.bz2"
        with tarfile.open(archive, "w:bz2", compresslevel=1) as files:
            files.add(program, "runsc")
            files.add(__file__, "gvisor-bin/sidecar")
        digest = hashlib.sha512(archive.read_bytes()).hexdigest()
        (self.folder / "gvisor.tar.bz2.sha512").write_text(f"{digest}  gvisor.tar.bz2\n")
        return archive


@pytest.fixture
def releases(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    stand_in = Releases(tmp_path / "releases")
    threading.Thread(target=stand_in.http.serve_forever).start()
    yield stand_in
    stand_in.http.shutdown()
    stand_in.http.server_close()


@pytest.fixture
def obtain(releases, tmp_path):
    async def work(**settings):
        cache = tmp_path / "cache"
        node = LocalNode(tmp_path / "node", cache, cache, Capacity(1, 1, 0, 0), use_cgroups=False)
        await node.open()

        async def try_out(path):
            await node.try_runtime(path, await templates.empty(cache))

        try:
            return await runsc.obtain(
                Settings(runsc_url=releases.url, **settings), cache, try_out, print
            )
        finally:
            await node.close()

    return lambda **settings: asyncio.run(work(**settings))


def cached(tmp_path):
    return [entry.name for entry in tmp_path.glob("cache/runsc/*/")]


def fake_runsc(tmp_path, version):
    path = tmp_path / "fake"
    path.write_text(f"#!/bin/sh\necho runsc version {version}\n")
    path.chmod(0o755)
    return path


def test_a_release_is_downloaded_once_and_tried(shared_server, releases, obtain):
    real = runsc.at_hand(Settings(runsc=os.environ.get("SANDLOT_RUNSC")), cache_folder())
    releases.publish(real.path)
    got = obtain()
    assert (got.version, got.path.parent.name.split("-")[0]) == (real.version, "release")
    assert (got.path.parent / "gvisor-bin" / "sidecar").exists()
    assert obtain() == got
    assert len(releases.requests) == 2


def test_a_checksum_mismatch_is_an_error_and_no_reason_to_fall_back(releases, obtain, tmp_path):
    with releases.publish(fake_runsc(tmp_path, "release-20260831.0")).open("ab") as archive:
        archive.write(b"tampered")
    with pytest.raises(HostNotReady, match="checksum"):
        obtain()
    assert cached(tmp_path) == []


def test_a_release_that_cannot_boot_is_not_kept(releases, obtain, tmp_path):
    releases.publish(fake_runsc(tmp_path, "release-20260831.0"))
    with pytest.raises(HostNotReady, match="could not boot"):
        obtain()
    assert cached(tmp_path) == []


@pytest.mark.parametrize("mirror_only", [True, False])
def test_debians_stands_in_for_a_release_out_of_reach(releases, obtain, mirror_only):
    got = obtain(mirror_only=mirror_only)
    assert got.release == 20240729
    assert "lacks security fixes" in got.warning
    assert bool(releases.requests) != mirror_only


def test_the_operators_own_is_used_as_it_is(releases, obtain, tmp_path):
    assert obtain(runsc=fake_runsc(tmp_path, "release-20261005.0")).warning is None
    assert releases.requests == []
    with pytest.raises(HostNotReady, match="20240729 or later"):
        obtain(runsc=fake_runsc(tmp_path, "0.0~20221219.0"))
    with pytest.raises(InvalidSetting, match="missing"):
        obtain(runsc=tmp_path / "missing")
