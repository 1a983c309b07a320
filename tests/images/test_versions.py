import contextlib
import sqlite3

import httpx2
import pytest
from support.harness import eventually
from support.registries import busybox, file, tar_of

from sandlot import InvalidRequest, NotFound, Resources, ServiceFailed

pytestmark = pytest.mark.extended

SERVICE = {
    "start": "head -c 8 /dev/urandom | md5sum > /tmp/index.html; exec httpd -f -p 8000 -h /tmp",
    "ready": "wget -qO- 127.0.0.1:8000",
}


def says(client, template, command="cat /which", **options):
    with client.sandboxes.create(template, **options) as sandbox:
        return sandbox.run(command, check=True).stdout


def test_versions_are_immutable_tags_move_and_a_sandbox_pins_one(client, import_root):
    one = import_root("app", *busybox(), file("which", b"one"), tags=["latest", "stable"])
    with client.sandboxes.create("app") as pinned:
        snapshot = pinned.snapshot()
        pinned.pause(memory=False)
        two = import_root("app", *busybox(), file("which", b"two"))
        assert [(v.version, v.tags) for v in client.templates.get("app").versions] == [
            (two.version, ["latest"]),
            (one.version, ["stable"]),
        ]
        assert [says(client, name) for name in ("app", "app:stable", f"app@{one.version}")] == [
            "two",
            "one",
            "one",
        ]
        client.templates.tag("app", "stable")
        assert says(client, "app:stable") == "two"
        client.templates.delete("app:stable")
        with pytest.raises(NotFound, match="its tags are: latest"):
            client.sandboxes.create("app:stable")
        client.templates.delete("app")
        assert (pinned.info().template_version, pinned.files.read_text("which")) == (
            one.version,
            "one",
        )
    assert says(client, None, snapshot=snapshot) == "one"


@pytest.mark.parametrize("pool_size", [0, 1])
def test_a_warm_template_has_its_server_running_already(server, client, import_root, pool_size):
    sizes = Resources(memory_mib=128)
    import_root("warm", *busybox(), **SERVICE, resources=sizes, pool_size=pool_size)
    eventually(lambda: (status := client.status()).pool_ready == status.pool_size)
    with client.sandboxes.create("warm", idle_timeout=3) as sandbox:
        page = sandbox.run(SERVICE["ready"]).stdout
        assert (sandbox.info().resources, sandbox.run("hostname").stdout) == (
            sizes,
            sandbox.id + "\n",
        )
        eventually(lambda: sandbox.info().end_reason == "idle")
    assert says(client, "warm", SERVICE["ready"]) == page
    # What the saved memory does not fit starts the server anew.
    assert says(client, "warm", SERVICE["ready"], resources=Resources()) not in ("", page)
    with client.sandboxes.create("warm") as sandbox:
        sandbox.pause(memory=False)
        assert sandbox.run(SERVICE["ready"]).stdout not in ("", page)


def test_a_start_command_that_fails_or_never_gets_ready_makes_no_template(client, import_root):
    with pytest.raises(ServiceFailed, match=r"(?s)exited with 3.*no config"):
        import_root("warm", *busybox(), start="echo no config; exit 3", ready="false")
    with pytest.raises(ServiceFailed, match="did not pass within 1 s"):
        import_root("warm", *busybox(), start="sleep 60", ready="false", ready_timeout=1)
    with pytest.raises(NotFound):
        client.templates.get("warm")


def test_templates_and_their_pools_outlast_a_restart(new_server, tmp_path):
    server = new_server().start()
    (tmp_path / "root.tar").write_bytes(tar_of(*busybox()))
    made = server.cli(
        "template",
        "import",
        "warm",
        tmp_path / "root.tar",
        "--start",
        SERVICE["start"],
        "--ready",
        SERVICE["ready"],
    )
    assert made.stdout.strip().partition("@")[2] in server.cli("template", "ls").stdout
    page = says(server.client, "warm", SERVICE["ready"])
    server.cli("template", "pool", "warm", 2)
    server.crash()
    eventually(lambda: not server.slots())
    client = server.start().client
    eventually(lambda: client.status().pool_ready == 2)
    waiting = set(server.sentries())
    with client.sandboxes.create("warm") as sandbox:
        assert sandbox.run(SERVICE["ready"]).stdout == page
    eventually(lambda: len(waiting - set(server.sentries())) == 1)  # once its changes are read
    assert "Starting" in server.cli("template", "logs", "warm").stdout
    assert [server.cli("template", "rm", "warm").returncode for _ in range(2)] == [0, 1]


def test_the_built_in_ones_are_listed_without_a_key(server):
    items = httpx2.get(f"{server.url}/v1/public-templates", trust_env=False).json()["items"]
    assert [item["name"] for item in items] == [
        "base",
        "code",
        "browser",
        "polyglot",
        "ide",
        "desktop",
        "docker",
    ]
    assert "Jupyter" in items[1]["description"]


def test_a_built_in_one_is_listed_once_although_its_memory_is_on_record(
    server, client, import_root
):
    def rename(name):  # stands in for minutes of building `polyglot`, and its warming up
        sql = "UPDATE template_versions SET name = :name, details = json_set(details, '$.name', :name)"
        with contextlib.closing(sqlite3.connect(server.home.folder / "sandlot.db", 30)) as db, db:
            db.execute(f"{sql} WHERE version = :version", {"name": name, "version": version})

    version = import_root("stand-in", file("a")).version
    rename("polyglot")
    listed = [(template.name, template.versions) for template in client.templates.list()]
    rename("stand-in")
    assert listed == [
        (name, []) for name in ("base", "code", "browser", "polyglot", "ide", "desktop", "docker")
    ]


def test_a_version_that_is_deleted_and_made_again_restores_onto_its_new_files(
    server, client, import_root
):
    for _ in range(2):
        version = import_root("again", *busybox(), file("which", b"same")).version
        with client.sandboxes.create("again") as sandbox:
            snapshot = sandbox.snapshot()
        eventually(lambda: (status := client.status()).pool_ready == status.pool_size)
        assert says(client, None, snapshot=snapshot) == "same"
        snapshot.delete()
        client.templates.delete("again")
        folder = server.home.folder / "templates/versions" / version
        eventually(lambda folder=folder: not folder.exists())


@pytest.mark.parametrize("name", ["ide", "docker"])
def test_a_projects_own_template_wins_over_a_later_built_in_one(client, import_root, name):
    """Release 0.1.0 had no built-in templates of these names."""
    first = import_root(name, *busybox(), file("mine", b"first"), pool_size=1)
    import_root(name, *busybox(), file("mine", b"second"), tags=["v2"])
    [listed] = [template for template in client.templates.list() if template.name == name]
    assert (listed.built_in, len(listed.versions)) == (False, 2)
    for reference, content in (name, "first"), (f"{name}:v2", "second"):
        with client.sandboxes.create(reference) as sandbox:
            assert sandbox.files.read_text("/mine") == content
    assert "old" in client.templates.tag(f"{name}@{first.version}", "old").versions[1].tags
    with pytest.raises(NotFound, match="its tags"):
        client.sandboxes.create(f"{name}:other")
    client.templates.delete(name)
    assert (client.templates.get(name).built_in, client.templates.get(name).pool_size) == (True, 0)
    with pytest.raises(InvalidRequest, match="built-in"):
        client.templates.delete(name)
