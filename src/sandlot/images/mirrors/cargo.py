"""The source that replaces cargo's own."""

from __future__ import annotations

import json
import tomllib
from pathlib import Path

from sandlot.images.mirrors.survey import Survey, first_match, text_of

_SPARSE = "sparse+"


def _replacement(home: Path) -> str:
    try:
        config = tomllib.loads(text_of(home / "config.toml") or text_of(home / "config"))
        name = config["source"]["crates-io"]["replace-with"]
        if name in config["source"]:
            return str(config["source"][name]["registry"])
        return str(config["registries"][name]["index"])
    except (tomllib.TOMLDecodeError, KeyError, TypeError):
        return ""


def look(survey: Survey) -> None:
    index = _replacement(Path(survey.env.get("CARGO_HOME") or survey.home / ".cargo"))
    if urls := survey.use(index.removeprefix(_SPARSE)):
        registry = json.dumps((_SPARSE if index.startswith(_SPARSE) else "") + urls[0])
        survey.found.files["/.cargo/config.toml"] = (  # cargo looks in every parent folder
            f'[source.crates-io]\nreplace-with = "mirror"\n[source.mirror]\nregistry = {registry}\n'
        )
        return
    rustup = Path(survey.env.get("RUSTUP_HOME") or survey.home / ".rustup")
    copies = [
        *survey.in_roots("usr/bin/cargo"),
        *rustup.glob("toolchains/*/bin/cargo"),
        *survey.beside("cargo", "bin/cargo"),
    ]
    for domain in first_match(copies, rb"sparse\+https://index\.([\w.-]+)/"):
        survey.use(f"https://{domain}", and_below=True)  # the index, and the files beside it
