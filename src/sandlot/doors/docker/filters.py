"""Parses and applies the `filters` parameter of listings."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from fnmatch import fnmatchcase

import pydantic

from sandlot.doors.docker.errors import refuse
from sandlot.model import codec
from sandlot.model.errors import InvalidRequest

_FORMS = pydantic.TypeAdapter[dict[str, list[str] | dict[str, bool]]](
    dict[str, list[str] | dict[str, bool]]
)
_DURATION = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?)(ms|s|m|h)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def timestamp(text: str) -> float:
    """Takes seconds since 1970, a date, or a duration before now such as `1h30m`."""
    if re.fullmatch(r"[0-9]{1,11}(\.[0-9]+)?", text):
        return float(text)
    if text and not _DURATION.sub("", text):
        ago = sum(float(number) * _SECONDS[unit] for number, unit in _DURATION.findall(text))
        return max(0, time.time() - ago)
    try:
        return codec.timestamp(datetime.fromisoformat(text))
    except ValueError:
        raise InvalidRequest(f"{text!r} is not a time or a duration") from None


def _has_label(labels: Mapping[str, str], wanted: str) -> bool:
    name, equals, value = wanted.partition("=")
    return name in labels and (not equals or labels[name] == value)


def _as_glob(pattern: str) -> str:
    """Python's regular expressions can take for ever, which would stop the server for everyone."""
    glob = "" if pattern.startswith("^") else "*"
    for part in re.findall(r"\\.|\.\*|/\?|.", pattern.removeprefix("^").removesuffix("$"), re.S):
        if part in "*+?()[]{}|^$\\" or (part[0] == "\\" and part[1].isalnum()):
            raise refuse(f"the pattern {pattern!r}", "a name's filter can use only ^ $ | . and .*")
        glob += {".*": "*", ".": "?", "/?": ""}.get(part, f"[{part[1:]}]" if part[1:] else part)
    return glob if pattern.endswith("$") else glob + "*"


class Filters:
    """An object must pass every filter, and one value of each is enough, except for labels."""

    def __init__(self, text: str, known: Collection[str]) -> None:
        try:
            given = _FORMS.validate_json(text) if text not in ("", "null") else {}
        except pydantic.ValidationError:
            raise InvalidRequest("filters must be a JSON object of lists of strings") from None
        if unknown := given.keys() - known:
            raise InvalidRequest(
                f"invalid filter '{min(unknown)}'", f"Sandlot has: {', '.join(known)}"
            )
        self._given = {name: list(values) for name, values in given.items()}

    def values(self, name: str) -> list[str]:
        return self._given.get(name, [])

    def passes(self, name: str, test: Callable[[str], bool]) -> bool:
        return not self.values(name) or any(map(test, self.values(name)))

    def among(self, name: str, *values: str) -> bool:
        return self.passes(name, values.__contains__)

    def flag(self, name: str, value: bool) -> bool:
        return self.among(name, *(("1", "true", "True") if value else ("0", "false", "False")))

    def named(self, *names: str) -> bool:
        globs = [_as_glob(each) for text in self.values("name") for each in text.split("|")]
        return not globs or any(fnmatchcase(name, glob) for name in names for glob in globs)

    def labelled(self, labels: Mapping[str, str]) -> bool:
        excluded = self.values("label!")
        if excluded and all(_has_label(labels, each) for each in excluded):
            return False
        return all(_has_label(labels, each) for each in self.values("label"))

    def old_enough(self, created_at: float) -> bool:
        return self.passes("until", lambda text: created_at < timestamp(text))
