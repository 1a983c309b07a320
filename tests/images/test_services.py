import pytest
from support.harness import eventually
from support.registries import busybox

from sandlot import Conflict, Entrypoint, HealthCheck, InvalidRequest, ServiceFailed

pytestmark = pytest.mark.extended

SERVER = """
trap 'echo quit >> /log; exit 3' USR1
(trap 'echo child >> /log' USR1; while :; do sleep 0.05; done) &
echo "started $1 as $(id -u) in $PWD with $GREETING" | tee -a /log
sleep 0.3; touch /tmp/ready
while :; do sleep 0.05; done
"""
DOCKERFILE = """FROM tiny
COPY server /server
ENV GREETING=hello
WORKDIR /srv
ENTRYPOINT ["sh", "/server"]
CMD ["usual"]
STOPSIGNAL SIGUSR1
HEALTHCHECK --interval=100ms --start-period=1m --start-interval=100ms --retries=2 CMD ls /tmp/ready
"""


@pytest.fixture
def served(build):
    build(DOCKERFILE, {"server": SERVER})


def log_of(sandbox):
    return sandbox.files.read_text("/log").splitlines()


def test_a_service_is_healthy_when_create_returns_and_stops_by_its_signal(client, served):
    with client.sandboxes.create("built", entrypoint=True) as sandbox:
        info = sandbox.service.info()
        assert (info.running, info.health, info.health_output) == (True, "healthy", "/tmp/ready\n")
        assert sandbox.service.start() == info

        sandbox.files.remove("/tmp/ready")
        eventually(lambda: sandbox.service.info().health == "unhealthy")
        stopped = sandbox.service.stop()
        assert (stopped.running, stopped.exit_code, stopped.health) == (False, 3, None)
        started = "started usual as 0 in /srv with hello"
        assert sandbox.command(info.command_id).wait().stdout == started + "\n"
        assert sandbox.run("pgrep -f '^sh /server'").stdout == ""

        assert sandbox.service.start().command_id != info.command_id
        assert log_of(sandbox) == [started, "quit", started]  # the child got no signal
        changes = [e.data["status"] for e in sandbox.events() if e.type == "service.health"]
        assert changes == ["healthy", "unhealthy", "healthy"]


def test_a_service_goes_with_memory_and_starts_again_without(client, served):
    with client.sandboxes.create("built", entrypoint=Entrypoint(["other"])) as sandbox:
        snapshot = sandbox.snapshot()
        with client.sandboxes.create(snapshot=snapshot) as copy:
            assert (copy.service.info().health, len(log_of(copy))) == ("healthy", 1)
        snapshot.delete()
        sandbox.pause(memory=False)
        assert not sandbox.service.info().running
        sandbox.resume()
        eventually(lambda: log_of(sandbox) == ["started other as 0 in /srv with hello"] * 2)


def test_the_caller_overrides_the_image_as_in_docker(client, served):
    script = ["sh", "-c", 'trap "" TERM; echo $(id -u) $PWD $# > /tmp/seen; sleep 99', "sh"]
    check = HealthCheck(["CMD", "test", "-s", "/tmp/seen"])
    own = Entrypoint(program=script, user="app", cwd="/new", health=check, stop_signal="term")
    with client.sandboxes.create("built", entrypoint=own) as sandbox:
        assert sandbox.files.read_text("/tmp/seen") == "1234 /new 0\n"
        assert sandbox.service.stop(timeout=0.1).exit_code == 137


def test_a_service_that_never_gets_healthy_says_why_and_leaves_no_sandbox(client, served):
    failing = HealthCheck(["CMD-SHELL", "echo no database; exit 1"], start_period=0.01)
    for entrypoint, message in [
        (Entrypoint(program=["sh", "-c", "echo no password >&2; exit 7"]), "code 7.*no password"),
        (Entrypoint(health=failing), "unhealthy.*no database"),
        (Entrypoint(health=HealthCheck(["CMD", "false"]), ready_timeout=0.2), "within 0.2 s"),
        (Entrypoint(program=["missing"]), "did not start.*missing"),
    ]:
        with pytest.raises(ServiceFailed, match=f"(?s){message}"):
            client.sandboxes.create("built", entrypoint=entrypoint)
    assert not client.sandboxes.list("running")
    with pytest.raises(InvalidRequest, match="neither ENTRYPOINT nor CMD"):
        client.sandboxes.create("tiny", entrypoint=True)
    with client.sandboxes.create("built") as plain, pytest.raises(Conflict, match="no service"):
        plain.service.start()


def test_an_image_brings_its_service_and_a_dockerfile_inherits_it(client, build, layout, tmp_path):
    def output(template):
        with client.sandboxes.create(template, entrypoint=True) as sandbox:
            return sandbox.command(sandbox.service.info().command_id).wait().stdout

    config = "--config.entrypoint", "echo", "--config.cmd", "from the image"
    layout.copy(layout.new("v1", busybox(), config=config), f"oci-archive:{tmp_path / 'a.tar'}")
    client.templates.import_(name := "localhost:5000/team/echo", tmp_path / "a.tar")
    assert output(f"{name}:latest") == "from the image\n"
    build(f'FROM {name}\nCMD ["other"]')
    assert output("built") == "other\n"
    build(f'FROM {name}\nENTRYPOINT ["echo", "alone"]')
    assert output("built") == "alone\n"
    build(f"FROM {name}\nENV A=shell\nENTRYPOINT echo $A form")
    assert output("built") == "shell form\n"
    assert client.templates.tag(name, "v2").versions[0].tags == ["latest", "v2"]
    client.templates.delete(name)
    assert name not in [template.name for template in client.templates.list()]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Entrypoint(cmd="a string"),
        lambda: Entrypoint(stop_signal="SIGNOTHING"),
        lambda: Entrypoint(stop_signal="0"),
        lambda: HealthCheck(["curl", "localhost"]),
        lambda: HealthCheck(["CMD"]),
        lambda: HealthCheck(interval=-1),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(InvalidRequest):
        make()
