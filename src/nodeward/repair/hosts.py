"""Matches the hosts of the logs to the nodes of the cluster."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from nodeward.kube.meta import HOSTNAME
from nodeward.kube.objects import Node
from nodeward.logs import HostIndex
from nodeward.words import some_of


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
    """`nodes` gives the other names of each."""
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
