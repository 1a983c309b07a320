from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import eventually
from support.registries import busybox, tar_of

from sandlot import InvalidRequest
from sandlot.tools.search import symbols
from sandlot.tools.search.documents import Document
from sandlot.tools.search.indexer import Indexer
from sandlot.tools.search.location import Location
from sandlot.tools.search.words import count_terms

CLIENT = '''\
MAX_RETRIES = 3


class Client:
    def send(self, request):
        return self.socket.write(request)

    # Waits longer each time.
    def send_with_retry(self, request):
        """Calls send until it works."""
        for attempt in range(MAX_RETRIES):
            self.send(request)
'''
FILES = {
    "net/client.py": CLIENT,
    "net/headers.go": "package net\n\nfunc parseHTTPHeaders(raw string) {\n\tsend(raw)\n}\n",
    "tests/test_client.py": "def test_retry():\n    Client().send_with_retry(1)\n",
    "billing/invoice.kt": "fun total() = 1\n",
    "README.md": "Call send to post a letter.\n",
}


@pytest.fixture
def project(sandbox):
    for path, text in FILES.items():
        sandbox.files.write(path, text)
    return sandbox


def names(hits):
    return [hit.name for hit in hits]


def test_a_question_finds_the_function(project):
    hits = project.search("where are retries handled")
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    best = hits[0]
    assert (best.path, best.line, best.end_line) == ("net/client.py", 8, 12)
    assert (best.name, best.kind) == ("Client.send_with_retry", "method")
    assert best.snippet.splitlines() == CLIENT.splitlines()[7:12]
    assert names(project.search("parsing an http header", limit=1)) == ["parseHTTPHeaders"]
    assert names(project.search("test of retry", limit=1)) == ["test_retry"]
    assert [hit.path for hit in project.search("invoices")] == ["billing/invoice.kt"]
    assert names(project.search("retry", "tests")) == ["test_retry"]
    assert project.search("Client")[0].snippet.splitlines() == CLIENT.splitlines()[3:]
    assert project.search("zebra") == project.search("the ?!") == []
    assert project.search("where are retries handled") == hits and not hits.truncated


def test_outline_definitions_and_uses(project):
    assert [
        (hit.kind, hit.name, hit.line, hit.end_line) for hit in project.outline("net/client.py")
    ] == [
        ("variable", "MAX_RETRIES", 1, 1),
        ("class", "Client", 4, 12),
        ("method", "Client.send", 5, 6),
        ("method", "Client.send_with_retry", 9, 12),
    ]
    (hit,) = project.definitions("send")
    assert (hit.path, hit.snippet) == ("net/client.py", "    def send(self, request):")
    assert project.definitions("Client.send") == [hit] and not project.definitions("ient.send")
    assert [(hit.path, hit.line, hit.name) for hit in project.uses("send")] == [
        ("net/client.py", 12, "Client.send_with_retry"),
        ("net/headers.go", 4, "parseHTTPHeaders"),
        ("README.md", 1, None),
    ]
    assert project.uses("send", limit=2).truncated
    project.files.write("net/__init__.py", "")
    assert project.outline("net/__init__.py") == []
    with pytest.raises(InvalidRequest, match="no source"):
        project.outline("README.md")
    with pytest.raises(InvalidRequest, match="no symbol's name"):
        project.definitions("def send")


@pytest.mark.extended
def test_what_is_ignored_binary_huge_or_installed_is_left_out(sandbox):
    sandbox.run(
        "mkdir out node_modules env; echo out > .gitignore; touch env/pyvenv.cfg; mkfifo pipe;"
        "echo zebra | tee out/a node_modules/b env/c $'caf\\xe9'; printf 'zebra\\0\\1' > binary;"
        "yes zebra | head -c 1100000 > huge",
        check=True,
    )
    assert [hit.path for hit in sandbox.search("zebra")] == ["caf\\xe9"]
    assert [hit.path for hit in sandbox.search("zebra", "env")] == ["env/c"]
    sandbox.files.write(".gitignore", "caf*")
    assert [hit.path for hit in sandbox.search("zebra")] == ["out/a"]


@pytest.mark.extended
def test_the_index_follows_commands(sandbox):
    def after(command):
        sandbox.run(command, check=True)
        return {(hit.path, hit.snippet) for hit in sandbox.search("lion wolf")}

    assert after("mkdir d; echo lion > d/a") == {("d/a", "lion")}
    assert after("cp -p d/a /tmp; echo wolf > d/a; touch -r /tmp/a d/a") == {("d/a", "wolf")}
    assert after("mv d e") == {("e/a", "wolf")}
    assert after("chmod 0 e/a") == set()
    assert after("chmod 600 e/a; echo lion > b") == {("e/a", "wolf"), ("b", "lion")}
    assert after("rm -r e; : > b") == set()


@pytest.mark.extended
def test_the_index_follows_pause_fork_and_rollback_and_its_own_loss(forgetful_server):
    def defined(sandbox):
        return names(sandbox.search("animal"))

    with forgetful_server.client.sandboxes.create() as sandbox:
        sandbox.files.write("a.py", "def animal_one(): ...")
        snapshot = sandbox.snapshot()
        sandbox.files.write("a.py", "def animal_two(): ...")
        assert defined(sandbox) == ["animal_two"]
        with sandbox.fork(1)[0] as child:
            child.files.write("a.py", "def animal_six(): ...")
            assert (defined(child), defined(sandbox)) == (["animal_six"], ["animal_two"])
        sandbox.rollback(snapshot)
        assert defined(sandbox) == ["animal_one"]
        sandbox.files.write("a.py", "def animal_ten(): ...")
        sandbox.pause(memory=False)
        sandbox.resume()
        with ThreadPoolExecutor() as threads:
            assert list(threads.map(defined, [sandbox] * 4)) == [["animal_ten"]] * 4
        forgetful_server.crash()
        forgetful_server.start()
        assert defined(sandbox) == ["animal_ten"]


