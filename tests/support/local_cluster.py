"""A cluster in network namespaces with no uplink.

The hub has Ray's head, PostgreSQL, S3 and two servers. Each of three hosts is a node, with a
network namespace and a process namespace of its own.
"""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.harness import ALL_CONTROLLERS, SANDLOT, children_of, environment, eventually, needed
from support.isolated_network import IsolatedNetwork, IsolatedServer
from support.scripted_model import KEY
from support.storage_services import S3, Postgres

from sandlot.client.endpoint import stop_local_server
from sandlot.home import Home, cache_folder
from sandlot.node.keeper.client import cgroup_name, keeper_folder
from sandlot.runtimes import registry
from sandlot.system import cgroups

HUB = "10.7.0.1"
OPENED = "10.7.0.2"  # the hub too, at the one private address that webhooks may go to
MODEL_PORT = 9099  # on the hub's loopback
RAY_ADDRESS = f"{HUB}:6379"
MAX_SANDBOXES = 4  # on each node
JOIN_SECONDS = 180
# Ray's own processes go first, or on a busy machine they would miss its deadlines.
_AS_RAY = ["setpriv", "--pdeathsig=KILL", "nice", "-n", "-10"]
# By default Ray takes a minute to notice a partition, and the node another to hear of its death.
_QUICK_FAILURES = {
    "RAY_health_check_initial_delay_ms": "2000",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "1500",
    "RAY_health_check_failure_threshold": "4",
    "RAY_raylet_liveness_self_check_interval_ms": "1000",
}


def _ip(prefix, *lines):
    argv = [*prefix, needed("ip"), "-batch", "-"]
    subprocess.run(argv, input="\n".join(lines), text=True, check=True)


def _net(pid):
    return os.readlink(f"/proc/{pid}/ns/net")


