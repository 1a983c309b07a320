import os

import pytest
from support.harness import eventually

from sandlot import (
    Conflict,
    DiskFull,
    HostNotReady,
    InvalidRequest,
    NotFound,
    PermissionDenied,
    TooLarge,
)


@pytest.fixture
def volume(client):
    return client.volumes.create("team", size_mib=16)


@pytest.fixture
def writer(client, volume):
    if not client.status().writable_volumes:
        with pytest.raises(HostNotReady, match="without root"):
            client.sandboxes.create(volumes={"/data": "team"})
        pytest.skip("writing to volumes takes root or subordinate ids")
    with client.sandboxes.create(volumes={"/data": "team"}) as sandbox:
        yield sandbox


def test_sandboxes_and_the_api_share_it_and_it_outlives_them(client, volume, writer):
    volume.files.write("notes/a", "from the API\n")
    with client.sandboxes.create(volumes={"/workspace/deep/er": "team", "/ro": "team:ro"}) as other:
        writer.run("echo from one >> /data/notes/a; mkdir /data/made", check=True)
        other.run("echo from the other >> deep/er/notes/a", check=True)
        assert other.files.read_text("/ro/notes/a").count("from") == 3
        for attempt in "touch /ro/x", "sudo touch /ro/x", "sudo touch /dev/.sandlot/volumes/0/x":
            assert "Read-only" in other.run(attempt).stderr
        with pytest.raises(Conflict, match="has the volume"):
            volume.delete()
    writer.kill()
    assert [(entry.name, entry.uid) for entry in volume.files.list()] == [
        ("made", 1000),
        ("notes", 1000),
    ]
    assert volume.files.read_text("notes/a") == "from the API\nfrom one\nfrom the other\n"
    volume.delete()
    assert client.volumes.create("team").files.list() == []


@pytest.mark.extended
def test_the_api_needs_no_sandbox(server, client, volume, tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "in/sub/big").write_bytes(content := os.urandom(3 << 20))
    (tmp_path / "in/sub/big").chmod(0o754)
    (tmp_path / "in/link").symlink_to("sub/big")
    assert server.cli("volume", "put", "team", tmp_path / "in", "up").returncode == 0
    volume.files.move("up", "moved/here")
    assert volume.files.read_bytes("moved/here/link") == content
    server.cli("volume", "get", "team", "moved", tmp_path / "out")
    assert (tmp_path / "out/here/link").is_symlink()
    assert (tmp_path / "out/here/sub/big").stat().st_mode & 0o777 == 0o754
    assert 3 << 20 < volume.info().used_bytes < 4 << 20
    script = "cd /v/moved/here; wc -c < link; stat -Lc %U link"
    inside = server.cli("run", "--volume", "team:/v:ro", "--", "sh", "-c", script)
    owner = "user" if client.status().writable_volumes else "root"  # with one id, it is root's
    assert inside.stdout.split() == [str(3 << 20), owner]
    volume.files.remove("moved")
    with pytest.raises(FileNotFoundError):
        volume.files.stat("moved")
    assert "team" in server.cli("volume", "ls").stdout


def test_the_api_never_follows_a_link_out(volume, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/precious").write_text("untouched")
    (tmp_path / "links").mkdir()
    for name, target in {
        "absolute": tmp_path / "outside",
        "relative": "..",
        "file": tmp_path / "outside/precious",
    }.items():
        (tmp_path / "links" / name).symlink_to(target)
    volume.files.upload(tmp_path / "links", ".")
    for path in "absolute/precious", "relative/volume.json", "../volume.json":
        for attempt in (
            volume.files.read_text,
            volume.files.remove,
            lambda p: volume.files.write(p, "x"),
            lambda p: volume.files.move("file", p),
        ):
            with pytest.raises(PermissionDenied, match="leads out"):
                attempt(path)
    with pytest.raises(PermissionDenied):
        volume.files.read_text("file")
    volume.files.write("file", "replaces the link")
    volume.files.remove("absolute")
    assert [path.read_text() for path in (tmp_path / "outside").iterdir()] == ["untouched"]


def test_the_api_keeps_to_its_size(volume):
    volume.files.write("a", bytes(10 << 20))
    volume.files.write("b", "old")
    with pytest.raises(DiskFull, match="16 MiB"):
        volume.files.write("b", bytes(10 << 20))
    with pytest.raises(TooLarge):
        volume.files.write("b", bytes(17 << 20))
    assert ([entry.name for entry in volume.files.list()], volume.files.read_text("b")) == (
        ["a", "b"],
        "old",
    )


def test_a_process_that_writes_past_its_size_is_killed_and_room_can_be_made(volume, writer):
    reader = writer.start("exec 3</data; sleep 600")
    script = """
import time
big = open("/data/big", "wb", 0)
for _ in range(999): big.write(bytes(1 << 20)), time.sleep(0.02)
"""
    result = writer.run(["python3", "-c", script])
    assert (result.status, "volume" in result.message) == ("killed", True)
    assert reader.info().status == "running"
    writer.run("rm /data/big && echo small > /data/file", check=True)


def test_a_sandbox_that_keeps_growing_it_is_ended(volume, writer):
    writer.start("for n in $(seq 50); do fallocate -l 20M /data/$n; done")
    eventually(lambda: writer.info().end_reason == "volume_full", 120)


@pytest.mark.extended
def test_its_content_is_no_part_of_a_snapshot(client, volume, writer):
    writer.start("exec 3>>/data/log; while sleep 0.1; do echo $(cat /etc/hostname) >&3; done")
    snapshot = writer.snapshot()
    volume.files.write("later", "stays")
    writer.rollback(snapshot)
    with writer.fork()[0] as child, client.sandboxes.create(snapshot=snapshot) as copy:
        assert copy.info().volumes == {"/data": "team"}
        eventually(lambda: {child.id, copy.id} <= set(volume.files.read_text("log").split()))
        child.pause(memory=False)
        assert child.files.read_text("/data/later") == "stays"
    with pytest.raises(InvalidRequest, match="fixes volumes"):
        client.sandboxes.create(snapshot=snapshot, volumes={"/other": "team"})


def test_bad_input(server, client, volume):
    headers = {"Idempotency-Key": "k" * 256}
    assert server.http.post("/v1/volumes", json={"name": "new"}, headers=headers).status_code == 413
    with pytest.raises(NotFound, match="no volume 'none'"):
        client.sandboxes.create(volumes={"/data": "none"})
    for volumes in (
        {"data": "team"},
        {"/": "team"},
        {"/a/../proc": "team"},
        {"/a": "team", "/a/b": "team"},
        {"/a": "../x"},
    ):
        with pytest.raises(InvalidRequest):
            client.sandboxes.create(volumes=volumes)
    with pytest.raises(Conflict, match="already"):
        client.volumes.create("team")
