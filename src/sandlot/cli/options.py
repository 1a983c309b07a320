"""Options that several subcommands share, and the functions that turn their values into arguments."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from sandlot.archive.selection import Selection, SkipReason
from sandlot.cli import show
from sandlot.model.errors import InvalidRequest
from sandlot.model.network.policy import Network
from sandlot.model.sandboxes.sandbox import Resources
from sandlot.model.sandboxes.volume import from_flags

F = TypeVar("F", bound=Callable[..., Any])

# Options after the program's name belong to the program.
TAKES_A_COMMAND = {"allow_interspersed_args": False}
_DEFAULT = Resources()
_NAMES_SHOWN = 8


def _pairs(_: click.Context, __: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"{value!r} is not KEY=VALUE")
    return dict(value.split("=", 1) for value in values)


def variables(
    context: click.Context, option: click.Parameter, values: Sequence[str]
) -> dict[str, str]:
    filled = [f"{value}={os.environ[value]}" if value in os.environ else value for value in values]
    return _pairs(context, option, filled)


def was_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT


def combine(*options: Callable[[F], F]) -> Callable[[F], F]:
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
    text = "Set a variable. KEY alone passes on the value that it has here."
    return click.option(
        "--env", "-e", multiple=True, callback=variables, metavar="KEY=VALUE", help=text
    )(command)


def seconds_or_none(_: click.Context, __: click.Parameter, value: str) -> float | None:
    try:
        return None if value.lower() == "none" else float(value)
    except ValueError:
        raise click.BadParameter(f"{value!r} is neither seconds nor 'none'") from None


def ttl(default: int) -> Callable[[F], F]:
    return click.option(
        "--ttl",
        default=str(default),
        show_default=True,
        callback=seconds_or_none,
        metavar="SECONDS",
        help="Seconds until it expires, or 'none'.",
    )


def metadata(text: str) -> Callable[[F], F]:
    return click.option(
        "--metadata", multiple=True, callback=_pairs, metavar="KEY=VALUE", help=text
    )


def policy(command: F) -> F:
    forms = "a name, *.name, a CIDR or *, each perhaps with :PORT, or a preset such as @pypi"
    return combine(
        click.option(
            "--allow",
            multiple=True,
            metavar="HOST",
            help=f"Let the sandbox reach this host: {forms}.",
        ),
        click.option(
            "--deny",
            multiple=True,
            metavar="HOST",
            help="Refuse this host, even if --allow covers it.",
        ),
    )(command)


def peers(command: F) -> F:
    text = "Join this group, whose sandboxes reach each other's TCP ports by name."
    return click.option("--peers", metavar="GROUP", help=text)(command)


def _volumes(_: click.Context, __: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    try:
        return from_flags(values)
    except InvalidRequest as error:
        raise click.BadParameter(error.message) from None


def copy(command: F) -> F:
    """Adds `--copy` and its options, which `pop_copies` reads."""
    return combine(
        click.option(
            "--copy",
            multiple=True,
            type=click.Path(exists=True, path_type=Path),
            help="Copy this file, or this folder without what git ignores, to the sandbox's folder.",
        ),
        click.option(
            "--exclude",
            multiple=True,
            metavar="GLOB",
            help="Leave out of --copy what matches this .gitignore pattern.",
        ),
        click.option("--copy-ignored", is_flag=True, help="Also copy what git ignores."),
    )(command)


def pop_copies(values: dict[str, Any]) -> list[Selection]:
    """Removes the options of `copy` from `values`, and returns the files to send."""
    paths, exclude, ignored = (values.pop(name) for name in ("copy", "exclude", "copy_ignored"))
    if (exclude or ignored) and not paths:
        raise click.UsageError("--exclude and --copy-ignored need --copy")
    return [Selection(path, exclude, ignored=ignored, for_git=True) for path in paths]


def copy_target(selection: Selection) -> str:
    """The path in the sandbox that `--copy` writes to."""
    return "." if selection.path.is_dir() else f"./{selection.path.name}"


def report_skipped(selection: Selection) -> None:
    """Says on stderr which files `--copy` left out, and why."""
    for reason, names in selection.skipped.items():
        shown = ", ".join(
            sorted(names, key=lambda name: (name[:-1].count("/"), name))[:_NAMES_SHOWN]
        )
        more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
        remedy = " (--copy-ignored sends them)" * (reason == SkipReason.IGNORED)
        show.note(show.plain(f"not copied from {selection.path}, {reason}: {shown}{more}{remedy}"))


def sizes(command: F, *, with_defaults: bool = True) -> F:
    return combine(
        *(
            click.option(
                f"--{name.replace('_', '-')}", type=int, help=f"[default: {size}]" * with_defaults
            )
            for name, size in vars(_DEFAULT).items()
            if name != "reserved"
        ),
        click.option(
            "--reserved/--no-reserved",
            default=None,
            help="Let no other sandbox take its CPUs and memory.",
        ),
    )(command)


def pop_resources(values: dict[str, Any]) -> Resources | None:
    chosen = {name: size for name in vars(_DEFAULT) if (size := values.pop(name)) is not None}
    return Resources(**chosen) if chosen else None


def new_sandbox(command: F) -> F:
    """Adds the options for creating a sandbox, which `pop_create_arguments` reads."""
    return combine(
        click.option("--template", help="[default: base]"),
        click.option(
            "--image", metavar="REF", help="Start from this image, which is pulled on first use."
        ),
        click.option("--snapshot", help="Start from this snapshot, with its template and sizes."),
        click.option(
            "--runtime",
            metavar="NAME",
            help="The kind of isolation. [default: the template's, else the server's]",
        ),
        sizes,
        click.option(
            "--volume",
            "volumes",
            multiple=True,
            callback=_volumes,
            metavar="NAME:PATH[:ro]",
            help="Mount a volume.",
        ),
        click.option(
            "--wait", default=0.0, metavar="SECONDS", help="Queue this long if the server is full."
        ),
        policy,
        peers,
        env,
        click.option(
            "--secret",
            "secrets",
            multiple=True,
            metavar="NAME",
            help="Let the sandbox use this secret.",
        ),
        metadata("Label the sandbox."),
    )(command)


def pop_create_arguments(values: dict[str, Any]) -> dict[str, Any]:
    """Removes the options of `new_sandbox` from `values`, and returns arguments for `create`."""
    unchanged = "template image snapshot runtime wait env secrets volumes metadata"
    return {
        "resources": pop_resources(values),
        "network": Network(values.pop("allow"), values.pop("deny"), values.pop("peers")),
        **{name: values.pop(name) for name in unchanged.split()},
    }


def new_command(command: F) -> F:
    """Adds options that are passed to `Sandbox.start` under their own names."""
    return combine(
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
    )(command)


def out(command: F) -> F:
    text = "Where to put the artifacts."
    option = click.option("--out", default="artifacts", show_default=True, metavar="DIR", help=text)
    return option(command)
