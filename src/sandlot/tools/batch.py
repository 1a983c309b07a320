"""Several steps in one request."""

from __future__ import annotations

from sandlot.control.lot import Lot
from sandlot.tools.edit.editor import Editor
from sandlot.tools.search.searcher import Searcher


class Batches:
    def __init__(self, lot: Lot, editor: Editor, searcher: Searcher) -> None:
        self._lot, self._editor, self._searcher = lot, editor, searcher
