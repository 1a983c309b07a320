"""Kills a workspace's kernel, its keeper or everything at random moments. CRASH_ROUNDS and SEED set the run."""

import contextlib
import os
import random
import signal
import threading
import time

import pytest
from support.harness import eventually

import sandlot

pytestmark = pytest.mark.extended

ROUNDS = int(os.environ.get("CRASH_ROUNDS", 5))
PROMISE_SECONDS = 10

# Step n goes to each store in turn, so at any one instant they are at most one step apart, in order.
STORES = r"""
import os, sqlite3, subprocess, sys, time
def git(*words):
    who = ["-c", "user.name=a", "-c", "user.email=a@b.test", "-c", "gc.auto=0"]
    return subprocess.run(["git", *who, *words], check=True, capture_output=True, text=True).stdout
def database(mode):
    db = sqlite3.connect(f"{mode}.db")
    db.execute(f"PRAGMA journal_mode = {mode}")
    db.execute("CREATE TABLE IF NOT EXISTS steps (n INTEGER PRIMARY KEY, filler BLOB)")
    db.execute("CREATE TABLE IF NOT EXISTS accounts (id INTEGER PRIMARY KEY, balance)")
    db.executemany("INSERT OR IGNORE INTO accounts VALUES (?, 0)", [(i,) for i in range(2000)])
    db.commit()
    return db
def transact(db, n):
    with db:
        db.execute("UPDATE accounts SET balance = balance - ? WHERE id = ?", (n, n * 7 % 2000))
        db.execute("INSERT INTO steps VALUES (?, ?)", (n, os.urandom(9000)))
        db.execute("UPDATE accounts SET balance = balance + ? WHERE id = ?", (n, n * 1013 % 2000))
        db.execute("DELETE FROM steps WHERE n < ?", (n - 100,))
def commit(n):
    open("tracked", "w").write(str(n))
    git("add", "tracked")
    git("commit", "-m", str(n))
def rename(n):
    open("moving/next", "w").write(f"{n} " * 5000)
    os.rename("moving/next", "moving/current")
    os.rename("moving", "moved")
    os.rename("moved", "moving")
def last(db):
    assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert db.execute("SELECT sum(balance) FROM accounts").fetchone() == (0,)
    return db.execute("SELECT coalesce(max(n), 0) FROM steps").fetchone()[0]
databases = [database("delete"), database("wal")]
stores = [*(lambda n, db=db: transact(db, n) for db in databases), commit, rename]
"""
BEGIN = STORES + "git('init'); os.mkdir('moving'); commit(0); rename(0)"
CHECK = (
    STORES
    + r"""
assert os.path.exists("moving") != os.path.exists("moved")
if os.path.exists("moved"):
    os.rename("moved", "moving")
words = open("moving/current").read().split()
assert len(words) == 5000 and len(set(words)) == 1
git("fsck", "--full", "--no-dangling")
subprocess.run("find .git -name '*.lock' -delete", shell=True)  # as after a power cut on any machine
steps = [*map(last, databases), int(git("show", "HEAD:tracked")), int(words[0])]
assert steps == sorted(steps, reverse=True) and steps[0] - steps[-1] <= 1, steps
print(steps[-1])
for store, step in zip(stores, steps):
    if step < steps[0]:
        store(steps[0])
"""
)
WRITE = (
    STORES
    + r"""
for n in range(last(databases[0]) + 1, 1 << 60):
    for store in stores:
        store(n)
    print(n, time.time(), flush=True)
"""
)


def keep_saving(sandbox, stop):
    """So that most kills meet a save."""
    with contextlib.suppress(sandlot.SandlotError):
        while not stop.is_set():
            sandbox.snapshot(memory=False).delete()


def crash(server, victim, runtime):
    if victim == "everything":
        server.reboot()
        server.start()
    else:
        kernels = [*server.sentries(), *server.container_inits(), *server.qemus()]
        (pid,) = kernels if victim == "kernel" else [server.keeper_pid(runtime)]
        os.kill(pid, signal.SIGKILL)


@pytest.mark.timeout(400 + 30 * ROUNDS)
def test_the_recovered_disk_is_whole_and_recent(new_server, runtime):
    seed = int(os.environ.get("SEED", random.randrange(1 << 30)))
    print("seed", seed)
    draw, server = random.Random(seed), new_server().start()
    server.expected_in_log = ["the keeper died"]
    with server.client.sandboxes.create(
        name="work", auto_resume=False, ttl=None, runtime=runtime
    ) as sandbox:
        before, worst_lag = 0, 0.0
        for number in range(ROUNDS):
            if number % 20 == 0:  # or checking the repository would take most of the time
                sandbox.run("rm -rf .git *", check=True)
                sandbox.run(["python3", "-c", BEGIN], check=True)
                sandbox.snapshot(memory=False).delete()
                before = 0
            victim, saving = ("kernel", "keeper", "everything")[number % 3], number % 2
            writer, stop = sandbox.start(["python3", "-c", WRITE]), threading.Event()
            next(writer.output())
            saver = threading.Thread(target=keep_saving, args=(sandbox, stop))
            if saving:
                saver.start()
            outlasts_promise = number % 10 == 0
            time.sleep(draw.uniform(*((11, 13) if outlasts_promise else (0, 1.5 if saving else 5))))
            stop.set()
            crashed_at = time.time()
            crash(server, victim, runtime)
            result = writer.wait()
            if saving:
                saver.join()
            saved_at = eventually(
                lambda: (info := sandbox.info()).state == "paused" and info
            ).saved_at
            sandbox.resume()
            check = sandbox.run(["python3", "-c", CHECK])
            assert check.exit_code == 0, (number, victim, check.stderr)
            done = [(int(n), float(at)) for n, at in map(str.split, result.stdout.split("\n")[:-1])]
            # A save is stamped when its last record arrives, a moment after its instant.
            certain = max(crashed_at - PROMISE_SECONDS, saved_at.timestamp() - 1)
            owed = max((n for n, at in done if at < certain), default=0)
            assert int(check.stdout) >= max(owed, before), (number, victim)
            before = int(check.stdout)
            print(f"round {number}: {victim} killed, back at step {before}")
            worst_lag = max([worst_lag, *(crashed_at - at for n, at in done if n > before)])
        print(f"{ROUNDS} rounds; the oldest write that was lost: {worst_lag:.1f} s")
