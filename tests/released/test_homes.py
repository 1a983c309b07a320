"""What a release stored opens whole. Nothing in homes/ is ever changed."""

import json

import pytest
from released.write_home import HOMES


def as_far_as(old, new):
    """`new`, less the fields that have been added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: as_far_as(old[name], new[name]) for name in old.keys() & new.keys()}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


@pytest.mark.parametrize("release", sorted(HOMES.iterdir()), ids=lambda folder: folder.name)
def test_the_home_of_a_release_opens_whole(new_server, tmp_path, release):
    server = new_server()
    server.cli("server", "restore", release / "home.tar.zst").check_returncode()
    client = server.start().client
    for path, old in json.loads((release / "replies.json").read_text()).items():
        assert as_far_as(old, server.http.get(f"/v1{path}").json()) == old, path

    (ended,) = client.sandboxes.list(metadata={"role": "ended"})
    result = ended.commands()[0].wait()
    assert result.stdout.split()[:20000] == [str(n + 1) for n in range(20000)]
    assert (result.stderr, result.artifacts[0].read_bytes()) == ("é\n", b"made\n")
    for bundle in release / "evidence.zip", ended.evidence(tmp_path / "new.zip"):
        server.cli("verify", bundle).check_returncode()
    assert client.volumes.get("data").files.read_text("deep/file") == "in a volume"

    (paused,) = client.sandboxes.list("paused")
    with client.sandboxes.create(snapshot="saved") as copy:
        for sandbox in paused, copy:
            assert sandbox.files.read_text("/given") == "in a template"
            assert sandbox.files.read_text("note") == "on a disk"
            assert sandbox.files.stat("note").mode == 0o640
            sandbox.set_secrets(["TOKEN"])  # which decrypts it
    paused.kill()
