"""Whether the partitions keep enough nodes for the jobs that wait. Only nodes and GPUs are counted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from nodeward.slurm.model import Job, Node
from nodeward.words import counted

_NEVER = ("JobHeld", "DependencyNeverSatisfied", "job_requeued_in_held", "launch_failed_requeued")

_Sizes = Counter[tuple[tuple[str, int], ...]]
"""How many nodes have each set of GPUs."""


class Shortfall(Struct, frozen=True):
    partition: str
    job: str
    needs_nodes: int
    needs_gpus: int
    nodes_left: int
    gpus_left: int
    already: bool
    """Whether the job would lack nodes even with this one."""

    @property
    def message(self) -> str:
        left = f"{counted(self.nodes_left, 'node')} with {counted(self.gpus_left, 'GPU')}"
        needed = f"{counted(self.needs_nodes, 'node')} with {counted(self.needs_gpus, 'GPU')}"
        return (
            f"Without it, partition {self.partition} has {left}, and waiting job {self.job} needs "
            f"{needed}{'; it is short of them already' if self.already else ''}."
        )


class Queue:
    """The waiting jobs, and the nodes that are in service as repairs come and go."""

    def __init__(self, nodes: Sequence[Node], jobs: Sequence[Job]) -> None:
        self._sizes: dict[str, _Sizes] = defaultdict(Counter)
        self._present: set[str] = set()
        self._waiting: dict[str, list[Job]] = defaultdict(list)
        for node in nodes:
            self.put(node, in_service=True)
        waiting = {
            (j.partitions, j.node_count, j.gpus, j.gpus_per_node, j.gpu_type, j.required_nodes): j
            for j in reversed(jobs)
            if j.state == "PENDING" and not j.reason.startswith(_NEVER)
        }
        for job in sorted(waiting.values(), key=lambda job: (-job.node_count, -job.gpus)):
            for partition in job.partitions if self._fits(job) else ():
                self._waiting[partition].append(job)
        for node in nodes:
            self.put(node, in_service=node.in_service)

    def put(self, node: Node, *, in_service: bool) -> None:
        if in_service != (node.name in self._present):
            self._present ^= {node.name}
            for partition in node.partitions:
                self._sizes[partition][tuple(node.gres.items())] += 1 if in_service else -1

    def shortfalls(self, node: Node) -> list[Shortfall]:
        """Find, in each of a node's partitions, the largest job that could not run without it."""
        present = node.name in self._present
        self.put(node, in_service=False)
        lacking = {p: [j for j in self._waiting[p] if not self._fits(j)] for p in node.partitions}
        left = {partition: self._total(partition) for partition in node.partitions}
        self.put(node, in_service=True)
        found = []
        for partition, jobs in lacking.items():
            tipped = next((job for job in jobs if self._fits(job)), None)
            if job := tipped or next(iter(jobs), None):
                needs = job.node_count, job.gpus
                found.append(Shortfall(partition, job.id, *needs, *left[partition], not tipped))
        self.put(node, in_service=present)
        return found

    def _total(self, partition: str) -> tuple[int, int]:
        sizes = list(self._usable(partition, "", 0))
        return sum(count for _, count in sizes), sum(gpus * count for gpus, count in sizes)

    def _usable(self, partition: str, kind: str, least: int) -> Iterator[tuple[int, int]]:
        for gres, count in self._sizes[partition].items():
            if (gpus := sum(number for name, number in gres if kind in ("", name))) >= least:
                yield gpus, count

    def _fits(self, job: Job) -> bool:
        least = job.gpus_per_node or min(job.gpus, 1)
        for partition in job.partitions if self._present.issuperset(job.required_nodes) else ():
            sizes = list(self._usable(partition, job.gpu_type, least))
            enough = sum(count for _, count in sizes) >= job.node_count
            if enough and sum(gpus * count for gpus, count in sizes) >= job.gpus:
                return True
        return False
