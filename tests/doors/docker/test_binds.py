"""Binds of the host's files, which a sandbox must not be able to lead elsewhere."""

import socket

import pytest
from support.harness import needs_writable_volumes, require_volumes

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
