"""The instructions that change files. Each makes a layer, unless the same one has been made before."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import os
import posixpath
import re
import shlex
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote, urlsplit

from sandlot.cache import Progress
from sandlot.images.dockerfile import copying, mounts
from sandlot.images.dockerfile.copying import Copier, Source
from sandlot.images.dockerfile.mounts import Cache, Mount
from sandlot.images.dockerfile.stage import Stage
from sandlot.images.dockerfile.syntax import Instruction
from sandlot.images.dockerfile.words import Words
from sandlot.images.entries import Kind
from sandlot.images.layers import LayerWriter
from sandlot.images.shelf import Shelf, digest, make_bootable
from sandlot.images.tree import Tree
from sandlot.model.errors import InvalidRequest
from sandlot.model.template import Template

_SCRIPT = "/.sandlot-heredoc"
_IN_CONTEXT = "the build's folder, or .dockerignore leaves it out"
_CACHES = threading.Lock()  # builds that run side by side may share one


@dataclass(frozen=True)
class Run:
    template: Template
    argv: list[str]
    secrets: list[str]
    offline: bool


class Workshop(Protocol):
    """What a build needs of sandboxes and of other templates."""

    async def base(self, name: str) -> Template: ...

    async def run(self, run: Run, changes: LayerWriter) -> None: ...

    async def download(self, url: str, path: Path) -> None:
        """Under the build's network policy."""


@dataclass(frozen=True)
class Job:
    """`secrets` has the placeholder of each that the build may use."""

    project_id: str
    context: Tree
    secrets: Mapping[str, str]
    use_cache: bool
    log: Progress


