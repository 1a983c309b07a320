import pytest

from sandlot import Network
from sandlot.images import mirrors

URL = "https://staff:dummy-word@mirror.test:8443/path/"
CLEAN = "https://mirror.test:8443/path/"
SETTINGS = {
    "@pypi": (".config/pip/pip.conf", f"[global]\n# a comment\nindex_url = {URL}\n"),
    "@npm": (".npmrc", f'; a comment\nregistry = "{URL}"\n//mirror.test/:_authToken=dummy-word\n'),
    "@cargo": (
        ".cargo/config.toml",
        f'[source.crates-io]\nreplace-with = "m"\n[registries.m]\nindex = "sparse+{URL}"\n',
    ),
    "@go": (".config/go/env", f"GOPROXY={URL},direct\nGOSUMDB=off\n"),
    "@maven": (
        ".m2/settings.xml",
        f'<settings xmlns="x"><mirrors><mirror>\n<mirrorOf>*</mirrorOf><url>{URL}</url></mirror></mirrors></settings>',
    ),
    "@gems": (".gemrc", f"---\n:sources:\n# - https://old.test\n- {URL}\n:verbose: true\n"),
}


def discover(home, name, content):
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    (home / name).write_bytes(content)
    return mirrors.discover({"HOME": str(home), "PATH": ""}, [], {})


@pytest.mark.parametrize("preset", SETTINGS)
@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_tools_mirror_is_taken_over_without_its_credentials(tmp_path, preset, encoding, line_end):
    name, text = SETTINGS[preset]
    found = discover(tmp_path, name, text.replace("\n", line_end).encode(encoding))
    assert "mirror.test:8443" in found.hosts[preset]
    assert CLEAN in repr((found.files, found.env))
    assert "dummy-word" not in repr(found) and "old.test" not in repr(found)


@pytest.mark.parametrize("preset", SETTINGS)
def test_a_file_that_is_broken_names_no_mirror(tmp_path, preset):
    found = discover(
        tmp_path, SETTINGS[preset][0], b"\xff[<\x00 registry=http://[\nGOPROXY=http://a:b"
    )
    assert found == mirrors.discover({"HOME": str(tmp_path / "none"), "PATH": ""}, [], {})


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("preset", "install", "use"),
    [
        ("@pypi", "pip install toolz", "python3 -c 'import toolz'"),
        ("@npm", "npm install is-even", "node -e 'require(\"is-even\")'"),
        ("@apt", "sudo apt-get update && sudo apt-get install -y tree", "tree --version"),
    ],
)
def test_installing_works_with_just_the_preset_and_says_so_without(sandbox, preset, install, use):
    refused = sandbox.run(install)
    assert refused.exit_code
    assert f"--allow {preset}" in refused.stderr
    sandbox.set_network(Network([preset]))
    sandbox.run(f"{install} && {use}", check=True)
    assert {c.rule for c in sandbox.connections() if c.allowed} == {preset}
