"""Which of a node's jobs has which GPU."""

from collections.abc import Mapping, Sequence

from nodeward.slurm.client.control import Slurm
from nodeward.slurm.live.cache import JobCache
from nodeward.slurm.model import Node


class Holders:
    def __init__(self, slurm: Slurm) -> None:
        self._slurm, self._jobs = slurm, JobCache(slurm)
        self._indices: dict[tuple[int, int | None], tuple[int, ...] | None] = {}
        """By run. Slurm forgets them as soon as a job begins to end."""

    def of(
        self, node: Node, uuids: Sequence[str | None], max_age: float
    ) -> Mapping[str, Sequence[str]] | None:
        """List the jobs by GPU, given the UUID of each index, unless some job's are not known."""
        jobs = {(j.number, j.start): j for j in self._jobs.of([node], max_age)[node.name]}
        for run in jobs.keys() - self._indices.keys():
            detail = self._slurm.job(jobs[run].number)
            self._indices[run] = detail.nodes.get(node.name) if detail else None
        self._indices = {run: self._indices[run] for run in jobs}
        holders: dict[str, list[str]] = {}
        for run, indices in self._indices.items():
            if indices is None:
                return None
            for index in indices:
                if not (uuid := uuids[index] if index < len(uuids) else None):
                    return None
                holders.setdefault(uuid, []).append(jobs[run].id)
        return holders
