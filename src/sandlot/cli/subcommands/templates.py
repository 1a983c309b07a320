"""`sandlot template`."""

from __future__ import annotations

import sys
from typing import Any

import click

from sandlot.cli import options, show
from sandlot.cli.subcommands.secrets import read_secret
from sandlot.client.sync.client import Client
from sandlot.model.errors import NotFound
from sandlot.model.network.policy import Network
from sandlot.model.templates.build import PACKAGES, BuildInfo, Login
from sandlot.model.templates.template import LATEST

_USERNAME_HELP = "Log in to the registry. The password is read from stdin."


def _build_options(command: options.F) -> options.F:
    return options.combine(
        click.option("--tag", "tags", multiple=True, help="[default: latest]"),
        click.option(
            "--start",
            metavar="CMD",
            help="Start this service, and save the template with it running.",
        ),
        click.option("--ready", metavar="CMD", help="Wait until this succeeds, before saving."),
        click.option("--ready-timeout", default=120.0, show_default=True, metavar="SECONDS"),
        click.option("--pool-size", type=int, help="Keep this many sandboxes ready."),
        click.option(
            "--runtime", metavar="NAME", help="Build with this, and make it the template's default."
        ),
        options.sizes,
        options.policy,
        click.option(
            "--secret",
            "secrets",
            multiple=True,
            metavar="NAME",
            help="Let the build use this secret.",
        ),
        click.option("--timeout", default=3600.0, show_default=True, metavar="SECONDS"),
    )(command)


def _arguments(values: dict[str, Any]) -> dict[str, Any]:
    allow, deny = values.pop("allow"), values.pop("deny")
    values.update(
        resources=options.pop_resources(values), network=Network([*PACKAGES, *allow], deny)
    )
    return {**values, "on_log": show.log_to(sys.stderr)}


def _print_version(build: BuildInfo) -> None:
    print(f"{build.name}@{build.version}")


@click.group("template")
def template_command() -> None:
    """Make and manage the templates that sandboxes start from."""


@template_command.command("pull")
@click.argument("name")
@click.argument("image", metavar="REF")
@click.option("--username", help=_USERNAME_HELP)
@_build_options
def pull_command(username: str | None, **values: Any) -> None:
    """Make a template of an image in a registry."""
    login = Login(username, read_secret("Password")) if username else None
    _print_version(Client().templates.pull(login=login, **_arguments(values)))


@template_command.command("import")
@click.argument("name")
@click.argument("archive", metavar="TAR")
@click.option("--image", help="The image to take, if the archive has several.")
@_build_options
def import_command(**values: Any) -> None:
    """Make a template of a `docker save` archive, an OCI archive or a root folder's tar."""
    _print_version(Client().templates.import_(**_arguments(values)))


@template_command.command("build")
@click.argument("name")
@click.argument("folder", metavar="DIR")
@click.option("--file", "-f", "dockerfile", help="[default: DIR/Dockerfile]")
@click.option("--build-arg", "args", multiple=True, callback=options.variables, metavar="KEY=VALUE")
@click.option("--target", help="Build this stage.  [default: the last]")
@click.option("--cache/--no-cache", default=True, help="--no-cache pulls and runs everything anew.")
@_build_options
def build_command(**values: Any) -> None:
    """Make a template of a Dockerfile. Its steps can reach pip's, npm's and apt's hosts, and --allow."""
    _print_version(Client().templates.build(**_arguments(values)))


@template_command.command("commit")
@click.argument("name")
@click.argument("sandbox_id", metavar="ID")
@click.option("--tag", default=LATEST, show_default=True)
@click.option(
    "--change",
    "changes",
    multiple=True,
    metavar="LINE",
    help="A Dockerfile line, such as CMD or ENV.",
)
def commit_command(name: str, sandbox_id: str, tag: str, changes: tuple[str, ...]) -> None:
    """Make a template of a sandbox's files."""
    made = Client().sandboxes.get(sandbox_id).commit(name, tag, changes=changes)
    print(f"{made.name}@{next(v.version for v in made.versions if tag in v.tags)}")


@template_command.command("ls")
@options.as_json
def ls_command(as_json: bool) -> None:
    """List the templates and their versions."""
    templates = Client().templates.list()
    rows: list[tuple[object, ...]] = [
        (t.name, "", "", "built in", t.pool_size, "") for t in templates if t.built_in
    ]
    rows += [
        (
            t.name,
            v.version,
            " ".join(v.tags),
            v.source,
            t.pool_size * ("latest" in v.tags),
            show.local_time(v.created_at),
        )
        for t in templates
        for v in t.versions
    ]
    show.listing(templates, ("NAME", "VERSION", "TAGS", "SOURCE", "POOL", "CREATED"), rows, as_json)


@template_command.command("tag")
@click.argument("reference", metavar="NAME[:TAG|@VERSION]")
@click.argument("tag")
def tag_command(reference: str, tag: str) -> None:
    """Move a tag to a version."""
    Client().templates.tag(reference, tag)


@template_command.command("pool")
@click.argument("name")
@click.argument("size", type=int)
def pool_command(name: str, size: int) -> None:
    """Keep SIZE sandboxes of a template ready."""
    Client().templates.set_pool(name, size)


@template_command.command("logs")
@click.argument("name")
def logs_command(name: str) -> int:
    """Print the log of a template's last build, following it if it still runs."""
    templates = Client().templates
    if not (builds := templates.builds(name)):
        raise NotFound(f"there is no build of {name!r}")
    if error := templates.follow(builds[0].id, show.log_to(sys.stdout)).error:
        show.note(error["message"] or "", error["hint"])
    return int(bool(error))


@template_command.command("rm")
@click.argument("references", metavar="NAME[:TAG|@VERSION]...", nargs=-1, required=True)
def rm_command(references: tuple[str, ...]) -> int:
    """Delete a template, one version, or only a tag. Sandboxes and snapshots keep their files."""
    return show.try_each(references, Client().templates.delete)
