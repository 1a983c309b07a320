"""Each takes minutes to build, so these run only with `scripts/test -m slow`."""

import pytest

from sandlot import Resources

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

PROGRAMS = {
    "a.py": ("print(6 * 7)", "python3 a.py"),
    "a.ts": ("const n: number = 6 * 7; console.log(n);", "tsc a.ts && node a.js"),
    "a.go": ('package main\nimport "fmt"\nfunc main() { fmt.Println(6 * 7) }', "go run a.go"),
    "a.rs": ('fn main() { println!("{}", 6 * 7); }', "rustc a.rs -o rust && ./rust"),
    "A.java": (
        "class A { public static void main(String[] a) { System.out.println(6 * 7); } }",
        "javac A.java && java A",
    ),
    "a.cc": ("#include <iostream>\nint main() { std::cout << 6 * 7; }", "g++ a.cc -o cc && ./cc"),
    "a.rb": ("puts 6 * 7", "ruby a.rb"),
    "a.R": ("cat(6 * 7)", "Rscript a.R"),
}


def test_polyglot_compiles_and_runs_each_language(client):
    with client.sandboxes.create("polyglot", resources=Resources(memory_mib=2048)) as sandbox:
        for name, (source, command) in PROGRAMS.items():
            sandbox.files.write(name, source)
            result = sandbox.run(command)
            assert result.stdout.strip() == "42", result


def test_code_has_its_kernels_and_libraries(client):
    with client.sandboxes.create("code") as sandbox:
        sandbox.files.write(
            "cell.py", "import matplotlib.pyplot, numpy, pandas, sklearn; print(6 * 7)"
        )
        assert sandbox.run("jupyter run cell.py", check=True).stdout.strip() == "42"
        assert "bash" in sandbox.run("jupyter kernelspec list").stdout


def test_browser_renders_a_page(client):
    with client.sandboxes.create("browser", resources=Resources(memory_mib=2048)) as sandbox:
        page = "data:text/html,<script>document.write(6*7)</script>"
        assert (
            "42"
            in sandbox.run(
                ["chromium", "--headless", "--no-sandbox", "--dump-dom", page], timeout=120
            ).stdout
        )
