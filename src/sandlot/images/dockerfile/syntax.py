"""Parses a Dockerfile into instructions, without expanding variables."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from sandlot.model.errors import BuildFailed
from sandlot.model.text import encoding_of

MAX_BYTES = 1 << 20
SETTINGS = "CMD", "ENTRYPOINT", "EXPOSE", "HEALTHCHECK", "LABEL", "STOPSIGNAL", "VOLUME"
_FLAGS = {
    "FROM": ("platform",),
    "RUN": ("mount", "network"),
    "COPY": ("from", "chown", "chmod", "link", "exclude", "parents"),
    "ADD": ("chown", "chmod", "link", "exclude", "checksum", "unpack"),
    **dict.fromkeys(("ARG", "ENV", "MAINTAINER", "SHELL", "USER", "WORKDIR", *SETTINGS), ()),
    "HEALTHCHECK": ("interval", "timeout", "retries", "start-period", "start-interval"),
}
_DIRECTIVE = re.compile(r"\s*#\s*(escape|syntax|check)\s*=\s*(\S.*?)\s*\Z", re.IGNORECASE)
_FLAG = re.compile(r"""--([\w-]++)(?:=((?:"[^"]*+"|'[^']*+'|\S)*+))?(?:\s++|\Z)""")
_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*+"|'[^']*+'|\$\(\([^()]*+\)\)|\\.|\S)++""")
_HEREDOC = re.compile(r"""\d*<<(-?)(["']?)([^\s"'<;|&>()]+)\2\Z""")
_SYNTAXES = re.compile(r"(docker\.io/)?docker/dockerfile(-upstream)?([:@].*)?\Z")


def failure(line: int, message: str, hint: str | None = None) -> BuildFailed:
    return BuildFailed(f"Dockerfile, line {line}: {message}", hint)


@dataclass(frozen=True)
class Heredoc:
    name: str
    body: str
    expands: bool
    strips_tabs: bool

    @property
    def content(self) -> str:
        return re.sub(r"(?m)^\t+", "", self.body) if self.strips_tabs else self.body


@dataclass(frozen=True)
class Instruction:
    line: int
    name: str
    text: str
    flags: list[tuple[str, str]] = field(default_factory=list)
    heredocs: list[Heredoc] = field(default_factory=list)

    @property
    def as_list(self) -> list[str] | None:
        """The arguments, if they are in the JSON form."""
        with contextlib.suppress(ValueError, RecursionError):
            items = json.loads(self.text) if self.text.startswith("[") else None
            if isinstance(items, list) and all(isinstance(item, str) for item in items):
                return items
        return None

    def __str__(self) -> str:
        flags = [f"--{name}={value}".removesuffix("=") for name, value in self.flags]
        return " ".join([self.name, *flags, *self.text.split()])


@dataclass(frozen=True)
class Dockerfile:
    instructions: list[Instruction]
    escape: str


def decode(raw: bytes) -> str:
    """Bytes that are not UTF-8 are allowed in comments. `parse` refuses them elsewhere."""
    try:
        return raw.decode(encoding_of(raw), "surrogateescape")
    except UnicodeDecodeError:
        raise failure(1, "it is not valid UTF-16") from None


def _escape_of(lines: list[str]) -> str:
    escape = "\\"
    for number, line in enumerate(lines, 1):
        if not (directive := _DIRECTIVE.match(line[:1000])):
            break
        name, value = directive[1].lower(), directive[2]
        if name == "syntax" and not _SYNTAXES.match(value):
            raise failure(number, f"the syntax {value} is not supported")
        if name == "escape" and (escape := value) not in ("\\", "`"):
            raise failure(number, "the escape character must be \\ or `")
    return escape


def _check_text(number: int, text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise failure(number, "it has a NUL, or bytes that are not UTF-8", "save the file as UTF-8")
    return text


def _is_blank(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _joined(first: str, rest: Iterator[tuple[int, str]], escape: str) -> str:
    parts, line = [], first
    while line.rstrip(" \t").endswith(escape):
        parts.append(line.rstrip(" \t")[:-1])
        line = next((text for _, text in rest if not _is_blank(text)), "")
    return "".join([*parts, line]).strip()


def _heredocs(number: int, text: str, rest: Iterator[tuple[int, str]]) -> Iterator[Heredoc]:
    for word in _WORD.findall(
        re.sub(r"""(?<![<\S])(<<-?)[ \t]+(?=["']?[A-Z_]{2,}\b)""", r"\1", text)
    ):
        if not (marker := _HEREDOC.match(word)):
            continue
        body = []
        for _, line in rest:
            if (line.lstrip("\t") if marker[1] else line) == marker[3]:
                break
            body.append(line + "\n")
        else:
            spaced = any(line.strip() == marker[3] for line in body)
            why = ": that line must have no spaces around the word" if spaced else ""
            raise failure(number, f"the heredoc never ends with {marker[3]}{why}")
        yield Heredoc(marker[3], _check_text(number, "".join(body)), not marker[2], bool(marker[1]))


def _instruction(number: int, whole: str, rest: Iterator[tuple[int, str]]) -> Instruction:
    word, text = (*whole.split(None, 1), "")[:2]
    if (name := word.upper()) in ("CMD", "ENTRYPOINT"):  # whose text may begin with dashes
        return Instruction(number, name, text)
    if name not in _FLAGS:
        known = name == "ONBUILD"
        raise failure(
            number, "ONBUILD is not supported" if known else f"{word!r} is not an instruction"
        )
    flags = []
    while flag := _FLAG.match(text):
        if flag[1] not in _FLAGS[name]:
            raise failure(number, f"{name} --{flag[1]} is not supported")
        flags.append((flag[1], flag[2] or ""))
        text = text[flag.end() :]
    if not text:
        raise failure(number, f"{name} needs an argument")
    plain = Instruction(number, name, text, flags)
    if name in ("RUN", "COPY", "ADD") and "<<" in text and plain.as_list is None:
        return Instruction(number, name, text, flags, list(_heredocs(number, text, rest)))
    return plain


def parse(text: str) -> Dockerfile:
    lines = re.split(r"\r\n|\n|\r", text)
    escape, numbered, instructions = _escape_of(lines), enumerate(lines, 1), []
    for number, line in numbered:
        if not _is_blank(line) and (whole := _check_text(number, _joined(line, numbered, escape))):
            instructions.append(_instruction(number, whole, numbered))
    first = next((i for i in instructions if i.name != "ARG"), None)
    if not first or first.name != "FROM":
        raise failure(first.line if first else 1, "a Dockerfile must begin with FROM")
    return Dockerfile(instructions, escape)
