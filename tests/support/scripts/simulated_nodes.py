"""`simulated_nodes.py COUNT` serves that many nodes on real links. Their sandboxes are only reports.

It prints their ports as JSON. A test steers a node through its link, with the calls of `_Steering`.
"""

import asyncio
import dataclasses
import json
import platform
import sys
import time

import uvloop

import sandlot
from sandlot.cluster.link.server import LinkServer
from sandlot.cluster.node.surveys import NodeSurveys
from sandlot.cluster.node_info import NodeProfile, NodeReport, NotHere, Processor
from sandlot.model.errors import SandboxEnded, Unavailable
from sandlot.model.protocols.node import (
    CommandExit,
    OutputBatch,
    SandboxRef,
    SandboxReport,
    Termination,
)
from sandlot.model.sandboxes.sandbox import EndReason
from sandlot.model.status import RuntimeStatus, ServerStatus

RUNTIMES = {"gvisor": RuntimeStatus(True, None, "simulated", False, 0, "1")}


async def _nothing(*_, **__):
    pass


async def _never():
    await asyncio.Future()


class _Sandbox:
    release = start_autosave = staticmethod(_nothing)

    def __init__(self, node, ref):
        self._node, self._ref = node, ref

    async def set_expiry(self, at):
        self._node.change(self._ref, expires_at=at)

    async def spawn(self, launch, input):
        return 2

    async def follow(self, command_id, start, limit, late):
        await asyncio.sleep(COMMAND_SECONDS)
        yield OutputBatch(0, 0, b"", False, CommandExit(0, None, None))


class _Steering:
    async def adopt(self, ids):
        for ref in (SandboxRef(id, 1) for id in ids):
            self.by_ref[ref] = SandboxReport(ref, None)

    async def expire(self, id):
        self.change(SandboxRef(id, 1), ending=Termination(EndReason.EXPIRED, time.time()))
        self.changed.set()

    async def policies(self):
        return self.allowed

    async def refuse_policies(self, refuses):
        self.refuses = refuses

    async def ids(self):
        return [ref.sandbox_id for ref in self.by_ref]


class Node(_Steering):
    """One object stands for the service, its `Node` and their parts."""

    set_pool = discard_disk = staticmethod(_nothing)
    next_connections = next_peer_queries = staticmethod(_never)

    def __init__(self, id):
        self.id, self.by_ref, self.changed = id, {}, asyncio.Event()
        self.allowed, self.refuses = [], False
        self.local = self.lifecycle = self.egress = self
        self.surveys = NodeSurveys(self.reports)

    def change(self, ref, **fields):
        self.by_ref[ref] = dataclasses.replace(self.by_ref[ref], **fields)

    async def greet(self, *_):
        processor = Processor(platform.machine(), [])
        return NodeProfile(self.id, 64, 1 << 16, processor, False, dict.fromkeys(RUNTIMES, 0))

    async def report(self, ref=None):
        if ref:
            return self.by_ref.get(ref)
        counts = {"running": len(self.by_ref), "pool_ready": 0, "pool_size": 0}
        host = {"rootless": False, "cgroup_version": 2, "cgroup_controllers": [], "warnings": []}
        status = ServerStatus(version=sandlot.__version__, runtimes=RUNTIMES, **counts, **host)
        return NodeReport(status, False, [])

    async def reports(self):
        return list(self.by_ref.values())

    async def has(self, ref):
        return ref in self.by_ref

    def require(self, ref):
        if ref not in self.by_ref:
            raise NotHere("not here")
        return self

    def sandbox(self, ref):
        return _Sandbox(self, ref)

    async def start(self, ref, placement, *, pooled_only):
        expiry = placement.ttl and time.time() + placement.ttl
        self.by_ref[ref] = SandboxReport(ref, expiry, autosave=placement.autosave)
        return self.by_ref[ref]

    async def end(self, ref, reason):
        self.change(ref, ending=self.by_ref[ref].ending or Termination(reason, time.time()))
        return self.by_ref[ref].ending

    end_keeping_disk = end

    async def forget(self, ref):
        del self.by_ref[ref]

    def open_disk(self, ref, template, is_use=False):
        raise SandboxEnded("it has no disk")

    async def set_policy(self, ref, policy):
        if self.refuses:
            raise Unavailable("the node is away")
        self.allowed = [*self.allowed[-100:], [ref.sandbox_id, policy.network.allow]]

    async def take_connections(self, ref):
        return []

    async def wait_for_change(self):
        await self.changed.wait()
        self.changed.clear()


async def main():
    loop, ports = asyncio.get_running_loop(), []
    for number in range(int(sys.argv[1])):
        node = Node(f"node{number}")
        listener = await loop.create_server(lambda node=node: LinkServer(node), "127.0.0.1", 0)
        ports.append(listener.sockets[0].getsockname()[1])
    print(json.dumps(ports), flush=True)
    await asyncio.to_thread(sys.stdin.read)


COMMAND_SECONDS = 0.008  # what init takes for `true` in gVisor
uvloop.run(main())
