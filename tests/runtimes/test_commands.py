import hashlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import eventually

import sandlot
from sandlot import Client


def output_of(command, **options):
    return b"".join(chunk.data for chunk in command.output(**options))


def test_a_result_has_both_streams_and_the_exit_code(sandbox):
    result = sandbox.run("echo out; echo err >&2; exit 3")
    assert (result.status, result.exit_code, result.stdout, result.stderr) == (
        "exited",
        3,
        "out\n",
        "err\n",
    )
    assert result.duration > 0
    assert not result.truncated
    assert result.message is None


def test_a_list_is_not_read_by_a_shell(sandbox):
    arguments = ["$HOME", "a b", "; rm x", "", "*"]
    assert sandbox.run(["printf", "[%s]", *arguments]).stdout == "".join(
        f"[{a}]" for a in arguments
    )
    assert sandbox.run(["printf", "[%s]", *arguments], login=True).stdout.count("[") == len(
        arguments
    )


def test_user_folder_and_environment(create):
    with create(env={"A": "sandbox", "B": "sandbox"}) as sandbox:
        assert sandbox.run("whoami; pwd; echo $HOME").stdout == "user\n/workspace\n/home/user\n"
        assert sandbox.run("echo $A $B", env={"B": "command"}).stdout == "sandbox command\n"
        assert (
            sandbox.run("whoami; pwd; echo $HOME", user="root", cwd="/etc").stdout
            == "root\n/etc\n/root\n"
        )
        assert sandbox.run("id -u; id -g", user="4321:77").stdout == "4321\n77\n"


def test_only_a_login_reads_profiles(sandbox):
    sandbox.files.write("/home/user/.profile", "export FROM_PROFILE=yes\n")
    assert sandbox.run("echo $FROM_PROFILE").stdout == "\n"
    assert sandbox.run("echo $FROM_PROFILE", login=True).stdout == "yes\n"


def test_check_raises_with_the_result(sandbox):
    with pytest.raises(sandlot.CommandFailed, match="exited with 2: oops") as failure:
        sandbox.run("echo oops >&2; exit 2", check=True)
    assert failure.value.result.exit_code == 2


@pytest.mark.extended
def test_a_timeout_keeps_the_output_and_stops_the_rest(sandbox):
    result = sandbox.run("echo a; sleep 4; touch late", timeout=1)
    assert (result.status, result.stdout) == ("timed_out", "a\n")
    assert "1 s" in result.message
    assert sandbox.run("sleep 3.5; test -e late").exit_code == 1


def test_a_timeout_ends_a_server_that_left_the_session(sandbox):
    server = (
        "import _socket as s, time; l = s.socket(); l.bind(('', 8000)); l.listen(); time.sleep(600)"
    )
    command = sandbox.start(f'setsid python3 -S -c "{server}" & wait', timeout=8)
    sandbox.wait_for_port(8000)
    assert command.wait().status == "timed_out"
    assert sandbox.run("pgrep python3").exit_code == 1
    assert ":8000" not in sandbox.run("ss -ltn").stdout


@pytest.mark.extended
def test_a_timeout_ends_what_sudo_started(sandbox):
    assert sandbox.run("sudo setsid sleep 60 & wait", timeout=2).status == "timed_out"
    assert sandbox.run("pgrep 'sleep|sudo'").exit_code == 1


@pytest.mark.extended
def test_a_timeout_spares_the_daemons_of_a_command_that_ended_in_time(sandbox):
    assert sandbox.run("sleep 60 &", timeout=1).status == "exited"
    assert sandbox.run("sleep 1.5; pgrep -f '^sleep 60'").exit_code == 0


@pytest.mark.extended
@pytest.mark.extended
def test_the_wait_for_a_core_is_not_cpu_time(sandbox):
    """The sandbox has one CPU, however many processes want it."""
    began, before = time.monotonic(), sandbox.metrics().cpu_seconds
    spin = "for _ in 1 2 3 4; do while :; do :; done & done; wait"
    assert sandbox.run(spin, cpu_time=3, timeout=120).status == "timed_out"
    used, took = sandbox.metrics().cpu_seconds - before, time.monotonic() - began
    assert 1.5 <= used <= took + 0.5


