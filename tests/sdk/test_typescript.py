"""Runs the TypeScript SDK's own tests, and what needs a killed server, a mock or an installed package."""

import contextlib
import http.server
import inspect
import io
import json
import re
import subprocess
import tarfile
import threading

import pytest
from support.harness import FIRST_START_SECONDS, ROOT, environment, eventually, needed

import sandlot

PACKAGE = ROOT / "sdk/typescript"
QUICK = {"commands", "files"}
extended = pytest.mark.extended


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def script(text):
    return ["node", "--input-type=module", "--eval", f'import * as sandlot from "sandlot";\n{text}']


@pytest.fixture(scope="module")
def package():
    needed("npm")
    run(ROOT / "scripts/build_typescript")
    return PACKAGE


@pytest.mark.timeout(FIRST_START_SECONDS)
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in QUICK else extended)
        for name in sorted(path.name.split(".")[0] for path in PACKAGE.glob("test/*.test.ts"))
    ],
)
def test_its_own_tests_pass(package, server, name):
    report = run(
        "node", "--test-reporter=tap", f"build/test/{name}.test.js", cwd=package, env=server.env
    )
    assert re.search(r"^# pass [1-9]", report, re.M), report


def test_it_has_every_call_of_the_python_sdk(package, server):
    def calls(handle):
        found = inspect.getmembers(type(handle), inspect.isfunction)
        names = {name.rstrip("_") for name, _ in found if name[0] != "_"}
        return {re.sub("_(.)", lambda match: match[1].upper(), name) for name in names}

    with server.client.sandboxes.create() as sandbox:
        handles = {"client": server.client, "sb": sandbox, "command": sandbox.start("true")}
        for owner in "client", "sb":
            members = inspect.getmembers(handles[owner], lambda value: hasattr(value, "_transport"))
            handles |= {f"{owner}.{name}": value for name, value in members if name[0] != "_"}
        wanted = {f"{path}.{name}" for path, handle in handles.items() for name in calls(handle)}
        wanted = {
            re.sub(r"^sb\.(create|get|list)$", r"sandlot.Sandbox.\1", path) for path in wanted
        }
        wanted.remove("client.close")  # `fetch` has no connections to close
        wanted |= {
            f"sandlot.{kind}"
            for kind in sandlot.__all__
            if hasattr(getattr(sandlot, kind), "retryable")
        }
        assert {"sb.files.readText", "client.jobs.map", "sandlot.Conflict"} < wanted
        program = f"""
            const client = new sandlot.Client(), sb = await sandlot.Sandbox.get("{sandbox.id}");
            const [command] = await sb.commands();
            console.log(JSON.stringify({json.dumps(sorted(wanted))}.filter((path) => !eval(path))));"""
        assert json.loads(run(*script(program), cwd=package, env=server.env)) == []


