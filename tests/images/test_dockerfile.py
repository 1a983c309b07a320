import contextlib
import gzip
import hashlib
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.harness import eventually
from support.registries import Front, busybox, file, tar_of

from sandlot import BuildFailed, Network


def test_stages_arguments_and_the_defaults_of_a_sandbox(build, look):
    dockerfile = """
ARG BASE=none VERSION=1
FROM $BASE AS unused
RUN false
FROM ${BASE} AS Maker
ARG VERSION TARGETOS
WORKDIR /out
RUN echo $VERSION-$TARGETOS > made && ln made twin && chown 7:8 made && ln -s made link
FROM tiny AS middle
ENV A=1 B="two words" C=${MISSING:-default}
ENV OLD form $A
FROM middle
COPY --from=maker /out /kept/
COPY --from=1 --chown=app:staff --chmod=750 /out/made /changed
COPY --from=tiny /etc/group /group
USER app
WORKDIR /home/app
WORKDIR project
SHELL ["/bin/sh", "-ec"]
RUN ["touch", "$A"]
RUN echo "$B/$VERSION" > by-user
CMD ["never"]
"""
    build(dockerfile, args={"BASE": "tiny", "VERSION": "2", "SPARE": ""})
    assert look(
        "pwd; ls; cat by-user /kept/link /group; echo $C/$OLD/$VERSION; stat -c '%u:%g %a' . /kept/made /changed"
    ) == [
        *(
            "/home/app/project",
            "$A",
            "by-user",
            "two words/",
            "2-linux",
            "staff:x:50:",
            "default/form 1/",
        ),
        *("1234:99 755", "7:8 644", "1234:50 750"),
    ]
    assert "SPARE was given" in "".join(build.log)
    build(dockerfile, args={"BASE": "tiny"}, target="maker")
    assert look("cat made") == ["1-linux"]


@pytest.mark.extended
def test_a_step_can_delete_replace_and_leave_things_running(build, look):
    build("""FROM tiny
RUN mkdir -p /a/b /c && touch /a/b/old /c/old /gone && echo kept > /etc/hosts
RUN rm -r /a /gone && mkdir /a && touch /a/new && rm -r /c && echo file > /c && chmod 4711 /c; sleep 600 &
RUN truncate -s 300M /sparse && echo end >> /sparse
""")
    assert look(
        "find /a; ls /gone 2>&1 | wc -l; stat -c %a /c; tail -c 4 /sparse; grep -c kept /etc/hosts; :"
    ) == [*("/a", "/a/new", "1", "4711", "end", "0")]


def test_a_platform_may_be_spelled_as_uname_does(build, look):
    build(f"FROM --platform=linux/{os.uname().machine} tiny\nENV BUILT=yes")
    assert look("echo $BUILT") == ["yes"]


def test_heredocs(build, look):
    build("""FROM tiny
ARG WHO=world
RUN <<END
# a comment, and a blank line

echo one > /a
echo $WHO >> /a
END
RUN <<-'A' cat > /b && <<B cat >> /b
\t$WHO
\tA
$WHO
B
RUN <<END
#!/bin/awk -f
BEGIN { print "awk" > "/c" }
END
COPY --chmod=+x <<END /d
echo "$WHO" \\$0
END
RUN echo $((1<<2)) "<<no" > /e
""")
    assert look("cat /a /b /c /e; /d; ls -a / | grep -c heredoc; :") == [
        "one",
        "world",
        "$WHO",
        "world",
        "awk",
        "4 <<no",
        "world /d",
        "0",
    ]


