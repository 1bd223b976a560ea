"""What nodeward adds to a job's AdminComment, which accounting keeps."""

import re
from collections.abc import Iterable, Sequence

CARDS = "nodeward-gpus="
_CARDS = re.compile(rf"{CARDS}([\w.-]+)/([0-9a-f:+]*)")


def cards_remark(node: str, addresses: Iterable[str]) -> str:
    return f"{CARDS}{node}/{'+'.join(addresses)}"


def recorded(comment: str) -> dict[str, list[str]]:
    """Return the recorded GPUs by node. The last counts, as a requeued job keeps earlier ones."""
    return {node: [*filter(None, cards.split("+"))] for node, cards in _CARDS.findall(comment)}


def cards_in(comment: str, nodes: Sequence[str]) -> list[str] | None:
    """List a job's GPUs, each as `node address`, or return None unless every node recorded."""
    cards = recorded(comment)
    if not all(node in cards for node in nodes):
        return None
    return [f"{node} {pci}" for node in nodes for pci in cards[node]]
