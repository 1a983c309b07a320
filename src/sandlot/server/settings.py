"""Loads the server's settings from `config.toml`, then the variables and flags that override it."""

from __future__ import annotations

import contextlib
import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import pydantic
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from sandlot.model import codec
from sandlot.model.agent import ModelChoice, ModelPrice
from sandlot.model.checks import MAX_SECONDS
from sandlot.model.errors import InvalidRequest, InvalidSetting
from sandlot.model.network.policy import ALL_PORTS, DEFAULT_PORTS, Network, Rule, split_authority
from sandlot.model.sandboxes.sandbox import DEFAULT_RUNTIME, Resources
from sandlot.model.text import encoding_of
from sandlot.node.network.proxy.dialer import CompanyProxy
from sandlot.runtimes import registry

_PREFIX = "SANDLOT_"
_CLIENTS_VARIABLES = ("url", "api_key", "home", "cache")


def _as_hosts(value: object) -> object:
    entries = value.replace(",", " ").split() if isinstance(value, str) else value
    for entry in entries if isinstance(entries, list) else ():
        try:
            Rule.parse(str(entry))
        except InvalidRequest as error:
            raise ValueError(str(error)) from None
    return entries


_Hosts = Annotated[list[str], BeforeValidator(_as_hosts)]
_Url = Annotated[str, Field(pattern="^https?://[^/@]+(/.*)?$")]
_Preset = Literal["pypi", "npm", "apt", "cargo", "go", "maven", "gems"]


