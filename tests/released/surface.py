"""The public interface as names, each with the facts that a program may rely on.

A fact that begins with `needs` is a demand on the caller. So those may go, and all others may come.
"""

import dis
import enum
import inspect
import re
import sys
import typing
from pathlib import Path

import click

import sandlot
from sandlot.cli.main import group
from sandlot.server.settings import Settings

RECORD = Path(__file__).with_name("interface.txt")
DEMAND = "needs "
# Programs make these, and only get the others, whose fields may therefore come in any order.
INPUTS = [
    "AsyncClient",
    "Client",
    "Edit",
    "Job",
    "Limits",
    "Login",
    "Network",
    "Pty",
    "Resources",
    "Run",
    "Search",
]
PROTOCOLS = "__enter__", "__aenter__", "__iter__", "__aiter__"


def _forms(schema):
    if "$ref" in schema:
        return [schema["$ref"].rpartition("/")[2].removesuffix("-Input").removesuffix("-Output")]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return [form for choice in choices for form in _forms(choice)]
    if "enum" in schema or "const" in schema:
        return [repr(value) for value in schema.get("enum") or [schema["const"]]]
    if isinstance(inner := schema.get("items") or schema.get("additionalProperties"), dict):
        return [f"{schema['type']} of {form}" for form in _forms(inner)]
    return [schema.get("type", "any")]


def _content(label, message):
    for media, body in message.get("content", {"": {}}).items():
        yield from (f"{label} {media} {form}" for form in _forms(body.get("schema", {})))


def _http(openapi):
    schemas, taken = openapi["components"]["schemas"], set()

    def note_taken(part):
        for name in set(re.findall(r"#/components/schemas/([\w-]+)", str(part))) - taken:
            taken.add(name)
            note_taken(schemas[name])

    for path, methods in openapi["paths"].items():
        for method, route in methods.items():
            facts = {f"{DEMAND}scope {route['x-scope']}"} if route.get("x-scope") else set()
            for given in route.get("parameters", []):
                if given["in"] != "path":
                    facts |= {f"{given['name']}: {form}" for form in _forms(given["schema"])}
                    facts |= {DEMAND + given["name"]} if given.get("required") else set()
            if body := route.get("requestBody"):
                note_taken(body)
                facts |= {*_content("takes", body), *[f"{DEMAND}body"] * body.get("required", 0)}
            for status, reply in route["responses"].items():
                facts |= set(_content(status, reply)) if status.startswith("2") else set()
            yield f"http {method.upper()} {path}", facts
    for name, schema in schemas.items():
        fields = schema.get("properties", {})
        facts = {f"{field}: {form}" for field in fields for form in _forms(fields[field])}
        required = DEMAND if name in taken else "always "
        facts |= {required + field for field in schema.get("required", [])}
        yield f"json {name}", facts or set(_forms(schema))


def _parameters(function):
    facts = {"async"} if inspect.iscoroutinefunction(function) else set()
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(given):
        name, default = parameter.name, parameter.default
        if unpacked := re.fullmatch(r"Unpack\[(\w+)]", str(parameter.annotation)):
            facts |= set(typing.get_type_hints(function.__globals__[unpacked[1]]))
            continue
        facts.add(f"{name} at {place}" if parameter.kind < parameter.VAR_POSITIONAL else name)
        if default is not parameter.empty:
            facts |= {f"{name}={default!r}"} if isinstance(default, int | float | str) else set()
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            facts.add(DEMAND + name)
    return facts


def _python():
    """The exported classes, and those that their attributes and results lead to."""
    pending = {name: getattr(sandlot, name) for name in sandlot.__all__}
    known = {
        name: value
        for package in ("sandlot.model", "sandlot.client")  # both have a `Files`
        for module in list(sys.modules.values())
        if module.__name__.startswith(package)
        for name, value in vars(module).items()
        if inspect.isclass(value) and value.__module__ == module.__name__
        if not name.startswith("_") and not name.endswith("Transport")
    }
    seen = set()
    while pending:
        name, cls = pending.popitem()
        seen.add(name)
        ours = [base for base in cls.__mro__ if base.__module__.startswith("sandlot.")]
        facts, mentioned = set(), []
        if issubclass(cls, Exception):
            yield f"python {name}", {f"is a {b.__name__}" for b in cls.__mro__[1:-2]} | {cls.code}
            continue
        if issubclass(cls, enum.Enum):
            yield f"python {name}", {repr(member.value) for member in cls}
            continue
        for base in ours:
            facts |= inspect.get_annotations(base).keys() - {"_"}
            mentioned += inspect.get_annotations(base).values()
        for member, value in {k: v for b in reversed(ours) for k, v in vars(b).items()}.items():
            if member == "__init__" and hasattr(value, "__code__"):
                steps = list(dis.get_instructions(value))
                facts |= {step.argval for step in steps if step.opname == "STORE_ATTR"}
                made = (step.argval for step in steps if step.opname == "LOAD_GLOBAL")
                mentioned += [
                    word for word in made if not word.endswith("Info")
                ]  # only copied from
            elif member in PROTOCOLS:
                facts.add(member.strip("_"))
            elif not member.startswith("_"):
                value = getattr(cls, member)
                function = getattr(value, "fget", None) or getattr(value, "func", value)
                mentioned.append(getattr(function, "__annotations__", {}).get("return"))
                if inspect.isfunction(value):
                    yield f"python {name}.{member}()", _parameters(value)
                else:
                    facts.add(member)
        yield f"python {name}", {fact for fact in facts if not fact.startswith("_")}
        if name in INPUTS:
            yield f"python {name}()", _parameters(cls)
        for word in set(re.findall(r"\w+", str(mentioned))) & known.keys() - seen:
            pending[word] = known[word]


def _command_line(command, name):
    facts = set()
    arguments = [given for given in command.params if isinstance(given, click.Argument)]
    for given in command.params:
        words = given.opts + given.secondary_opts if isinstance(given, click.Option) else []
        label = max(words, key=len) if words else f"argument {arguments.index(given) + 1}"
        facts |= {label, *words, *[DEMAND + label] * given.required}
        facts |= {f"{label}..."} if given.nargs < 0 or given.multiple else set()
        facts |= {f"{label}={choice}" for choice in getattr(given.type, "choices", ())}
    yield name, facts
    for part in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from _command_line(command.get_command(None, part), f"{name} {part}")


def present(openapi):
    settings = {f"setting {name}": set() for name in Settings.model_fields}
    return dict([*_http(openapi), *_python(), *_command_line(group, "sandlot")]) | settings


def recorded():
    lines = (line.split(" | ") for line in RECORD.read_text().splitlines())
    return {name: set(facts) for name, *facts in lines}


def record(surface):
    lines = (" | ".join([name, *sorted(surface[name])]) + "\n" for name in sorted(surface))
    RECORD.write_text("".join(lines))


def breaks(old, new):
    found = [f"{name} is gone" for name in old.keys() - new.keys()]
    for name in old.keys() & new.keys():
        lost, gained = old[name] - new[name], new[name] - old[name]
        found += [f"{name} lost {fact}" for fact in lost if not fact.startswith(DEMAND)]
        found += [f"{name} now {fact}" for fact in gained if fact.startswith(DEMAND)]
    return sorted(found)
