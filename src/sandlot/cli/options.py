"""Options that several commands share."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from sandlot.model.network import Network
from sandlot.model.sandbox import Resources

F = TypeVar("F", bound=Callable[..., Any])

# Everything from the program's name on belongs to the program.
TAKES_A_COMMAND = {"allow_interspersed_args": False}
_DEFAULT = Resources()


def _pairs(_: click.Context, __: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"{value!r} is not KEY=VALUE")
    return dict(value.split("=", 1) for value in values)


def _variables(
    context: click.Context, option: click.Parameter, values: Sequence[str]
) -> dict[str, str]:
    filled = [f"{value}={os.environ[value]}" if value in os.environ else value for value in values]
    return _pairs(context, option, filled)


def _all(*options: Callable[[F], F]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def as_json(command: F) -> F:
    return click.option("--json", "as_json", is_flag=True, help="Print JSON.")(command)


def sandbox_ids(command: F) -> F:
    return click.argument("sandbox_ids", metavar="ID...", nargs=-1, required=True)(command)


def env(command: F) -> F:
    text = "Set a variable. KEY alone passes on its value here."
    return click.option(
        "--env", "-e", multiple=True, callback=_variables, metavar="KEY=VALUE", help=text
    )(command)


def ttl(_: click.Context, __: click.Parameter, value: str) -> float | None:
    try:
        return None if value.lower() == "none" else float(value)
    except ValueError:
        raise click.BadParameter(f"{value!r} is neither seconds nor 'none'") from None


def metadata(text: str) -> Callable[[F], F]:
    return click.option(
        "--metadata", multiple=True, callback=_pairs, metavar="KEY=VALUE", help=text
    )


def policy(command: F) -> F:
    forms = "a name, *.name, a CIDR or *, each perhaps with :PORT, or a preset such as @pypi"
    return _all(
        click.option("--allow", multiple=True, metavar="HOST", help=f"Let it reach this: {forms}."),
        click.option("--deny", multiple=True, metavar="HOST", help="Refuse this even so."),
    )(command)


def new_sandbox(command: F) -> F:
    """`creation` turns these into arguments for `create`."""
    return _all(
        click.option("--template", help="[default: base]"),
        click.option("--snapshot", help="Start from this snapshot, with its template and sizes."),
        *(
            click.option(f"--{name.replace('_', '-')}", type=int, help=f"[default: {size}]")
            for name, size in vars(_DEFAULT).items()
        ),
        click.option(
            "--wait", default=0.0, metavar="SECONDS", help="Queue this long if there is no room."
        ),
        policy,
        env,
        click.option(
            "--secret", "secrets", multiple=True, metavar="NAME", help="Let it use this secret."
        ),
        metadata("Label the sandbox."),
    )(command)


def creation(given: dict[str, Any]) -> dict[str, Any]:
    sizes = {name: size for name in vars(_DEFAULT) if (size := given.pop(name)) is not None}
    return {
        "resources": Resources(**sizes) if sizes else None,
        "network": Network(given.pop("allow"), given.pop("deny")),
        **{
            name: given.pop(name)
            for name in ("template", "snapshot", "wait", "env", "secrets", "metadata")
        },
    }


def new_command(command: F) -> F:
    """All but `out` are arguments for `start`."""
    return _all(
        click.option(
            "--timeout", type=float, metavar="SECONDS", help="End the command after this long."
        ),
        click.option(
            "--cpu-time", type=float, metavar="SECONDS", help="End it after this much CPU time."
        ),
        click.option("--user", help="Run as this user."),
        click.option("--cwd", metavar="DIR", help="Run in this folder of the sandbox."),
        click.option(
            "--collect", multiple=True, metavar="GLOB", help="Keep matching files as artifacts."
        ),
        click.option(
            "--out",
            default="artifacts",
            show_default=True,
            metavar="DIR",
            help="Where to put them.",
        ),
    )(command)
