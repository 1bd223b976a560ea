"""Who ran out of memory. The kernel says so on the lines before the one that names the victim."""

import re
from typing import NamedTuple

_SUMMARY = re.compile(r"oom-kill:constraint=(\w+),.*?task_memcg=(\S*?),task=.*,pid=(\d+),", re.A)
_STATS = re.compile(r"Memory cgroup stats for (\S+):")
_SACRIFICE = re.compile(r"(Memory cgroup o|O)ut of memory: Kill process ")
_POD = re.compile(r"pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})")
_NODE_LEVEL = re.compile(r"oom_memcg=/kubepods(?:\.slice)?,")


class OomCause(NamedTuple):
    scope: str = ""
    qos: str = ""
    pod_uid: str = ""

    @property
    def detail(self) -> str:
        return ",".join(self)

    @classmethod
    def from_detail(cls, detail: str) -> "OomCause":
        return cls(*detail.split(",")[:3])


class OomClue(NamedTuple):
    cause: OomCause
    pid: int | None = None
    """Set if the clue is only about one process."""


def read_clue(message: str, earlier: OomClue | None) -> OomClue | None:
    if match := _SUMMARY.match(message):
        # The cgroup of all pods is limited to the node's allocatable memory.
        limited = match[1] == "CONSTRAINT_MEMCG" and not _NODE_LEVEL.search(message)
        return OomClue(_in_cgroup(match[2], "container" if limited else "node"), int(match[3][:10]))
    if match := _STATS.match(message):
        return OomClue(_in_cgroup(match[1], "container"))
    if match := _SACRIFICE.match(message):
        if match[1] == "O":
            return OomClue(OomCause("node"))
        return earlier if earlier and earlier.pid is None else OomClue(OomCause("container"))
    return None


def cause_of(prefix: str | None, pid: int, clue: OomClue | None) -> OomCause:
    """`prefix` is what stands before "Killed process"; kernels before 5.1 print none."""
    if clue and clue.pid == pid:
        return clue.cause
    if prefix and prefix.startswith("Out"):
        return OomCause("node")
    if clue and clue.pid is None:
        return clue.cause
    return OomCause("container" if prefix else "")


def _in_cgroup(path: str, scope: str) -> OomCause:
    if "kubepods" not in path or not (pod := _POD.search(path)):
        return OomCause(scope)
    qos = next((q for q in ("Burstable", "BestEffort") if q.lower() in path), "Guaranteed")
    return OomCause(scope, qos, pod[1].replace("_", "-"))
