"""Builds templates from an image, an archive or a Dockerfile, and builds the built-in ones."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import hashlib
import os
from collections.abc import Awaitable, Callable
from pathlib import Path

from sandlot import cache
from sandlot.cache import Progress
from sandlot.control.builds.build_steps import SandboxStepRunner, StepServices
from sandlot.control.templates.images import Images
from sandlot.control.templates.templates import Templates
from sandlot.images import base, builtin, templates
from sandlot.images.dockerfile import syntax
from sandlot.images.dockerfile.builder import Builder
from sandlot.images.dockerfile.stage import Stage
from sandlot.images.dockerfile.steps import Job
from sandlot.images.oci import archives, pull
from sandlot.images.rootfs import unpack
from sandlot.images.rootfs.entries import Entry, Kind
from sandlot.images.rootfs.layers import LayerWriter
from sandlot.images.rootfs.tree import Tree
from sandlot.images.template_store import TemplateStore, digest, make_bootable
from sandlot.model.access.team import Caller
from sandlot.model.errors import InvalidRequest, NotFound, TooLarge
from sandlot.model.network.policy import Network
from sandlot.model.network.secret import placeholder
from sandlot.model.sandboxes.sandbox import Resources
from sandlot.model.sandboxes.snapshot import Checkpoint
from sandlot.model.templates.build import SENT_DOCKERFILE, BuildSpec
from sandlot.model.templates.template import LATEST, ImageConfig, Service, Template
from sandlot.store.templates import VersionRecord


@dataclasses.dataclass(frozen=True)
class Build:
    """A build in progress. The layers and templates that it uses are kept until `held` closes."""

    caller: Caller
    spec: BuildSpec
    held: contextlib.AsyncExitStack
    work_folder: Path
    write: Progress  # receives the log's text

    def log(self, line: str) -> None:
        self.write(line + "\n")


def _owned_by_root(entry: Entry) -> Entry:
    return entry._replace(uid=0, gid=0)


class TemplateBuilder:
    def __init__(
        self,
        services: StepServices,
        store: TemplateStore,
        images: Images,
        catalog: Templates,
        base_or_image: Template | str,
    ) -> None:
        self._services, self._store = services, store
        self._images, self._catalog = images, catalog
        catalog.warm_up = self._warm_up
        self._built_in = {"base": base_or_image} if isinstance(base_or_image, Template) else {}
        self._base_args = (
            base.dockerfile_args(base_or_image) if isinstance(base_or_image, str) else {}
        )

    def _step_runner(self, build: Build) -> SandboxStepRunner:
        async def find_base(name: str) -> Template:
            with contextlib.suppress(NotFound):
                if name != build.spec.name or name not in builtin.RESERVED:
                    return await self._catalog.find(build.held, build.caller, name, build.log)
            project_id, spec = build.caller.project_id, build.spec
            login = spec.login if spec.login and spec.login.registry else None
            return await self._images.obtain(
                build.held, project_id, name, build.log, login, refresh=not spec.cache
            )

        async def local_base(name: str) -> Template:
            return await self._store.ensure_local(await find_base(name))

        return SandboxStepRunner(self._services, build.caller, build.spec, local_base, build.write)

    async def build(self, build: Build, input: Path) -> str:
        """Returns the new template's version."""
        spec, project_id, store = build.spec, build.caller.project_id, self._store
        build.held.callback(self._images.sweep_soon)
        if spec.source == "dockerfile":
            context = await store.work(lambda: self._unpack_context(build, input))
            text = await store.work(lambda: _read_dockerfile(context, spec))
            stage = await self._run_dockerfile(build, text, context)
            own = stage.config.config
            stage.configure(config=dataclasses.replace(own, labels=own.labels | spec.labels))
            template = await self._put(build, stage.config, stage.key, stage.move_to)
        elif spec.source == "image":
            found = await self._images.obtain(
                build.held, project_id, spec.image or "", build.log, spec.login, refresh=True
            )
            template = await self._adapt(build, found)
        else:
            image = await archives.open_image(store, input, spec.image)
            pulled = await pull.unpack_image(
                store, build.held, project_id, image, spec.name, build.log
            )
            template = await self._adapt(build, pulled.template)
        known = await self._catalog.find_version(project_id, spec.name, template.version)
        saved = known.saved if known and self._catalog.is_current(known, template) else None
        if template.service and not (saved and spec.cache):
            build.log(f"Starting {spec.start}")
            saved = await self._step_runner(build).warm(template)
        source = spec.image or "" if spec.source == "image" else spec.source
        info = template.as_version(spec.tags or [LATEST], source)
        await self._catalog.add(VersionRecord(project_id, spec.name, info, saved), spec.pool_size)
        return template.version

    async def _adapt(self, build: Build, image: Template) -> Template:
        async def copy(root: Path) -> Tree:
            await self._store.ensure_local(image)
            return await self._store.work(
                lambda: self._store.copy_of(self._store.tree_of(image), root)
            )

        if build.spec.start or build.spec.resources or build.spec.runtime:
            return await self._put(build, image, image.version, copy)
        return image

    async def _put(
        self,
        build: Build,
        config: Template,
        files: str,
        make_tree: Callable[[Path], Awaitable[Tree]],
    ) -> Template:
        spec = build.spec
        service = Service(spec.start, spec.ready, spec.ready_timeout) if spec.start else None
        resources = spec.resources or Resources()
        draft = dataclasses.replace(
            config, name=spec.name, resources=resources, service=service, runtime=spec.runtime
        )
        # A start command that was refused under one policy must run again under the next.
        started = (service, spec.network) if service else None
        parts = files, draft.user, draft.workdir, draft.env, resources, started
        later = spec.runtime, draft.config != ImageConfig() and draft.config
        version = "t" + digest(*parts, *filter(None, later))
        build.held.enter_context(self._store.holding(version))
        return await self._store.put(dataclasses.replace(draft, version=version), make_tree)

    def _unpack_context(self, build: Build, input: Path) -> Tree:
        (build.work_folder / "sent").mkdir()
        layer = LayerWriter(build.work_folder / "sent", self._store.budget())
        unpack.from_tar(input, layer, _owned_by_root)
        context = self._store.copy_of(None, build.work_folder / "context")
        context.apply(layer.entries, layer.folder, link=True)
        return context

    async def _run_dockerfile(self, build: Build, text: str, context: Tree) -> Stage:
        project_id, spec = build.caller.project_id, build.spec
        held = {name: placeholder(project_id, name) for name in spec.secrets}
        job = Job(project_id, context, held, spec.cache, build.log)
        runner = self._step_runner(build)
        parts = self._store, build.held, build.work_folder, runner, job
        with runner.explaining_refusals():
            return await Builder(*parts, syntax.parse(text), spec.args).build(spec.target)

    async def built_in(
        self, caller: Caller | None, name: str, progress: Progress
    ) -> Template | None:
        """Finds a built-in template in the cache that all homes share. With a caller, builds it if needed."""
        if known := self._built_in.get(name):
            return known
        if (parent := builtin.parent(name)) and not await self.built_in(caller, parent, progress):
            return None
        text, args = builtin.dockerfile(name), self._base_args if name == "base" else {}
        files = await asyncio.to_thread(builtin.context, name)
        recipe = digest(
            text,
            self._built_in[parent].version if parent else args,
            self._store.limits.keeps_owners,
            *([hashlib.sha256(files).hexdigest()] if files else []),
        )
        store = self._store
        entry = store.built_in / f"{name}-{recipe[:12]}"

        async def make(scratch: Path) -> None:
            assert caller
            progress(f"Building the {name} template. This happens once.")
            async with contextlib.AsyncExitStack() as held:
                held.callback(self._images.sweep_soon)
                spec = BuildSpec(name, "dockerfile", args=args, timeout=2 * 3600)
                work_folder = await held.enter_async_context(store.work_folder())
                build = Build(caller, spec, held, work_folder, lambda text: progress(text.rstrip()))
                if files:
                    await store.work(lambda: (work_folder / "files").write_bytes(files))
                    context = await store.work(
                        lambda: self._unpack_context(build, work_folder / "files")
                    )
                else:
                    context = store.copy_of(None, work_folder / "context")
                stage = await self._run_dockerfile(build, text, context)
                (folder := scratch / "result" / os.urandom(4).hex()).mkdir()
                tree = await stage.move_to(folder / "root")
                draft = dataclasses.replace(
                    stage.config,
                    name=name,
                    version=f"{entry.name}+{folder.name}",
                    sudo_gid=base.SUDO_GID,
                    service=builtin.service(name),
                    runtime=builtin.runtime(name),
                )
                await store.work(
                    lambda: templates.save(scratch / "result", make_bootable(tree, draft))
                )

        async def load_or_make() -> Template:
            return templates.load(await cache.ensure(entry, make, progress))

        if built := await store.ensure_built_in(entry.name, load_or_make, may_build=bool(caller)):
            self._built_in[name] = built
        return built

    async def _warm_up(self, caller: Caller, template: Template, wait: float) -> Checkpoint | None:
        async def no_base(name: str) -> Template:
            raise NotFound(f"there is no template {name!r}")

        spec = BuildSpec(template.name, "dockerfile", network=Network(), runtime=template.runtime)
        runner = SandboxStepRunner(self._services, caller, spec, no_base, lambda _: None, wait)
        return await runner.warm(template)


def _read_dockerfile(context: Tree, spec: BuildSpec) -> str:
    others = ["dockerfile", "Containerfile"] if spec.dockerfile == "Dockerfile" else []
    usual = [spec.dockerfile, *others]
    if not (name := next((name for name in usual if context.kind(name) == Kind.FILE), None)):
        raise InvalidRequest(f"the build's folder has no file {spec.dockerfile!r}")
    if (path := context.root / context.resolve(name)).stat().st_size > syntax.MAX_BYTES:
        raise TooLarge(f"the Dockerfile has more than {syntax.MAX_BYTES} bytes")
    text = syntax.decode(path.read_bytes())
    context.remove(SENT_DOCKERFILE)
    return text
