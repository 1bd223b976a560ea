"""The controller's picture of the nodes, which shows its own writes at once."""

import math
import time
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from nodeward.slurm.client import messages
from nodeward.slurm.client.control import Allocation, Slurm
from nodeward.slurm.client.messages import Dispatch
from nodeward.slurm.live.occupancy import Occupancy
from nodeward.slurm.model import Node

_MOST_POLLS_SKIPPED = 15
_MOST_SHARE = 0.2
"""Of the time, how much may go on reading the nodes."""


class NodeCache:
    def __init__(self, slurm: Slurm, poll: float) -> None:
        self._slurm, self.occupancy, self._poll = slurm, Occupancy(slurm), poll
        self._stale_at = 0.0
        self.nodes: dict[str, Node] = {}

    def take(self) -> None:
        """Unless the last is recent. A slurmctld that is slow is asked less often."""
        if (began := time.monotonic()) >= self._stale_at:
            self.nodes = {node.name: node for node in self._slurm.nodes()}
            pause = max(self._poll, (time.monotonic() - began) / _MOST_SHARE)
            self._stale_at = began + min(pause, self._poll * _MOST_POLLS_SKIPPED)

    def refresh(self, name: str) -> Node:
        """Of one node, which Slurm is asked about again."""
        self._stale_at = 0  # a write follows, and may take effect even if it seems to fail
        fresh = replace(self._slurm.node(name), partitions=self.nodes[name].partitions)
        self.nodes[name] = fresh
        return fresh

    def jobs(self, names: Iterable[str], max_age: float = math.inf) -> dict[str, list[Allocation]]:
        return self.occupancy.of([self.nodes[n] for n in names if n in self.nodes], max_age)

    def dispatch(self, name: str) -> Dispatch:
        return messages.dispatch_in(self.nodes[name].comment)

    def amend(self, name: str, **changes: Any) -> None:
        """Changes our part of the node's Comment, and then reads the node again."""
        comment = self.refresh(name).comment
        dispatch = replace(self.dispatch(name), **changes)
        empty = dispatch == Dispatch(messages.VERSION)
        if (text := messages.written(comment, None if empty else dispatch)) != comment:
            self._slurm.set_field(name, "Comment", text)
            self.refresh(name)
