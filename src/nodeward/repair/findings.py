"""A scan's verdicts, sorted by the cluster's nodes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set

from nodeward.health import Action, Scan, Verdict
from nodeward.repair.hosts import match_hosts
from nodeward.words import counted, some_of


class Findings:
    """`aliases` has every node, with its other names."""

    def __init__(
        self, scan: Scan, aliases: Mapping[str, Iterable[str]], with_gpus: Set[str]
    ) -> None:
        self._scan = scan
        hosts = {covered.host for covered in scan.hosts} | {gpu.host for gpu in scan.gpus}
        self._node_of, self._unmatched = match_hosts(hosts, aliases)
        self.verdicts: dict[str, list[Verdict]] = defaultdict(list)
        """Those that need a drain."""
        for gpu in scan.gpus:
            if gpu.action.needs_drain and gpu.host in self._node_of:
                self.verdicts[self._node_of[gpu.host]].append(gpu)
        self.gpu_nodes = {*with_gpus, *self.verdicts}
        self.unmatched_hosts = sorted(self._unmatched)
        self.unmatched_gpus = [
            gpu for gpu in scan.gpus if gpu.host in self._unmatched and gpu.action.needs_attention
        ]

    def notes(self) -> Iterator[str]:
        inspect = {
            gpu.host
            for gpu in self._scan.gpus
            if gpu.action is Action.INSPECT and gpu.host in self._node_of
        }
        if inspect:
            yield f"GPUs of {some_of(sorted(inspect))} need a look, but no drain; `nodeward scan` shows them."
        if unseen := sorted(self.gpu_nodes - set(self._node_of.values())):
            yield f"No log was given for {counted(len(unseen), 'GPU node')}: {some_of(unseen)}."

    def strays(self) -> Iterator[str]:
        sick = (gpu.host for gpu in self.unmatched_gpus if gpu.action.needs_drain)
        for host in dict.fromkeys(sick):
            yield (
                f"{host} needs a repair that this plan leaves out, because {self._unmatched[host]}; "
                "if the log's lines name no host, --host does"
            )
