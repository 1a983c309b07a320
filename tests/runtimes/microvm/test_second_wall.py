"""The second wall, around QEMU."""

import contextlib
import os
import signal
from pathlib import Path

import pytest
from support import compromised_kernel
from support.harness import children_of
from support.programs import count, start_counter

pytestmark = pytest.mark.extended


def test_a_qemu_that_is_taken_over_reaches_nothing_but_its_own_files(server, sandbox):
    with sandbox.fork(1)[0]:
        compromised_kernel.check_qemu(server, own_uid=os.geteuid() == 0)


def test_qemu_has_no_capabilities_and_a_seccomp_filter_of_its_own(server, sandbox):
    (qemu,) = server.qemus()
    for thread in Path(f"/proc/{qemu}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            lines = (line.split(":\t") for line in (thread / "status").read_text().splitlines())
            status = {line[0]: line[-1] for line in lines}
            assert {int(status[f"Cap{name}"], 16) for name in ("Prm", "Eff", "Bnd")} == {0}
            assert status["NoNewPrivs"] == "1"
            assert int(status["Seccomp_filters"]) >= 2


def test_a_shutdown_that_signals_every_process_leaves_qemu_for_the_keeper_to_save(server, sandbox):
    start_counter(sandbox)
    for pid in children_of(server.keeper_pid("microvm")):
        for number in signal.SIGTERM, signal.SIGHUP, signal.SIGCONT:  # what systemd sends
            os.kill(pid, number)
    with sandbox.fork(1)[0] as copy:
        assert count(sandbox, 1) == count(copy, 1) == 1
