"""Go's module proxies and checksum database."""

from __future__ import annotations

import re

from sandlot.images.mirrors.survey import URL, Survey, first_match, text_of

# Before 1.21, the defaults are in the source alone.
_DEFAULTS = ("usr/lib/go*/go.env", "usr/local/go/go.env", "usr/lib/go*/src/cmd/go/*/cfg/cfg.go")


def look(survey: Survey) -> None:
    settings = dict(re.findall(r"^(GO\w+)=(\S*)", text_of(survey.config / "go/env"), re.MULTILINE))
    proxies, checker = (
        survey.env.get(name) or settings.get(name, "") for name in ("GOPROXY", "GOSUMDB")
    )
    copies = [*survey.beside("go", "go.env"), *survey.in_roots(*_DEFAULTS)]
    if urls := survey.use(*re.split("[,|]", proxies)):
        survey.found.env["GOPROXY"] = ",".join(urls)
    else:
        survey.use(*first_match(copies, rb'GOPROXY(?:=|", ")' + URL))
    if checker == "off":
        survey.found.env["GOSUMDB"] = checker
    else:
        survey.use(
            *(f"https://{name}" for name in first_match(copies, rb'GOSUMDB(?:=|", ")([\w.-]+)'))
        )
