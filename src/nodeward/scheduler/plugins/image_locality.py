"""ImageLocality: prefers nodes that hold the pod's images, the more so the more nodes do."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from nodeward.scheduler.cache.arrays import MAX_SCORE, Indices, Numbers, at
from nodeward.scheduler.framework import Incoming, Plugin
from nodeward.scheduler.state import State

_SMALLEST, _LARGEST_PER_CONTAINER = 23 << 20, 1000 << 20


def _holders(state: State) -> dict[str, dict[int, int]]:
    """Return, for each image name, its size on each node that has it."""
    holders: dict[str, dict[int, int]] = defaultdict(dict)
    for number, node in enumerate(state.nodes):
        for image in node.status.images:
            for name in image.names:
                holders[name][number] = image.size_bytes
    return holders


def _scores(state: State, images: tuple[str, ...]) -> NDArray[np.uint8] | None:
    """Score all nodes for a pod with these images. None stands for zero everywhere."""
    holders, total = state.remember(__name__, lambda: _holders(state)), state.zeros()
    for image in images:
        tagged = image.rfind(":") > image.rfind("/")
        if sizes := holders.get(image if tagged else f"{image}:latest"):
            total[list(sizes)] += int(next(iter(sizes.values())) * (len(sizes) / len(total)))
    largest = _LARGEST_PER_CONTAINER * max(len(images), 1)
    above = np.clip(total, _SMALLEST, largest) - _SMALLEST
    scores = (MAX_SCORE * above / (largest - _SMALLEST)).astype(np.uint8)
    return scores if scores.any() else None


def score(incoming: Incoming, nodes: Indices) -> Numbers | int:
    images = tuple([container.image for container in incoming.spec.all_containers])
    scores = incoming.state.remember((__name__, images), lambda: _scores(incoming.state, images))
    return 0 if scores is None else at(scores, nodes).astype(np.float64)


PLUGIN = Plugin("ImageLocality", score=score)
