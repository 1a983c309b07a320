"""Runs `sandlot node head`: Ray's head, with its state on disk so that the cluster outlives it."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from sandlot.home import Home
from sandlot.server.host import private_folder
from sandlot.server.storage import backends


def run(ray_options: Sequence[str]) -> NoReturn:
    with backends.needing_the_extra("ray_address"):
        from sandlot.cluster import ray_api

    private_folder((home := Home()).folder)
    stored = {"RAY_gcs_storage": "rocksdb", "RAY_gcs_storage_path": str(private_folder(home.head))}
    if "RAY_REDIS_ADDRESS" in os.environ:  # Ray's other place for its state
        stored = {}
    argv = [*ray_api.START, "--head", "--num-cpus=0", "--num-gpus=0", "--include-dashboard=false"]
    ray_api.forget_last_head()
    os.execve(sys.executable, [*argv, *ray_options], {**ray_api.VARIABLES, **stored, **os.environ})
