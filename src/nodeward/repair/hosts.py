"""Matches the hosts of the logs to the nodes of the cluster."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nodeward.kube.meta import HOSTNAME
from nodeward.kube.objects import Node
from nodeward.logs import HostIndex
from nodeward.words import some_of


class Matches(NamedTuple):
    node_of: dict[str, str]
    unmatched: dict[str, str]
    """For each host, why."""


def match_hosts(hosts: Iterable[str], nodes: Sequence[Node]) -> Matches:
    aliases: dict[str, set[str]] = defaultdict(set)
    for node in nodes:
        for alias in (
            node.labels.get(HOSTNAME),
            *(entry.address for entry in node.status.addresses),
        ):
            if alias:
                aliases[alias].add(node.name)
    by_name, by_alias = HostIndex(node.name for node in nodes), HostIndex(aliases)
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
