"""The jobs on some nodes. squeue fetches every job of the cluster, so it is asked sparingly."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from nodeward.slurm.client.control import Allocation, Slurm
from nodeward.slurm.model import Node


class _Answer(NamedTuple):
    load: object
    at: float
    jobs: list[Allocation]


class Occupancy:
    def __init__(self, slurm: Slurm) -> None:
        self._slurm = slurm
        self._known: dict[str, _Answer] = {}

    def of(self, nodes: Sequence[Node], max_age: float = math.inf) -> dict[str, list[Allocation]]:
        """With one call at most, and none while the nodes look as they did."""
        now = time.monotonic()
        answers = ((node, self._known.get(node.name)) for node in nodes)
        if not all(a and a.load == _load(node) and now - a.at < max_age for node, a in answers):
            found = {node.name: list[Allocation]() for node in nodes}
            for job in self._slurm.allocations(found):
                for name in filter(found.__contains__, job.nodes):
                    found[name].append(job)
            self._known |= {n.name: _Answer(_load(n), now, found[n.name]) for n in nodes}
        return {node.name: self._known[node.name].jobs for node in nodes}

    def last_on(self, name: str) -> list[Allocation]:
        """It asks nothing, so any thread may call it."""
        return answer.jobs if (answer := self._known.get(name)) else []


def _load(node: Node) -> object:
    """A drained node takes no new job, so there this changes whenever its jobs do."""
    return node.busy, "COMPLETING" in node.state, node.cpus_in_use
