"""RubyGems' sources."""

from __future__ import annotations

import json
import re
from pathlib import Path

from sandlot.images.mirrors.survey import URL, Survey, first_match, text_of

_SOURCES = re.compile(r"^:?sources:(.*(?:\n[ \t]*(?:[-#].*)?$)*)", re.MULTILINE)
_DEFAULTS = "lib/ruby/*/rubygems/defaults.rb"


def look(survey: Survey) -> None:
    files = survey.home / ".gemrc", survey.config / "gem/gemrc", Path("/etc/gemrc")
    block = _SOURCES.search("\n".join(map(text_of, files)))
    listed = re.findall(
        r"https?://[^\s,\]\"']+", re.sub(r"(?<!\S)#.*", "", block[1]) if block else ""
    )
    if urls := survey.use(*listed):
        survey.found.files["/etc/gemrc"] = f":sources: {json.dumps(urls)}\n"
    else:
        copies = [*survey.in_roots(f"usr/{_DEFAULTS}"), *survey.beside("ruby", _DEFAULTS)]
        survey.use(*first_match(copies, rb"default_sources\s[^\[]*\[\W?" + URL), and_below=True)
