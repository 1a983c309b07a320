"""A cache that a test may change or delete."""

import subprocess

from sandlot.home import cache_folder


def copy_of_cache(cache):
    """Only runsc and `base`, since other tests may be installing the rest meanwhile."""
    (cache / "templates").mkdir(parents=True)
    for source, target in ("runsc", cache), ("templates/base-*", cache / "templates"):
        for entry in cache_folder().glob(source):
            if subprocess.run(["cp", "-al", entry, target], capture_output=True).returncode:
                subprocess.run(["cp", "-a", "--remove-destination", entry, target], check=True)
    return cache
