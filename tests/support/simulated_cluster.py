"""Real servers on a real PostgreSQL, with simulated nodes. So it can have any number of sandboxes."""

import asyncio
import contextlib
import json
import shutil
import subprocess
import sys

from support.harness import SCRIPTS, Server, eventually

from sandlot.cluster.link.client import LinkClient
from sandlot.model.ids import new_id
from sandlot.store.sql import schema


class SimulatedCluster:
    def __init__(self, folder, postgres, nodes):
        self._folder, self._postgres, self._url = folder, postgres, postgres.new_database()
        self._alive, self._processes, self.servers = folder / "nodes.json", [], []
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.ports = json.loads(self._run("simulated_nodes.py", nodes, **pipes).stdout.readline())
        self._list_nodes()

    def _run(self, script, argument, **options):
        argv = [sys.executable, "-P", SCRIPTS / script, str(argument)]
        self._processes.append(subprocess.Popen(argv, **options))
        return self._processes[-1]

    def _list_nodes(self):
        (partial := self._alive.with_suffix(".partial")).write_text(json.dumps(self.ports))
        partial.rename(self._alive)

    def add_server(self):
        (home := self._folder / f"server{len(self.servers)}").mkdir(mode=0o700)
        settings = {"database_url": self._url, "blob_url": "s3://none", "ray_address": "none:1"}
        server = Server(home, pool_size=1, **settings)
        if self.servers:
            shutil.copy(self.servers[0].home.master_key, home)
        with server.home.log.open("ab") as log:
            process = self._run("serve_simulated.py", self._alive, env=server.env, stderr=log)
        eventually(lambda: server.home.server_pid() or process.poll() is not None, 120)
        assert process.poll() is None, server.home.log.read_text()
        self.servers.append(server.start(spare_template=False))
        return server

    def query(self, sql):
        return self._postgres.query(self._url, sql)

    def steer(self, port, call, *arguments):
        """Makes one call of `_Steering` in `scripts/simulated_nodes.py`."""

        async def ask():
            connect = asyncio.get_running_loop().create_connection
            _, link = await connect(lambda: LinkClient("steered"), "127.0.0.1", port)
            with contextlib.closing(link):
                return (await link.open([(call, list(arguments), {})])).value

        return asyncio.run(ask())

    def lose(self, port):
        """As when Ray declares the node dead."""
        self.ports.remove(port)
        self._list_nodes()

    def fill(self, counts):
        """Gives each node its count of running sandboxes. Returns their ids, by the node's port."""
        model = self.servers[0].client.sandboxes.create(ttl=None, autosave=False)
        made = {
            port: [new_id("sb") for _ in range(count)]
            for port, count in zip(self.ports, counts, strict=True)
        }
        for port, ids in made.items():
            # Repair would end a sandbox that it finds only in the database, or only on a node.
            copies = [self._copies(table, model.id, ids) for table in ("sandboxes", "usage")]
            with self._locked(ids):
                self.query("; ".join(copies))
                self.steer(port, "adopt", ids)
        model.kill()
        self.query("ANALYZE")
        return made

    @staticmethod
    def _copies(table, model_id, ids):
        key = "id" if table == "sandboxes" else "sandbox_id"
        columns = schema.metadata.tables[table].c.keys()
        rest = ", ".join(name for name in columns if name not in (key, "number"))
        return (
            f"INSERT INTO {table} ({key}, {rest}) SELECT copy, {rest} "
            f"FROM {table}, unnest(ARRAY{ids}) AS copy WHERE {key} = '{model_id}'"
        )

    @contextlib.contextmanager
    def _locked(self, ids):
        names = [f"turn/{id}" for id in ids]
        self.query(f"INSERT INTO locks SELECT unnest(ARRAY{names}), min(id) FROM servers")
        yield
        self.query(f"DELETE FROM locks WHERE name = ANY (ARRAY{names})")

    def errors(self):
        logs = "".join(server.home.log.read_text() for server in self.servers)
        return [line for line in logs.splitlines() if " ERROR " in line or "Traceback" in line]

    def close(self):
        for process in reversed(self._processes):
            with process:
                process.kill()