def test_copy_add_and_dockerignore(build, look, context):
    files = {
        ".dockerignore": "\ufeff# a comment\r\n**/*.log\r\nsecret/\r\n!secret/public\r\nDockerfile\r\n",
        **dict.fromkeys(
            (
                "a.txt",
                "b.txt",
                "src/deep/x.log",
                "src/with space",
                "secret/key",
                "secret/public",
                "root/sbin/tool",
            ),
            "",
        ),
        "packed.tar.gz": gzip.compress(tar_of(file("in/side", uid=5))),
    }
    (context / "leak").symlink_to("/etc/passwd")
    build(
        """FROM tiny
COPY . /all
COPY *.txt none* /texts/
COPY ["src/with space", "/renamed"]
COPY a.txt /texts
COPY root/ /
ADD packed.tar.gz /unpacked
COPY packed.tar.gz /unpacked/
""",
        files,
    )
    assert look(
        "cd /all; find . ! -type d | sort;"
        "find /texts /renamed /unpacked /bin/tool -type f | sort; stat -c %u /unpacked/in/side"
    ) == [
        *(
            "./.dockerignore",
            "./a.txt",
            "./b.txt",
            "./leak",
            "./packed.tar.gz",
            "./root/sbin/tool",
            "./secret/public",
            "./src/with space",
        ),
        *(
            "/bin/tool",
            "/renamed",
            "/texts/a.txt",
            "/texts/b.txt",
            "/unpacked/in/side",
            "/unpacked/packed.tar.gz",
            "5",
        ),
    ]
    for source in "leak", "../layout", "secret/key":
        with pytest.raises(BuildFailed, match=r"line 2.*not in the build's folder"):
            build(f"FROM tiny\nCOPY {source} /x")


@pytest.mark.extended
def test_steps_are_cached_by_content(build, look, context):
    dockerfile = (
        "FROM tiny\nRUN hostname > /first\nCOPY input /\nRUN hostname | cat input - > /second"
    )
    one = build(dockerfile, {"input": "a"})
    first, second = look("cat /first /second")
    os.utime(context / "input", (5, 5))
    assert build(dockerfile, {"unrelated": "x"}).version == one.version
    assert "".join(build.log).count("cached") == 3
    assert build(dockerfile, {"input": "b"}).version != one.version
    assert (look("cat /first") == [first], look("cat /second") == [second]) == (True, False)
    build(dockerfile, cache=False)
    assert look("cat /first") != [first]


@pytest.mark.extended
def test_mounts(client, build, look):
    stand_in = client.secrets.set("TOKEN", "dummy-value", ["api.test"]).placeholder
    dockerfile = f"""FROM tiny
ARG ROUND
RUN mkdir /cache && touch /cache/hidden
RUN --mount=type=cache,id={os.urandom(4).hex()},target=/cache \\
    echo $ROUND >> /cache/rounds; ln /cache/rounds /rounds; ls /cache > /seen
RUN --mount=type=secret,id=TOKEN --mount=type=secret,id=TOKEN,env=SAME --mount=type=secret,id=ABSENT \\
    --mount=source=input,target=/bound --mount=type=tmpfs,target=/etc/scratch \\
    (cat /run/secrets/*; echo; echo $SAME; cat /bound) > /used; touch /etc/scratch/x; echo changed > /bound
"""
    for round in "12":
        build(dockerfile, {"input": "bound\n"}, args={"ROUND": round}, secrets=["TOKEN"])
    assert look(
        "cat /rounds /seen /used; ls /cache; ls -d /bound /run/secrets/* /etc/scratch; :"
    ) == [*("1", "2", "rounds", stand_in, stand_in, "bound", "hidden")]
    with pytest.raises(BuildFailed, match="not given the secret TOKEN"):
        build("FROM tiny\nRUN --mount=type=secret,id=TOKEN,required true")


def test_files_as_people_save_them_build_the_same(build):
    plain = build("FROM tiny\nRUN echo a     b > /x\nCOPY <<END /y\nz\nEND\n").version
    saved = "\ufeff# größer\r\n\r\nfrom tiny\r\n  run\techo a \\  \r\n  # a comment"
    saved += "\r\n\r\n    b > /x\r\ncopy <<END /y\r\nz\r\nEND"
    for encoded in (
        saved.encode(),
        saved[1:].encode("utf-16"),
        ("# escape=`\n" + saved[1:].replace("\\", "`")).encode(),
    ):
        assert build(encoded).version == plain