def test_cpu_time_counts_the_whole_tree_and_not_sleep(sandbox):
    spin = "while :; do timeout 0.2 sh -c 'while :; do :; done'; done"
    result = sandbox.run(spin, cpu_time=1, timeout=60)
    assert result.status == "timed_out"
    assert "CPU" in result.message
    assert sandbox.run("sleep 1.5", cpu_time=1).status == "exited"


def test_output_can_be_taken_up_by_another_client_and_after_the_end(server, sandbox):
    command = sandbox.start(
        "for i in $(seq 200); do echo $i; read -t 0.01; done; exit 7", stdin=True
    )
    seen = b""
    for chunk in command.output():
        seen += chunk.data
        if b"\n50\n" in seen:
            break
    with Client(server.url, server.key) as other:
        again = other.sandboxes.get(sandbox.id).command(command.id)
        seen += output_of(again, after=chunk.seq)
        assert seen.split() == [b"%d" % n for n in range(1, 201)]
        sandbox.kill()
        assert output_of(again) == seen
        assert output_of(again, after=5) == seen[5:]
        assert again.wait().exit_code == 7


def test_output_arrives_before_the_command_ends(sandbox):
    command = sandbox.start("echo first; read line; echo $line", stdin=True)
    chunks = command.output()
    assert next(chunks).data == b"first\n"
    assert output_of(command, follow=False) == b"first\n"
    command.write("second\n")
    assert [chunk.data for chunk in chunks] == [b"second\n"]


def test_a_background_child_outlives_its_command_and_can_be_killed(sandbox):
    pid = int(sandbox.run("sleep 60 & echo $!", timeout=30).stdout)
    assert sandbox.run(f"kill -0 {pid}").exit_code == 0
    assert sandbox.run(f"kill {pid}").exit_code == 0
    eventually(lambda: sandbox.run(f"kill -0 {pid}").exit_code == 1)


def test_a_background_child_may_go_on_printing(sandbox):
    first = sandbox.run("(sleep 1; seq 500000 && touch done; sleep 60) &")
    eventually(lambda: sandbox.run("test -e done").exit_code == 0)
    sandbox.command(first.id).kill()
    assert sandbox.run("pgrep sleep").exit_code == 1


def test_output_is_byte_exact_and_text_survives_a_split(sandbox):
    script = r"""
import os, time
os.write(1, bytes(range(256)))
os.write(2, "🦀".encode()[:2]); time.sleep(0.3); os.write(2, "🦀".encode()[2:])
"""
    told = []
    for callback in None, told.append:
        result = sandbox.run(["python3", "-c", script], on_stderr=callback)
        assert (result.stdout_bytes, result.stderr) == (bytes(range(256)), "🦀")
    assert told == ["🦀"]


@pytest.mark.parametrize("size", [0, 10, 1 << 20, 9_000_001])
def test_input_and_output_of_any_size(sandbox, size):
    data = os.urandom(size)
    result = sandbox.run(["cat"], input=data)
    assert hashlib.sha256(result.stdout_bytes).digest() == hashlib.sha256(data).digest()


def test_input_that_the_command_ignores_is_no_error(sandbox):
    assert sandbox.run("head -c 1", input=b"x" * 5_000_000).stdout == "x"


def test_the_standard_streams_can_be_opened_by_name(sandbox):
    result = sandbox.run("cat /dev/stdin > /dev/stdout; echo e > /dev/stderr", input="i")
    assert (result.stdout, result.stderr) == ("i", "e\n")


def test_stdin_must_be_asked_for(sandbox):
    with pytest.raises(sandlot.Conflict, match="stdin=True"):
        sandbox.start("sleep 60").write("x")


