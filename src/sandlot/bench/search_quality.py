"""`python -m sandlot.bench.search_quality REPOSITORY...`: how often a commit's subject finds a file it changed.

Both sides work in one sandbox, which holds the commit's parent.
"""

from __future__ import annotations

import itertools
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import click

from sandlot.bench.rig import own_server
from sandlot.bench.search_history import History, Question, by_matched_words, grep_words
from sandlot.client.sync.sandbox import Sandbox
from sandlot.tools.syntax import language_of

_FIRST = 5
_SIDES = "search", "ripgrep", "ripgrep, source only"
# The files that `search` sees too. Each word counts wherever it stands, also inside an identifier.
_RIPGREP = (
    "rg --count --null --ignore-case --fixed-strings --hidden --no-require-git --max-filesize=1M"
)


def _check_out(
    sandbox: Sandbox, history: History, old: Mapping[str, str], new: Mapping[str, str]
) -> None:
    sandbox.run("xargs -0r rm -f --", input="\0".join(old.keys() - new.keys()), check=True)
    with tempfile.TemporaryDirectory() as folder:
        for path, content in history.contents(dict(new.items() - old.items())):
            if (target := Path(folder, path).resolve()).is_relative_to(Path(folder).resolve()):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content)
        sandbox.files.upload(folder, ".")


def _matching_lines(sandbox: Sandbox, word: str) -> dict[str, int]:
    rows = sandbox.run([*_RIPGREP.split(), "-e", word, "."]).stdout.splitlines()
    return {path.removeprefix("./"): int(n) for path, n in (row.split("\0") for row in rows)}


def _successes(sandbox: Sandbox, question: Question) -> list[str]:
    """Search has five hits, which may share a file, and ripgrep five files."""
    ours = [hit.path for hit in sandbox.search(question.query, limit=_FIRST)]
    theirs = by_matched_words(_matching_lines(sandbox, w) for w in grep_words(question.query))
    answers = ours, theirs, list(filter(language_of, theirs))
    pairs = zip(_SIDES, answers, strict=True)
    return [side for side, paths in pairs if question.changed.intersection(paths[:_FIRST])]


def _report(name: str, tally: Counter[str]) -> None:
    click.echo(f"{name}: of {tally['asked']}, " + "; ".join(f"{s} {tally[s]}" for s in _SIDES))


@click.command()
@click.argument("repositories", nargs=-1, required=True, type=click.Path(exists=True))
@click.option("--commits", default=40, show_default=True, help="From each repository.")
def main(repositories: tuple[str, ...], commits: int) -> None:
    total: Counter[str] = Counter()
    with own_server(pool_size=0) as rig:
        for repository in repositories:
            history, tally = History(Path(repository)), Counter[str]()
            tree: dict[str, str] = {}
            with rig.client.sandboxes.create(ttl=None) as sandbox:
                for question in itertools.islice(history.questions(), commits):
                    _check_out(sandbox, history, tree, tree := history.tree(question.parent))
                    tally.update(["asked", *_successes(sandbox, question)])
            _report(repository, tally)
            total += tally
    _report("In all", total)


if __name__ == "__main__":
    main()
