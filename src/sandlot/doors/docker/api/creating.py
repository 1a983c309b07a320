"""Turns a client's request and an image into a container's record."""

from __future__ import annotations

import dataclasses
import re
import secrets

from sandlot.doors.docker import images, networks
from sandlot.doors.docker.bodies import Config, Endpoint, NewContainer, Probing, variables
from sandlot.doors.docker.containers import health, host_config, mounts, ports
from sandlot.doors.docker.containers.sandboxes import host_lines
from sandlot.doors.docker.errors import ignored, refuse
from sandlot.doors.docker.records import Attachment, Container
from sandlot.doors.docker.routing import Request
from sandlot.model.checks import check_env
from sandlot.model.errors import InvalidRequest, TooLarge
from sandlot.model.sandboxes.service import HealthCheck, signal_number
from sandlot.model.templates.platforms import check_platform
from sandlot.model.templates.template import Template

_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{0,252}")
_MAX_LABEL_BYTES = 256 * 1024


def checked_name(text: str) -> str:
    if not _NAME.fullmatch(name := text.removeprefix("/")):
        raise InvalidRequest(
            f"Invalid container name ({text}), only [a-zA-Z0-9][a-zA-Z0-9_.-] are allowed"
        )
    return name


def _probing(check: HealthCheck | None) -> Probing | None:
    if not check:
        return None
    return Probing(
        Test=check.test,
        Retries=check.retries or 0,
        Interval=round(1e9 * (check.interval or 0)),
        Timeout=round(1e9 * (check.timeout or 0)),
        StartPeriod=round(1e9 * (check.start_period or 0)),
        StartInterval=round(1e9 * (check.start_interval or 0)),
    )


def config_of(template: Template) -> Config:
    """An image's settings, in Docker's form."""
    own = template.config
    return Config(
        User="" if template.user == "root" else template.user,
        WorkingDir="" if template.workdir == "/" else template.workdir,
        Env=[f"{name}={value}" for name, value in template.env.items()],
        Entrypoint=own.entrypoint or None,
        Cmd=own.cmd or None,
        Labels=own.labels,
        ExposedPorts={port: {} for port in own.ports},
        Volumes={path: {} for path in own.volumes},
        StopSignal=own.stop_signal or "",
        Healthcheck=_probing(own.health),
    )


def _merged(given: NewContainer, image: Config) -> Config:
    config = Config(**{name: getattr(given, name) for name in Config.model_fields})
    named = {pair.partition("=")[0] for pair in given.Env}
    config.Env = [*given.Env, *(p for p in image.Env if p.partition("=")[0] not in named)]
    if not given.Entrypoint:
        config.Cmd = given.Cmd or image.Cmd
        config.Entrypoint = image.Entrypoint if given.Entrypoint is None else None
    elif given.Entrypoint == [""]:
        config.Entrypoint = None
    for name in "User", "WorkingDir", "StopSignal":
        setattr(config, name, getattr(given, name) or getattr(image, name))
    config.Labels, config.Volumes = image.Labels | given.Labels, image.Volumes | given.Volumes
    exposed = *image.ExposedPorts, *given.ExposedPorts
    config.ExposedPorts = {port if "/" in port else f"{port}/tcp": {} for port in exposed}
    if image.Healthcheck:
        own = given.Healthcheck.model_dump(exclude_defaults=True) if given.Healthcheck else {}
        config.Healthcheck = image.Healthcheck.model_copy(update=own)
    return config


def _check(config: Config) -> None:
    if not (config.Entrypoint or config.Cmd):
        raise InvalidRequest("no command specified")
    if config.WorkingDir[:1] not in ("", "/"):
        raise InvalidRequest(f"the working directory {config.WorkingDir!r} must be absolute")
    if sum(len(name) + len(value) for name, value in config.Labels.items()) > _MAX_LABEL_BYTES:
        raise TooLarge(f"the labels have more than {_MAX_LABEL_BYTES} bytes")
    check_env(variables(config.Env))
    signal_number(config.StopSignal or "TERM")


async def _networks(
    request: Request, body: NewContainer, warnings: list[str]
) -> dict[str, Attachment]:
    mode, asked = body.HostConfig.NetworkMode, body.NetworkingConfig.EndpointsConfig
    if body.NetworkDisabled:
        asked = {networks.NONE: None}
    elif not asked or mode not in ("", "default"):
        asked = {mode: None, **asked}
    found = {}
    for name, endpoint in asked.items():
        text = networks.BRIDGE if name in ("", "default") else name
        network = await networks.find(request.records, request.caller, text)
        found[network.name] = networks.attachment(network, endpoint or Endpoint(), warnings)
    if networks.NONE in found and len(found) > 1:
        raise InvalidRequest("a container in the network none can be in no other")
    return found


def _runtime(request: Request, asked: str, warnings: list[str]) -> str | None:
    if asked in request.engine.settings.runtimes:
        return asked
    if asked:
        warnings.append(
            ignored(f"the runtime {asked}", "it uses the one that its operator has set")
        )
    return request.engine.settings.runtime


async def describe(request: Request, body: NewContainer) -> tuple[Container, list[str]]:
    """Returns the record, which is not yet stored, and the warnings for the client."""
    caller, host = request.caller, body.HostConfig
    warnings = host_config.check(host)
    warnings += [ignored(name, "it has no such setting") for name in body.unknown()]
    if body.Hostname or body.Domainname:
        why = "peers and $HOSTNAME know that name, but `hostname` gives the sandbox's id"
        warnings.append(ignored("part of Hostname and Domainname", why))
    mounted = mounts.parse(host, warnings)
    for mount in mounted:
        if mount.type == "bind" and request.relay:
            why = "that is only for the operator, on the server's own machine"
            raise refuse(f"the bind of {mount.source}", why)
    check_platform(request.text("platform"))
    if not body.Image:
        raise InvalidRequest("no image specified")
    image = await images.find(request.control, caller, body.Image)
    _check(config := _merged(body, config_of(image.template)))
    for each in ports.wanted(config, host, warnings):
        if request.relay and each.address != ports.LOOPBACK:
            warnings.append(ignored(f"the address {each.address}", "a relay listens on loopback"))
    host_lines(host.ExtraHosts)
    sizes = {**request.engine.settings.resources, **host_config.sizes(host, warnings)}
    id = secrets.token_hex(32)
    config.Hostname = config.Hostname or id[:12]
    places = await _networks(request, body, warnings)
    if host.NetworkMode in ("", "default"):
        host.NetworkMode = next(iter(places))
    host.LogConfig.Type = "none" if host.LogConfig.Type == "none" else "json-file"
    runtime = _runtime(request, host.Runtime, warnings)
    host.Runtime = runtime or image.template.runtime or request.engine.settings.default_runtime
    container = Container(
        id=id,
        name=checked_name(request.text("name") or f"sandlot_{id[:8]}"),
        project_id=caller.project_id,
        key_id=caller.key_id,
        version=image.version,
        config=config,
        host=host,
        resources=dataclasses.replace(image.template.resources, **sizes),
        runtime=runtime,
        mounts=mounted,
        makes_workdir=config.WorkingDir not in ("", image.template.workdir),
        networks=places,
    )
    health.check_of(container)
    networks.policy_of(container, ())
    return container, warnings
