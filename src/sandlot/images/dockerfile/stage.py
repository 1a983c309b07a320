"""One stage of a build. Its files are put together only once a step that is not cached needs them."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path

from sandlot.images.layers import Layer
from sandlot.images.shelf import SCRATCH, Shelf, digest
from sandlot.images.tree import Tree
from sandlot.model.template import Template


class Stage:
    def __init__(self, shelf: Shelf, workplace: Path, base: Template) -> None:
        self.config = base  # with the changes so far to its user, folder and variables
        self.key = base.version  # stands for its files
        self.args: dict[str, str] = {}
        self.shell = ["/bin/sh", "-c"]
        self._shelf, self._workplace, self._base = shelf, workplace, base
        self._layers: list[Layer] = []
        self._tree: Tree | None = None
        self._applied = 0

    def branch(self) -> Stage:
        child = Stage(self._shelf, self._workplace, self._base)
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
        (folder := self._workplace / os.urandom(6).hex()).mkdir()
        return folder / "root"

    async def tree(self) -> Tree:
        return await self._shelf.work(self._catch_up)

    async def tree_to_read(self) -> Tree:
        untouched = not self._layers and self._base is not SCRATCH
        return self._shelf.tree_of(self._base) if untouched else await self.tree()

    def _catch_up(self) -> Tree:
        if not self._tree:
            source = None if self._base is SCRATCH else self._shelf.tree_of(self._base)
            self._tree = self._shelf.copy_of(source, self.new_root())
        for layer in self._layers[self._applied :]:
            self._tree.apply(layer.entries(), layer.folder)
            self._applied += 1
        return self._tree

    async def move_to(self, root: Path) -> Tree:
        tree = await self.tree()
        try:
            tree.root = tree.root.rename(root)
        except OSError:  # another file system
            return await self._shelf.work(lambda: self._shelf.copy_of(tree, root))
        return tree
