"""Stored state: damage, a full disk, and the upgrades and cleared caches that it must outlast."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.caches import copy_of_cache
from support.harness import SANDLOT, eventually
from support.programs import count, start_counter

import sandlot
from sandlot.home import cache_folder
from sandlot.node.checkpoints.store import FORMAT
from sandlot.runtimes.gvisor import install
from sandlot.server import settings


def truncate(folder):
    os.truncate(folder / "pages.img", (folder / "pages.img").stat().st_size // 2)


def flip_a_bit(folder):
    """In the memory and in the disk, so that neither can stand in for the other."""
    for path in (path for path in folder.iterdir() if path.stat().st_size > 5000):
        with open(path, "r+b") as file:
            file.seek(5000)
            (byte,) = file.read(1)
            file.seek(5000)
            file.write(bytes([byte ^ 1]))


def alter_the_manifest(folder):
    path = folder / "manifest.json"
    path.write_text(path.read_text().replace('"hostname": "', '"hostname": "x'))


DAMAGE = [
    truncate,
    flip_a_bit,
    alter_the_manifest,
    shutil.rmtree,
    lambda f: (f / "checkpoint.img").unlink(),
]


@pytest.mark.extended
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_snapshot_is_refused_and_nothing_is_lost(server, client, sandbox, damage):
    snapshot = sandbox.snapshot()
    sandbox.files.write("since", "kept")
    command = sandbox.start(["cat"], stdin=True)
    damage(*server.checkpoints())
    for use in sandbox.rollback, lambda snapshot: client.sandboxes.create(snapshot=snapshot):
        with pytest.raises(sandlot.SnapshotDamaged):
            use(snapshot)
    assert [found.id for found in client.sandboxes.list("running")] == [sandbox.id]
    command.close_stdin()
    assert (command.wait().exit_code, sandbox.files.read_text("since")) == (0, "kept")


@pytest.mark.parametrize("memory", [True, False])
def test_a_paused_sandbox_whose_state_is_damaged_stays_paused(forgetful_server, memory):
    with forgetful_server.client.sandboxes.create() as sandbox:
        sandbox.files.write("data", b"x" * 9000)
        sandbox.pause(memory=memory)
        flip_a_bit(*forgetful_server.checkpoints())
        for use in sandbox.resume, sandbox.fork, sandbox.snapshot:
            with pytest.raises(sandlot.SnapshotDamaged, match="checksum"):
                use()
        flip_a_bit(*forgetful_server.checkpoints())
        assert sandbox.files.read_bytes("data") == b"x" * 9000


def test_a_snapshot_of_a_newer_format_is_refused(server, client, sandbox):
    snapshot = sandbox.snapshot()
    manifest = server.checkpoints()[0] / "manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format": FORMAT + 1}))
    with pytest.raises(sandlot.HostNotReady, match="newer version"):
        client.sandboxes.create(snapshot=snapshot)


@pytest.mark.extended
def test_a_full_disk_fails_the_save_and_leaves_the_sandbox_running(new_server):
    server = new_server(min_free_disk_mib=0)
    folder = server.home.node / "checkpoints"
    folder.mkdir(parents=True)
    small_disk = 'mount -t tmpfs -o size=20m tmpfs "$0" && exec "$@"'
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    subprocess.run(
        [*unshare, "sh", "-c", small_disk, folder, *SANDLOT, "env"], env=server.env, check=True
    )
    server.mounts_before.add(str(folder))
    server.start()
    with server.client.sandboxes.create() as sandbox:
        command = sandbox.start(["cat"], stdin=True)
        # Names take no pages, so these saves begin, and then meet the end of the disk.
        sandbox.run("seq -f %0250g 1000 16000 | xargs touch", check=True)
        saves = [sandbox.pause, sandbox.snapshot, sandbox.fork]
        for cause in "(?i)no space left", "too full: saving takes about":
            through_e2b = server.http.post(f"/sandboxes/{sandbox.id}/pause")
            assert through_e2b.status_code == 500  # 409 would mean "paused already"
            for save in saves:
                with pytest.raises(sandlot.SaveFailed, match=cause):
                    save()
                command.write("x")
            sandbox.files.write("big", os.urandom(21 << 20))
            saves.append(lambda: sandbox.pause(memory=False))
        *_, last = (event for event in sandbox.events() if "error" in event.data)
        assert "too full" in last.data["error"]
        command.close_stdin()
        assert (sandbox.info().state, command.wait().stdout) == ("running", "x" * 7)
    eventually(lambda: not os.listdir(f"/proc/{server.home.server_pid()}/root{folder}"))


def rebuilt_cache(target):
    """As if it had been built anew: the same recipe, and another build's name."""
    for manifest in copy_of_cache(target).glob("templates/base-*/manifest.json"):
        fields = json.loads(manifest.read_text())
        recipe, old = fields["version"].split("+")
        (manifest.parent / old).rename(manifest.parent / target.name)
        manifest.unlink()  # it is a hard link
        manifest.write_text(json.dumps({**fields, "version": f"{recipe}+{target.name}"}))
    return target


def copy_of_runsc(folder, *, newer):
    """A newer one differs in its name for itself, which no checkpoint of another survives."""
    options = install.Options.of(settings.load(Path(os.devnull), os.environ).model_dump())
    real = install.find(options, cache_folder())
    program = real.path.read_bytes()
    if newer:
        program = program.replace(real.version.encode(), real.version[:-1].encode() + b"9")
    folder.mkdir(exist_ok=True)
    (folder / "runsc").write_bytes(program)
    (folder / "runsc").chmod(0o755)
    if (real.path.parent / "gvisor-bin").exists():
        shutil.copytree(real.path.parent / "gvisor-bin", folder / "gvisor-bin", dirs_exist_ok=True)
    return folder / "runsc"


@pytest.mark.extended
def test_saved_state_outlasts_an_upgrade_and_a_cleared_cache(new_server, tmp_path):
    first_cache = rebuilt_cache(tmp_path / "first")
    server = new_server(
        cache=first_cache, runsc=copy_of_runsc(tmp_path / "bin", newer=False)
    ).start()
    old_version = server.client.status().runsc_version
    sandbox = server.client.sandboxes.create()
    start_counter(sandbox)
    count(sandbox, 5)
    sandbox.files.write("file", "kept")
    snapshot = sandbox.snapshot()
    server.cli("server", "stop")

    shutil.rmtree(first_cache)
    copy_of_runsc(tmp_path / "bin", newer=True)
    server.env["SANDLOT_CACHE"] = str(rebuilt_cache(tmp_path / "second"))
    server.start()
    new_version = server.client.status().runsc_version
    assert sandbox.info().runsc_version == old_version != new_version
    with server.client.sandboxes.create(snapshot=snapshot) as copy:
        assert count(copy) == count(sandbox) == 5
    sandbox.pause()
    assert server.cli("upgrade", sandbox.id).returncode == 0
    assert sandbox.run("cat file; pgrep python").stdout == "kept"
    assert sandbox.pause().runsc_version == new_version
    assert "already" in server.cli("upgrade", sandbox.id).stderr

    def parts():
        server.cli("server", "stop")
        server.start()
        return sorted(folder.name.split("-")[0] for folder in server.home.node.glob("parts/*/"))

    assert parts() == ["base", "init", "runsc", "runsc"]
    snapshot.delete()
    sandbox.kill()
    eventually(lambda: not server.checkpoints())
    assert parts() == ["init", "runsc"]
