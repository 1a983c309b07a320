"""Runs inside each Python kernel, as the module `_sandlot`. It imports no library before a cell has."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import json
import math
import os
import site
import sys
from collections.abc import Callable
from typing import Any

_MAX_TABLE_VALUES = 200_000
_MAX_JSON_BYTES = 2 << 20


def _is(value: object, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _simpler(value: Any) -> Any:
    for method in "isoformat", "tolist":
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(type(value))


def _plain(value: object, simpler: Callable[[Any], Any] = _simpler) -> Any:
    size, pieces = 0, []
    for piece in json.JSONEncoder(default=simpler).iterencode(value):
        pieces.append(piece)
        if (size := size + len(piece)) > _MAX_JSON_BYTES:
            return None
    return json.loads("".join(pieces), parse_constant=lambda _: None)


def _json(value: object) -> Any:
    return _plain(value) if isinstance(value, (list, dict)) else None


def _table(frame: Any) -> Any:
    if not _is(frame, "pandas", "DataFrame"):
        return None
    head = frame.iloc[: _MAX_TABLE_VALUES // (frame.shape[1] + 1)]

    def values(series: Any) -> Any:
        if str(series.dtype) == "float64":  # which pandas' own JSON would round
            return [number if math.isfinite(number) else None for number in series.tolist()]
        text = series.to_json(
            orient="values", date_format="iso", double_precision=15, default_handler=str
        )
        return json.loads(text)

    columns = {str(name): values(column) for name, column in head.items()}
    return {"columns": columns, "index": values(head.index.to_series()), "rows": len(frame)}


def _chart(figure: object) -> Any:
    if not _is(figure, "matplotlib.figure", "Figure"):
        return None
    return _plain(importlib.import_module("e2b_charts").chart_figure_to_dict(figure)) or None


def _add_format(shell: Any, mime: str, represent: Callable[[Any], Any]) -> None:
    formats = shell.display_formatter
    usual = formats.formatters.get(mime)

    def call(_: object, value: object) -> Any:
        try:
            data = represent(value)
        except Exception:  # the value then has its other forms
            data = None
        return usual(value) if usual and data is None else data

    base = importlib.import_module("IPython.core.formatters").BaseFormatter
    formatter = type("Formatter", (base,), {"__call__": call})(parent=formats, format_type=mime)
    formats.formatters[mime] = formatter


class _SavedImages:
    """Waits for Pillow to be imported, and then makes it show the files that it saves, if asked to."""

    def find_spec(self, name: str, *_: object) -> Any:
        if name != "PIL.Image":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec:
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: load(module) or self._wrap(module.Image)
        return spec

    def _wrap(self, kind: Any) -> Any:
        save = kind.save

        @functools.wraps(save)
        def save_and_show(image: object, fp: object, *rest: object, **options: object) -> None:
            save(image, fp, *rest, **options)
            if isinstance(fp, (str, os.PathLike)) and os.getenv("SANDLOT_SHOW_SAVED_IMAGES") == "1":
                importlib.import_module("IPython.display").display(image)

        kind.save = save_and_show


def _expect_user_packages() -> None:
    """Python skips the user's folder if it is not there at its start, and with it a cell's `pip install`."""
    if site.ENABLE_USER_SITE and (folder := site.getusersitepackages()) not in sys.path:
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            system = [at for at, path in enumerate(sys.path) if path.endswith("-packages")]
            sys.path.insert(min(system, default=len(sys.path)), folder)


def install() -> None:
    _expect_user_packages()
    shell = importlib.import_module("IPython").get_ipython()
    _add_format(shell, "application/json", _json)
    _add_format(shell, "application/vnd.sandlot.table+json", _table)
    _add_format(shell, "application/vnd.sandlot.chart+json", _chart)
    sys.meta_path.insert(0, _SavedImages())


def adopt(cwd: str) -> None:
    """Every sandbox of a warm template has a copy of this process."""
    os.chdir(cwd)
    importlib.import_module("random").seed()
    if ssl := sys.modules.get("ssl"):
        ssl.RAND_add(os.urandom(32), 32)


def set_env(changes: dict[str, str | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
