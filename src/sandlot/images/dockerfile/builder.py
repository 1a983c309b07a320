"""Builds a Dockerfile's last stage, or its target, and the stages that it depends on."""

from __future__ import annotations

import contextlib
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sandlot.images.dockerfile import settings, syntax
from sandlot.images.dockerfile.file_steps import FileSteps
from sandlot.images.dockerfile.run_steps import RunSteps
from sandlot.images.dockerfile.stage import Stage
from sandlot.images.dockerfile.steps import Job, StepRunner, Steps
from sandlot.images.dockerfile.syntax import Dockerfile, Instruction
from sandlot.images.dockerfile.words import Words
from sandlot.images.oci.manifests import HERE
from sandlot.images.template_store import SCRATCH, TemplateStore
from sandlot.model.checks import MAX_PATH_BYTES, check_env, check_text
from sandlot.model.errors import BuildFailed, InvalidRequest, SandlotError
from sandlot.model.templates.platforms import ARCHITECTURE, check_platform

_PLATFORM = {"PLATFORM": str(HERE), "OS": "linux", "ARCH": ARCHITECTURE, "VARIANT": ""}
_PLATFORM_ARGS = {side + k: v for side in ("TARGET", "BUILD") for k, v in _PLATFORM.items()}
_MAX_STAGES = 100


@dataclass(frozen=True)
class _Plan:
    name: str | None
    base: str
    instructions: list[Instruction]  # FROM is the first


class _StepFailed(BuildFailed):
    pass


@contextlib.contextmanager
def _at(step: Instruction) -> Iterator[None]:
    try:
        yield
    except _StepFailed:
        raise
    except SandlotError as error:
        raise _StepFailed(
            syntax.failure(step.line, f"{str(step)[:80]}: {error.message}").message, error.hint
        ) from None


class Builder:
    def __init__(
        self,
        template_store: TemplateStore,
        held: contextlib.AsyncExitStack,
        work_folder: Path,
        runner: StepRunner,
        job: Job,
        dockerfile: Dockerfile,
        args: Mapping[str, str],
    ) -> None:
        self._template_store, self._work_folder = template_store, work_folder
        self._runner, self._log = runner, job.log
        self._dockerfile, self._given, self._globals = dockerfile, args, dict(_PLATFORM_ARGS)
        steps = Steps(template_store, held, runner, job, self._stage_named)
        self._files, self._runs = FileSteps(steps), RunSteps(steps)
        self._plans: list[_Plan] = []
        self._built: dict[int, Stage] = {}
        self._building: list[int] = []
        self._declared: set[str] = set()

    async def build(self, target: str | None) -> Stage:
        for step in self._dockerfile.instructions:
            with _at(step):
                if step.name == "FROM":
                    self._plans.append(self._plan(step))
                elif self._plans:
                    self._plans[-1].instructions.append(step)
                else:
                    self._declare(step, self._globals, self._globals)
        names = [plan.name for plan in self._plans]
        if target and target.lower() not in names:
            raise BuildFailed(
                f"the Dockerfile has no stage {target!r}",
                f"it has: {', '.join(filter(None, names))}",
            )
        stage = await self._build(names.index(target.lower()) if target else len(names) - 1)
        for name in sorted(self._given.keys() - self._declared):
            self._log(f"The argument {name} was given, and no ARG takes it")
        return stage

    def _plan(self, step: Instruction) -> _Plan:
        base, *rest = Words(self._globals, self._dockerfile.escape).split(step.text) or [""]
        if not base or (rest and (len(rest) != 2 or rest[0].upper() != "AS")):
            raise InvalidRequest("FROM takes a name that is not empty, and perhaps AS and another")
        name = rest[1].lower() if rest else None
        if len(self._plans) == _MAX_STAGES or (
            name and name in (plan.name for plan in self._plans)
        ):
            raise InvalidRequest(f"stages need names of their own, and there may be {_MAX_STAGES}")
        return _Plan(name, base, [step])

    def _declare(self, step: Instruction, args: dict[str, str], visible: Mapping[str, str]) -> None:
        for name, default in Words(visible, self._dockerfile.escape).pairs(step.text).items():
            self._declared.add(name)
            value = self._given.get(name, self._globals.get(name) if default is None else default)
            if value is not None:
                args[name] = value
        check_env(args)

    async def _stage_named(self, name: str, among: int | None = None) -> Stage:
        """Builds the stage of that name, or else loads the template or image."""
        for number, plan in enumerate(self._plans[:among]):
            if name.lower() == plan.name or (among is None and name == str(number)):
                return await self._build(number)
        base = SCRATCH if name == "scratch" else await self._runner.base(name)
        return Stage(self._template_store, self._work_folder, base)

    async def _build(self, number: int) -> Stage:
        if number in self._built:
            return self._built[number]
        if number in self._building:
            raise InvalidRequest("the stages need each other in a circle")
        self._building.append(number)
        first, *rest = self._plans[number].instructions
        self._log(f"[line {first.line}] {first}")
        with _at(first):
            check_platform(Words(self._globals).one(dict(first.flags).get("platform", "")))
            stage = (await self._stage_named(self._plans[number].base, number)).branch()
        for step in rest:
            self._log(f"[line {step.line}] {str(step)[:200]}")
            with _at(step):
                await self._execute(stage, step)
        self._built[self._building.pop()] = stage
        return stage

    async def _execute(self, stage: Stage, step: Instruction) -> None:
        words = Words(stage.variables, self._dockerfile.escape)
        match step.name:
            case "RUN":
                await self._runs.run(stage, step, words)
            case "COPY" | "ADD":
                await self._files.copy(stage, step, words)
            case "ARG":
                self._declare(step, stage.args, stage.variables)
            case _:
                configure(stage, step, self._dockerfile.escape)
                if step.name == "WORKDIR":
                    await self._files.workdir(stage, stage.config.workdir)


def configure(stage: Stage, step: Instruction, escape: str = "\\") -> None:
    """Applies an instruction that needs no sandbox and no file."""
    words = Words(stage.variables, escape)
    match step.name:
        case "WORKDIR":
            path = posixpath.normpath(posixpath.join(stage.config.workdir, words.one(step.text)))
            check_text("WORKDIR", path, MAX_PATH_BYTES)
            stage.configure(workdir=path)
        case "ENV":
            stage.configure(env=stage.config.env | settings.pairs(step, words))
            check_env(stage.config.env)
        case "USER":
            check_text("USER", user := words.one(step.text), 255)
            stage.configure(user=user)
        case "SHELL":
            if not step.as_list:
                raise InvalidRequest('SHELL takes a JSON list, such as ["/bin/bash", "-c"]')
            stage.shell = step.as_list
        case _:
            settings.apply(stage, step, words)
