"""Arrays with one entry for each node, in the order of the nodes' names.

Amounts are float64, which is exact for whole numbers up to 2**53 and divides several times as
fast as int64. The floor of such a quotient is Go's integer division.
"""

import functools
import operator
from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Numbers = NDArray[np.float64]
Counts = NDArray[np.int32]
Indices = NDArray[np.intp]

MAX_SCORE = 100
_Element = TypeVar("_Element", bound=np.generic)


def at(array: NDArray[_Element], nodes: Indices) -> NDArray[_Element]:
    """Take the entries of ascending nodes. For all nodes, that is the array itself."""
    return array if len(nodes) == len(array) else array.take(nodes, mode="clip")


def union(masks: Iterable[Mask]) -> Mask:
    """Join one mask or more."""
    return functools.reduce(operator.or_, masks)


def normalized(raw: Numbers) -> Numbers:
    """Scale scores so that the highest is 100."""
    highest = raw.max()
    return np.floor(raw * MAX_SCORE / highest) if highest else raw
