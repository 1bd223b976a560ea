"""Groups a large batch of rows into runs as arrays, where nothing in it needs a closer look."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodeward.logs.folding import is_apart
from nodeward.logs.grammar import BOOT
from nodeward.logs.parse.rows import DISORDER, ROW, Topic

ROW_TYPE = np.dtype(
    [
        ("wall", "<i8"),
        ("uptime", "<i8"),
        *((name, "<u4") for name in ("line", "digest", "repeats", "topic")),
    ]
)
Integers = NDArray[np.int64]


class Group(NamedTuple):
    """Rows of one topic, each within the window of another."""

    topic: int
    earliest: int
    latest: int
    places: Integers
    """In the batch."""
    packed: bytes


class Span(NamedTuple):
    """One host's rows, from a boot or a jump of its clocks to the next."""

    first: int
    last: int
    """Places in the batch."""
    groups: list[Group]
    """In the order of their first rows."""


def group(packed: bytes, topics: list[Topic], window: int) -> list[Span] | None:
    """In the order of their first rows. None if a host's boot id changes, or time goes far back."""
    rows = np.frombuffer(packed, ROW_TYPE)
    numbers = rows["topic"].astype(np.int64)
    present = np.flatnonzero(np.bincount(numbers)).tolist()
    sources = {(topics[n].host, topics[n].boot_id) for n in present}
    hosts = {host: number for number, (host, _) in enumerate(sources)}
    if len(hosts) < len(sources):
        return None
    host_of, is_boot = np.zeros(len(topics), np.int64), np.zeros(len(topics), bool)
    host_of[present] = [hosts[topics[n].host] for n in present]
    is_boot[present] = [topics[n].subject.kind == BOOT for n in present]
    order, changes = _sorted_by(host_of[numbers])
    changes |= is_boot[numbers[order[1:]]]
    for clock in (rows["wall"][order], rows["uptime"][order]):
        changes |= (np.diff(clock) < -DISORDER) | np.diff(clock < 0)
    span_of = np.zeros(len(rows), np.int64)
    span_of[order[1:]] = changes.cumsum()
    if (groups := _groups(rows, numbers, span_of, window)) is None:
        return None
    spans = [Span(int(order[start]), int(order[stop - 1]), []) for start, stop in _spans(changes)]
    for found in groups:
        if not is_boot[found.topic]:  # its span says it all
            spans[span_of[found.places[0]]].groups.append(found)
    return sorted(spans)


def _groups(
    rows: NDArray[np.void], numbers: Integers, span_of: Integers, window: int
) -> list[Group] | None:
    order, changes = _sorted_by(numbers)
    changes |= np.diff(span_of[order]) != 0
    ticks = np.where(rows["wall"] >= 0, rows["wall"], np.maximum(rows["uptime"], 0))[order]
    reach = np.concatenate([np.maximum.accumulate(ticks[a:b]) for a, b in _spans(changes)])
    if (is_apart(ticks[1:], reach[:-1], window) & ~changes).any():
        return None
    spans = _spans(changes | is_apart(reach[:-1], ticks[1:], window))
    starts = [start for start, _ in spans]
    earliest, latest = (f.reduceat(ticks, starts).tolist() for f in (np.minimum, np.maximum))
    packed, size = rows.view(f"V{ROW.size}").take(order).tobytes(), ROW.size
    groups = [
        Group(topic, low, high, order[a:b], packed[a * size : b * size])
        for topic, low, high, (a, b) in zip(
            numbers[order[starts]].tolist(), earliest, latest, spans, strict=True
        )
    ]
    return [groups[place] for place in order[starts].argsort().tolist()]


def _sorted_by(keys: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """A stable order, and after which of its places the key changes."""
    order = keys.astype(np.min_scalar_type(keys.max())).argsort(kind="stable")  # a radix sort
    return order, np.diff(keys[order]) != 0


def _spans(changes: NDArray[np.bool_]) -> list[tuple[int, int]]:
    cuts = (np.flatnonzero(changes) + 1).tolist()
    return list(zip([0, *cuts], [*cuts, len(changes) + 1], strict=True))