class Host:
    def __init__(self, hub, number, folder, env):
        self.address, self._hub, self._link = f"10.7.0.{10 + number}", hub, f"host{number}"
        self.home, self.env, self._process = Home(folder), env, None
        self.own = Home(self.home.member)
        self._holder = subprocess.Popen(
            [*hub.enter, "unshare", "--net", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._holder.stdout.readline()
        assert _net(self._holder.pid) not in (_net("self"), _net(hub.pid))
        self.enter = ["nsenter", f"--target={self._holder.pid}", "--net", "--mount"]
        _ip(
            hub.enter,
            f"link add {self._link} type veth peer name eth0 netns {self._holder.pid}",
            f"link set {self._link} master lan up",
        )
        _ip(
            self.enter,
            f"address add {self.address}/24 dev eth0",
            "link set eth0 up",
            "link set lo up",
        )

    @property
    def id(self):
        return (self.own.folder / "id").read_text()

    def start(self):
        alone = "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"
        join = (
            "node",
            "join",
            "--",
            f"--node-ip-address={self.address}",
            "--include-log-monitor=false",
            f"--temp-dir={self.env['RAY_TMPDIR']}/{self._link}",
        )
        with (self.home.folder / "join.log").open("ab") as log:
            self._process = subprocess.Popen(
                [*self.enter, *_AS_RAY, *alone, *SANDLOT, *join],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _signal(self, number):
        for pid in children_of(self._process.pid):
            os.kill(pid, number)

    def kill(self):
        """As a power cut would: all its processes die at once."""
        self._signal(signal.SIGKILL)
        self._process.wait(60)

    def cut(self):
        """Its packets vanish, and no link goes down."""
        _ip(self._hub.enter, f"link set {self._link} nomaster")

    def heal(self):
        _ip(self._hub.enter, f"link set {self._link} master lan")

    def slots(self):
        return {folder.name for folder in self.own.node.glob("slots/*")}

    def leave(self):
        if self._process and self._process.poll() is None:
            self._signal(signal.SIGTERM)

    def rejoin(self, **settings):
        self.leave()
        self._process.wait(60)
        self.env |= {f"SANDLOT_{name.upper()}": value for name, value in settings.items()}
        self.start()

    def close(self):
        try:
            if self._process:
                self._process.wait(60)
        finally:
            self._process and self._process.kill()
            self._holder.communicate()
            for runtime in registry.NAMES:
                name = cgroup_name(keeper_folder(self.own.node, runtime))
                cgroups.clear(cgroups.find(name, ALL_CONTROLLERS), and_folders=True)


class Cluster:
    def __init__(self, folder, pool_size=1):
        self.folder, self._pool_size, self._parts = folder, pool_size, contextlib.ExitStack()
        self._log_offsets = {}

    def _own(self, part):
        return self._parts.enter_context(contextlib.closing(part))

    def _folder(self, name):
        (self.folder / name).mkdir()
        return self.folder / name

    def start(self, prepare=lambda client: None):
        """The first server begins as one machine, which `prepare` can use before it is moved."""
        hub = self.hub = self._own(IsolatedNetwork(self._folder("hub")))
        _ip(hub.enter, "link add lan type bridge", f"address add {HUB}/24 dev lan")
        _ip(hub.enter, f"address add {OPENED}/24 dev lan")
        # Or its address would be that of a port, and change when a host is cut off.
        _ip(hub.enter, "link set lan address 02:00:00:00:00:01", "link set lan up")
        # A short name, since Ray keeps sockets in it.
        scratch = Path(tempfile.mkdtemp(prefix="sandlot-ray-", dir="/var/tmp"))
        self._parts.callback(shutil.rmtree, scratch)
        self.ray_env = {
            "RAY_USAGE_STATS_ENABLED": "0",
            "PYTHONUNBUFFERED": "1",
            "RAY_enable_metrics_collection": "0",
            "RAY_worker_niceness": "10",  # back to normal, for actors and their sandboxes
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": str(scratch),
            **_QUICK_FAILURES,
        }
        self._start_head()
        self._parts.callback(self._stop_head)
        self.servers = one, two = self._new_server("one"), self._new_server("two")
        self.s3 = self._own(S3(HUB, hub.enter))
        self.postgres = self._own(Postgres(HUB, hub.enter))
        with ThreadPoolExecutor(1) as beside:
            prepared = beside.submit(self._run_alone, one, prepare)
            self.s3.start()
            self.postgres.start()
            self.prepared = prepared.result()
            eventually(self._head_is_up, JOIN_SECONDS)

            self.database_url, self._shared = self.postgres.new_database(), self._folder("shared")
            settings = {"ray_address": RAY_ADDRESS, "blob_url": self.s3.new_url()}
            settings["pool_size"] = self._pool_size
            settings["egress_private"] = f"{OPENED}/32"
            self.hosts = [self._own(self._new_host(number, settings)) for number in range(3)]
            for host in self.hosts:
                self._parts.callback(host.leave)
                host.start()
            settings |= {"database_url": self.database_url, "shared_volumes": self._shared}
            for server in self.servers:
                server.env |= {f"SANDLOT_{k.upper()}": str(v) for k, v in settings.items()}
            moved = one.cli("server", "move", timeout=JOIN_SECONDS)
            assert moved.returncode == 0, moved.stderr
            shutil.copy(one.home.master_key, two.home.master_key)
            shutil.copy(one.home.key, two.home.key)
            second = beside.submit(two.start)
            one.start()
            second.result()
        self.until_whole()
        return self

    @staticmethod
    def _run_alone(server, prepare):
        try:
            return prepare(server.start().client)
        finally:
            server.cli("server", "stop")

    def _start_head(self):
        options = f"--node-ip-address={HUB}", "--include-log-monitor=false"
        options += (f"--object-store-memory={80 << 20}",)
        home = {"SANDLOT_HOME": str(self.folder / "head")}
        with (self.folder / "head.log").open("ab") as log:
            self._head = subprocess.Popen(
                [*self.hub.enter, *_AS_RAY, *SANDLOT, "node", "head", "--", *options],
                env=self._without_proxies(os.environ) | self.ray_env | home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _head_is_up(self):
        said = (self.folder / "head.log").read_text()
        if (
            self._head.poll() is not None
        ):  # Ray gives its agents 15 s, which a busy machine can miss
            assert said.count("timed out during startup") in (1, 2), said
            self._start_head()
        return "Ray runtime started" in said

    def _stop_head(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._head.pid, signal.SIGKILL)
        self._head.wait()

    def kill_heads_service(self):
        """Only the part that knows the cluster, so that the servers on its machine live on."""
        os.kill(self._head.pid, signal.SIGSTOP)  # or it would end the other parts
        children = children_of(self._head.pid).items()
        (service,) = (pid for pid, argv in children if argv[0].endswith(b"/gcs_server"))
        os.kill(service, signal.SIGKILL)

    def restart_hub(self):
        """As after a power cut of the machine that has the head and the servers."""
        for server in self.servers:
            server.crash()
        self._stop_head()
        (self.folder / "head.log").rename(self.folder / "earlier-head.log")
        self._start_head()
        eventually(self._head_is_up, JOIN_SECONDS)
        for server in self.servers:
            server.start()

    @staticmethod
    def _without_proxies(env):
        return {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}

    def _new_host(self, number, settings):
        """The last has neither the shared folder nor templates, so it must fetch even `base`."""
        folder, cache = self._folder(f"host{number}"), cache_folder()
        if number == 2:
            (self._folder("bare-cache") / "runsc").symlink_to(cache / "runsc")
            cache = self.folder / "bare-cache"
        else:
            settings = settings | {"shared_volumes": self._shared}
        env = environment(folder, cache=cache, max_sandboxes=MAX_SANDBOXES, **settings)
        return Host(self.hub, number, folder, self._without_proxies(env) | self.ray_env)

    def _new_server(self, name):
        url = f"http://127.0.0.1:{MODEL_PORT}/v1"
        model = {"model": "openai:scripted", "model_url": url, "model_key": KEY}
        server = IsolatedServer(self.hub, self._folder(name), self.ray_env, **model)
        self._parts.callback(server._listener.close)
        self._parts.callback(stop_local_server, server.home, signal.SIGTERM)
        return server

    def until_whole(self):
        """Both servers have three nodes, each with a full pool."""

        def is_whole(client):
            states, status = [node.state for node in client.nodes.list()], client.status()
            return states == ["ready"] * 3 and status.pool_ready == status.pool_size >= 3

        for server in self.servers:
            eventually(lambda client=server.client: is_whole(client), JOIN_SECONDS, pause=0.2)

    def query(self, sql):
        return self.postgres.query(self.database_url, sql)

    def host_of(self, sandbox):
        found = [
            n.address for n in self.servers[0].client.nodes.list() if sandbox.id in n.sandboxes
        ]
        assert len(found) == 1, f"it runs on {found}"
        return next(host for host in self.hosts if host.address == found[0])

    def python(self, program, env=()):
        """What it prints on the hub, where it can reach Ray and S3."""
        done = subprocess.run(
            [*self.hub.enter, sys.executable, "-c", program],
            env=self.servers[0].env | dict(env),
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _leaks(self):
        found = self.query("SELECT id FROM sandboxes WHERE state != 'ended'")
        warm = str(self.query("SELECT details FROM template_versions"))
        for host in self.hosts:
            saved = [path.name for path in host.own.node.glob("checkpoints/*")]
            found += [f"{host.address} has {name}" for name in saved if name not in warm]
        nodes = self.servers[0].client.nodes.list()
        return found + [f"{node.address} runs {id}" for node in nodes for id in node.sandboxes]

    def _new_errors(self):
        errors = [text for server in self.servers for text in server.new_errors()]
        for host in self.hosts:
            text = host.own.log.read_text()
            fresh, self._log_offsets[host] = text[self._log_offsets.get(host, 0) :], len(text)
            errors += [fresh] if "ERROR" in fresh else []
        return errors

    def check_clean(self):
        client = self.servers[0].client
        for state in "running", "paused":
            for sandbox in client.sandboxes.list(state):
                sandbox.kill()
        for thing in *client.snapshots.list(), *client.volumes.list():
            thing.delete()
        with contextlib.suppress(AssertionError):
            eventually(lambda: not self._leaks(), pause=0.1)
        assert not self._leaks()
        assert not (errors := self._new_errors()), errors[0]

    def close(self):
        self._parts.close()
