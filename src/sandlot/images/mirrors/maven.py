"""Maven's mirrors."""

from __future__ import annotations

import contextlib
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from sandlot.images.mirrors.survey import URL, Survey, text_of

_IN_SANDBOX = "/etc/sandlot/maven.xml"


def _mirrors(survey: Survey) -> dict[str, str]:
    """By what they stand in for."""
    mirrors: dict[str, str] = {}
    for path in survey.home / ".m2/settings.xml", Path("/etc/maven/settings.xml"):
        with contextlib.suppress(ElementTree.ParseError):
            for mirror in ElementTree.fromstring(text_of(path).strip()).iterfind(
                "{*}mirrors/{*}mirror"
            ):
                if mirror.findtext("{*}blocked", "").strip() != "true":
                    for url in survey.use(mirror.findtext("{*}url", "")):
                        mirrors.setdefault(mirror.findtext("{*}mirrorOf", "*").strip(), url)
    return mirrors


def _central(survey: Survey) -> str:
    jars = survey.in_roots("usr/share/java/maven3-model-builder.jar")
    for jar in [*jars, *survey.beside("mvn", "lib/maven-model-builder*.jar")]:
        with (
            contextlib.suppress(OSError, KeyError, zipfile.BadZipFile),
            zipfile.ZipFile(jar) as files,
        ):
            if url := re.search(b"<url>" + URL, files.read("org/apache/maven/model/pom-4.0.0.xml")):
                return url[1].decode()
    return ""


def look(survey: Survey) -> None:
    mirrors = _mirrors(survey)
    if not {"*", "external:*", "central"} & {name for of in mirrors for name in of.split(",")}:
        survey.use(_central(survey))
    if mirrors:
        entries = "".join(
            f"<mirror><id>m{n}</id><mirrorOf>{escape(of)}</mirrorOf><url>{escape(url)}</url></mirror>"
            for n, (of, url) in enumerate(mirrors.items())
        )
        survey.found.files[_IN_SANDBOX] = f"<settings><mirrors>{entries}</mirrors></settings>\n"
        survey.found.files["/etc/mavenrc"] = f'set -- --global-settings {_IN_SANDBOX} "$@"\n'
