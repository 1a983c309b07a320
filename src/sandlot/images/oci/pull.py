"""Finds an image in a registry or an archive, and unpacks it into a template."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from sandlot.cache import Progress
from sandlot.images.oci import logins, manifests
from sandlot.images.oci.manifests import Descriptor, Manifest
from sandlot.images.oci.reference import HUB, Reference, registry_name
from sandlot.images.oci.registry import Repository, Unreachable
from sandlot.images.oci.transport import Guard, is_local
from sandlot.images.rootfs import unpack
from sandlot.images.rootfs.layers import RULES, Layer, LayerWriter
from sandlot.images.rootfs.tree import Tree
from sandlot.images.template_store import TemplateStore, digest
from sandlot.model.errors import InvalidRequest, NotFound, PullFailed
from sandlot.model.sandboxes.sandbox import MIB
from sandlot.model.tasks import together
from sandlot.model.templates.build import Login
from sandlot.model.templates.template import Template

_DOWNLOADS_AT_ONCE = 3
_MAX_NESTING = 4
_CONFIG_RULES = 2  # raise it when a template keeps more of the same config


@dataclass(frozen=True)
class Registries:
    mirrors: Mapping[str, Sequence[str]]
    insecure: Sequence[str]


@dataclass(frozen=True)
class Image:
    config: bytes
    layers: list[Descriptor]
    download: Callable[[Descriptor, Path], Awaitable[None]]


@dataclass(frozen=True)
class Pulled:
    template: Template
    layers: list[str]


class Store(Protocol):
    """A registry or an archive. Every method verifies the digest."""

    async def manifest(self, tag_or_digest: str) -> bytes: ...

    async def config(self, part: Descriptor) -> bytes: ...

    async def download(self, part: Descriptor, path: Path) -> None: ...


async def describe(store: Store, tag_or_digest: str) -> Image:
    for _ in range(_MAX_NESTING):
        manifest = manifests.read(Manifest, await store.manifest(tag_or_digest), "manifest")
        if manifest.manifests is None:
            break
        tag_or_digest = manifests.for_this_machine(manifest.manifests).digest
    if not manifest.config:
        raise InvalidRequest(
            "the image's manifest has no config; Docker's schema 1 is not supported"
        )
    for part in manifest.layers or ():
        if part.media_type and ("tar" not in part.media_type or "encrypted" in part.media_type):
            raise InvalidRequest(f"this is not an image that can run: it has a {part.media_type}")
    return Image(await store.config(manifest.config), manifest.layers or [], store.download)


async def unpack_image(
    template_store: TemplateStore,
    held: contextlib.AsyncExitStack,
    project_id: str,
    image: Image,
    name: str,
    progress: Progress,
) -> Pulled:
    """Layers are cached per project, so that a digest gives no access to another's files."""
    names = [digest("layer", RULES, project_id, part.digest) for part in image.layers]
    version = "i" + digest(_CONFIG_RULES, image.config.hex(), names)
    draft = manifests.draft_from(image.config, name, version)
    for holding in draft.version, *names:
        held.enter_context(template_store.holding(holding))
    budget, downloads = template_store.budget(), asyncio.Semaphore(_DOWNLOADS_AT_ONCE)
    layers: dict[str, Layer] = {}

    async def fetch(layer_name: str, part: Descriptor) -> None:
        async def fill(writer: LayerWriter) -> str:
            short, packed = part.digest.partition(":")[2][:12], writer.folder.with_name("packed")
            async with downloads:
                template_store.budget().spend(part.size)
                progress(f"{short}: fetching {part.size / MIB:.1f} MiB")
                await image.download(part, packed)
            await template_store.work(
                lambda: unpack.from_tar(packed, writer, unpack.with_whiteouts)
            )
            progress(f"{short}: unpacked")
            return part.digest

        layers[layer_name] = await template_store.layer(layer_name, budget, fill)

    async def make_tree(root: Path) -> Tree:
        await together(
            *(fetch(*pair) for pair in dict(zip(names, image.layers, strict=True)).items())
        )
        tree = template_store.copy_of(None, root)
        for layer in map(layers.__getitem__, names):
            await template_store.work(
                partial(tree.apply, await template_store.work(layer.entries), layer.folder)
            )
        return tree

    return Pulled(await template_store.put(draft, make_tree), names)


def _base_urls(registry: str, registries: Registries) -> list[str]:
    if registry == HUB:
        return [f"https://registry-1.{HUB}"]
    plain = registry in registries.insecure or is_local(registry.rpartition(":")[0] or registry)
    return [f"{scheme}://{registry}" for scheme in ("https", *["http"] * plain)]


async def locate(
    held: contextlib.AsyncExitStack,
    reference: Reference,
    login: Login | None,
    registries: Registries,
    progress: Progress,
    guard: Guard | None,
) -> Image:
    """Tries the mirrors, without the registry's login, and then the registry.

    `guard` is set for a project other than the operator's, which may use the host's logins only at
    the mirrors.
    """

    async def ask(url: str, given: Login | None, guard: Guard | None) -> Image:
        known = (
            given if given or guard else await asyncio.to_thread(logins.find, registry_name(url))
        )
        repository = Repository(url, reference.repository, known, progress, guard)
        held.push_async_callback(repository.close)
        return await describe(repository, reference.digest or reference.tag)

    for mirror in registries.mirrors.get(reference.registry, ()):
        try:
            return await ask(mirror, None, None)
        except (PullFailed, NotFound) as error:
            progress(f"Passing over a mirror: {error.message}")
    if login and login.registry and registry_name(login.registry) != reference.registry:
        login = None
    *first, last = _base_urls(reference.registry, registries)
    for url in first:
        with contextlib.suppress(Unreachable):
            return await ask(url, login, guard)
    return await ask(last, login, guard)
