"""Mixed lifecycles from many clients, while the server is killed at random.

STRESS_LIFECYCLES=10000 STRESS_CLIENTS=32 makes it the full run, and STRESS_SEED another one.
"""

import collections
import contextlib
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from sandlot import NotFound
from sandlot.client.replies import ServerUnreachable

pytestmark = pytest.mark.extended

LIFECYCLES = int(os.environ.get("STRESS_LIFECYCLES", 24))
CLIENTS = int(os.environ.get("STRESS_CLIENTS", 6))
SEED = os.environ.get("STRESS_SEED", "1")
WEIGHTS = {
    "command": 12,
    "file": 8,
    "artifact": 4,
    "output": 2,
    "pause": 2,
    "rollback": 1,
    "fork": 1,
}
# Counted in lifecycles, so that a slow machine gets work done between two deaths too.
MOST_BETWEEN_DEATHS = min(200, LIFECYCLES // 3)


@pytest.fixture
def patient_sdk(monkeypatch):
    """It waits for a server that starts on a busy machine."""
    monkeypatch.setattr("sandlot.client.sync.transport.RETRY_DELAYS", (0.25,) * 1000)


def surely(call, *arguments):
    """For a call that the SDK does not repeat by itself, and that does no harm twice here."""
    for _ in range(20):
        with contextlib.suppress(ServerUnreachable):
            return call(*arguments)
    return call(*arguments)


class Life:
    """One sandbox, and all that the server has acknowledged about it."""

    def __init__(self, client, number):
        self.client, self.dice = client, random.Random(f"{SEED} {number}")
        self.sandbox = client.sandboxes.create(autosave=True, metadata={"life": str(number)})
        self.log, self.files, self.results, self.children, self.steps = "", {}, [], [], []

    def run(self, script, **options):
        self.results.append(result := self.sandbox.run(script, check=True, **options))
        return result.stdout

    def command(self):
        self.log += (line := f"{self.dice.random()}\n")
        assert self.run(f"printf '{line}' >> log; cat log") == self.log  # so it ran exactly once

    def file(self):
        name = self.dice.choice("abc")
        self.files[name] = self.dice.randbytes(self.dice.choice([10, 10_000, 1_500_000]))
        self.sandbox.files.write(name, self.files[name])

    def artifact(self):
        self.run("echo $RANDOM | tee kept", collect=["kept"])
        assert len(self.results[-1].artifacts) == 1

    def output(self):
        assert self.run("seq 100000").split() == [str(n) for n in range(1, 100_001)]

    def pause(self):
        surely(self.sandbox.pause)
        self.compare(self.sandbox)

    def rollback(self):
        snapshot = self.sandbox.snapshot()
        self.sandbox.files.write("log", "spoilt")
        surely(self.sandbox.rollback, snapshot)
        with contextlib.suppress(NotFound):
            surely(snapshot.delete)

    def fork(self):
        (child,) = self.sandbox.fork(1)
        self.children.append(child.id)
        self.compare(child)
        child.kill()

    def compare(self, sandbox):
        for name, content in {**self.files, "log": self.log.encode()}.items():
            assert surely(sandbox.files.read_bytes, name) == content

    def live(self):
        mixed = self.dice.choices(list(WEIGHTS), list(WEIGHTS.values()), k=self.dice.randint(1, 3))
        self.steps = ["command", *mixed]
        for step in self.steps:
            getattr(self, step)()
        self.compare(self.sandbox)
        self.sandbox.kill()
        self.files = {}
        return self

    def check_record(self):
        assert self.sandbox.info().end_reason == "killed"
        for told in self.results:
            kept = self.sandbox.command(told.id).wait()
            assert (kept.exit_code, kept.stdout) == (0, told.stdout)
            for artifact in told.artifacts:
                assert artifact.read_bytes() == told.stdout_bytes
        kinds = collections.Counter(event.type for event in self.sandbox.events())
        assert kinds["sandbox.created"] == kinds["sandbox.ended"] == 1
        assert kinds["command.ended"] == len(self.results)


@pytest.mark.timeout(300 + 3 * LIFECYCLES)
def test_nothing_acknowledged_is_lost_and_nothing_leaks(new_server, patient_sdk, runtime):
    server = new_server(pool_size=2, paused_in_memory=1, default_runtime=runtime).start()
    client, dice = server.client, random.Random(SEED)
    lives, deaths, began = [], 0, time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as clients:
        try:
            living = [
                clients.submit(lambda n: Life(client, n).live(), n) for n in range(LIFECYCLES)
            ]
            next_death = dice.randint(1, MOST_BETWEEN_DEATHS)
            for ended in as_completed(living):
                lives.append(ended.result())
                if len(lives) == next_death:
                    time.sleep(dice.random() / 5)
                    server.crash()
                    server.start()
                    deaths += 1
                    next_death += dice.randint(MOST_BETWEEN_DEATHS // 2, MOST_BETWEEN_DEATHS)
        finally:
            clients.shutdown(cancel_futures=True)
    steps = collections.Counter(step for life in lives for step in life.steps)
    print(f"{deaths} deaths of the server in {time.monotonic() - began:.0f} s; {steps}")
    assert deaths and steps.keys() == WEIGHTS.keys()
    for life in lives:
        life.check_record()
    told = {id for life in lives for id in (life.sandbox.id, *life.children)}
    assert {sandbox.id for sandbox in client.sandboxes.list()} == told