@pytest.mark.extended
def test_an_index_keeps_no_sandbox_awake(client):
    with client.sandboxes.create(idle_timeout=2) as sandbox:
        sandbox.files.write("a", "zebra")
        assert sandbox.search("zebra")
        assert eventually(lambda: sandbox.info().end_reason) == "idle"


@pytest.mark.extended
def test_it_needs_nothing_of_the_template(client, tmp_path):
    (tmp_path / "root.tar").write_bytes(tar_of(*busybox()))
    client.templates.import_("bare", tmp_path / "root.tar")
    with client.sandboxes.create("bare") as sandbox:
        sandbox.files.write("/app/client.py", CLIENT)
        assert sandbox.search("retry", "/")[0].path == "app/client.py"
        assert [hit.line for hit in sandbox.grep("MAX_RETRIES")] == [1, 11]


SOURCES = {
    "a.ts": (
        "export const f = () => {\n const local = 1 }\ninterface I { m(): void }\n"
        "class K { h = () => 1 }\ntest('x', () => { const local = 1 })",
        "function f, interface I, method I.m, class K, method K.h",
    ),
    "a.tsx": ("function App() { return <p>hi</p> }", "function App"),
    "a.js": ("exports.w = function () {}\nconst N = 1", "function w, variable N"),
    "a.go": ("package p\ntype T struct{}\nfunc (t *T) M() {}\n", "type T, method T.M"),
    "a.rs": ("struct S<T>(T);\nimpl<T> Tr for S<T> { fn m() {} }", "type S, impl S, method S.m"),
    "a.c": (
        "#define A 1\nstatic char *f(void) {}\nstruct s { int a; };\nstruct s *g(void);",
        "macro A, function f, type s",
    ),
    "a.cpp": ("class K { ~K() {} };\nint& K::z() {}", "class K, method K.~K, method K.z"),
    "A.java": (
        "class A { int n = 1; void m() { int z = 1; } }",
        "class A, variable A.n, method A.m",
    ),
    "a.cs": ("namespace N { class A { void M() {} } }", "module N, class N.A, method N.A.M"),
    "a.rb": ("class A < B\n  def ok?; end\nend", "class A, method A.ok?"),
    "a.php": ("<?php class A { function m() {} }", "class A, method A.m"),
    "a.sh": ("f() { :; }", "function f"),
    "broken.py": ("def f():\n    pass\n\n\ndef g(:\n    pass\n", "function f, function g"),
    "deep.js": ("[\n" * 5000 + "]\n" * 5000 + ";function f() {}", "function f"),
}


@pytest.mark.parametrize("path", SOURCES)
def test_definitions_are_found_in_each_language(path):
    source, expected = SOURCES[path]
    found = Document(path, source.encode()).symbols
    assert ", ".join(f"{symbol.kind} {symbol.full_name}" for symbol in found) == expected


def test_chunks_are_short_and_hold_each_line_with_a_word_once():
    source = CLIENT + "def long():\n" + "    step()\n" * 200 + "run()\n" * 100
    chunks = Document("a.py", source.encode()).chunks
    covered = [line for start, stop, _ in chunks for line in range(start, stop)]
    assert covered == [n for n, line in enumerate(source.splitlines()) if line]
    assert max(stop - start for start, stop, _ in chunks) <= 60


def test_a_file_that_parses_too_slowly_is_plain_text(monkeypatch):
    monkeypatch.setattr(symbols, "_PARSE_SECONDS", 0)
    document = Document("a.py", CLIENT.encode())
    assert (document.language, document.symbols, len(document.chunks)) == (None, [], 1)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        *(("parseHTTPHeaders", "header"), ("MAX_RETRIES", "maxRetries"), ("userIDs", "ids")),
        *(("Größe", "größe"), ("Соединение", "соединение"), ("数据库连接失败", "连接")),
    ],
)
def test_spellings_share_their_terms(text, query):
    assert set() < count_terms(query.encode()).keys() <= count_terms(text.encode()).keys()


def test_a_definition_comes_first_among_many_files_that_use_it(sandbox):
    uses = "for n in $(seq 300); do yes 'client.send_later(1)' | head -n 20 > use$n.py; done"
    sandbox.run(f"{uses}; echo 'def send_later(n): ...' > z.py", check=True)
    assert sandbox.search("send_later", limit=1)[0].path == "z.py"


@pytest.mark.extended
def test_the_index_stays_within_its_budget_and_follows_changes_when_full():
    catalogue = Indexer(budget := 1 << 20)

    def found(query):
        rows = (f"{hash(text)}\0{len(text)}\0{path}\0" for path, text in files.items())
        catalogue.compare(Location("/w", "/w"), "".join(rows).encode())
        while wanted := catalogue.wanted().decode().split("\0")[:-1]:
            catalogue.take("".join(files[path[3:]] + "\0" for path in wanted).encode())
        assert catalogue.scope.index.cost < 1.2 * budget
        return [hit.entry.path for hit in catalogue.scope.rank(query, 10)]

    files = {f"{n}.txt": " ".join(f"w{n}x{i}" for i in range(100)) for n in range(200)}
    files["a.py"] = "zebra = 1\n" * 200
    assert found("zebra")[0] == "a.py" and catalogue.truncated
    for n in range(100):
        files["a.py"] = f"lion{n} = 1\n" * 200
        assert found(f"lion{n}")[0] == "a.py" and not found("zebra")
    files = {name: files[name] for name in ("a.py", "150.txt", "199.txt")}
    assert found("w150x1")[0] == "150.txt" and not catalogue.truncated
