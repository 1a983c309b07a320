"""Runs a real server in a home of its own, and checks that it leaves nothing behind on the machine."""

import collections
import contextlib
import functools
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import httpx2
import pytest

from sandlot import Client, Conflict
from sandlot.cache import remove_tree
from sandlot.client.endpoint import stop_local_server
from sandlot.home import Home, cache_folder
from sandlot.model.protocols.node import SandboxRef
from sandlot.node.keeper.client import cgroup_name, keeper_folder, running_keepers
from sandlot.runtimes import registry
from sandlot.system import cgroups, subordinate_ids
from sandlot.tools.confined.workers import MAX_WORKERS

ROOT = Path(__file__).parents[2]
SCRIPTS = ROOT / "tests/support/scripts"
SANDLOT = [sys.executable, "-P", "-m", "sandlot"]
INHERITED = ("SANDLOT_CACHE", "SANDLOT_RUNSC")
FIRST_START_SECONDS = 900
ALL_CONTROLLERS = *cgroups.CONTROLLERS, cgroups.ACCOUNTING, cgroups.UNIFIED

HOME_FILES = {
    *(
        "config.toml",
        "docker.sock",
        "owner.key",
        "master.key",
        "evidence.pub",
        "server.json",
        "server.lock",
        "server.log",
        "storage.json",
    ),
    *("sandlot.db", "sandlot.db-shm", "sandlot.db-wal"),
    *(
        str(keeper_folder(Path("node"), runtime) / name)
        for runtime in registry.NAMES
        for name in ("keeper.lock", "keeper.log", "keeper.sock", "endings.json")
    ),
    *("node/authority.pem", "localhost-authority.pem", "localhost.crt", "localhost-bundle.crt"),
}

failed_tests = []  # conftest.py adds to this
_spare_templates = []


def eventually(condition, seconds=30, pause=0.03):
    give_up = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < give_up, f"still false after {seconds} s: {condition}"
        time.sleep(pause)
    return outcome


