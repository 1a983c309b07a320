"""`sandlot env`."""

from __future__ import annotations

import shlex
import ssl
from pathlib import Path
from urllib.parse import urlsplit

import click

from sandlot.cli import docker_host
from sandlot.client.endpoint import (
    Endpoint,
    ServerLocator,
)
from sandlot.home import Home
from sandlot.model.errors import InvalidRequest
from sandlot.model.network.policy import LOCAL_DOMAIN, is_loopback, split_authority


def _e2b_variables(endpoint: Endpoint) -> dict[str, str]:
    name, port = split_authority(host := urlsplit(endpoint.url).netloc) or ("", None)
    return {
        **dict.fromkeys(("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"), endpoint.url),
        "E2B_DOMAIN": f"{LOCAL_DOMAIN}:{port}"
        if port and is_loopback(name)
        else host.removeprefix("api."),
        "E2B_API_KEY": endpoint.api_key,
    }


def _docker_variables(endpoint: Endpoint) -> dict[str, str]:
    return {
        "DOCKER_HOST": f"unix://{docker_host.find(endpoint)}",
        # BuildKit needs a privileged container, and Testcontainers' reaper one with this socket.
        "DOCKER_BUILDKIT": "0",
        "TESTCONTAINERS_RYUK_DISABLED": "true",
        # Within a container of another engine, Testcontainers would dial a gateway's address.
        "TESTCONTAINERS_HOST_OVERRIDE": "127.0.0.1",
        "TESTCONTAINERS_CONNECTION_MODE": "docker_host",
    }


def _trust_variables(home: Home) -> dict[str, str]:
    if not home.local_certificate.exists():
        raise InvalidRequest("--trust is for a server on this machine", "leave it out")
    system_file, ours = ssl.get_default_verify_paths().cafile, home.local_certificate.read_bytes()
    system_certificates = Path(system_file).read_bytes() if system_file else b""
    home.local_bundle.write_bytes(system_certificates.replace(ours, b"") + ours)
    return {"SSL_CERT_FILE": str(home.local_bundle), "NODE_EXTRA_CA_CERTS": str(home.local_bundle)}


@click.command("env")
@click.argument("clients", type=click.Choice(["e2b", "docker"]), required=False)
@click.option("--trust", is_flag=True, help=f"Also trust the server for https://*.{LOCAL_DOMAIN}.")
@click.option("--stop", is_flag=True, help="End the relay that `env docker` started.")
def env_command(clients: str | None, trust: bool, stop: bool) -> None:
    """Print the variables that point our clients, E2B's or Docker's at the server: eval "$(sandlot env)"."""
    if stop and clients != "docker":
        raise click.UsageError("--stop is for `sandlot env docker`")
    endpoint = ServerLocator().find()
    if stop:
        docker_host.stop_relay(endpoint)
        print("unset DOCKER_HOST")
        return
    if clients == "docker":
        variables = _docker_variables(endpoint)
        print("unset DOCKER_CONTEXT DOCKER_TLS_VERIFY DOCKER_CERT_PATH")  # they would overrule it
    elif clients == "e2b":
        variables = _e2b_variables(endpoint)
    else:
        variables = {"SANDLOT_URL": endpoint.url, "SANDLOT_API_KEY": endpoint.api_key}
    if trust:
        variables |= _trust_variables(Home())
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")
