"""The one rule by which like events make one incident: each is within the window of the last.

`is_apart` takes numbers, arrays or a data frame's columns, so the fast paths share it too.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


def is_apart(reach: Any, start: Any, window: float) -> Any:
    """Say whether what begins at `start` is a new incident, after events that last until `reach`.

    Clocks tick in microseconds, and less than half of one is a float's rounding.
    """
    return start - reach > window + 5e-7


def fold(
    ordered: Iterable[T],
    span_of: Callable[[T], tuple[float, float]],
    window: float,
    apart: Callable[[Any, Any, float], bool] = is_apart,
) -> list[list[T]]:
    """Group like items, which are in the order of their starts, into incidents."""
    groups: list[list[T]] = []
    reach = float("-inf")
    for item in ordered:
        first, last = span_of(item)
        if not groups or apart(reach, first, window):
            groups.append([])
        groups[-1].append(item)
        reach = max(reach, last)
    return groups
