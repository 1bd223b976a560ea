"""The heap that a container's runtime will take, as far as its manifest shows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nodeward.kube import runtime_settings
from nodeward.kube.pods import Container

MIB = 1 << 20
_UNITS = {"": 1, "k": 1 << 10, "m": MIB, "g": 1 << 30, "t": 1 << 40}
_OVERHEADS = {"JVM": (0.2, 128 * MIB), "Node.js": (0.1, 64 * MIB), "Go": (0.05, 0)}
"""What the rest of the process needs, as a share of the heap and at the least."""
_BY_CONVENTION = ("JAVA_OPTS", "JVM_OPTS", "CATALINA_OPTS", "ES_JAVA_OPTS", "KAFKA_HEAP_OPTS")
"""The JVM ignores these, but the start scripts of most images put them on its command line."""
_SMALL_MACHINE = 250 * MIB
"""Below this the JVM goes by MinRAMPercentage, and ignores MaxRAMPercentage."""


class Heap(NamedTuple):
    runtime: str
    setting: str
    size: int | None = None
    share: float = 0
    """Of the limit, if there is no fixed size."""
    certain: bool = True
    """False if it counts only where the image's start script passes it on."""
    small_share: float = 0.5

    def within(self, limit: int) -> int:
        return self.size or int(
            limit * (self.small_share if limit < _SMALL_MACHINE else self.share)
        )

    def with_overhead(self, heap: int) -> int:
        share, least = _OVERHEADS[self.runtime]
        return heap + max(int(heap * share), least)


def heap_of(container: Container) -> Heap | None:
    if not any(map(_may_set_one, (container.env, container.command, container.args))):
        return None
    environment = runtime_settings.environment(container)
    line = " ".join(
        runtime_settings.strings(container.command) + runtime_settings.strings(container.args)
    )
    # The kubelet expands $(NAME), and a shell $NAME.
    line = re.sub(r"\$[({]?(\w+)[)}]?", lambda match: environment.get(match[1], match[0]), line)
    return _jvm(environment, line) or _node(environment, line) or _go(environment)


def _may_set_one(raw: memoryview | bytes) -> bool:
    return bool(re.search(rb"-X|max.old|GOMEMLIMIT", raw))


def _java_options(environment: dict[str, str], line: str) -> Iterator[tuple[str, bool]]:
    """In the order in which the JVM reads them, each with whether it certainly does."""
    runs_java = re.search(r"(?:^|[\s/])java\s", line)
    sources = [
        (environment.get(name, ""), True) for name in ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS")
    ]
    sources += [(environment.get(name, ""), False) for name in _BY_CONVENTION if not runs_java]
    sources += [(line, True), (environment.get("_JAVA_OPTIONS", ""), True)]
    return (
        (flag, certain) for text, certain in sources for flag in runtime_settings.memory_flags(text)
    )


def _jvm(environment: dict[str, str], line: str) -> Heap | None:
    fixed = share = initial = None
    small = 0.5
    for flag, certain in _java_options(environment, line):
        if match := re.fullmatch(r"(-Xmx|-XX:MaxHeapSize=|-Xms)(\d+)([kmgt]?)", flag, re.I):
            heap = Heap("JVM", flag, int(match[2]) * _UNITS[match[3].lower()], certain=certain)
            fixed, initial = (fixed, heap) if match[1] == "-Xms" else (heap, initial)
        elif match := re.fullmatch(r"-XX:(Max|Min)RAMPercentage=([\d.]+)", flag):
            if match[1] == "Min":
                small = float(match[2]) / 100
            else:
                share = Heap("JVM", flag, share=float(match[2]) / 100, certain=certain)
    # -Xmx beats a percentage wherever either stands, and a large -Xms raises the default.
    return fixed or (share and share._replace(small_share=small)) or initial


def _node(environment: dict[str, str], line: str) -> Heap | None:
    flags = re.findall(
        r"--max[-_]old[-_]space[-_]size=(\d{1,9})", f"{environment.get('NODE_OPTIONS', '')} {line}"
    )
    return (
        Heap("Node.js", f"--max-old-space-size={flags[-1]}", int(flags[-1]) * MIB)
        if flags
        else None
    )


def _go(environment: dict[str, str]) -> Heap | None:
    if match := re.fullmatch(r"(\d{1,19})(?:([KMGT])iB|B)?", environment.get("GOMEMLIMIT", "")):
        return Heap(
            "Go", f"GOMEMLIMIT={match[0]}", int(match[1]) * _UNITS[(match[2] or "").lower()]
        )
    return None
