"""An init that sends garbage, and a host whose disk is full."""

import collections
import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.harness import SANDLOT, SCRIPTS, environment, eventually

from sandlot import Client, SandlotError

pytestmark = pytest.mark.extended

ROUNDS = int(os.environ.get("STRESS_ROUNDS", 25))


def test_an_init_that_sends_garbage_causes_no_500(new_server, tmp_path, runtime):
    server = new_server(default_runtime=runtime)
    switch, statuses = tmp_path / "switch", collections.Counter()
    with server.home.log.open("a") as log:
        argv = [sys.executable, SCRIPTS / "serve_with_garbled_init.py", switch]
        process = subprocess.Popen(argv, env=server.env, stderr=log)
    eventually(server.home.running_server)
    with server.start().client.sandboxes.create(autosave=True) as sandbox:
        sandbox.run("mkdir d; echo text > d/a; ln -s a d/b", check=True)
        waiting = sandbox.start(["cat"], stdin=True)
        requests = [
            *(("GET", f"/files{form}?path=d/a") for form in ("/stat", "/content")),
            *(("GET", f"/files{form}?path=d") for form in ("", "/archive")),
            *(("GET", path) for path in ("/metrics", "/changes", "/ports/80")),
            ("PUT", "/files/content?path=c"),
            ("POST", f"/commands/{waiting.id}/stdin"),
            ("POST", "/commands"),
        ]
        switch.touch()
        for method, path in requests * ROUNDS:
            body = None if method == "GET" else {"cmd": ["echo", "hi"], "collect": ["d"]}
            reply = server.http.request(method, f"/v1/sandboxes/{sandbox.id}{path}", json=body)
            statuses[reply.status_code] += 1
            assert reply.status_code != 500, path
        switch.unlink()
        assert statuses[503] and statuses[200]
    with server.client.sandboxes.create() as fresh:
        assert fresh.run("echo hi").stdout == "hi\n"
    server.check_clean()
    server.cli("server", "stop")
    process.wait(60)


@pytest.fixture
def small_home(shared_server, tmp_path):
    """A client of a server whose home is a small file system, and that home as this process reaches it."""
    env = environment(tmp_path, min_free_disk_mib=8)
    unshare = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid())]
    script = 'mount -t tmpfs -o size=300m tmpfs "$0" && "$@" env && read _; "$@" server stop --keep-running'
    argv = [*unshare, "sh", "-c", script, tmp_path, *SANDLOT]
    with subprocess.Popen(
        argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as holder:
        url, key = (holder.stdout.readline().strip().partition("=")[2] for _ in range(2))
        yield Client(url, key), Path(f"/proc/{holder.pid}/root{tmp_path}")


def test_a_full_host_disk_gives_clear_errors_and_loses_nothing(small_home):
    client, home = small_home
    with client.sandboxes.create(ttl=170) as sandbox:
        told = [sandbox.run("seq 50000 | tee kept", collect=["kept"])]
        with (home / "ballast").open("wb", buffering=0) as ballast, contextlib.suppress(OSError):
            while ballast.write(bytes(1 << 16)):
                pass
        try:
            with pytest.raises(SandlotError) as refusal:
                client.sandboxes.create()
            assert refusal.value.retryable, refusal.value
            for call in (
                sandbox.snapshot,
                sandbox.pause,
                lambda: told.append(sandbox.run("echo hi")),
            ):
                try:
                    call()
                except SandlotError as error:
                    assert error.http_status != 500, error
            assert told[0].artifacts[0].read_bytes() == told[0].stdout_bytes
        finally:
            (home / "ballast").unlink()
        assert eventually(lambda: sandbox.info().state == "running")
        assert sandbox.run("cat kept").stdout == told[0].stdout
        assert [sandbox.command(result.id).wait().stdout for result in told] == [
            r.stdout for r in told
        ]
    client.sandboxes.create().kill()
    assert client.sandboxes.list("running") == []
