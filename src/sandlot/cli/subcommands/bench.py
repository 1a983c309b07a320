"""`sandlot bench`."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any

import click

from sandlot.cli import options, show
from sandlot.client.endpoint import require_linux

PARTS = (
    *("starts", "crowds", "commands", "saved", "transfers", "network", "idle", "scale", "work"),
    "reserved",
    *("templates", "code", "edits", "search", "browser", "desktop", "ssh", "docker"),
)


class _Choices(click.Choice[Any]):
    """Takes several, with commas between them."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return [click.Choice.convert(self, name.strip(), param, ctx) for name in value.split(",")]


@click.command("bench")
@click.option("--rounds", default=30, show_default=True, type=click.IntRange(2, 1000))
@click.option(
    "--only",
    multiple=True,
    type=_Choices([*PARTS, "runtimes", "containers", "microvms", "cluster"]),
    help="Measure just these, with commas between them.",
)
@options.as_json
def bench_command(rounds: int, only: Sequence[list[str]], as_json: bool) -> None:
    """Time Sandlot against baselines. Each start includes the result of a first command.

    It runs a server of its own, and leaves yours alone. Only `--only cluster` uses the one
    at SANDLOT_URL, and compares it with one machine.
    """
    require_linux()
    figures = []
    for part in dict.fromkeys(name for names in only for name in names) or PARTS:
        for figure in importlib.import_module(f"sandlot.bench.{part}").figures(rounds):
            show.progress(f"Measured: {figure.measure}")
            figures.append(figure)
    rows = [
        (
            f.measure,
            f"{f.sandlot_ms} ms",
            f"{f.sandlot_p95_ms} ms",
            f"{f.sandlot_p99_ms} ms",
            f.baseline,
            f"{f.baseline_ms} ms",
            f.ratio,
            f.note,
        )
        for f in figures
    ]
    show.listing(
        figures,
        ("MEASURE", "MEDIAN", "P95", "P99", "BASELINE", "MEDIAN", "RATIO", ""),
        rows,
        as_json,
    )