def needed(program):
    """Returns the path of a program. If it is missing, the test is skipped, or fails in CI."""
    if not (path := shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def require_runtime(server, name):
    """Returns the name. If the server does not offer it, the test is skipped, or fails in CI."""
    if reason := server.client.status().runtimes[name].reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return name


def require_volumes(runtime):
    if runtime == "microvm":
        pytest.skip("a microVM has no volumes")


needs_writable_volumes = pytest.mark.skipif(
    os.geteuid() != 0 and not subordinate_ids.are_available(),
    reason="writing to volumes takes root or subordinate ids",
)


def environment(home, **settings):
    kept = {k: v for k, v in os.environ.items() if k in INHERITED or not k.startswith("SANDLOT_")}
    ours = {"home": home, "mirror_only": 1, "port": 0, "pool_size": 0, "microvm_emulation": 1}
    ours |= settings
    return {**kept, **{f"SANDLOT_{name.upper()}": str(value) for name, value in ours.items()}}


def _read_of_each_process(name):
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb", 0) as file:
            yield int(pid), file.read()


def _parents():
    stats = _read_of_each_process("stat")
    return {pid: int(stat.rpartition(b")")[2].split()[1]) for pid, stat in stats if stat}


def children_of(*pids):
    """Maps the pid of each child of these processes to its arguments."""
    children = {}
    for child, parent in _parents().items():
        if parent in pids:
            with contextlib.suppress(OSError):
                children[child] = Path(f"/proc/{child}/cmdline").read_bytes().split(b"\0")
    return children


def mounts_of(pid):
    return {line.split()[4] for line in Path(f"/proc/{pid}/mountinfo").read_text().splitlines()}


@functools.cache
def _forker(*prefix):
    argv = [*prefix, sys.executable, "-P", SCRIPTS / "server_forker.py"]
    forker = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    return forker, threading.Lock()


def _fork_server(prefix, env):
    forker, lock = _forker(*prefix)
    with lock:
        print(json.dumps(env, default=str), file=forker.stdin, flush=True)
        return int(forker.stdout.readline())


class Server:
    def __init__(self, folder, **settings):
        self.home = Home(folder)
        self.env = environment(folder, **settings)
        self.prefix = []
        self.expected_in_log = []
        self.mounts_before = mounts_of("self")
        self._log_offsets = {}
        self._failures_before = len(failed_tests)

    def store_in(self, postgres, s3=None):
        """Call this before `start`."""
        url = self.env["SANDLOT_DATABASE_URL"] = postgres.new_database()
        if s3:
            self.env["SANDLOT_BLOB_URL"] = s3.new_url()
        self.query = lambda sql: postgres.query(url, sql)
        return self

    def cli(self, *arguments, timeout=120, **options):
        options = {"env": self.env, "capture_output": True, "text": True, **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run(
            [*self.prefix, *SANDLOT, *map(str, arguments)], timeout=timeout, **options
        )

    def start(self, *, spare_template=True):
        is_new = not self.home.node.exists()
        pid = self.home.server_pid() or _fork_server(self.prefix, self.env)

        def listening():
            assert Path(f"/proc/{pid}").exists(), self.home.log.read_text()
            return (state := self.home.running_server()) and state.url and state

        state = eventually(listening, FIRST_START_SECONDS)
        self.url, self.key = state.url, self.home.key.read_text().strip()
        self.env["SANDLOT_PORT"] = str(state.port)  # so that clients outlast a restart
        self.client = Client(self.url, self.key)
        headers = {"Authorization": f"Bearer {self.key}"}
        self.http = httpx2.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60)
        if is_new and spare_template:
            self._take_spare_template()
        return self

    def _uses_shared_cache(self):
        return Path(self.env.get("SANDLOT_CACHE", cache_folder())) == cache_folder()

    def _take_spare_template(self):
        """A home pins `base` as some 40,000 hard links, so closed homes pass theirs on."""
        if _spare_templates and self._uses_shared_cache():
            spare = _spare_templates.pop()
            with contextlib.suppress(OSError):
                spare.rename(self.home.node / "parts" / spare.name)

    def _remove_home(self):
        for pinned in self.home.node.glob("parts/base-*+????????"):
            if self._uses_shared_cache():
                folder = tempfile.mkdtemp(prefix="spare", dir=self.home.folder.parent)
                _spare_templates.append(pinned.rename(Path(folder, pinned.name)))
        remove_tree(self.home.folder)

    def crash(self):
        os.kill(self.home.server_pid(), signal.SIGKILL)
        eventually(lambda: not self.home.server_pid())

    def keeper_folders(self):
        return [keeper_folder(self.home.node, runtime) for runtime in registry.NAMES]

    def keeper_pids(self):
        return list(filter(None, map(self.keeper_pid, running_keepers(self.home.node))))

    def keeper_pid(self, runtime="gvisor"):
        wanted = {b"sandlot.node.keeper", os.fsencode(keeper_folder(self.home.node, runtime))}
        lines = _read_of_each_process("cmdline")
        found = [pid for pid, line in lines if wanted <= set(line.split(b"\0"))]
        if len(found) > 1:  # a child has the same arguments until it executes
            parents = _parents()
            found = [pid for pid in found if pid in parents and parents[pid] not in found]
        return next(iter(found), None)

    def slots(self, runtime="gvisor"):
        return {folder.name for folder in keeper_folder(self.home.node, runtime).glob("slots/*")}

    def _warm_checkpoints(self):
        rows = self.query("SELECT CAST(details AS TEXT) FROM template_versions")
        return {saved["id"] for (row,) in rows if (saved := json.loads(row)["saved"])}

    def checkpoints(self):
        """Lists checkpoints, except those of warm templates and the autosaves of live sandboxes."""
        alive = self.query("SELECT id, generation FROM sandboxes WHERE state != 'ended'")
        others = self._warm_checkpoints() | {SandboxRef(*row).autosave_id for row in alive}
        # One that is being written or deleted has a suffix.
        return sorted(p for p in self.home.node.glob("checkpoints/*") if p.stem not in others)

    def reboot(self):
        """Kills all of Sandlot's processes at once, as a reboot would."""
        keepers = self.keeper_pids()
        for keeper in keepers:
            os.kill(keeper, signal.SIGSTOP)
        self.crash()
        for keeper in keepers:
            os.kill(keeper, signal.SIGKILL)
        eventually(lambda: not any(map(self.keeper_pid, registry.NAMES)))

    def kernel_processes(self):
        """Each sandbox's sentry and gofer, whose parent may be the first process of its wall."""
        children = children_of(self.keeper_pid())
        walls = [pid for pid, argv in children.items() if argv[0] == b"/bin/sh"]
        return {pid: children[pid] for pid in children.keys() - walls} | children_of(*walls)

    def sentries(self):
        return [pid for pid, argv in self.kernel_processes().items() if argv[0] == b"runsc-sandbox"]

    def container_inits(self):
        keeper = self.keeper_pid("container")
        children = children_of(keeper) if keeper else {}  # a restored one has no wall
        found = children | children_of(*children)
        return [pid for pid, argv in found.items() if argv[0].endswith(b"/init")]

    def qemus(self):
        children = children_of(keeper) if (keeper := self.keeper_pid("microvm")) else {}
        return [pid for pid, argv in children.items() if argv[0].endswith(b"/qemu")]

    def cgroup_folders(self):
        found = (cgroups.find(cgroup_name(own), ALL_CONTROLLERS) for own in self.keeper_folders())
        return {Path(folder) for delegation in found for folder in delegation.folders.values()}

    def loop_devices(self):
        files = []
        for file in Path("/sys/block").glob("loop*/loop/backing_file"):
            with contextlib.suppress(OSError):
                files.append(file.read_text())
        return [file for file in files if f"{self.home.node}/" in file]

    def query(self, sql):
        with contextlib.closing(sqlite3.connect(self.home.folder / "sandlot.db")) as database:
            return database.execute(sql).fetchall()

    def dns_sockets(self):
        """Counts the server's UDP sockets. One that leaked would keep a namespace alive."""
        count = 0
        for entry in Path(f"/proc/{self.home.server_pid()}/fd").iterdir():
            with contextlib.suppress(OSError):
                count += os.getxattr(entry, "system.sockprotoname") == b"UDP\0"
        return count

    def leaks(self):
        """Lists everything that neither a full pool nor the database accounts for."""
        status, keeper, slots = self.client.status(), self.keeper_pid(), self.slots()
        found = [
            f"sandbox {row}"
            for row in self.query("SELECT id FROM sandboxes WHERE state != 'ended'")
        ]
        found += [f"snapshot {row}" for row in self.query("SELECT id FROM snapshots")]
        images = {version for (version,) in self.query("SELECT version FROM images")}
        kept = {path.name for path in self.home.folder.glob("templates/versions/*")}
        found += [f"template {name}" for name in kept - images]
        found += [f"checkpoint {path.name}" for path in self.checkpoints()]
        containers, machines = self.slots("container"), self.slots("microvm")
        all_slots = slots | containers | machines
        if len(left := self.qemus()) > len(machines):
            found.append(f"among {left}, for the microVMs {machines}")
        if not len(all_slots) == status.pool_ready == status.pool_size:
            found.append(f"slots {all_slots}, for a pool of {status.pool_size}")
        for left in self.container_inits(), self.loop_devices():
            if len(left) > len(containers):
                found.append(f"among {left}, for the containers {containers}")
        kernels, children = self.kernel_processes(), children_of(keeper)
        if len(kernels) != 2 * len(slots) or len(children.keys() - kernels) > len(slots):
            found.append(f"process among {kernels | children}")
        found += self.stray_children()
        with contextlib.suppress(FileNotFoundError):
            held = [os.readlink(entry) for entry in Path(f"/proc/{keeper}/fd").iterdir()]
            if sum(target.startswith("net:") for target in held) != 2 * len(slots):
                found.append(f"namespace among {held}")
        if (ports := self.dns_sockets()) != len(all_slots):
            found.append(f"DNS sockets: {ports}, for {len(all_slots)} slots")
        found += [
            f"mount {path}" for path in (mounts_of("self") | mounts_of(keeper)) - self.mounts_before
        ]
        for folder in self.cgroup_folders():
            found += [
                f"cgroup {child}" for child in folder.glob("*/") if child.name not in all_slots
            ]
            reserved = folder.parent.glob(f"{folder.name}-reserved-*")
            found += [f"cgroup {r}" for r in reserved if not r.name.endswith((*all_slots,))]
        found += [f"file {name}" for name in self.stray_files()]
        warm = self._warm_checkpoints()
        return [leak for leak in found if not any(id in leak for id in warm)]

    def stray_children(self):
        """The server keeps a few confined workers warm, and nothing else."""
        found, workers = [], collections.Counter()
        for argv in children_of(self.home.server_pid()).values():
            if b"sandlot.tools.confined.child" in b" ".join(argv[:4]):
                workers[argv[4]] += 1
            else:
                found.append(f"process {argv}")
        return found + [f"{n} workers of {name}" for name, n in workers.items() if n > MAX_WORKERS]

    def stray_files(self):
        keys = self.query("SELECT blob_key FROM output UNION SELECT blob_key FROM artifacts")
        known = HOME_FILES | {f"blobs/{key}" for (key,) in keys}
        known |= {f"blobs/uploads/{id}/content" for (id,) in self.query("SELECT id FROM uploads")}
        snapshots = {
            self.home.folder / "blobs/snapshots" / id
            for (id,) in self.query("SELECT id FROM snapshots")
        }
        for parent, folders, names in os.walk(self.home.folder):
            if Path(parent) in snapshots:
                continue
            if Path(parent) in self.keeper_folders():
                folders[:] = set(folders) - {"slots", "parts", "shared"}
            if Path(parent) == self.home.folder:
                folders[:] = set(folders) - {"templates"}
            yield from {
                os.path.relpath(f"{parent}/{name}", self.home.folder) for name in names
            } - known

    def new_errors(self):
        lines = []
        for log in self.home.log, *(own / "keeper.log" for own in self.keeper_folders()):
            text = log.read_text() if log.exists() else ""
            fresh, self._log_offsets[log] = text[self._log_offsets.get(log, 0) :], len(text)
            for line in fresh.splitlines():
                if ("ERROR" in line or "Traceback" in line) and not any(
                    map(line.__contains__, self.expected_in_log)
                ):
                    lines.append(fresh)
                    break
        return lines

    def check_clean(self, seconds=60):
        """Deletes stored objects, then waits until nothing leaks, and fails on a logged error.

        The wait is long because reading the last changes of a sandbox with many files may take 50 s.
        """
        for snapshot in self.client.snapshots.list():
            snapshot.delete()
        for template in self.client.templates.list():
            if not template.built_in:
                self.client.templates.delete(template.name)
        for volume in self.client.volumes.list():
            with contextlib.suppress(Conflict):  # then its sandbox is the leak
                volume.delete()
        for secret in self.client.secrets.list():
            self.client.secrets.delete(secret.name)
        give_up = time.monotonic() + seconds
        while (leaks := self.leaks()) and time.monotonic() < give_up:
            time.sleep(0.05)
        for state in "running", "paused":  # so that one leak fails one test
            for sandbox in self.client.sandboxes.list(state):
                sandbox.kill()
        assert not leaks, f"leaked: {leaks}"
        assert not (errors := self.new_errors()), errors[0]

    def close(self):
        """Checks and stops the server. Its home stays only if a test failed during its life."""
        try:
            if self.home.server_pid() and hasattr(self, "client"):
                self.check_clean()
        finally:
            stop_local_server(self.home, signal.SIGTERM)
            for keeper in self.keeper_pids():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(keeper, signal.SIGTERM)
            eventually(lambda: not any(map(self.keeper_pid, registry.NAMES)))
        assert not any(map(self.slots, registry.NAMES))
        assert not [folder for folder in self.cgroup_folders() if folder.exists()]
        if len(failed_tests) == self._failures_before:
            self._remove_home()
