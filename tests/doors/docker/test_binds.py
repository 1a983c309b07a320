"""Binds of the host's files, which a sandbox must not be able to lead elsewhere."""

import contextlib
import json
import os
import socket

import pytest
from support.docker_clients import Docker
from support.harness import needs_writable_volumes, require_volumes
from support.isolated_network import IsolatedServer
from support.registries import IS_ROOT, run

from sandlot import Client, Forbidden, Unsupported

pytestmark = [pytest.mark.extended, needs_writable_volumes]


def test_folders_files_and_tmpfs_nest_and_outlast_a_restart(docker, tmp_path, runtime):
    require_volumes(runtime)
    (tmp_path / "fixed").write_text("fixed\n")
    (tmp_path / "open").write_text("open\n")
    mounts = f"-v {tmp_path}/made/work:/w -v {tmp_path}/fixed:/w/in/file:ro"
    mounts += f" -v {tmp_path}/open:/etc/group --tmpfs /w/fast:size=1m"
    script = """
        cat /w/in/file; ls /w/fast; echo run >> /w/log; echo run >> /etc/group
        for path in /w/in/file /dev/.sandlot/volumes/2 /dev/.sandlot/volumes/2/file; do
            echo changed > $path
        done
        head -c 2000000 /dev/zero > /w/fast/big || echo full
    """
    first = docker(f"run --name bound --runtime {runtime} {mounts} tiny sh -c", script)
    assert first == docker("start -a bound") == "fixed\nfull"
    assert (tmp_path / "made/work/log").read_text() == "run\nrun\n"
    assert (tmp_path / "open").read_text() == "open\nrun\nrun\n"
    assert (tmp_path / "fixed").read_text() == "fixed\n"
    assert not list((tmp_path / "made/work/fast").iterdir())


def test_a_link_that_a_container_planted_is_never_followed(docker, tmp_path):
    (private := tmp_path / "private").mkdir()
    (private / "secret").touch()
    (work := tmp_path / "work").mkdir()
    assert docker(f"run --name early -v {work}/data:/data tiny ls /data") == ""
    docker(f"run --rm -v {work}:/w tiny sh -c", f"rmdir /w/data; ln -s {private} /w/data")

    assert "has a link now" in docker.error("start -a early")
    for source in "data", "data/secret", "data/new", "missing/../data":
        assert "is a link" in docker.error(f"run --rm -v {work}/{source}:/x tiny ls /x")
    assert [path.name for path in private.iterdir()] == ["secret"]


@pytest.mark.skipif(not IS_ROOT, reason="only root may bind a folder without the mounts below it")
def test_a_read_only_bind_has_no_writable_mount_below_it_and_clients_are_told(
    isolated_network, tiny_archive, tmp_path, tmp_path_factory
):
    (below := tmp_path / "shared/below").mkdir(parents=True)
    (other := tmp_path / "other").mkdir()
    (other / "hidden").touch()
    with contextlib.ExitStack() as stack:
        run(*isolated_network.enter, "mount", "--bind", other, below)
        stack.callback(run, *isolated_network.enter, "umount", below)
        server = IsolatedServer(isolated_network, tmp_path_factory.mktemp("home"))
        stack.callback(server.close)
        docker = Docker(server.start(), tmp_path / "docker")
        stack.callback(docker.close)
        docker("load -i", tiny_archive)
        script = "ls /in/below; touch /in/below/new || echo refused"
        assert docker(f"run --rm -v {below.parent}:/in:ro tiny sh -c", script) == "refused"
        info = docker.python.info()  # what Inspect checks before it shares a folder
    features = info["Runtimes"][info["DefaultRuntime"]]["status"]
    assert "rro" in json.loads(features["org.opencontainers.runtime-spec.features"])["mountOptions"]
    assert info["KernelVersion"] == os.uname().release


def test_the_record_has_a_container_s_changes_though_its_mounts_are_gone(docker, engine, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    docker(f"run --name box -v {logs}:/logs -v rows:/rows tiny touch /made /logs/a /rows/b")
    sandbox = engine.client.sandboxes.get(docker("inspect -f {{.NetworkSettings.SandboxID}} box"))
    logs.rename(tmp_path / "archived")
    docker("rm box")
    docker("volume rm rows")
    assert [file.path for file in sandbox.changes(path="/").files] == ["made"]


def test_no_copy_of_a_container_gives_its_binds_away(docker, engine, tmp_path):
    docker(f"run -d -v {tmp_path}:/w tiny sleep 600")
    [sandbox] = Client(engine.url, engine.client.keys.create("plain").key).sandboxes.list("running")
    with pytest.raises(Forbidden, match="operator"):
        sandbox.fork()
    with pytest.raises(Unsupported, match="bind"):
        sandbox.snapshot()


def test_sandlots_own_files_and_sockets_are_refused(docker, engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("own.sock")
    home = engine.home.folder
    for source, why in [
        (home.parent, "Sandlot's own files"),
        (engine.home.key, "Sandlot's own files"),
        (tmp_path / "own.sock", "a socket"),
        ("/sys/kernel", "kernel's files"),
    ]:
        assert why in docker.error(f"run --rm -v {source}:/x:ro tiny true")
