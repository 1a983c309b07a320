import pytest
from support.in_process import cli

from sandlot import InvalidRequest

pytestmark = pytest.mark.extended

LOOK = "cat /mine; stat -c %u /mine; ls /unique /data/kept 2>/dev/null; echo $A $PWD"


@pytest.mark.parametrize("state", ["running", "paused", "stopped"])
def test_a_commit_has_the_files_and_leaves_the_sandbox_as_it_was(client, build, state):
    build('FROM tiny\nENV A=inherited\nCMD ["echo", "old"]')
    client.volumes.create("shared")
    with client.sandboxes.create("built", volumes={"/data": "shared"}) as sandbox:
        sandbox.run("echo new > /mine; chown app /mine; rm /unique; touch /data/kept", check=True)
        if state != "running":
            sandbox.pause(memory=state == "paused")
        before = sandbox.info().state
        made = sandbox.commit("team/app", state, changes=['ENTRYPOINT ["echo"]', "WORKDIR /new"])
        assert (made.name, made.versions[0].tags) == ("team/app", [state])
        assert sandbox.info().state == before
        assert sandbox.files.read_text("/mine") == "new\n"
    client.volumes.delete("shared")
    with client.sandboxes.create(f"team/app:{state}", entrypoint=True) as copy:
        assert copy.run(LOOK).stdout.splitlines() == ["new", "1234", "inherited /new"]
        assert copy.command(copy.service.info().command_id).wait().stdout == "echo old\n"
    client.templates.delete("team/app")


def test_a_bad_commit_is_refused_and_makes_nothing(client, sandbox):
    for name, changes, message in [
        ("base", [], "built-in"),
        ("Upper", [], "cannot name"),
        ("fine", ["RUN true"], "RUN cannot be a change"),
        ("fine", ["EXPOSE web"], "not a port"),
    ]:
        with pytest.raises(InvalidRequest, match=message):
            sandbox.commit(name, changes=changes)
    assert "fine" not in [template.name for template in client.templates.list()]


def test_the_command_line_commits_a_service_of_a_group(server, client, build):
    build('FROM tiny\nCMD ["sh", "-c", "touch /ran; sleep 600"]\nHEALTHCHECK CMD test -e /ran')
    flags = "--template", "built", "--entrypoint", "--peers", "app"
    sandbox_id = cli(server.env, "create", *flags).stdout.strip()
    assert "app" in cli(server.env, "network", sandbox_id, "--allow", "one.test").stdout
    made = cli(server.env, "template", "commit", "a/b", sandbox_id, "--change", "ENV A=1").stdout
    client.sandboxes.get(sandbox_id).kill()
    with client.sandboxes.create(made.strip()) as copy:
        assert copy.run("ls /ran; echo $A").stdout == "/ran\n1\n"
