"""The memory settings of language runtimes, in a container's environment and command line."""

import re
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from nodeward.kube.pods import NO_LIST, Container

_SIZE = r"\d+(?:\.\d+)?[kKmMgGtT]?(?:i?[bB]?)"
_FLAG = re.compile(
    rf"(?<![^\s'\"=])(?:-X(?:mx|ms|ss){_SIZE}"
    r"|-XX:(?:(?:Max|Min|Initial)(?:RAM(?:Percentage|Fraction)?|HeapSize)"
    rf"|Max(?:Metaspace|DirectMemory)Size|ReservedCodeCacheSize)={_SIZE}"
    r"|-XX:[+-]UseContainerSupport|--max[-_]old[-_]space[-_]size=\d+)(?![^\s'\";])"
)
OPTION_VARIABLES = re.compile(
    r"_?(?:\w+_)?(?:JAVA|JVM|NODE|HEAP|CATALINA)\w*_(?:OPTS|OPTIONS|ARGS)"
)
_LONGEST_VALUE = 128 << 10
"""Linux starts no program with a longer variable, and references can double one at each step."""


def entries(raw: Raw) -> list[Any]:
    value = msgspec.json.decode(raw)
    return value if isinstance(value, list) else []


def _expanded(text: str, reference: str, variables: dict[str, str]) -> str:
    return re.sub(reference, lambda m: variables.get(m[1], m[0]), text, count=100)[:_LONGEST_VALUE]


def environment(container: Container) -> dict[str, str]:
    """Return the variables that have a literal value, with $(NAME) expanded as the kubelet does."""
    variables: dict[str, str] = {}
    for entry in entries(container.env):
        if isinstance(entry, dict) and (value := entry.get("value")) is not None:
            variables[str(entry.get("name"))] = _expanded(str(value), r"\$\((\w+)\)", variables)
    return variables


def stored_elsewhere(container: Container) -> list[str]:
    """Return the variables with a runtime's options whose value is in a ConfigMap or a Secret."""
    return [
        name
        for entry in entries(container.env)
        if isinstance(entry, dict) and entry.get("valueFrom") is not None
        if OPTION_VARIABLES.fullmatch(name := str(entry.get("name"))) or name == "GOMEMLIMIT"
    ]


def command_line(container: Container, variables: dict[str, str]) -> str:
    """Join and expand the command, without a shell's comments or the arguments after a jar."""
    words = entries(container.command) + entries(container.args)
    line = " ".join(re.sub(r"(?<!\S)#.*", "", str(word)) for word in words)
    line = _expanded(line.replace("\\\n", " "), r"\$[({]?(\w+)[)}]?", variables)
    return re.sub(r"(\s-jar\s[^;&|\n]{0,500}?\.[jw]ar\b)[^;&|\n]*", r"\1", line)


def runs_java(line: str) -> bool:
    return bool(re.search(r"(?<![^\s/])java(?!\S)", line))


def memory_flags(text: str) -> list[str]:
    return _FLAG.findall(text)


def only_memory_settings(container: Container) -> Container:
    """Strip all but memory settings from the environment and command, which often hold secrets."""
    kept: list[object] = [{"name": name, "valueFrom": {}} for name in stored_elsewhere(container)]
    for name, value in (variables := environment(container)).items():
        if name == "GOMEMLIMIT" and re.fullmatch(_SIZE, value):
            kept.append({"name": name, "value": value})
        elif OPTION_VARIABLES.fullmatch(name) and (flags := memory_flags(value)):
            kept.append({"name": name, "value": " ".join(flags)})
    line = command_line(container, variables)
    arguments = ["java", *memory_flags(line)] if runs_java(line) else memory_flags(line)
    sources: list[object] = [{} for _ in entries(container.env_from)]
    env, args, env_from = (
        Raw(msgspec.json.encode(part)) if part else NO_LIST for part in (kept, arguments, sources)
    )
    return replace(container, env=env, env_from=env_from, args=args, command=NO_LIST)
