"""Groups a large batch of rows into runs as arrays, where nothing in it needs a closer look."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodeward.logs.messages import BOOT
from nodeward.logs.rows import DISORDER, ROW, Topic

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


class Calm(NamedTuple):
    spans: list[tuple[int, int]]
    """The places of each host's first and last row."""
    groups: list[Group]
    """In the order of their first rows."""


def group(packed: bytes, topics: list[Topic], window: int) -> Calm | None:
    """None if any host's rows would not make a single stretch."""
    rows = np.frombuffer(packed, ROW_TYPE)
    numbers = rows["topic"].astype(np.int64)
    present = np.flatnonzero(np.bincount(numbers)).tolist()
    sources = {(topics[n].host, topics[n].boot_id) for n in present}
    hosts = {host: number for number, (host, _) in enumerate(sources)}
    if len(hosts) < len(sources) or any(topics[n].subject.kind == BOOT for n in present):
        return None
    host_of = np.zeros(len(topics), np.int64)
    host_of[present] = [hosts[topics[n].host] for n in present]
    order, changes = _sorted_by(host_of[numbers])
    for clock in (rows["wall"][order], rows["uptime"][order]):
        upset = (np.diff(clock) < -DISORDER) | np.diff(clock < 0)
        if (upset & ~changes).any():
            return None
    spans = [(int(order[start]), int(order[stop - 1])) for start, stop in _spans(changes)]
    groups = _groups(rows, numbers, window)
    return None if groups is None else Calm(sorted(spans), groups)


def _groups(rows: NDArray[np.void], numbers: Integers, window: int) -> list[Group] | None:
    order, changes = _sorted_by(numbers)
    ticks = np.where(rows["wall"] >= 0, rows["wall"], np.maximum(rows["uptime"], 0))[order]
    reach = np.concatenate([np.maximum.accumulate(ticks[a:b]) for a, b in _spans(changes)])
    ahead = ticks[1:] - reach[:-1]
    if ((ahead < -window) & ~changes).any():
        return None
    spans = _spans(changes | (ahead > window))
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
