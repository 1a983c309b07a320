"""The whole of Sandlot, installed outside the checkout from its git URL and from a release's wheel."""

import platform
import subprocess
import sys
import zipfile

import pytest
from support.harness import ROOT

pytestmark = pytest.mark.extended

UV = [sys.executable, "-m", "uv"]
ELF_MACHINES = {"x86_64": 62, "aarch64": 183}
HELLO = ["run", "--", "python3", "-c", 'print("hi")']


@pytest.fixture(autouse=True)
def compiled_libc(monkeypatch):
    """zig caches musl by the path of its sources, which is a new one in each isolated build."""
    monkeypatch.setenv("ZIG_LIB_DIR", str(ROOT / ".venv/compiler/ziglang/lib"))


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(package, venv):
    run(*UV, "venv", "--python", sys.executable, venv)
    pins = ROOT / "requirements/runtime.txt"
    run(*UV, "pip", "install", "--python", venv, "--constraint", pins, package)


@pytest.mark.timeout(900)
def test_an_install_from_the_git_url_is_for_this_machine_and_runs(new_server, tmp_path):
    install(f"git+{ROOT.as_uri()}", venv := tmp_path / "venv")
    (packages,), machine = venv.glob("lib/*/site-packages"), platform.machine()
    programs = {path.name for path in (packages / "sandlot/node/bin").iterdir()}
    assert programs == {f"{name}-{machine}" for name in ("init", "scan", "qemu-preload.so")}
    (wheel,) = packages.glob("sandlot-*.dist-info/WHEEL")
    assert f"Tag: py3-none-linux_{machine}\n" in wheel.read_text()
    assert run(venv / "bin/sandlot", *HELLO, env=new_server().env, cwd=tmp_path) == "hi\n"


@pytest.mark.timeout(900)
def test_a_releases_wheel_is_for_every_machine_and_runs(new_server, tmp_path):
    run(*UV, "build", ROOT, "--out-dir", tmp_path)
    (wheel,) = tmp_path.glob("sandlot-*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as files:
        for machine, number in ELF_MACHINES.items():
            assert files.read(f"sandlot/node/bin/init-{machine}")[18] == number
            assert files.read(f"sandlot/node/bin/scan-{machine}")[18] == number
        names = {name for name in files.namelist() if ".dist-info/" not in name}
    tracked = set(run("git", "ls-files", "sandlot", cwd=ROOT / "src").split())
    assert "sandlot/doors/console/static/vendor/xterm/LICENSE" in tracked
    assert tracked <= names
    assert all(name.startswith("sandlot/") for name in names)  # so no study, test or script

    install(wheel, venv := tmp_path / "venv")
    assert run(venv / "bin/sandlot", *HELLO, env=new_server().env, cwd=tmp_path) == "hi\n"


@pytest.mark.parametrize("study", ["edit_accuracy", "search_quality"])
def test_the_studies_run_from_the_checkout(study):
    assert "REPOSITORIES" in run(sys.executable, "-m", f"studies.{study}", "--help", cwd=ROOT)
