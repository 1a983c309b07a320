"""Everyday use of the stock `docker` command."""

import contextlib
import json
import os
import pty
import socket
import stat
import subprocess
import time

import pytest
from support.docker_clients import WEB, page
from support.harness import eventually, needs_writable_volumes
from support.registries import LOGIN, Registry

pytestmark = pytest.mark.extended


@pytest.mark.quick
def test_run_carries_streams_and_the_exit_code_and_leaves_a_record(docker, engine):
    assert stat.S_IMODE(engine.home.docker_socket.stat().st_mode) == 0o600
    script = "cat; echo $WORD $(pwd) $(id -u) >&2; exit 3"
    done = docker.run("run --rm -i -e WORD=hi -w /new -u app tiny sh -c", script, input="in\n")
    assert (done.returncode, done.stdout, done.stderr) == (3, "in\n", "hi /new 1234\n")
    assert docker("ps -aq") == ""
    sandbox = next(iter(engine.client.sandboxes.list("ended")))
    (started,) = (event for event in sandbox.events() if event.type == "command.started")
    assert started.data["cmd"] == ["sh", "-c", script]


def test_a_template_is_an_image(docker):
    assert docker("run --rm base python3 -c 'print(6 * 7)'") == "42"
    assert {"base:latest", "tiny:latest"} <= set(
        docker("images --format {{.Repository}}:{{.Tag}}").split()
    )
    assert "Sandlot" in docker("version") and "Sandlot" in docker("info")


def test_a_program_that_cannot_start_has_dockers_exit_codes(docker):
    assert docker.run("run --rm tiny nowhere").returncode == 127
    assert docker.run("run --rm tiny /etc/passwd").returncode == 126
    assert docker("ps -aq") == ""


def test_an_exec_that_cannot_start_says_so_in_dockers_words(docker):
    docker("run -d --name box tiny sleep 999")
    for line, code, words in [
        ("box nowhere", 127, 'OCI runtime exec failed: exec: "nowhere": executable file not found'),
        ("box /etc/group", 126, 'OCI runtime exec failed: exec: "/etc/group": permission denied'),
        ("-u ghost box id", 126, "unable to find user ghost: no matching entries in passwd file\n"),
    ]:
        done = docker.run(f"exec {line}")
        assert done.returncode == code and done.stdout.startswith(words)


def test_a_stopped_container_keeps_its_files_and_logs_but_no_process(docker, tmp_path):
    script = "trap 'exit 7' TERM; echo run >> /count; wc -l < /count; sleep 999 & wait"
    docker("run -d --name kept --label team=a tiny sh -c", script)
    eventually(lambda: docker("logs kept") == "1")
    docker("exec -d kept sleep 888")
    assert "sleep 888" in docker("top kept")
    docker("stop kept")
    assert docker("wait kept") == "7"
    assert docker("ps -a --filter label=team=a --filter exited=7 --format {{.Names}}") == "kept"
    assert docker("ps -a --filter 'name=^/ke.*t$|other' --format {{.Names}}") == "kept"
    assert docker("ps -aq --filter name=^other$") == docker("ps -q") == ""
    assert "is not running" in docker.error("exec kept true")
    assert "A /count" in docker("diff kept")
    docker("cp kept:/count", tmp_path)
    assert (tmp_path / "count").read_text() == "run\n"

    docker("start kept")
    eventually(lambda: docker("logs kept") == "1\n2")
    assert docker("logs --tail 1 kept") == "2"
    assert docker("logs kept --since", docker("inspect -f {{.State.StartedAt}} kept")) == "2"
    assert docker("logs -t kept").split()[0].endswith("Z")
    assert "sleep 888" not in docker("exec kept ps")
    assert "stop the container before" in docker.error("rm kept")
    assert "is already in use" in docker.error("create --name kept tiny")


def test_stop_kills_what_ignores_the_signal_and_pause_keeps_processes(docker):
    docker("run -d --name deaf tiny sh -c", "trap '' TERM; echo ready; sleep 999")
    eventually(lambda: docker("logs deaf"))
    docker("pause deaf")
    assert "is paused" in docker.error("exec deaf true")
    docker("unpause deaf")
    assert "sleep 999" in docker("exec deaf ps")
    assert json.loads(docker("stats --no-stream --format json deaf"))["PIDs"] != "0"
    docker("stop -t 1 deaf")
    assert docker("inspect -f {{.State.ExitCode}} deaf") == "137"
    events = docker("events --since 1 -f container=deaf --format {{.Action}} --until", time.time())
    assert events.split()[:7] == ["create", "start", "pause", "unpause", "kill", "kill", "die"]


def test_exec_with_and_without_a_terminal(docker):
    docker("run -d --name box -e OUTER=1 tiny sleep 999")
    data = os.urandom(3 << 20)
    assert docker.run("exec -i box cat", input=data, text=False).stdout == data
    done = docker.run("exec -e INNER=2 -u app -w /tmp box sh -c 'echo $OUTER$INNER $PWD; exit 9'")
    assert (done.returncode, done.stdout) == (9, "12 /tmp\n")

    ours, theirs = pty.openpty()
    with open(ours, "r+b", 0) as terminal, open(theirs, "r+b", 0) as inside:
        client = docker.start("exec -it box sh", stdin=inside, stdout=inside, stderr=inside)
        seen = b""
        for wanted, typed in (b"# ", b"tty\n"), (b"/dev/pts/", b"exit 4\n"):
            while wanted not in seen:
                seen += terminal.read(1000)
            terminal.write(typed)
        assert client.wait(60) == 4


