"""The memory settings of language runtimes, in a container's environment and command line."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from nodeward.kube.pods import NO_LIST, Container

_SIZE = r"\d+(?:\.\d+)?[kKmMgGtT]?(?:i?[bB]?)"
_FLAG = re.compile(
    rf"(?<![^\s'\"=])(?:-X(?:mx|ms|ss){_SIZE}"
    r"|-XX:(?:(?:Max|Min|Initial)(?:RAM(?:Percentage|Fraction)?|HeapSize)"
    rf"|Max(?:Metaspace|DirectMemory)Size|ReservedCodeCacheSize)={_SIZE}"
    r"|-XX:[+-]UseContainerSupport|--max[-_]old[-_]space[-_]size=\d+)(?![^\s'\";])"
)
_OPTION_VARIABLES = re.compile(
    r"_?(?:\w+_)?(?:JAVA|JVM|NODE|HEAP|CATALINA)\w*_(?:OPTS|OPTIONS|ARGS)"
)


def strings(raw: Raw) -> list[str]:
    value = msgspec.json.decode(raw)
    return [str(word) for word in value] if isinstance(value, list) else []


def environment(container: Container) -> dict[str, str]:
    """The variables that have a literal value."""
    entries: Any = msgspec.json.decode(container.env)
    return {
        str(entry.get("name")): str(entry["value"])
        for entry in (entries if isinstance(entries, list) else [])
        if isinstance(entry, dict) and entry.get("value") is not None
    }


def memory_flags(text: str) -> list[str]:
    return _FLAG.findall(text)


def only_memory_settings(container: Container) -> Container:
    """Without anything else from its environment or command line, where secrets often stand."""
    kept = []
    for name, value in environment(container).items():
        if name == "GOMEMLIMIT" and re.fullmatch(_SIZE, value):
            kept.append({"name": name, "value": value})
        elif _OPTION_VARIABLES.fullmatch(name) and (flags := memory_flags(value)):
            kept.append({"name": name, "value": " ".join(flags)})
    arguments = memory_flags(" ".join(strings(container.command) + strings(container.args)))
    env, args = (Raw(msgspec.json.encode(part)) if part else NO_LIST for part in (kept, arguments))
    return msgspec.structs.replace(container, env=env, args=args, command=NO_LIST)
