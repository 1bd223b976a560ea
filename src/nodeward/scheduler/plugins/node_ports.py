"""NodePorts: a host port can be held once for each address and protocol."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from nodeward.kube.pods import PodSpec
from nodeward.scheduler.cache.arrays import Numbers
from nodeward.scheduler.framework import FilterResult, Incoming, Plugin, conflicts
from nodeward.scheduler.state import PodInfo, State

REASON = "node(s) didn't have free ports for the requested pod ports"
_ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    number: int
    protocol: str
    address: str

    def clashes(self, other: "HostPort") -> bool:
        addresses = self.address, other.address
        return self[:2] == other[:2] and (_ANY_ADDRESS in addresses or len(set(addresses)) == 1)


def host_ports(spec: PodSpec) -> list[HostPort]:
    """The ports that a pod holds. A plain init container ends before its own could matter."""
    return [
        HostPort(number, port.protocol or "TCP", port.host_ip or _ANY_ADDRESS)
        for container in spec.lasting_containers
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0))
    ]


class _Holders:
    def __init__(self, state: State) -> None:
        self.counts: dict[HostPort, Numbers] = defaultdict(state.zeros)
        for resident in state.all_residents():
            self.update(resident, 1)

    def update(self, resident: PodInfo, sign: int) -> None:
        for port in host_ports(resident.pod.spec):
            self.counts[port][resident.node] += sign


def filter_nodes(incoming: Incoming) -> Iterator[FilterResult]:
    if not (wanted := host_ports(incoming.spec)):
        return

    def is_wanted(port: HostPort) -> bool:
        return any(map(port.clashes, wanted))

    held = incoming.state.index(_Holders).counts
    counts = sum((held[port] for port in held if is_wanted(port)), incoming.state.zeros())
    yield conflicts(REASON, counts, lambda r: sum(map(is_wanted, host_ports(r.pod.spec))))


PLUGIN = Plugin("NodePorts", filter_nodes)
