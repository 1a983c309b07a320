"""One stage of a build. Its file tree is assembled only when an uncached step needs it."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path

from sandlot.images.rootfs.layers import Layer
from sandlot.images.rootfs.tree import Tree
from sandlot.images.template_store import SCRATCH, TemplateStore, digest
from sandlot.model.templates.template import Template


class Stage:
    def __init__(self, template_store: TemplateStore, work_folder: Path, base: Template) -> None:
        self.config = base  # with the changes so far to the user, workdir and variables
        self.key = base.version  # the cache key of its files
        self.args: dict[str, str] = {}
        self.shell = ["/bin/sh", "-c"]
        self.has_own_cmd = False
        self._template_store, self._work_folder, self._base = template_store, work_folder, base
        self._layers: list[Layer] = []
        self._tree: Tree | None = None
        self._applied = 0

    def branch(self) -> Stage:
        child = Stage(self._template_store, self._work_folder, self._base)
        child.config, child.key, child.shell = self.config, self.key, self.shell
        child.args, child._layers = dict(self.args), list(self._layers)
        return child

    @property
    def variables(self) -> dict[str, str]:
        return self.args | self.config.env

    @property
    def began_as(self) -> str | None:
        return None if self._base is SCRATCH else self._base.version

    def configure(self, **changes: object) -> None:
        self.config = dataclasses.replace(self.config, **changes)  # type: ignore[arg-type]

    def add(self, layer: Layer) -> None:
        self._layers.append(layer)
        self.key = digest(self.key, layer.id)

    def new_root(self) -> Path:
        (folder := self._work_folder / os.urandom(6).hex()).mkdir()
        return folder / "root"

    async def tree(self) -> Tree:
        return await self._template_store.work(self._apply_layers)

    async def tree_to_read(self) -> Tree:
        untouched = not self._layers and self._base is not SCRATCH
        return self._template_store.tree_of(self._base) if untouched else await self.tree()

    def _apply_layers(self) -> Tree:
        if not self._tree:
            source = None if self._base is SCRATCH else self._template_store.tree_of(self._base)
            self._tree = self._template_store.copy_of(source, self.new_root())
        for layer in self._layers[self._applied :]:
            self._tree.apply(layer.entries(), layer.folder)
            self._applied += 1
        return self._tree

    async def move_to(self, root: Path) -> Tree:
        tree = await self.tree()
        try:
            tree.root = tree.root.rename(root)
        except OSError:  # another file system
            return await self._template_store.work(lambda: self._template_store.copy_of(tree, root))
        return tree
