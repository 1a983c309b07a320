"""Puts the patterns that people write into the forms that `scan` takes.

It has POSIX's regular expressions, where `[\\w.]` would quietly mean a backslash, w or a dot.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from sandlot.model.errors import InvalidRequest, TooLarge

_MAX_GLOBS = 200
_MAX_COPIES = 2000  # musl compiles a counted repeat by copying what it repeats
_TOKENS = re.compile(
    r"(?P<set>\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\])|(?P<open>\((?:\?:|\?P?<\w+>|\?)?)"
    r"|(?P<repeat>[*+?]|\{\d{1,9}(?:,\d{0,9})?\})\??|\\x[0-9a-fA-F]{2}|\\.|.",
    re.DOTALL,
)
_ATOM = r"\\x[0-9a-fA-F]{2}|\\[^dswDSW]|[^\\]"
_MEMBERS = re.compile(rf"(\[:\w+:\]|\\[dswDSW])|({_ATOM})(?:-({_ATOM}))?", re.DOTALL)
_CLASSES = {r"\d": "[:digit:]", r"\s": "[:space:]", r"\w": "[:alnum:]_"}
_OPERATORS = {".", "^", "$", *(f"\\{letter}" for letter in "bdDsSwW<>")}
_CONTROLS = {"t": "\t", "r": "\r", "f": "\f", "v": "\v"}


class Plan(NamedTuple):
    """A line matches if it has one of the needles and fits the expression. Either may be empty."""

    expression: str
    needles: list[str]


def _refuse(what: str) -> InvalidRequest:
    return InvalidRequest(f"the pattern has {what}", "without regex=True it is plain text")


def _character(token: str) -> str:
    if len(token) == 4 and token[2:] not in ("00", "0a", "0A"):
        return chr(int(token[2:], 16))
    if token == "\\":
        raise _refuse("a backslash at its end")
    if len(token) > 1 and token[1].isalnum() and token[1] not in _CONTROLS:
        raise _refuse(f"{token}, which grep does not support")
    return _CONTROLS.get(token[1:]) or token[-1]


def _quoted(text: str) -> str:
    return re.sub(r"[\\.^$*+?()\[{|]", r"\\\g<0>", text)


def _set(token: str) -> str:
    """POSIX has no escapes in a set: ], ^ and - stand for themselves only in certain places."""
    negated = token[1] == "^"
    members, awkward = "", set()
    for group, low, high in _MEMBERS.findall(token[1 + negated : -1]):
        if group.startswith("\\") and group not in _CLASSES:
            raise _refuse(f"{group} inside [], which grep does not support")
        if group:
            members += _CLASSES.get(group, group)
            continue
        first, last = ord(_character(low)), ord(_character(high or low))
        if first > last:
            raise _refuse(f"the backward range {low}-{high}")
        awkward |= {mark for mark in "[]^-" if first <= ord(mark) <= last}
        while chr(first) in "[]^-":
            first += 1
        while chr(last) in "[]^-":
            last -= 1
        members += f"{chr(first)}-{chr(last)}" if first <= last else ""
    body = "]" * ("]" in awkward) + members + "".join(mark for mark in "[^-" if mark in awkward)
    if not body:
        raise _refuse("a [ without its ]")
    if body[0] == "^" and not negated:
        return r"\^" if body == "^" else "[-^]"
    return f"[{'^' * negated}{body}]"


def _translate(pattern: str) -> tuple[str, list[list[str]]]:
    """With, for each alternative at the top, the runs of text that every match must have."""
    parts, branches = [], [[""]]
    sizes, last_size = [0], 0  # of each open group, and of what a repeat would apply to
    for match in _TOKENS.finditer(pattern):
        token, runs, literal = match[0], branches[-1], ""
        if repeat := match["repeat"]:
            if not last_size:
                raise _refuse(f"a {repeat} with nothing to repeat")
            sizes[-1] += last_size * (max(map(int, re.findall(r"\d+", f"1 {repeat}"))) - 1)
            token, last_size, runs[-1] = repeat, 0, runs[-1][:-1]
        elif token == "(?":
            raise _refuse("a look-around or a flag, which grep does not support")
        elif match["open"]:
            token, last_size = "(", 0
            sizes.append(0)
        elif token == "|":
            last_size = 0
            branches += [[""]] if len(sizes) == 1 else []
        elif token == "[" or (token == ")" and len(sizes) == 1):
            raise _refuse(f"a {token} without its partner")
        else:
            last_size = max(1, sizes.pop()) if token == ")" else 1
            sizes[-1] += last_size
            if match["set"]:
                token = _set(token)
            elif token != ")" and token not in _OPERATORS:
                token = _quoted(literal := _character(token))
        parts.append(token)
        if literal and len(sizes) == 1:
            runs[-1] += literal
        else:
            runs.append("")
    if len(sizes) > 1:
        raise _refuse("a ( without its partner")
    if sizes[0] > _MAX_COPIES:
        raise _refuse(f"repeats that come to more than {_MAX_COPIES} characters")
    return "".join(parts), branches


def plan(pattern: str, regex: bool, ignore_case: bool) -> Plan:
    if not regex and (pattern.isascii() or not ignore_case):
        return Plan("", [pattern.lower() if ignore_case else pattern])
    expression, branches = _translate(pattern) if regex else (_quoted(pattern), [[pattern]])
    if ignore_case:  # needles are compared with text in which only ASCII is folded
        branches = [re.split(r"[^\x01-\x7f]", "\0".join(runs)) for runs in branches]
    needles = [max(runs, key=len) for runs in branches]
    needles = [needle.lower() if ignore_case else needle for needle in needles]
    return Plan(expression, needles if all(needles) else [])


def expand_braces(globs: Iterable[str]) -> list[str]:
    """`*.{ts,tsx}` is two globs."""
    done, waiting = [], [glob.removeprefix("./") for glob in globs][::-1]
    while waiting:
        if braces := re.search(r"(?<!\\)\{([^{}]*,[^{}]*)\}", glob := waiting.pop()):
            before, after = glob[: braces.start()], glob[braces.end() :]
            waiting += [before + choice + after for choice in reversed(braces[1].split(","))]
        else:
            done.append(glob)
        if len(done) + len(waiting) > _MAX_GLOBS:
            raise TooLarge(f"glob comes to more than {_MAX_GLOBS} patterns")
    return [glob for glob in done if glob]
