"""Resolves a template's name, and changes the versions, tags and pools of templates."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path

from sqlalchemy import Connection

from sandlot.cache import Progress
from sandlot.control import runtimes
from sandlot.control.context import Context, log_event
from sandlot.control.templates.images import Images
from sandlot.images import builtin
from sandlot.images.rootfs.tree import Tree
from sandlot.images.template_store import TemplateStore, digest
from sandlot.model import codec
from sandlot.model.access.team import Caller
from sandlot.model.checks import check_int
from sandlot.model.errors import InvalidRequest, NotFound, SandlotError, SaveFailed, SnapshotDamaged
from sandlot.model.protocols.node import Placement
from sandlot.model.records.events import SYSTEM
from sandlot.model.sandboxes.sandbox import SandboxSpec
from sandlot.model.sandboxes.snapshot import Checkpoint
from sandlot.model.templates import names
from sandlot.model.templates.build import MAX_POOL_SIZE
from sandlot.model.templates.template import (
    LATEST,
    ImageInfo,
    Template,
    TemplateInfo,
    check_tag,
)
from sandlot.store import templates
from sandlot.store.templates import VersionRecord

log = logging.getLogger(__name__)

TEMPLATES_CHANGED = "templates"

# Finds a built-in template. With a caller, builds it if needed.
BuiltIn = Callable[[Caller | None, str, Progress], Awaitable[Template | None]]
# Saves a sandbox whose start command is ready, waiting at most so many seconds for room.
WarmUp = Callable[[Caller, Template, float], Awaitable[Checkpoint | None]]


def _split(reference: str) -> tuple[str, str | None]:
    """Splits NAME, NAME:TAG or NAME@VERSION. The second part keeps its `:` or `@`."""
    name, tag, version = names.split(reference)
    if version and ":" in version:  # an image's digest, which a pull by it has made a tag
        return name, ":" + version.replace(":", "-")
    return name, f"@{version}" if version is not None else None if tag is None else f":{tag}"


def _choose(records: Sequence[VersionRecord], reference: str) -> VersionRecord:
    name, selector = _split(reference)
    selector = selector or f":{LATEST}"
    for record in records:
        if selector in (f"@{record.info.version}", *(f":{tag}" for tag in record.info.tags)):
            return record
    if records and name:
        tags = ", ".join(tag for record in records for tag in record.info.tags) or "none"
        raise NotFound(f"there is no template {name + selector!r}", f"its tags are: {tags}")
    raise NotFound(
        f"there is no template {reference!r}",
        f"built in are {', '.join(builtin.NAMES)}; `sandlot template ls` lists all, and image= pulls an image",
    )


def _with_saved(template: Template, saved: Checkpoint | None) -> Template:
    service = dataclasses.replace(template.service, saved=saved) if template.service else None
    return dataclasses.replace(template, service=service)


def _size(root: Path) -> int:
    paths = (os.path.join(folder, name) for folder, _, files in os.walk(root) for name in files)
    return sum(os.lstat(path).st_size for path in paths)


def _own(records: Sequence[VersionRecord]) -> list[VersionRecord]:
    """A warm built-in template has a record too, for its memory."""
    return [
        record
        for record in records
        if not (record.name in builtin.RESERVED or builtin.is_version(record.info.version))
    ]


def _changeable(connection: Connection, project_id: str, name: str) -> list[VersionRecord]:
    if not (records := _own(templates.versions(connection, project_id, name))):
        refuse_built_in(name, builtin.NAMES)
    return records


def refuse_built_in(name: str, among: Sequence[str] = builtin.RESERVED) -> None:
    if name in among:
        raise InvalidRequest(
            f"{name} is a built-in template, which cannot be changed", "choose another name"
        )


class Templates:
    built_in: BuiltIn
    warm_up: WarmUp
    normalise = staticmethod(names.parse)

    def __init__(
        self, context: Context, template_store: TemplateStore, images: Images, base_pool: int
    ) -> None:
        self._context, self._db, self._node = context, context.db, context.node
        self._template_store, self._images = template_store, images
        self._peers, self._base_pool = context.peers, base_pool
        self._pooled: set[tuple[str, str]] = set()
        self._sizes: dict[str, int] = {}  # by version

    async def _versions(self, project_id: str, name: str) -> list[VersionRecord]:
        """With no name, those of every template."""
        return await self._db.read(lambda c: templates.versions(c, project_id, name or None))

    async def _is_built_in(self, project_id: str, name: str) -> bool:
        """Whether the name alone stands for a built-in template in this project."""
        if name not in builtin.NAMES or name in builtin.RESERVED:
            return name in builtin.RESERVED
        return not any(LATEST in r.info.tags for r in _own(await self._versions(project_id, name)))

    @contextlib.asynccontextmanager
    async def use(
        self, caller: Caller, spec: SandboxSpec, progress: Progress = log.info
    ) -> AsyncIterator[Template]:
        """Finds the template of `spec`. It is kept during the block, and then while a sandbox uses it."""
        runtimes.check(self._context, spec.runtime)
        name = spec.template or "base"
        if not spec.runtime and await self._is_built_in(caller.project_id, name):
            runtimes.check(self._context, builtin.runtime(name))  # before it is built in vain
        async with contextlib.AsyncExitStack() as held:
            if spec.image:
                yield await self._images.obtain(held, caller.project_id, spec.image, progress)
                return
            template = await self.find(held, caller, name, progress)
            runtime = runtimes.of_template(self._context, template)
            if spec.runtime not in (None, runtime):  # saved memory runs only on its own runtime
                yield _with_saved(template, None)
                return
            fits = spec.resources in (None, template.resources) and not spec.volumes
            can_warm = (
                fits
                and template.service
                and runtimes.saves_memory(self._context, runtime, template.resources)
            )
            if not (builtin.is_version(template.version) and can_warm):
                yield template
                return
            try:
                yield await self._warmed(caller, template, spec.wait, progress)
            except SnapshotDamaged:
                await self._set_memory(caller.project_id, template, None)  # to be saved again
                raise

    async def _with_memory(self, project_id: str, template: Template) -> Template | None:
        """A built-in template's files are shared, but each project saves its own memory for it."""
        record = await self.find_version(project_id, template.name, template.version)
        if record and template.service and self.is_current(record, template):
            return _with_saved(template, record.saved)
        return None

    async def _warmed(
        self, caller: Caller, template: Template, wait: float, progress: Progress
    ) -> Template:
        """Returns the template with saved memory, or without if that cannot be saved just now."""
        project_id = caller.project_id
        if warm := await self._with_memory(project_id, template):
            return warm
        async with self._peers.lock(f"warming/{project_id}/{template.name}"):
            if not await self._with_memory(project_id, template):
                progress(f"Warming up the {template.name} template. This happens once.")
                try:
                    saved = await self.warm_up(caller, template, wait)
                    await self._set_memory(project_id, template, saved)
                except SaveFailed as error:
                    log.warning("the template %s starts cold: %s", template.name, error)
        return await self._with_memory(project_id, template) or template

    async def _set_memory(
        self, project_id: str, template: Template, saved: Checkpoint | None
    ) -> None:
        def write(connection: Connection) -> None:
            size = templates.pools(connection).get((project_id, name))
            for record in templates.versions(connection, project_id, name):
                if builtin.is_version(record.info.version):
                    templates.delete(connection, record)
            templates.put(connection, VersionRecord(project_id, name, info, saved))
            if size:
                templates.set_pool(connection, project_id, name, size)

        name, info = template.name, template.as_version([], "dockerfile")
        await self._change(project_id, name, write)

    async def find(
        self, held: contextlib.AsyncExitStack, caller: Caller, reference: str, progress: Progress
    ) -> Template:
        """`@VERSION` alone finds the version under any name."""
        name, selector = _split(reference)
        if not name and not reference.startswith("@"):
            _choose([], reference)
        template = None
        if reference in (name, f"{name}:{LATEST}"):  # which `docker.io/library/docker` is not
            if await self._is_built_in(caller.project_id, name):
                template = await self.built_in(caller, name, progress)
        elif selector and (begins := selector[1:].partition("-")[0]) in builtin.NAMES:
            # A built-in template's version begins with its name.
            found = await self.built_in(None, begins, progress) if name in ("", begins) else None
            template = found if found and selector == f"@{found.version}" else None
        if template:
            config = dataclasses.replace(template.config, cmd=[template.shell])
            return dataclasses.replace(template, config=config)
        record = _choose(_own(await self._versions(caller.project_id, name)), reference)
        held.enter_context(self._template_store.holding(record.info.version))
        return await self._load(record)

    async def _load(self, record: VersionRecord) -> Template:
        if not (template := await self._template_store.find(record.info.version)):
            raise NotFound(
                f"the files of template {record.name!r} are gone", "build or pull it again"
            )
        saved = record.saved if self.is_current(record, template) else None
        return dataclasses.replace(_with_saved(template, saved), name=record.name)

    async def whole(self, template: Template) -> Template:
        """A sandbox's template with all that its record leaves out, and with its files on this machine."""
        await self._template_store.ensure_local(template)
        stored = await self._template_store.find(template.version)
        if not stored and template.name in builtin.NAMES:
            stored = await self.built_in(None, template.name, log.info)
        if not stored or stored.version != template.version:
            raise NotFound(f"the template {template.name} is no longer the one of this sandbox")
        return (
            stored if stored.config.argv() else dataclasses.replace(stored, config=template.config)
        )

    async def image(self, caller: Caller, reference: str) -> ImageInfo:
        async with contextlib.AsyncExitStack() as held:
            template = await self.find(held, caller, reference, log.info)
            records = await self._db.read(
                lambda c: templates.versions(c, caller.project_id, version=template.version)
            )
            return await self._as_image(template, records)

    async def images(self, caller: Caller) -> list[ImageInfo]:
        """Each version once, newest first, and then the built-in templates that have been built."""
        records, found = await self._versions(caller.project_id, ""), []
        own = {r.info.version: None for r in _own(records)}
        for name in builtin.NAMES:
            is_visible = await self._is_built_in(caller.project_id, name)
            if is_visible and (template := await self.built_in(None, name, log.info)):
                own[template.version] = None
        for version in own:
            with contextlib.suppress(NotFound):  # deleted meanwhile
                found.append(await self.image(caller, f"@{version}"))
        return found

    async def _as_image(self, template: Template, records: Sequence[VersionRecord]) -> ImageInfo:
        version, root = template.version, self._template_store.root_of(template.version)
        if version not in self._sizes and root.exists():
            self._sizes[version] = await self._template_store.work(lambda: _size(root))
        if builtin.is_version(version):
            tagged = [f"{template.name}:{LATEST}"]
            made = codec.moment(root.stat().st_mtime if root.exists() else 0)
        else:
            tagged = sorted(f"{r.name}:{tag}" for r in records for tag in r.info.tags)
            made = min((r.info.created_at for r in records), default=codec.moment(0))
        return ImageInfo(version, tagged, template, self._sizes.get(version, 0), made)

    def is_current(self, record: VersionRecord, template: Template) -> bool:
        """Whether the saved memory is of the runtime's present version, and so may be used."""
        status = self._context.runtimes.get(runtimes.of_template(self._context, template))
        return bool(record.saved and status and record.saved.runtime_version == status.version)

    async def find_version(self, project_id: str, name: str, version: str) -> VersionRecord | None:
        return next(
            (r for r in await self._versions(project_id, name) if r.info.version == version), None
        )

    async def describe(self, caller: Caller, name: str | None = None) -> list[TemplateInfo]:
        project_id, name = caller.project_id, name and names.short(name)
        records, pools = await self._db.read(
            lambda c: (templates.versions(c, project_id, name), templates.pools(c))
        )
        records = _own(records)
        theirs = {record.name for record in records}
        known = *(each for each in builtin.NAMES if each not in theirs), *sorted(theirs)
        wanted = [own for own in known if name in (None, own)]
        if name is not None and not wanted:
            _choose([], name)
        return [
            TemplateInfo(
                own,
                own not in theirs,
                pools.get((project_id, own), self._base_pool if own == "base" else 0),
                [r.info for r in records if r.name == own],
            )
            for own in wanted
        ]

    def _changing(self, project_id: str, name: str) -> contextlib.AbstractAsyncContextManager[None]:
        return self._peers.lock(f"template/{project_id}/{name}")

    async def _change(
        self, project_id: str, name: str, change: Callable[[Connection], object]
    ) -> None:
        async with self._changing(project_id, name):
            before = await self._versions(project_id, name)
            await self._db.write(change)
            await self._fill_pool(project_id, name)
            self._peers.announce(TEMPLATES_CHANGED)
            kept = [record.saved for record in await self._versions(project_id, name)]
            for record in before:
                if record.saved and record.saved not in kept:
                    await self._node.storage.delete_checkpoint(record.saved.id)
        self._images.sweep_soon()

    async def add(self, record: VersionRecord, pool_size: int | None) -> None:
        def write(connection: Connection) -> None:
            earlier = (other.info for other in templates.versions(connection, *key))
            info = next((i for i in earlier if i.version == record.info.version), record.info)
            tags = {*info.tags, *record.info.tags}
            templates.put(
                connection, dataclasses.replace(record, info=info).with_tags(sorted(tags))
            )
            if pool_size is not None:
                templates.set_pool(connection, *key, pool_size)

        await self._change(*(key := (record.project_id, record.name)), write)

    async def tag(self, caller: Caller, reference: str, tag: str) -> TemplateInfo:
        def write(connection: Connection) -> None:
            record = _choose(_changeable(connection, caller.project_id, name), reference)
            templates.put(connection, record.with_tags(sorted({*record.info.tags, tag})))
            version = record.info.version
            log_event(connection, caller, "template.tagged", name=name, version=version, tag=tag)

        check_tag(tag)
        if not (name := _split(reference)[0]):
            _choose([], reference)
        await self._change(caller.project_id, name, write)
        return (await self.describe(caller, name))[0]

    async def copy(self, caller: Caller, reference: str, name: str, tag: str) -> None:
        """Makes NAME:TAG stand for the version of `reference` too."""

        async def copy_files(root: Path) -> Tree:
            await store.ensure_local(source)
            return await store.work(lambda: store.copy_of(store.tree_of(source), root))

        check_tag(tag)
        refuse_built_in(name := names.checked(name))
        store, project_id = self._template_store, caller.project_id
        async with contextlib.AsyncExitStack() as held:
            source = template = await self.find(held, caller, reference, log.info)
            if builtin.is_version(source.version):  # its files are in a cache that may be cleared
                draft = dataclasses.replace(source, version="t" + digest(source.version))
                held.enter_context(store.holding(draft.version))
                template = await store.put(draft, copy_files)
            known = await self.find_version(project_id, name, version := template.version)
            info = template.as_version([tag], reference)
            await self.add(
                VersionRecord(project_id, name, info, known.saved if known else None), None
            )
        await self._context.log_event(
            caller, "template.tagged", name=name, version=version, tag=tag
        )

    async def delete(self, caller: Caller, reference: str) -> None:
        """NAME deletes all versions, NAME@VERSION one version, and NAME:TAG only the tag.

        `@VERSION` deletes the version under every name.
        """

        def write(connection: Connection) -> None:
            records = _changeable(connection, caller.project_id, name)
            for record in [_choose(records, reference)] if selector or not records else records:
                if selector and selector[0] == ":":
                    tags = [tag for tag in record.info.tags if tag != selector[1:]]
                    templates.put(connection, record.with_tags(tags))
                else:
                    templates.delete(connection, record)
            log_event(connection, caller, "template.deleted", reference=reference)

        name, selector = _split(reference)
        if reference.startswith("@"):
            image = await self.image(caller, reference)
            if builtin.is_version(image.version):
                refuse_built_in(image.template.name, builtin.NAMES)
            for record in await self._versions(caller.project_id, ""):
                if record.info.version == image.version:
                    await self.delete(caller, record.name + reference)
            return
        await self._change(caller.project_id, name, write)

    async def set_pool(self, caller: Caller, name: str, size: int) -> TemplateInfo:
        def write(connection: Connection) -> None:
            templates.set_pool(connection, caller.project_id, name, size)
            log_event(connection, caller, "template.pool_set", name=name, size=size)

        check_int("pool_size", size, 0, MAX_POOL_SIZE)
        if (name := names.short(name)) == "base":
            raise InvalidRequest("the pool of base is the server's setting pool_size")
        await self.describe(caller, name)
        if size and await self._is_built_in(caller.project_id, name):
            async with self.use(caller, SandboxSpec(template=name)):
                pass
        await self._change(caller.project_id, name, write)
        return (await self.describe(caller, name))[0]

    async def fill_pools(self) -> None:
        for project_id, name in {*await self._db.read(templates.pools), *self._pooled}:
            async with self._changing(project_id, name):
                await self._fill_pool(project_id, name)
        if base := await self.built_in(None, "base", log.info):
            await self._node.lifecycle.set_pool(SYSTEM, self._placement(base), self._base_pool)

    async def _fill_pool(self, project_id: str, name: str) -> None:
        size, template = (await self._db.read(templates.pools)).get((project_id, name), 0), None
        with contextlib.suppress(SandlotError):
            if size and await self._is_built_in(project_id, name):
                template = await self.built_in(None, name, log.info)
                if template and template.service:
                    template = await self._with_memory(project_id, template)
            elif size:
                template = await self._load(
                    _choose(_own(await self._versions(project_id, name)), name)
                )
        like = self._placement(template) if template else None
        await self._node.lifecycle.set_pool(f"{project_id}/{name}", like, size)
        (self._pooled.add if size else self._pooled.discard)((project_id, name))

    def _placement(self, template: Template) -> Placement:
        saved = template.service.saved.id if template.service and template.service.saved else None
        runtime = runtimes.of_template(self._context, template)
        return Placement(template, template.resources, None, checkpoint_id=saved, runtime=runtime)
