"""Describes a sandbox's service: the image's ENTRYPOINT and CMD, and the check of their health."""

from __future__ import annotations

import re
import signal
from dataclasses import dataclass, field
from typing import Literal

from sandlot.model.checks import MAX_PATH_BYTES, Strict, check_int, check_seconds, check_text
from sandlot.model.errors import InvalidRequest, TooLarge

MAX_SIGNAL = 64
_MAX_COMMAND_BYTES = 128 * 1024
_FIRST_REAL_TIME_SIGNAL = 34

Health = Literal["starting", "healthy", "unhealthy"]


def signal_number(text: str) -> int:
    """Takes a signal as Docker does: `SIGTERM`, `term`, `15` or `SIGRTMIN+3`."""
    check_text("a signal", text, 64)
    name = text.upper().removeprefix("SIG")
    number = int(signal.Signals.__members__.get(f"SIG{name}", 0))
    if found := re.fullmatch(r"(RTMIN\+|RTMAX-)?([0-9]{1,2})", name):
        step = int(found[2])
        number = {"RTMIN+": _FIRST_REAL_TIME_SIGNAL + step, "RTMAX-": MAX_SIGNAL - step}.get(
            found[1], step
        )
    if not 1 <= number <= MAX_SIGNAL:
        raise InvalidRequest(f"{text!r} is not a signal", "give a name like SIGTERM, or a number")
    return number


def check_arguments(name: str, arguments: object) -> None:
    if not isinstance(arguments, list):
        raise InvalidRequest(f"{name} must be a list of strings, not {type(arguments).__name__}")
    sizes = (check_text(f"an item of {name}", a, _MAX_COMMAND_BYTES, empty=True) for a in arguments)
    if sum(sizes) + len(arguments) > _MAX_COMMAND_BYTES:
        raise TooLarge(f"{name} is longer than {_MAX_COMMAND_BYTES} bytes")


@dataclass(frozen=True)
class HealthCheck(Strict):
    """Docker's HEALTHCHECK, with times in seconds. What is left out is the image's, or Docker's default.

    `test` is `["CMD", program, ...]`, `["CMD-SHELL", text]`, or `["NONE"]` for no check.
    """

    test: list[str] = field(default_factory=list)
    interval: float | None = None
    timeout: float | None = None
    retries: int | None = None
    start_period: float | None = None
    start_interval: float | None = None

    def __post_init__(self) -> None:
        check_arguments("a health check's test", self.test)
        if self.test[:1] not in ([], ["NONE"]) and not any(self.argv[:1]):
            raise InvalidRequest(
                "a health check's test must be CMD or CMD-SHELL and a command, or NONE",
                'such as ["CMD-SHELL", "pg_isready"]',
            )
        for name in "interval", "timeout", "start_period", "start_interval":
            check_seconds(f"a health check's {name}", getattr(self, name), zero=True)
        if self.retries is not None:
            check_int("a health check's retries", self.retries, 0, 1 << 31)

    @property
    def argv(self) -> list[str]:
        """Empty if there is no check."""
        kind, *command = self.test or [""]
        if kind == "CMD-SHELL" and command:
            return ["/bin/sh", "-c", *command]
        return command if kind == "CMD" else []

    def over(self, image: HealthCheck | None) -> HealthCheck:
        """Takes from the image's check whatever is left out here."""
        below = vars(image or self)
        return HealthCheck(**{name: value or below[name] for name, value in vars(self).items()})


@dataclass(frozen=True)
class Entrypoint(Strict):
    """Changes to how an image's service is run. A null field is as the image has it.

    `program` replaces ENTRYPOINT and, as in Docker, drops the image's CMD. `cmd` replaces CMD.
    `ready_timeout` is how many seconds a start waits for the health check to pass.
    """

    cmd: list[str] | None = None
    program: list[str] | None = None
    user: str | None = None
    cwd: str | None = None
    health: HealthCheck | None = None
    stop_signal: str | None = None
    ready_timeout: float = 300

    def __post_init__(self) -> None:
        for name in "cmd", "program":
            if (arguments := getattr(self, name)) is not None:
                check_arguments(name, arguments)
        for name, most in ("user", 255), ("cwd", MAX_PATH_BYTES):
            if (text := getattr(self, name)) is not None:
                check_text(name, text, most)
        if not isinstance(self.health, HealthCheck | None):
            raise InvalidRequest(f"health must be a HealthCheck, not {type(self.health).__name__}")
        if self.stop_signal is not None:
            signal_number(self.stop_signal)
        check_seconds("ready_timeout", self.ready_timeout)


@dataclass(frozen=True)
class ServiceInfo:
    """The newest run of a sandbox's service, which is the command `command_id`.

    `health` is null without a check, and once the service has ended. `health_output` is what the
    check printed when `health` last changed.
    """

    command_id: str | None
    running: bool
    exit_code: int | None
    health: Health | None
    health_output: str | None
