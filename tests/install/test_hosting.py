"""The README's promises: no root, no Docker, no KVM, and examples that work."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import docker
import pytest
from support import compromised_kernel
from support.harness import (
    ALL_CONTROLLERS,
    FIRST_START_SECONDS,
    ROOT,
    SANDLOT,
    Server,
    environment,
    eventually,
    needed,
)

from sandlot.cache import remove_tree
from sandlot.system import cgroups

pytestmark = pytest.mark.extended

UNUSED_UID = 54321
HELLO = ["run", "--", "python3", "-c", 'print("hi")']


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_with_subordinate_ids(sandlot, server, become):
    """They give the same user containers, and volumes and binds to write to."""
    sandlot("volume", "create", "open")
    sandlot("volume", "put", "open", "in/job.sh", "given")
    write = "mkdir -m 700 $0; echo $0 > $0/own; sudo touch $0/roots; echo >> given; stat -c %U */* given"
    owners = ["user", "root"]
    for count, runtime in enumerate(["gvisor", "container"], 1):
        options = "--runtime", runtime, "--volume", "open:/data", "--cwd", "/data"
        assert sandlot("run", *options, "sh", "-c", write, runtime).split() == [
            *owners * count,
            "user",
        ]
    sandlot("create")
    eventually(lambda: len(server.sentries()) == len(server.slots()) == 2)  # with the pool's
    compromised_kernel.check(server, become, own_uid=False)

    name = sandlot(
        "create", "--runtime", "container", "--memory-mib", "64", "--disk-mib", "200"
    ).strip()
    fill = "sudo whoami; head -c 150M /dev/zero > big; cat /dev/zero 2>&1 > more | grep -c space; rm more"
    assert sandlot("exec", name, "sh", "-c", fill).split() == ["root", "1"]
    sandlot("pause", "--no-memory", name)
    assert sandlot("exec", name, "stat", "-c", "%U %s", "big").split() == ["user", str(150 << 20)]
    sandlot("kill", name)

    sandlot("volume", "get", "open", "container/own", "got")
    assert (server.home.folder.parent / "got").read_text() == "container\n"
    sandlot("volume", "rm", "open")
    assert not list(server.home.node.glob("bin/*"))

    logs = server.home.folder.with_name("logs")
    with contextlib.closing(docker.DockerClient(f"unix://{server.home.docker_socket}")) as client:
        assert client.info()["SecurityOptions"] == ["name=rootless"]
        client.containers.run("base", "touch /logs/own", user="root", volumes=[f"{logs}:/logs"])
    assert (logs / "own").stat().st_uid == UNUSED_UID


@pytest.mark.timeout(FIRST_START_SECONDS)
def test_the_main_job_as_an_ordinary_user_from_an_empty_cache():
    folder = Path(tempfile.mkdtemp(dir="/var/tmp"))
    env = {**environment(folder / "home", cache=folder / "cache", pool_size=1), "HOME": str(folder)}
    become = []
    if os.geteuid() == 0:
        os.chown(folder, UNUSED_UID, UNUSED_UID)
        become = [
            sys.executable,
            ROOT / "tests/support/scripts/as_ordinary_user.py",
            str(UNUSED_UID),
        ]

    def sandlot(*arguments):
        return run(*become, *SANDLOT, *arguments, env=env, cwd=folder)

    try:
        assert sandlot(*HELLO) == "hi\n"
        (folder / "in").mkdir()
        (folder / "in" / "job.sh").write_text(
            "stat -c %U . job.sh /etc; sudo whoami; nproc | tee out.txt"
        )
        said = sandlot("run", "--copy", "in", "--collect", "*.txt", "sh", "job.sh")
        assert said.split() == ["user", "user", "root", "root", "1"]
        assert (folder / "artifacts" / "out.txt").read_text() == "1\n"
        name = sandlot("create").strip()
        sandlot("exec", name, "sh", "-c", "echo kept > file; sleep 600 &")
        child = sandlot("fork", name).strip()
        sandlot("pause", "--no-memory", name)
        sandlot("server", "stop")
        look = ["sh", "-c", "stat -c %U file; cat file; pgrep -c sleep; :"]
        assert sandlot("exec", name, *look).split() == ["user", "kept", "0"]
        assert sandlot("exec", child, *look).split() == ["user", "kept", "1"]
        (folder / "in" / "Dockerfile").write_text(
            "FROM base\nCOPY --chown=user --chmod=400 job.sh .\nRUN mkdir -m 500 own && sudo touch own/roots"
        )
        sandlot("template", "build", "own", "in")
        sandlot("volume", "create", "shared")
        sandlot("volume", "put", "shared", "in", ".")
        look = "stat -c %U:%a job.sh own own/roots; ls /data; curl -so /dev/null -w %{http_code} one.test; :"
        said = sandlot("run", "--template", "own", "--volume", "shared:/data:ro", "sh", "-c", look)
        assert said.split() == ["user:400", "user:500", "root:644", "Dockerfile", "job.sh", "000"]
        server = Server(folder / "home", cache=folder / "cache")
        eventually(lambda: len(server.sentries()) == len(server.slots()))
        compromised_kernel.check(server, become, own_uid=False)
        doctor = {
            finding["topic"]: finding["detail"]
            for finding in json.loads(sandlot("doctor", "--json"))
        }
        assert "without root" in doctor["isolation"]
        assert doctor.keys() >= {"cpu", "memory", "processes", "disk", "network"}
        assert "not offered" in doctor["container"]
        if become:
            needed("newuidmap")
            sandlot("server", "stop")
            env["DELEGATED_CGROUP"] = folder.name
            check_with_subordinate_ids(sandlot, server, become)
    finally:
        sandlot("server", "stop")
        cgroups.clear(cgroups.find(folder.name, ALL_CONTROLLERS), and_folders=True)
        left = list(folder.glob("home/node/slots/*"))
        remove_tree(folder)
    assert left == []


@pytest.mark.quick
def test_the_readmes_command_and_example_work(server):
    readme = (ROOT / "README.md").read_text()
    command = re.search(r"^scripts/sandlot run .*", readme, re.M)[0]
    assert run("sh", "-c", command, env=server.env, cwd=ROOT) == "hi\n"
    example = re.search(r"```python\n(.*?)```", readme, re.S)[1]
    assert run(sys.executable, "-c", example, env=server.env) == "b'hi'\n"


@pytest.mark.timeout(FIRST_START_SECONDS)
def test_the_manuals_examples_work(server):
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    examples = re.findall(r"```python\n(.*?)```", manual, re.S)
    assert examples
    each = "import sys\nfor text in sys.argv[1:]: print(text); exec(text, {'__name__': '__main__'})"
    run(sys.executable, "-c", each, *examples, env=server.env)
