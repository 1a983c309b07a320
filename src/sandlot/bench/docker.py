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
    for suffix, pool_size in ("", 2), (", pool empty", 0):
        with (
            temporary_server(pool_size=pool_size, docker_internet="none") as bench,
            baselines.alternatives(bench) as others,
        ):
            socket, config = bench.home.docker_socket, bench.home.folder / "docker-config"
            docker = ["docker", f"--host=unix://{socket}", f"--config={config}"]
            ours = baselines.time_program([*docker, "run", "--rm", "base", "true"])
            others.pop(baselines.BUBBLEWRAP, None)
            yield from bench.compare_all(f"docker run --rm base true{suffix}", ours, others, rounds)