@extended
def test_output_and_events_resume_after_the_server_is_killed(package, new_server):
    server = new_server().start()
    program = """
        const sb = await sandlot.Sandbox.create();
        const types = (async () => {
          const seen = [];
          for await (const { type } of sb.followEvents({ types: "command.*" }))
            if (seen.push(type) === 2) return seen;
        })();
        let text = "";
        const result = await sb.run("for n in $(seq 0 199); do seq ${n}000 ${n}999; sleep 0.01; done", {
          onStdout(piece) {
            if (text.length < 1e5 && (text + piece).length >= 1e5) console.log("under way");
            text += piece;
          },
        });
        console.log(JSON.stringify([text, result.stdout, await types]));
        await sb.kill();"""
    options = {"cwd": package, "env": server.env, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(script(program), **options) as node:
        assert node.stdout.readline() == "under way\n"
        server.crash()
        assert server.query("SELECT status FROM commands") == [("running",)]
        server.env["SANDLOT_PORT"] = "0"  # it must find the new port too
        server.start()
        streamed, stored, types = json.loads(node.stdout.read())
    assert streamed == stored == "".join(f"{n}\n" for n in range(200_000))
    assert types == ["command.started", "command.ended"]


@extended
def test_a_call_waits_out_a_restart_of_postgresql(package, postgres, new_server):
    server = new_server(log_requests=True).store_in(postgres).start()
    program = """
        const making = sandlot.Sandbox.create();
        const once = await new sandlot.Client().keys.create("once").catch((error) => error.code);
        console.log(once);
        console.log((await making).id);"""
    options = {"cwd": package, "env": server.env, "stdout": subprocess.PIPE, "text": True}
    postgres.stop()
    with subprocess.Popen(script(program), **options) as node:
        try:
            assert node.stdout.readline() == "unavailable\n"
            eventually(lambda: server.home.log.read_text().count("POST /v1/sandboxes 503") > 1)
        finally:
            postgres.start()
        made = node.stdout.read().strip()
    assert server.query("SELECT id FROM sandboxes") == [(made,)]
    server.cli("server", "stop")


@extended
def test_without_a_server_it_says_how_to_start_one_and_sends_no_key(package, new_server, tmp_path):
    program = script("await sandlot.Sandbox.create().catch((error) => console.log(String(error)))")
    advice = "HostNotReady: no Sandlot server is running here (hint: start one with `sandlot serve`"
    assert run(*program, cwd=package, env=environment(tmp_path)).startswith(advice)
    server = new_server().start()
    server.crash()  # which leaves its address behind
    assert run(*program, cwd=package, env=server.env).startswith(advice)


@contextlib.contextmanager
def serving(archive):
    """A server that has one sandbox, whose every folder is this archive."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                archive if "/archive" in self.path else b'{"id": "sb", "type": "directory"}'
            )

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{mock.server_port}"
        finally:
            mock.shutdown()


FILE, LINK, SYMLINK = tarfile.REGTYPE, tarfile.LNKTYPE, tarfile.SYMTYPE


@extended
@pytest.mark.parametrize(
    ("members", "cut", "error"),
    [
        ([("../precious", FILE, "")], None, "points outside"),
        ([("{outside}/precious", FILE, "")], None, "points outside"),
        ([("up", SYMLINK, ".."), ("up/precious", FILE, "")], None, "is a link or a file"),
        ([("hard", LINK, "../precious"), ("hard", FILE, "")], None, "points outside"),
        ([("up", SYMLINK, "../precious"), ("hard", LINK, "up")], None, "not a file"),
        ([("whole", FILE, "")], 514, "cut off"),
        ([("up", SYMLINK, "..")], 512, "cut off"),
    ],
)
def test_a_bad_archive_writes_nothing_outside_the_target(package, tmp_path, members, cut, error):
    (tmp_path / "precious").write_text("mine")
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, kind, target in members:
            info = tarfile.TarInfo(name.format(outside=tmp_path))
            info.type, info.linkname, info.size = kind, target, 3 * (kind == FILE)
            archive.addfile(info, io.BytesIO(b"bad"))
    program = f"""
        const sb = await sandlot.Sandbox.get("sb");
        await sb.files.download(".", "{tmp_path}/target").catch((error) => console.log(error.message));"""
    with serving(buffer.getvalue()[:cut]) as url:
        assert error in run(*script(program), cwd=package, env=environment(tmp_path, url=url))
    assert {path.name for path in tmp_path.iterdir()} == {"precious", "target"}
    assert (tmp_path / "precious").read_text() == "mine"
    assert all(path.is_symlink() for path in (tmp_path / "target").iterdir())


@extended
def test_the_vercel_ai_example_runs(package, server):
    said = run("node", "build/examples/vercel-ai.js", cwd=package, env=server.env)
    assert said == "The sum is 5050.\n"


@extended
def test_packed_and_installed_it_runs_the_manuals_examples_and_bundles(package, server, tmp_path):
    assert "://" not in (package / "package-lock.json").read_text()
    run("npm", "pack", "--ignore-scripts", "--pack-destination", tmp_path, cwd=package)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    run("npm", "install", "--offline", *tmp_path.glob("sandlot-*.tgz"), cwd=tmp_path)
    assert [path.name for path in tmp_path.glob("node_modules/[!.]*")] == ["sandlot"]

    pages = ROOT / "README.md", ROOT / "docs/typescript.md", package / "README.md"
    examples = re.findall(r"```ts\n(.*?)```", "".join(page.read_text() for page in pages), re.S)
    for number, text in enumerate(examples):
        (tmp_path / f"example{number}.ts").write_text(text)
    (tmp_path / "wrong.ts").write_text(
        'import { Sandbox } from "sandlot";\n'
        "// @ts-expect-error\nawait Sandbox.create({ resources: { memory_mib: 1 } });\n"
        "// @ts-expect-error\nconst code: string = (await (await Sandbox.create()).run([])).exitCode;\n"
    )
    tools = package / "node_modules"
    flags = "--strict", "--module", "nodenext", "--target", "es2022", "--lib", "es2022"
    types = "--typeRoots", tools / "@types", "--types", "node"
    run(tools / ".bin/tsc", *flags, *types, *tmp_path.glob("*.ts"), cwd=tmp_path)
    said = [
        run("node", f"example{n}.js", cwd=tmp_path, env=server.env) for n in range(len(examples))
    ]
    assert said == ["hi\n", "1\n2\n3\n0\n", "a,b\n1,2\n", "Linux\n\n"]

    # For a browser, esbuild fails at any module of Node's.
    bundle = "example0.js", "--bundle", "--platform=browser", "--format=esm", "--outfile=worker.js"
    run(tools / ".bin/esbuild", *bundle, cwd=tmp_path)
    env = environment(tmp_path, url=server.url, api_key=server.key)
    assert run("node", "worker.js", cwd=tmp_path, env=env) == "hi\n"
