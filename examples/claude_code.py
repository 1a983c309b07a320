"""Claude Code inside a sandbox, with a key that it can use and cannot read.

sandlot secret set ANTHROPIC_API_KEY --host api.anthropic.com --header x-api-key
python examples/claude_code.py ./project "Make the tests pass" > changes.patch

Tried with Claude Code 2.1.358, against a scripted stand-in for Anthropic's API.
"""

import sys

from sandlot import Network, Resources, Sandbox

CLAUDE = "/home/user/.local/bin/claude"


def show(text: str) -> None:
    # What a sandbox prints must not be able to command the terminal.
    print("".join(c for c in text if c.isprintable() or c in "\n\t"), end="", file=sys.stderr)


def main(folder: str, task: str) -> None:
    with Sandbox.create(
        ttl=3600,
        resources=Resources(cpus=2, memory_mib=4096),
        network=Network(allow=["@npm"]),
        secrets=["ANTHROPIC_API_KEY"],  # the variable holds a placeholder
        env={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
    ) as sandbox:
        sandbox.run("npm install --global --prefix ~/.local @anthropic-ai/claude-code", check=True)
        sandbox.set_network(Network(allow=["api.anthropic.com:443"]))
        sandbox.files.upload(folder, ".")
        before = sandbox.snapshot()
        try:
            # The sandbox is the boundary, so Claude Code need not ask before each command.
            command = [CLAUDE, "--print", "--dangerously-skip-permissions"]
            sandbox.run(command, input=task, timeout=3000, on_stdout=show, on_stderr=show)
            sys.stdout.write(sandbox.changes(since=before).patch)
        finally:
            before.delete()


if __name__ == "__main__":
    main(*sys.argv[1:])
