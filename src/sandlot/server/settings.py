"""The server's settings: `config.toml` in its home, and over that a variable for each."""

from __future__ import annotations

import codecs
import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic
from pydantic import BaseModel, ConfigDict, Field

from sandlot.model.checks import MAX_SECONDS
from sandlot.model.errors import InvalidSetting

_PREFIX = "SANDLOT_"
_CLIENTS_VARIABLES = ("url", "api_key", "home", "cache")
# Ignoring one of these would put data, or draw a boundary, somewhere other than the operator meant.
_NOT_PROVIDED = ("database_url", "blob_url", "egress_private")


class Settings(BaseModel):
    """docs/settings.md describes each."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    host: str = Field("127.0.0.1", min_length=1)
    port: int | None = Field(None, ge=0, le=65535)
    runsc: Path | None = None
    runsc_url: str = Field(
        "https://storage.googleapis.com/gvisor/releases/release", pattern="^https?://"
    )
    mirror_only: bool = False
    allow_outdated_runsc: bool = False
    cgroups: bool = True
    pool_size: int = Field(4, ge=0, le=1000)
    max_sandboxes: int = Field(1000, ge=1)
    overcommit: float = Field(16, gt=0)
    min_free_memory_mib: int = Field(256, ge=0)
    min_free_disk_mib: int = Field(512, ge=0)
    output_limit_mib: int = Field(64, ge=1, le=1 << 30)
    artifact_limit_mib: int = Field(2048, ge=1, le=1 << 30)
    retention: float = Field(30 * 86400, gt=0)
    paused_retention: float = Field(30 * 86400, gt=0, le=MAX_SECONDS)
    paused_in_memory: int = Field(100, ge=0)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
        wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return tomllib.loads(raw.decode("utf-16" if wide else "utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise InvalidSetting(f"{path} cannot be read as TOML: {error}") from None


def _refuse_unknown(name: str, place: str, *, only_near_misses: bool) -> None:
    if name in _NOT_PROVIDED:
        raise InvalidSetting(f"{place} is not provided by this version of Sandlot")
    known = [*Settings.model_fields, *(_CLIENTS_VARIABLES if only_near_misses else ())]
    near = difflib.get_close_matches(name.lower(), known, 1, 0.8)
    if name not in known and (near or not only_near_misses):
        hint = f"did you mean {near[0]}?" if near else f"the settings are: {', '.join(known)}"
        raise InvalidSetting(f"{place} is not a setting", hint)


def load(
    config: Path, environment: Mapping[str, str], flags: Mapping[str, object] | None = None
) -> Settings:
    values = _read_config(config)
    places = {name: f"{name!r} in {config}" for name in values}
    for name in values:
        _refuse_unknown(name, places[name], only_near_misses=False)
    if isinstance(values.get("runsc"), str):
        values["runsc"] = config.parent / Path(values["runsc"]).expanduser()
    for variable, value in environment.items():
        if variable.startswith(_PREFIX) and value:
            name = variable.removeprefix(_PREFIX).lower()
            # Other programs may use the prefix too, so only a likely slip of the pen is refused.
            _refuse_unknown(name, variable, only_near_misses=True)
            if name in Settings.model_fields:
                values[name], places[name] = value, variable
    for name, flag in (flags or {}).items():
        if flag is not None:
            values[name], places[name] = flag, f"--{name}"
    try:
        return Settings(**values)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        raise InvalidSetting(
            f"{places[str(problem['loc'][0])]} is {problem['input']!r}: {problem['msg']}"
        ) from None