def test_cp_copies_files_folders_and_links_both_ways(docker, tmp_path):
    (source := tmp_path / "source/deep").mkdir(parents=True)
    (source / "run.sh").write_text("echo copied")
    (source / "run.sh").chmod(0o755)
    (source / "link").symlink_to("run.sh")
    docker("create --name box tiny sh /renamed/deep/link")
    docker("cp", source.parent, "box:/renamed")
    assert docker("start -a box") == "copied"
    (back := tmp_path / "back").mkdir()
    docker("cp box:/renamed/.", back)
    assert os.readlink(back / "deep/link") == "run.sh"
    assert stat.S_IMODE((back / "deep/run.sh").stat().st_mode) == 0o755
    docker("cp -L box:/renamed/deep/link", back / "followed")
    assert (back / "followed").read_text() == "echo copied"
    assert "Could not find the file" in docker.error("cp box:/none", back)


def test_build_tag_commit_and_remove(docker, tmp_path):
    (tmp_path / "Dockerfile").write_text(
        'FROM tiny\nARG WORD\nRUN echo $WORD > /word\nENTRYPOINT ["cat"]\nCMD ["/word"]\n'
    )
    docker("build -t team/app:1 -t other --build-arg WORD=built --label a=b", tmp_path)
    assert docker("run --rm team/app:1") == "built"
    assert docker("run --rm other /data/seed") == "from the image"
    assert docker("images -q --filter label=a=b other") in docker("inspect -f {{.Id}} team/app:1")
    docker("run --name box -e 'NOTE=a \"$b\"' --entrypoint sh other -c 'echo changed > /word'")
    docker("commit", "-c", 'CMD ["-c", "cat /word; echo $NOTE"]', "box", "committed")
    docker("tag committed renamed:2")
    assert docker("run --rm renamed:2") == 'changed\na "$b"'
    assert "Deleted" not in docker("rmi other committed")
    assert "is using it" in docker.error("rmi team/app:1")
    docker("rm box")
    assert docker("rmi team/app:1 renamed:2").count("Deleted") == 2

    (tmp_path / "Dockerfile").write_text("FROM tiny\nRUN echo broken; exit 5\n")
    failed = docker.run("build", tmp_path)
    assert failed.returncode and "broken" in failed.stdout


def test_pull_with_a_login(docker, layout, tmp_path):
    with contextlib.closing(Registry(tmp_path)) as registry:
        name = registry.push(layout, "tiny", "team/tiny")
        assert "denies access" in docker.error("pull", name)
        docker("login --password-stdin -u", LOGIN.username, registry.host, input=LOGIN.password)
        assert docker("run --rm", name, "echo", "pulled") == "pulled"
        assert "up to date" in docker("pull", name)
        assert "No such image" in docker.error("pull", f"{name}:none")
    docker("logout", registry.host)
    docker("rmi", name)


def test_a_published_port_listens_on_loopback_while_the_container_runs(docker, free_port):
    docker(f"run -d --name web -p {free_port}:80 {WEB}")
    assert (address := docker("port web 80")) == f"127.0.0.1:{free_port}"
    assert eventually(lambda: page(address)) == "served\n"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", free_port))
    assert "address already in use" in docker.error(f"run --rm -p {free_port}:80 tiny true")
    docker("rm -f web")
    assert page(address) is None


def test_only_a_network_s_own_containers_reach_each_other(docker):
    docker("network create inner")
    docker(f"run -d --name web --network inner --network-alias Site {WEB}")
    docker("run -d --name other tiny sleep 999")
    fetch = "wget -qO- http://site/"
    assert (
        eventually(lambda: docker.run(f"run --rm --network inner tiny {fetch}").stdout)
        == "served\n"
    )
    docker.error(f"exec other {fetch}")
    docker("network connect inner other")
    assert docker("exec other wget -qO- http://web/") == "served"
    assert "active endpoints" in docker.error("network rm inner")
    docker("network disconnect inner other")
    docker.error(f"exec other {fetch}")
    docker("stop web")
    docker("network rm inner")
    assert "not found" in docker.error("start web")


@needs_writable_volumes
def test_volumes_binds_and_tmpfs(docker, tmp_path):
    script = "cat /data/seed > /data/copy && stat -f -c %T /fast && cp /in/note /out/"
    (tmp_path / "in").mkdir()
    (tmp_path / "in/note").write_text("bound")
    binds = f"-v {tmp_path}/in:/in:ro -v {tmp_path}/out:/out"
    assert docker(f"run --rm -v My_Data:/data --tmpfs /fast {binds} tiny sh -c", script) == "tmpfs"
    assert (tmp_path / "out/note").read_text() == "bound"
    docker.error(f"run --rm {binds} tiny touch /in/new")
    read = "sh -c 'cat /data/copy; stat -c %u:%a /data'"
    assert (
        docker(f"run --name user -u app -v My_Data:/data tiny {read}") == "from the image\n1234:750"
    )
    assert "volume is in use" in docker.error("volume rm My_Data")
    docker("rm user")
    assert docker("volume rm My_Data") and docker("volume ls -q") == ""


def test_a_restart_policy_starts_a_failing_container_again(docker):
    docker("run -d --name flaky --restart on-failure:2 tiny sh -c 'echo try; exit 1'")
    state = "inspect -f '{{.State.Status}} {{.RestartCount}}' flaky"
    eventually(lambda: docker(state) == "exited 2", 60)
    assert docker("logs flaky").split() == ["try"] * 3


def test_ctrl_c_reaches_the_main_process(docker):
    script = "trap 'exit 42' INT; echo ready; sleep 999 & wait"
    with docker.start("run --rm tiny sh -c", script, stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == b"ready\n"
        client.send_signal(2)
        assert client.wait(60) == 42
