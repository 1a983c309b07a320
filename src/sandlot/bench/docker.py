"""Times the stock `docker` command against Docker's door."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Iterator

from sandlot.bench import baselines
from sandlot.bench.harness import Figure, temporary_server


def figures(rounds: int) -> Iterator[Figure]:
    if not shutil.which("docker"):
        logging.getLogger(__name__).warning("Left out, since the docker command is not installed")
        return
    with temporary_server(docker_internet="none") as bench, baselines.alternatives(bench) as others:
        socket, config = bench.home.docker_socket, bench.home.folder / "docker-config"
        docker = ["docker", f"--host=unix://{socket}", f"--config={config}"]
        ours = baselines.time_program([*docker, "run", "--rm", "base", "true"])
        others.pop(baselines.BUBBLEWRAP, None)
        yield from bench.compare_all("docker run --rm base true", ours, others, rounds)
