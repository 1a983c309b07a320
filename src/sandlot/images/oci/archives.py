"""Reads images from files: the output of `docker save`, an OCI archive, or a tar of a root."""

from __future__ import annotations

import asyncio
import os
import posixpath
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from pydantic import BaseModel, RootModel

from sandlot.images.oci import digests, manifests, pull
from sandlot.images.oci.manifests import MAX_JSON_BYTES, Descriptor, Manifest
from sandlot.images.oci.pull import Image
from sandlot.images.rootfs import unpack
from sandlot.images.rootfs.layers import Budget
from sandlot.images.template_store import TemplateStore
from sandlot.model.errors import InvalidRequest, TooLarge
from sandlot.model.sandboxes.files import FileType

_ONLY_IN_A_ROOT = {"bin", "etc", "usr", "lib"}
_MAX_IMAGES = 100

_Listed = tuple[list[str], Callable[[], Awaitable[Image]]]  # an image's names, and how to open it


class _Saved(BaseModel):
    Config: str
    RepoTags: list[str] | None = None
    Layers: list[str] | None = None


class _SavedList(RootModel[list[_Saved]]):
    pass


def _blob_name(digest: str) -> str:
    return "blobs/" + digest.replace(":", "/")


def _choose(names: list[list[str]], wanted: str | None) -> int:
    found = [
        n
        for n, own in enumerate(names)
        if not wanted or any(f"/{x}".endswith(f"/{wanted}") for x in own)
    ]
    if len(found) != 1:
        held = ", ".join(name for own in names for name in own) or "none with a name"
        raise InvalidRequest(
            f"{len(found)} images of the archive fit; it holds: {held}", "choose one with image"
        )
    return found[0]


class _Archive:
    """Extracts the archive's files beside it, under numbers instead of their untrusted names."""

    def __init__(self, packed: Path, budget: Budget) -> None:
        self.files: dict[str, Path] = {}
        links = {}
        for number, (member, content) in enumerate(unpack.members(unpack.expanded(packed))):
            if member.name.partition("/")[0] in _ONLY_IN_A_ROOT:
                self.files.clear()
                return
            budget.spend(member.size)
            if member.type == FileType.SYMLINK:  # `docker save` links a repeated layer
                links[member.name] = posixpath.join(
                    posixpath.dirname(member.name), member.target or ""
                )
            elif member.target:
                links[member.name] = member.target
            elif member.type == FileType.FILE:
                self.files[member.name] = packed.with_name(f"member-{number}")
                with self.files[member.name].open("xb") as file:
                    file.writelines(content)
        targets = {
            name: self.files.get(posixpath.normpath(target)) for name, target in links.items()
        }
        self.files.update({name: path for name, path in targets.items() if path})

    def file(self, name: str) -> Path:
        if not (path := self.files.get(posixpath.normpath(name))):
            raise InvalidRequest(f"the archive lacks {name!r}")
        return path

    def read(self, name: str) -> bytes:
        if self.file(name).stat().st_size > MAX_JSON_BYTES:
            raise TooLarge(f"the archive's {name!r} has more than {MAX_JSON_BYTES} bytes")
        return self.file(name).read_bytes()

    async def manifest(self, tag_or_digest: str) -> bytes:
        content = self.read(_blob_name(tag_or_digest))
        digests.check(content, tag_or_digest, InvalidRequest)
        return content

    async def config(self, part: Descriptor) -> bytes:
        return await self.manifest(part.digest)

    async def download(self, part: Descriptor, path: Path) -> None:
        os.link(self.file(_blob_name(part.digest)), path)
        await asyncio.to_thread(digests.check, path, part.digest, InvalidRequest)

    def as_blob(self, path: Path) -> Descriptor:
        part = Descriptor(digest=digests.of(path), size=path.stat().st_size)
        self.files[_blob_name(part.digest)] = path
        return part

    def saved_by_docker(self, saved: _Saved) -> Image:
        config, layers = self.read(saved.Config), []
        for name in saved.Layers or ():
            layers.append(part := self.as_blob(self.file(name)))
            named = posixpath.basename(name).removesuffix(".tar")
            if len(named) == 64 and part.digest != f"sha256:{named}":
                raise InvalidRequest(f"the content of {name} does not match that digest")
        return Image(config, layers, self.download)


async def _list(store: TemplateStore, packed: Path, *, by_name: bool) -> list[_Listed]:
    """Extracts files beside `packed`. They must stay until the images are unpacked."""
    if not await store.work(lambda: unpack.is_tar(packed)):
        raise InvalidRequest("the file is not a tar archive, or is empty")
    archive = await store.work(lambda: _Archive(packed, store.budget()))
    if "manifest.json" in archive.files:
        return [
            (each.RepoTags or [], partial(store.work, partial(archive.saved_by_docker, each)))
            for each in manifests.read(
                _SavedList, archive.read("manifest.json"), "manifest.json"
            ).root
        ]
    if "oci-layout" not in archive.files:

        def root() -> Image:
            return Image(b"{}", [archive.as_blob(packed)], archive.download)

        return [([], partial(store.work, root))]
    listed = manifests.read(Manifest, archive.read("index.json"), "index.json").manifests or []
    if not by_name and any(entry.platform for entry in listed):
        listed = [manifests.for_this_machine(listed)]
    return [
        (
            [v for k, v in (entry.annotations or {}).items() if k.endswith(".name")],
            partial(pull.describe, archive, entry.digest),
        )
        for entry in listed
    ]


async def open_image(template_store: TemplateStore, packed: Path, wanted: str | None) -> Image:
    listed = await _list(template_store, packed, by_name=bool(wanted))
    return await listed[_choose([names for names, _ in listed], wanted)][1]()


async def open_all(template_store: TemplateStore, packed: Path) -> list[tuple[list[str], Image]]:
    """Each image, with its names. A bare tag, which an OCI archive may give, is no name."""
    if len(listed := await _list(template_store, packed, by_name=False)) > _MAX_IMAGES:
        raise TooLarge(f"the archive has more than {_MAX_IMAGES} images")
    return [
        ([name for name in names[:_MAX_IMAGES] if ":" in name or "/" in name], await open_it())
        for names, open_it in listed
    ]