def test_signals_reach_the_command(sandbox):
    command = sandbox.start("trap 'echo caught; exit 9' TERM; echo ready; sleep 60 & wait")
    next(command.output())
    command.kill(signal.SIGTERM)
    assert (command.wait().stdout, command.wait().exit_code) == ("ready\ncaught\n", 9)

    command = sandbox.start("sleep 60")
    command.kill()
    result = command.wait()
    assert (result.status, result.signal, result.exit_code) == ("killed", 9, 137)


def test_a_terminal_has_a_size_and_takes_control_characters(sandbox):
    command = sandbox.start(["bash", "--norc"], pty=(30, 100))

    def shows(text):
        eventually(lambda: text in output_of(command, follow=False))

    command.write("stty size\n")
    shows(b"30 100")
    command.resize(40, 120)
    command.write("stty size; sh -c 'echo sleep$((1+1)); sleep 600'\n")
    shows(b"40 120")
    shows(b"sleep2")
    eventually(lambda: sandbox.run("pgrep sleep").exit_code == 0)  # or it would miss the signal
    command.write("\x03")
    eventually(lambda: sandbox.run("pgrep sleep").exit_code == 1)
    command.write("exit 5\n")
    assert command.wait().exit_code == 5


def test_a_follower_learns_why_the_sandbox_ended(sandbox):
    command = sandbox.start("echo started; sleep 600")
    next(command.output())
    with ThreadPoolExecutor() as threads:
        following, blocked = threads.submit(command.wait), threads.submit(sandbox.run, "sleep 600")
        eventually(lambda: sandbox.run("pgrep -c sleep").stdout == "2\n")
        sandbox.kill()
        results = [future.result(timeout=30) for future in (following, blocked)]
    assert results[0].stdout == "started\n"
    for result in results:
        assert (result.status, result.exit_code) == ("sandbox_ended", None)
        assert "killed" in result.message


def test_many_commands_at_once_keep_their_own_output(sandbox):
    with ThreadPoolExecutor(16) as threads:
        results = threads.map(lambda n: sandbox.run(f"echo {n}; exit {n}"), range(64))
        assert [(r.stdout, r.exit_code) for r in results] == [(f"{n}\n", n) for n in range(64)]
    assert len(sandbox.commands()) == 64


def test_a_command_that_cannot_start_says_why_and_leaves_nothing(sandbox):
    for cmd, options, error, names in [
        (["no-such-program"], {}, sandlot.ProgramNotFound, "no-such-program"),
        (["/etc/passwd"], {}, PermissionError, "/etc/passwd"),
        ("true", {"cwd": "nowhere"}, FileNotFoundError, "/workspace/nowhere"),
        ("true", {"user": "nobody-here"}, sandlot.InvalidRequest, "nobody-here"),
        ("true", {"timeout": -1}, sandlot.InvalidRequest, "timeout"),
        ("true", {"env": {"A=B": ""}}, sandlot.InvalidRequest, "A=B"),
        ("true", {"env": {"A": 1}}, sandlot.InvalidRequest, "must be a string"),
        ("a\0b", {}, sandlot.InvalidRequest, "NUL"),
        ([], {}, sandlot.InvalidRequest, "cmd"),
        ("x" * 200_000, {}, sandlot.TooLarge, "limit"),
    ]:
        with pytest.raises(error, match=names):
            sandbox.run(cmd, **options)
    assert sandbox.commands() == []


def test_a_change_to_an_account_counts_from_the_next_command(sandbox):
    before = sandbox.run(["id", "-G"]).stdout.split()
    sandbox.run("printf 'bad\\nours:x:4242:users,user\\n' >> /etc/group", user="root", check=True)
    assert sandbox.run(["id", "-G"]).stdout.split() == [*before, "4242"]
    sandbox.run("sed -i s/4242:users,user/4242:users,uses/ /etc/group", user="root", check=True)
    assert sandbox.run(["id", "-G"]).stdout.split() == before
