"""Matches the hosts of the logs to the nodes of the cluster, and sorts verdicts by node."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import NamedTuple

from nodeward.health import Action, Scan, Verdict
from nodeward.kube.meta import HOSTNAME
from nodeward.kube.objects import Node
from nodeward.logs import HostIndex
from nodeward.words import all_of, counted, some_of

_MOST_UNSEEN = 50
"""With more, the logs were meant to cover only a part of the fleet."""


class Matches(NamedTuple):
    node_of: dict[str, str]
    unmatched: dict[str, str]
    """For each host, why."""


def aliases_of(nodes: Iterable[Node]) -> dict[str, list[str]]:
    return {
        node.name: [node.labels.get(HOSTNAME, ""), *(e.address for e in node.status.addresses)]
        for node in nodes
    }


def match_hosts(hosts: Iterable[str], nodes: Mapping[str, Iterable[str]]) -> Matches:
    """Find each host's node. `nodes` gives the other names of each."""
    aliases: dict[str, set[str]] = defaultdict(set)
    for name, others in nodes.items():
        for alias in filter(None, others):
            aliases[alias].add(name)
    by_name, by_alias = HostIndex(nodes), HostIndex(aliases)
    matches = Matches({}, {})
    claims: dict[str, list[str]] = defaultdict(list)
    for host in sorted(hosts):
        if named := by_name.candidates(host):
            found = named
        else:
            found = sorted({name for alias in by_alias.candidates(host) for name in aliases[alias]})
        if len(found) != 1:
            matches.unmatched[host] = (
                f"it could be {some_of(found)}" if found else "no node has that name"
            )
        elif named:
            claims[found[0]].append(host)
        else:
            matches.node_of[host] = found[0]
    # Hosts that differ only in their domain are different machines, and only one is the node.
    for name, rivals in claims.items():
        closest = HostIndex(rivals).candidates(name)
        for host in rivals:
            if closest == [host]:
                matches.node_of[host] = name
            else:
                others = some_of([rival for rival in rivals if rival != host])
                matches.unmatched[host] = f"node {name} could as well be {others}"
    return matches


class NodeVerdicts:
    """The verdicts of each node. `aliases` has every node, with its other names."""

    def __init__(
        self, scan: Scan, aliases: Mapping[str, Iterable[str]], with_gpus: Set[str]
    ) -> None:
        self.scan = scan
        self._node_of, self._unmatched = match_hosts(scan.checked_hosts, aliases)
        self.verdicts: dict[str, list[Verdict]] = defaultdict(list)
        """Those that need a drain."""
        for gpu in scan.verdicts:
            if gpu.action.needs_drain and gpu.host in self._node_of:
                self.verdicts[self._node_of[gpu.host]].append(gpu)
        self.nodes = len(aliases)
        self.gpu_nodes = {*with_gpus, *self.verdicts}
        seen = {self._node_of.get(host) for host in scan.checked_hosts}
        self.unchecked = sorted(self.gpu_nodes - seen)
        """The GPU nodes of which nothing was read."""
        self._unreached = set(match_hosts(scan.why_not_checked, aliases).node_of.values())
        self.unmatched_hosts = sorted(self._unmatched)
        self.unmatched_gpus = [
            gpu
            for gpu in scan.verdicts
            if gpu.host in self._unmatched and gpu.action.needs_attention
        ]

    def notes(self) -> Iterator[str]:
        yield from (f"{note}." for note in self.scan.notes)
        inspect = {
            gpu.host
            for gpu in self.scan.verdicts
            if gpu.action is Action.INSPECT and gpu.host in self._node_of
        }
        if inspect:
            others = (v for v in self.scan.components if not v.device.is_accelerator)
            what = "Devices" if any(v.action is Action.INSPECT for v in others) else "GPUs"
            yield f"{what} of {all_of(sorted(inspect))} need a look, but no drain; `nodeward scan` shows them."
        if whys := [f"{host} ({why})" for host, why in self.scan.why_not_checked.items()]:
            yield f"{counted(len(whys), 'host')} could not be checked: {all_of(whys)}."
        if not self.scan.hosts and not self.scan.checked_hosts:
            yield "No log was read, so the nodes' health was not checked."
        elif unseen := [node for node in self.unchecked if node not in self._unreached]:
            yield f"No log was given for {counted(len(unseen), 'GPU node')}: {some_of(unseen, _MOST_UNSEEN)}."

    def strays(self) -> Iterator[str]:
        sick = (gpu.host for gpu in self.unmatched_gpus if gpu.action.needs_drain)
        for host in dict.fromkeys(sick):
            yield (
                f"{host} needs a repair that this plan leaves out, because {self._unmatched[host]}; "
                "if the log's lines name no host, --host does"
            )