class Steps:
    def __init__(
        self,
        shelf: Shelf,
        held: contextlib.AsyncExitStack,
        workshop: Workshop,
        job: Job,
        stage_named: Callable[[str], Awaitable[Stage]],
    ) -> None:
        self._shelf, self._held, self._workshop, self._job = shelf, held, workshop, job
        self._stage_named, self._budget = stage_named, shelf.budget()

    async def _step(
        self, stage: Stage, what: object, fill: Callable[[Tree, LayerWriter], Awaitable[None]]
    ) -> None:
        name = digest("step", self._job.project_id, stage.key, what)
        if self._shelf.find_layer(name) and self._job.use_cache:
            self._job.log("  cached")
        elif self._shelf.find_layer(name):
            if self._shelf.is_in_use(name):
                name = digest(name, os.urandom(8).hex())
            else:
                self._shelf.discard(self._shelf.layers / name)
        self._held.enter_context(self._shelf.holding(name))

        async def make(layer: LayerWriter) -> None:
            await fill(await stage.tree(), layer)

        stage.add(await self._shelf.layer(name, self._budget, make))

    async def workdir(self, stage: Stage, path: str) -> None:
        def make(tree: Tree, layer: LayerWriter) -> None:
            if tree.kind(path) not in (None, Kind.FOLDER):
                raise InvalidRequest(f"{path} is not a folder")
            if not tree.kind(path):
                Copier(
                    tree, layer, copying.ids_of(tree, stage.config.user, as_user=True)
                ).make_folder(path)

        what = "WORKDIR", path, stage.config.user
        await self._step(
            stage, what, lambda tree, layer: self._shelf.work(lambda: make(tree, layer))
        )

    def _loose_file(self, stage: Stage, name: str, mode: int) -> tuple[Path, Source]:
        (root := stage.new_root()).mkdir()
        (root / "file").touch(mode)
        return root / "file", Source(self._shelf.tree_at(root), name, "file")

    async def _download(self, stage: Stage, url: str, checksum: str | None) -> Source:
        if url.startswith("git") or urlsplit(url).path.endswith(".git"):
            raise InvalidRequest("ADD of a git repository is not supported", "use RUN git clone")
        name = posixpath.basename(unquote(urlsplit(url).path))
        path, source = self._loose_file(stage, name if name.strip(".") else "__unnamed__", 0o600)
        await self._workshop.download(url, path)
        with path.open("rb") as file:
            found = (
                await self._shelf.work(lambda: hashlib.file_digest(file, "sha256"))
            ).hexdigest()
        if checksum and checksum != f"sha256:{found}":
            raise InvalidRequest(
                f"the download has the checksum sha256:{found}, and not {checksum}"
            )
        return source

    async def copy(self, stage: Stage, step: Instruction, words: Words) -> None:
        flags = {name: words.one(value) for name, value in step.flags}
        listed = step.as_list
        *patterns, given = (
            words.split(step.text) if listed is None else [*map(words.in_heredoc, listed or [""])]
        )
        if not patterns:
            raise InvalidRequest(f"{step.name} needs a source and a target")
        target = posixpath.normpath(posixpath.join(stage.config.workdir, given))
        target += "/" if given.endswith(("/", "/.")) or given == "." else ""
        sources: list[Source] = []
        for heredoc in step.heredocs:
            path, source = self._loose_file(stage, heredoc.name, 0o644)
            path.write_text(
                words.in_heredoc(heredoc.content) if heredoc.expands else heredoc.content, "utf-8"
            )
            sources.append(source)
        patterns = [p for p in patterns if not (step.heredocs and p.startswith("<<"))]
        origin = await self._stage_named(flags["from"]) if "from" in flags else None
        for pattern in [] if origin else patterns:
            if step.name == "ADD" and re.match(r"https?://|git@|git://", pattern):
                sources.append(await self._download(stage, pattern, flags.get("checksum")))
            elif "checksum" in flags:
                raise InvalidRequest("--checksum is for a URL")
            else:
                sources += copying.find(
                    self._job.context, pattern, _IN_CONTEXT, unpacks=step.name == "ADD"
                )
        content = await self._shelf.work(lambda: copying.fingerprint(sources))

        async def fill(tree: Tree, layer: LayerWriter) -> None:
            theirs = origin and await origin.tree_to_read()

            def work() -> None:
                for pattern in patterns if theirs else ():
                    assert theirs
                    sources.extend(copying.find(theirs, pattern, flags["from"]))
                ids = copying.ids_of(tree, flags["chown"]) if flags.get("chown") else None
                Copier(tree, layer, ids, flags.get("chmod")).copy(sources, target)

            await self._shelf.work(work)

        await self._step(
            stage, (step.name, flags, patterns, target, content, origin and origin.key), fill
        )

    async def run(self, stage: Stage, step: Instruction, words: Words) -> None:
        flags = [(name, words.one(value)) for name, value in step.flags]
        if (network := dict(flags).get("network", "default")) not in ("default", "none"):
            raise InvalidRequest(f"RUN --network={network} is not supported")
        wanted = [
            Mount.parse(value, stage.config.workdir) for name, value in flags if name == "mount"
        ]
        argv, script = _command(stage, step)
        env, secrets, inputs = stage.variables, [], []
        bound: dict[int, Stage | None] = {}
        for number, mount in enumerate(wanted):
            if mount.type == "bind" and "from" in mount.options:
                bound[number] = origin = await self._stage_named(mount.options["from"])
                inputs.append(origin.key)
            elif mount.type == "bind":
                found = copying.find(
                    self._job.context, mount.options.get("source", "."), _IN_CONTEXT
                )
                inputs.append(await self._shelf.work(partial(copying.fingerprint, found)))
            elif mount.type == "secret" and (name := mount.options["id"]) in self._job.secrets:
                secrets.append(name)
                env |= (
                    {mount.options["env"]: self._job.secrets[name]}
                    if "env" in mount.options
                    else {}
                )
            elif mount.type == "secret" and mount.is_on("required"):
                raise InvalidRequest(f"the build was not given the secret {mount.options['id']}")

        async def fill(tree: Tree, layer: LayerWriter) -> None:
            sources = {n: await origin.tree_to_read() for n, origin in bound.items() if origin}
            if wanted or script:
                tree = await self._shelf.work(lambda: self._shelf.copy_of(tree, stage.new_root()))
            else:
                tree.root = tree.root.rename(stage.new_root())  # other files are another version
            places = await self._shelf.work(
                lambda: self._mount(stage, tree, wanted, sources, script)
            )
            version = "+".join(tree.root.parent.relative_to(self._shelf.versions).parts)
            draft = dataclasses.replace(
                stage.config, version=version, env=env, service=None, began_as=stage.began_as
            )
            template = await self._shelf.work(lambda: make_bootable(tree, draft))
            await self._workshop.run(Run(template, argv, secrets, network == "none"), layer)
            if places:
                await self._shelf.work(lambda: self._unmount(layer, places))

        for mount in wanted:
            self._held.enter_context(self._shelf.holding(self._cache_name(mount)))
        what = argv, script, flags, env, stage.config.user, stage.config.workdir, inputs
        await self._step(stage, what, fill)

    def _cache_name(self, mount: Mount) -> str:
        options = mount.options
        return digest(
            "cache", self._job.project_id, options.get("id", mount.target), options.get("uid")
        )

    def _cache(self, mount: Mount) -> Cache:
        return Cache(self._shelf, self._shelf.layers / self._cache_name(mount))

    def _mount(
        self,
        stage: Stage,
        tree: Tree,
        wanted: Sequence[Mount],
        sources: Mapping[int, Tree],
        script: str | None,
    ) -> list[tuple[str, Mount]]:
        def put_file(place: str, mount: Mount, content: str, mode: int) -> None:
            entry = mount.entry(place, Kind.FILE, mode, "file")
            path, _ = self._loose_file(stage, "file", 0o600)
            path.write_text(content, "utf-8")
            tree.apply([entry], path.parent)

        places = []
        for number, mount in enumerate(wanted):
            if not mount.target or (
                mount.type == "secret" and mount.options["id"] not in self._job.secrets
            ):
                continue
            if not (place := tree.resolve(mount.target)):
                raise InvalidRequest("a mount cannot be at /")
            places.append((place, mount))
            if mount.type == "secret":
                put_file(place, mount, self._job.secrets[mount.options["id"]], 0o400)
            elif mount.type == "cache":
                with _CACHES:
                    self._cache(mount).lay_into(tree, place, mount)
            elif mount.type == "tmpfs":
                tree.remove(place)
                tree.apply([mount.entry(place, Kind.FOLDER, 0o1777)], tree.root)
            else:
                source, path = (
                    sources.get(number, self._job.context),
                    mount.options.get("source", ""),
                )
                if not source.kind(path):
                    raise InvalidRequest(f"the mount's source {path!r} does not exist")
                tree.graft(place, source, source.resolve(path))
        if script:
            places.append((_SCRIPT[1:], mount := Mount("script", _SCRIPT, {})))
            put_file(_SCRIPT, mount, script, 0o755)
        return places

    def _unmount(self, layer: LayerWriter, places: Sequence[tuple[str, Mount]]) -> None:
        for place, mount in places:
            if mount.type == "cache" and not mount.is_on("readonly"):
                with _CACHES:
                    self._cache(mount).take_back(layer.folder, layer.entries, place, mount)
        layer.keep_only(mounts.outside(layer.entries, [place for place, _ in places]))


def _command(stage: Stage, step: Instruction) -> tuple[list[str], str | None]:
    """Also returns the script that must be at its place, if there is one."""
    if (listed := step.as_list) is not None:
        if not listed:
            raise InvalidRequest("RUN needs a program")
        return listed, None
    if len(step.heredocs) == 1 and re.fullmatch(r"<<-?\s*\S+", step.text):
        content = step.heredocs[0].content
        return (
            ([*stage.shell, shlex.quote(_SCRIPT)], content)
            if content.startswith("#!")
            else ([*stage.shell, content], None)
        )
    bodies = "".join(f"\n{heredoc.body}{heredoc.name}" for heredoc in step.heredocs)
    return [*stage.shell, step.text + bodies], None
