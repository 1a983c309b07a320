"""Applies the instructions that change no file, but how an image runs and what it says of itself."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

from sandlot.images.dockerfile.stage import Stage
from sandlot.images.dockerfile.syntax import Instruction
from sandlot.images.dockerfile.words import Words
from sandlot.model.errors import InvalidRequest
from sandlot.model.sandboxes.service import HealthCheck, signal_number
from sandlot.model.templates.template import MAX_LISTED

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"([0-9]{{1,12}}(?:\.[0-9]{{1,9}})?)({'|'.join(_UNITS)})")
_PORTS = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?(?:/(tcp|udp|sctp))?")


def pairs(step: Instruction, words: Words) -> dict[str, str]:
    """The arguments of ENV or LABEL."""
    name, *value = step.text.split(None, 1)
    if "=" not in name and value:  # the legacy form, `ENV NAME value`
        return {words.one(name): words.one(value[0])}
    found = words.pairs(step.text)
    if missing := [name for name, given in found.items() if given is None]:
        raise InvalidRequest(f"{missing[0]!r} is not NAME=VALUE")
    return {name: given or "" for name, given in found.items()}


def _seconds(text: str) -> float:
    if text != "0" and (not text or _DURATION_PART.sub("", text)):
        raise InvalidRequest(f"{text!r} is not a duration", "give one like 500ms, 10s or 1m30s")
    return sum(float(count) * _UNITS[unit] for count, unit in _DURATION_PART.findall(text))


def _health_check(step: Instruction) -> HealthCheck:
    kind, text = (*step.text.split(None, 1), "")[:2]
    if (kind.upper(), bool(text)) not in (("NONE", False), ("CMD", True)):
        raise InvalidRequest("HEALTHCHECK takes CMD and a command, or NONE")
    if not text:
        return HealthCheck(["NONE"])
    given = {name.replace("-", "_"): value.strip("\"'") for name, value in step.flags}
    if not re.fullmatch(r"[0-9]{1,9}", retries := given.pop("retries", "0")):
        raise InvalidRequest(f"--retries must be a whole number, not {retries!r}")
    listed = dataclasses.replace(step, text=text).as_list
    test = ["CMD-SHELL", text] if listed is None else ["CMD", *listed]
    times = {name: _seconds(value) for name, value in given.items()}
    return HealthCheck(test, retries=int(retries) or None, **times)


def _ports(text: str) -> list[str]:
    # A host's port in front is from Docker's early days, and Docker drops it too.
    found = _PORTS.fullmatch(text.lower().rpartition(":")[2])
    numbers = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
    if not found or not numbers or numbers[-1] > 65535:
        raise InvalidRequest(f"{text!r} is not a port", "give one like 80, 53/udp or 8000-8009")
    return [f"{number}/{found[3] or 'tcp'}" for number in numbers]


def apply(stage: Stage, step: Instruction, words: Words) -> None:
    config, listed = stage.config.config, step.as_list
    command = [*stage.shell, step.text] if listed is None else listed
    changes: dict[str, Any] = {}
    match step.name:
        case "CMD":
            changes["cmd"], stage.has_own_cmd = command, True
        case "ENTRYPOINT":
            # An inherited CMD was meant for the ENTRYPOINT that this replaces.
            changes.update(entrypoint=command, cmd=config.cmd if stage.has_own_cmd else [])
        case "HEALTHCHECK":
            changes["health"] = _health_check(step)
        case "STOPSIGNAL":
            signal_number(name := words.one(step.text))
            changes["stop_signal"] = name
        case "LABEL":
            changes["labels"] = config.labels | pairs(step, words)
        case "EXPOSE":
            ports = set(config.ports)
            for text in " ".join(words.split(step.text)).split()[:MAX_LISTED]:
                ports.update(_ports(text))
            changes["ports"] = sorted(ports)
        case "VOLUME":
            paths = words.split(step.text) if listed is None else map(words.one, listed)
            changes["volumes"] = sorted({*config.volumes, *paths})
    stage.configure(config=dataclasses.replace(config, **changes))
