"""Pulls and caches images, and evicts images and build layers when the cache is over its size."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import dataclasses
import logging
from functools import partial

from sqlalchemy import Connection

from sandlot.cache import Progress
from sandlot.control.context import Context
from sandlot.images.oci import pull
from sandlot.images.oci.pull import Registries
from sandlot.images.oci.reference import Reference
from sandlot.images.rootfs.layers import Layer
from sandlot.images.template_store import TemplateStore
from sandlot.model.access.team import DEFAULT_PROJECT
from sandlot.model.errors import SandlotError
from sandlot.model.tasks import wait_at_most
from sandlot.model.templates.build import Login
from sandlot.model.templates.template import Template
from sandlot.store import templates
from sandlot.store.templates import ImageRecord

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 5.0
_UNWANTED_SECONDS = 3600


class Images:
    def __init__(
        self,
        context: Context,
        template_store: TemplateStore,
        registries: Registries,
        max_bytes: int,
    ) -> None:
        self._db, self._node, self._store = context.db, context.node, template_store
        self._registries, self._max_bytes = registries, max_bytes
        self._changed, self._sweeping = asyncio.Event(), asyncio.Lock()

    async def obtain(
        self,
        held: contextlib.AsyncExitStack,
        project_id: str,
        name: str,
        progress: Progress,
        login: Login | None = None,
        *,
        refresh: bool = False,
    ) -> Template:
        """The image is kept until `held` closes. Without `refresh`, a cached one is used as it is."""
        reference = Reference.parse(name)
        key = project_id, str(reference)
        if not refresh and (
            version := await self._db.write(lambda c: templates.use_image(c, *key), [], flush=False)
        ):
            held.enter_context(self._store.holding(version))
            if known := await self._store.find(version):
                return dataclasses.replace(known, name=name)
        progress(f"Pulling {reference}")
        held.callback(self.sweep_soon)
        guard = None if project_id == DEFAULT_PROJECT else self._node.egress.check_url
        image = await pull.locate(held, reference, login, self._registries, progress, guard)
        pulled = await pull.unpack_image(self._store, held, project_id, image, name, progress)
        await self._db.write(
            lambda c: templates.put_image(c, *key, pulled.template.version, pulled.layers)
        )
        return pulled.template

    def sweep_soon(self) -> None:
        self._changed.set()

    async def drop_cached_layers(self) -> None:
        """Deletes every layer that is not part of an image, since layers do not name their project."""
        async with self._sweeping:
            await self._sweep(all_layers=True)

    async def sweep_forever(self) -> None:
        while True:
            self._changed.clear()
            try:
                async with self._sweeping:
                    is_done = await self._sweep()
            except (SandlotError, OSError) as error:
                log.warning("templates could not be swept: %s", error)
                is_done = False
            await wait_at_most(None if is_done else _RECHECK_SECONDS, self._changed)

    async def sweep_shared_forever(self) -> None:
        """Deletes shared versions that are unreferenced twice in a row: a server may be adding one."""

        def wanted(connection: Connection) -> set[str]:
            named = {record.info.version for record in templates.versions(connection)}
            pulled = {image.version for image in templates.all_images(connection)}
            return named | pulled | templates.versions_in_use(connection)

        unwanted: set[str] = set()
        while shared_templates := self._store.shared_templates:
            with contextlib.suppress(SandlotError):
                stored = await shared_templates.versions()
                before, unwanted = unwanted, stored - await self._db.read(wanted)
                for version in before & unwanted:
                    await shared_templates.delete(version)
            await asyncio.sleep(_UNWANTED_SECONDS)

    async def _sweep(self, *, all_layers: bool = False) -> bool:
        """Returns False if something that should be deleted is still in use."""

        def read(connection: Connection) -> tuple[list[ImageRecord], set[str], set[str]]:
            named = {record.info.version for record in templates.versions(connection)}
            return templates.all_images(connection), named, templates.versions_in_use(connection)

        template_store = self._store
        template_store.begin_sweep()
        layers, versions = await template_store.work(template_store.inventory)
        images, named, in_use = await self._db.read(read)
        in_use = {version.partition("+")[0] for version in in_use}
        is_done = await self._evict(images, layers, in_use, all_layers)
        wanted = named | {image.version for image in images}
        for entry in versions:
            owner = entry.name.partition(".")[0]  # its lock and its scratch folder go with it
            if entry.name in in_use or template_store.is_held(owner):
                is_done &= entry.name in wanted
            elif entry.name not in wanted and entry.exists():
                template_store.discard(entry)
        await template_store.work(template_store.empty_trash)
        return is_done

    async def _evict(
        self,
        images: list[ImageRecord],
        layers: dict[str, tuple[Layer | None, float]],
        in_use: set[str],
        all_layers: bool,
    ) -> bool:
        """Evicts the least recently used first. A layer goes with the last image that has it."""
        template_store = self._store
        excess = sum(layer.size for layer, _ in layers.values() if layer) - self._max_bytes
        users = collections.Counter(name for image in images for name in image.layers)
        sizes = {name: layer.size for name, (layer, _) in layers.items() if layer}

        def root_size(image: ImageRecord) -> int:
            """An upper bound, since the image's root folder is a copy of its layers."""
            return sum(sizes.get(name, 0) for name in image.layers)

        excess += sum(map(root_size, {image.version: image for image in images}.values()))

        def drop(name: str) -> int:
            if users[name] or name not in layers or template_store.is_held(name.partition(".")[0]):
                return 0
            with contextlib.suppress(FileNotFoundError):
                template_store.discard(template_store.layers / name)
            return layer.size if (layer := layers.pop(name)[0]) else 0

        for name in [name for name, (layer, _) in layers.items() if all_layers or not layer]:
            excess -= drop(name)
        unreferenced = [(used_at, name) for name, (_, used_at) in layers.items() if not users[name]]
        queue: list[tuple[float, str | ImageRecord]] = [
            *unreferenced,
            *((i.used_at, i) for i in images),
        ]
        for _, item in sorted(queue, key=lambda pair: pair[0]):
            if excess <= 0:
                break
            if isinstance(item, str):
                excess -= drop(item)
            elif item.version not in in_use and not template_store.is_held(item.version):
                await self._db.write(partial(templates.delete_image, record=item), flush=False)
                images.remove(item)
                users.subtract(item.layers)
                excess -= sum(map(drop, item.layers))
                excess -= 0 if any(i.version == item.version for i in images) else root_size(item)
        return excess <= 0