class Settings(BaseModel):
    """docs/settings.md describes each."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    host: str = Field("127.0.0.1", min_length=1)
    port: int | None = Field(None, ge=0, le=65535)
    default_runtime: str = DEFAULT_RUNTIME
    runsc: Path | None = None
    runsc_url: str | None = Field(None, pattern="^https?://")
    mirror_only: bool = False
    allow_outdated_runsc: bool = False
    cgroups: bool = True
    criu: bool = True
    microvm_emulation: bool = False
    cdi_folders: str = "/etc/cdi:/var/run/cdi"
    pool_size: int = Field(4, ge=0, le=1000)
    max_sandboxes: int = Field(1000, ge=1)
    overcommit: float = Field(16, gt=0)
    min_free_memory_mib: int = Field(256, ge=0)
    min_free_disk_mib: int = Field(512, ge=0)
    output_limit_mib: int = Field(64, ge=1, le=1 << 30)
    artifact_limit_mib: int = Field(2048, ge=1, le=1 << 30)
    retention: float = Field(30 * 86400, gt=0)
    paused_retention: float | None = Field(None, gt=0, le=MAX_SECONDS)
    log_format: Literal["text", "json"] = "text"
    log_requests: bool = False
    price: float = Field(0.12, ge=0, le=1e9)
    gpu_price: float = Field(2, ge=0, le=1e9)
    paused_in_memory: int = Field(100, ge=0)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    allow_plain_http: bool = False
    egress_private: _Hosts = []
    egress_proxy: str | None = Field(None, repr=False)
    presets: dict[_Preset, _Hosts] = {}
    max_connections: int = Field(256, ge=1)
    recorded_connections: int = Field(10_000, ge=1)
    preview_domain: str | None = None
    preview_ports: str | None = None
    console_url: str | None = None
    oidc_issuer: _Url | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = Field(None, repr=False)
    oidc_members: dict[str, str] = {}
    e2b_internet: list[str] = ["*"]
    e2b_public_traffic: bool = True
    e2b_templates: dict[str, str] = {}
    docker_internet: list[str] = ["*"]
    docker_runtime: str | None = None
    docker_resources: dict[str, int] = {}
    base_image: str | None = None
    registry_mirrors: dict[str, list[_Url]] = {}
    insecure_registries: _Hosts = []
    image_cache_mib: int = Field(20480, ge=0)
    max_template_mib: int = Field(32768, ge=1)
    max_template_files: int = Field(2_000_000, ge=1)
    database_url: str | None = Field(None, repr=False)
    blob_url: str | None = Field(None, repr=False)
    ray_address: str | None = Field(None, pattern="^(auto|[^/@ ]+:[0-9]{1,5})$")
    shared_volumes: Path | None = None
    model: str | None = None
    model_url: str | None = Field(None, repr=False)
    model_key: str | None = Field(None, repr=False)
    model_price: ModelPrice | None = None
    agent_max_steps: int = Field(200, ge=1, le=1 << 40)
    agent_max_tokens: int = Field(5_000_000, ge=1, le=1 << 40)

    @field_validator(
        *("presets", "registry_mirrors", "e2b_templates", "oidc_members", "model_price"),
        "docker_resources",
        mode="before",
    )
    @classmethod
    def _from_variable(cls, value: object) -> object:
        return tomllib.loads(f"table = {value}")["table"] if isinstance(value, str) else value

    @field_validator("e2b_internet", "docker_internet", mode="before")
    @classmethod
    def _as_allow_list(cls, value: Any) -> list[str]:
        entries = value.replace(",", " ").split() if isinstance(value, str) else value
        try:
            return Network([] if entries == ["none"] else entries).allow
        except InvalidRequest as error:
            raise ValueError(str(error)) from None

    @field_validator("docker_resources")
    @classmethod
    def _check_sizes(cls, value: dict[str, int]) -> dict[str, int]:
        if value.keys() - (known := vars(Resources()).keys() - {"reserved"}):
            raise ValueError(f"the sizes are: {', '.join(sorted(known))}")
        try:
            codec.load(Resources, value)
        except InvalidRequest as error:
            raise ValueError(str(error)) from None
        return value

    @field_validator("default_runtime", "docker_runtime")
    @classmethod
    def _check_runtime(cls, value: str) -> str:
        if value not in registry.NAMES:
            raise ValueError(f"the runtimes are: {', '.join(registry.NAMES)}")
        return value

    @field_validator("preview_domain")
    @classmethod
    def _check_domain(cls, value: str) -> str:
        domain = value.lower().replace("*.", "", 1).removesuffix("/")
        scheme, _, rest = domain.rpartition("://")
        name, port = split_authority(rest) or (None, None)
        if scheme not in ("", "http", "https") or not isinstance(name, str):
            raise ValueError("give a domain, or a URL without a path")
        if port is not None and not (scheme and port in ALL_PORTS):
            raise ValueError("a port needs a whole URL, and must be from 1 to 65535")
        return domain

    @field_validator("console_url")
    @classmethod
    def _as_origin(cls, value: str) -> str:
        scheme, _, rest = value.lower().removesuffix("/").partition("://")
        if scheme not in ("http", "https") or not split_authority(rest):
            raise ValueError("give a URL without a path, such as https://sandlot.example.com")
        return f"{scheme}://{rest}".removesuffix(f":{DEFAULT_PORTS[scheme]}")

    @field_validator("preview_ports")
    @classmethod
    def _check_ports(cls, value: str) -> str:
        ports = re.fullmatch(r"([0-9]+)-([0-9]+)", value)
        if not ports or not 0 < int(ports[1]) <= int(ports[2]) <= ALL_PORTS[-1]:
            raise ValueError("give a range of ports, such as 20000-20099")
        return value


def _read_config(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
        return tomllib.loads(raw.decode(encoding_of(raw)))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise InvalidSetting(f"{path} cannot be read as TOML: {error}") from None


def _refuse_unknown(name: str, place: str, *, only_near_misses: bool) -> None:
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
    for name in "runsc", "tls_cert", "tls_key", "shared_volumes":
        if isinstance(values.get(name), str):
            values[name] = config.parent / Path(values[name]).expanduser()
    for variable, value in environment.items():
        if variable.startswith(_PREFIX) and value:
            name = variable.removeprefix(_PREFIX).lower()
            # Other programs may use the prefix too, so only a likely typo is refused.
            _refuse_unknown(name, variable, only_near_misses=True)
            if name in Settings.model_fields:
                values[name], places[name] = value, variable
    for name, flag in (flags or {}).items():
        if flag is not None:
            values[name], places[name] = flag, f"--{name.replace('_', '-')}"
    try:
        return Settings(**values)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        raise InvalidSetting(
            f"{places[str(problem['loc'][0])]} is {problem['input']!r}: {problem['msg']}"
        ) from None


def model_choice(config: Settings, environment: Mapping[str, str]) -> ModelChoice | None:
    if not config.model:
        return None
    return ModelChoice.of(
        config.model, config.model_url, config.model_key, environment, config.model_price
    )


def check_cluster(config: Settings, *needed: str) -> None:
    if missing := [name for name in ("ray_address", *needed) if not getattr(config, name)]:
        raise InvalidSetting(f"a cluster needs the setting {missing[0]}", "see docs/cluster.md")


def company_proxy(config: Settings, environment: Mapping[str, str]) -> CompanyProxy:
    def variable(name: str) -> str | None:
        return environment.get(name) or environment.get(name.upper())

    def choose(name: str) -> str | None:
        url = config.egress_proxy or variable(name) or variable("all_proxy")
        if not url or url == "none":
            return None
        url = url if "://" in url else f"http://{url}"
        with contextlib.suppress(ValueError):
            parts = urlsplit(url)
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return url
        # Not quoted, since it may hold a password.
        raise InvalidSetting(
            f"the proxy in egress_proxy, {name} or all_proxy is not an http:// or https:// URL",
            "with SANDLOT_EGRESS_PROXY=none, sandboxes' traffic goes through no proxy",
        )

    return CompanyProxy(choose("https_proxy"), choose("http_proxy"), variable("no_proxy") or "")
