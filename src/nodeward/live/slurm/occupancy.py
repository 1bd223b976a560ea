"""The jobs on some nodes. squeue fetches every job of the cluster, so it is asked sparingly."""

import time
from collections.abc import Sequence

from nodeward.repair.slurm_cluster import Node
from nodeward.slurm.control import Allocation, Slurm

_LONGEST_KEPT = 30


class Occupancy:
    def __init__(self, slurm: Slurm) -> None:
        self._slurm = slurm
        self._known: dict[str, tuple[object, float, list[Allocation]]] = {}

    def of(self, nodes: Sequence[Node]) -> dict[str, list[Allocation]]:
        """With one call at most, and none while the nodes look as they did a moment ago."""
        if not all(map(self._is_current, nodes)):
            now, found = time.monotonic(), {node.name: list[Allocation]() for node in nodes}
            for job in self._slurm.allocations(found):
                for name in found.keys() & job.nodes:
                    found[name].append(job)
            self._known |= {node.name: (_load(node), now, found[node.name]) for node in nodes}
        return {node.name: self._known[node.name][2] for node in nodes}

    def forget(self, name: str) -> None:
        self._known.pop(name, None)

    def _is_current(self, node: Node) -> bool:
        load, when, _ = self._known.get(node.name, (None, 0, []))
        return load == _load(node) and time.monotonic() - when < _LONGEST_KEPT


def _load(node: Node) -> object:
    """A drained node takes no new job, so this changes whenever its jobs do."""
    return node.in_service, node.busy, "COMPLETING" in node.state, node.cpus_in_use