def test_a_failure_names_the_line_and_the_cause(build):
    for line, cause in [
        ("RUN echo oh no; exit 3", "exited with 3"),
        ("RUN wget -q http://one.test", "remedy: --allow one.test"),
        ("RUN --mount=type=ssh true", "type=ssh is not supported"),
        ("RUN --security=insecure true", "--security is not supported"),
        ("RUN --network=host true", "network=host is not supported"),
        ("ONBUILD RUN true", "ONBUILD is not supported"),
        ("ADD https://one.test/repo.git /x", "git repository is not supported"),
        ("FROM --platform=linux/s390x tiny", "invalid platform linux/s390x"),
        ("COPPY a b", "'COPPY' is not an instruction"),
        ("COPY --chown=nobody Dockerfile /", "no 'nobody'"),
        ("ENV A='open", "closing ' is missing"),
        ("RUN <<END", "never ends"),
    ]:
        with pytest.raises(BuildFailed, match=f"line 4: .*{cause}"):
            build(f"FROM tiny\n\n# a comment\n{line}\n")
        assert ("\noh no\n" in "".join(build.log)) == ("oh no" in line)


def test_from_an_image_and_from_scratch(client, registry, layout, build, look):
    registry.push(layout, layout.new("x", busybox(), config=["--config.env=A=b"]), "parent:1")
    with Front(registry) as front:
        build(
            f"FROM {front.host}/parent:1 AS image\nRUN echo $A > /a\nFROM scratch\nCOPY --from=image / /"
        )
    assert look("cat /a; echo $A.") == ["b", "."]


@pytest.mark.extended
def test_on_base_with_its_presets_and_sudo(build, look):
    build("FROM base\nRUN pip install toolz && sudo touch /by-root")
    assert look("python3 -c 'import toolz'; sudo stat -c %U /by-root . ~/.local/lib") == [
        "root",
        "user",
        "user",
    ]


@pytest.mark.extended
def test_logs_stream_and_a_build_can_be_cancelled_or_cut_by_a_crash(new_server, context):
    server = new_server().start()
    (context / "Dockerfile").write_text("FROM base\nRUN echo begun; sleep 600")

    def cancel():
        server.http.post(f"/v1/builds/{server.client.templates.builds()[0].id}/cancel")

    for interrupt, cause in (
        (cancel, "cancelled"),
        (lambda: (server.crash(), server.start()), "server stopped"),
    ):
        with pytest.raises(BuildFailed, match=cause):
            server.client.templates.build(
                "slow", context, on_log=lambda text, act=interrupt: "begun\n" in text and act()
            )
    assert [build.state for build in server.client.templates.builds("slow")] == ["failed"] * 2
    eventually(lambda: not server.client.sandboxes.list("running"))


@pytest.mark.extended
def test_add_of_a_url_is_under_the_policy(new_server, context):
    (context / "served").write_text("content")
    with (
        ThreadingHTTPServer(
            ("127.0.0.1", 0), lambda *a: SimpleHTTPRequestHandler(*a, directory=context)
        ) as site,
        contextlib.ExitStack() as stack,
    ):
        threading.Thread(target=site.serve_forever, daemon=True).start()
        stack.callback(site.shutdown)
        server = new_server(egress_private=f"127.0.0.1:{site.server_port}").start()
        url, allowed = (
            f"http://host.sandlot.internal:{site.server_port}/served",
            Network(["host.sandlot.internal"]),
        )

        def build(checksum, **options):
            (context / "Dockerfile").write_text(
                f"FROM scratch\nADD --checksum=sha256:{checksum} {url} /here/"
            )
            server.client.templates.build("added", context, **options)

        right = hashlib.sha256(b"content").hexdigest()
        with pytest.raises(BuildFailed, match=r"remedy: --allow host.sandlot.internal"):
            build(right)
        with pytest.raises(BuildFailed, match="has the checksum"):
            build("0" * 64, network=allowed)
        build(right, network=allowed)
    with server.client.sandboxes.create("added") as sandbox:
        assert sandbox.files.read_text("/here/served") == "content"
