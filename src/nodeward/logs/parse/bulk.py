"""Groups a large batch of rows into runs as arrays, where nothing in it needs a closer look."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodeward.logs.folding import is_apart
from nodeward.logs.grammar import BOOT
from nodeward.logs.parse.rows import DISORDER, ROW, RowKey

_WORDS = [(name, "<u4") for name in ("line", "digest", "repeats", "key")]
ROW_TYPE = np.dtype([("wall", "<i8"), ("uptime", "<i8"), *_WORDS])
Integers = NDArray[np.int64]


class RunRows(NamedTuple):
    """The rows of one run: they have one key, and each is within the window of another."""

    key: int
    earliest: int
    latest: int
    places: Integers
    packed: bytes


class SegmentRows(NamedTuple):
    """The rows of one segment. `first`, `last` and `places` count rows of the batch."""

    first: int
    last: int
    runs: list[RunRows]


def group(packed: bytes, keys: list[RowKey], window: int) -> list[SegmentRows] | None:
    """Group rows into segments and runs, each in the order of its first row.

    Returns None if a host's boot id changes or time goes far back, which needs a closer look.
    """
    rows = np.frombuffer(packed, ROW_TYPE)
    numbers = rows["key"].astype(np.int64)
    present = np.flatnonzero(np.bincount(numbers)).tolist()
    sources = {(keys[n].host, keys[n].boot_id) for n in present}
    hosts = {host: number for number, (host, _) in enumerate(sources)}
    if len(hosts) < len(sources):
        return None
    host_of, is_boot = np.zeros(len(keys), np.int64), np.zeros(len(keys), bool)
    host_of[present] = [hosts[keys[n].host] for n in present]
    is_boot[present] = [keys[n].subject.kind == BOOT for n in present]
    order, changes = _sorted_by(host_of[numbers])
    changes |= is_boot[numbers[order[1:]]]
    for clock in (rows["wall"][order], rows["uptime"][order]):
        changes |= (np.diff(clock) < -DISORDER) | np.diff(clock < 0)
    segment_of = np.zeros(len(rows), np.int64)
    segment_of[order[1:]] = changes.cumsum()
    if (groups := _groups(rows, numbers, segment_of, window)) is None:
        return None
    segments = [SegmentRows(int(order[a]), int(order[b - 1]), []) for a, b in _ranges(changes)]
    for found in groups:
        if not is_boot[found.key]:  # its segment says it all
            segments[segment_of[found.places[0]]].runs.append(found)
    return sorted(segments)


def _groups(
    rows: NDArray[np.void], numbers: Integers, segment_of: Integers, window: int
) -> list[RunRows] | None:
    order, changes = _sorted_by(numbers)
    changes |= np.diff(segment_of[order]) != 0
    ticks = np.where(rows["wall"] >= 0, rows["wall"], np.maximum(rows["uptime"], 0))[order]
    reach = np.concatenate([np.maximum.accumulate(ticks[a:b]) for a, b in _ranges(changes)])
    if (is_apart(ticks[1:], reach[:-1], window) & ~changes).any():
        return None
    ranges = _ranges(changes | is_apart(reach[:-1], ticks[1:], window))
    starts = [start for start, _ in ranges]
    earliest, latest = (f.reduceat(ticks, starts).tolist() for f in (np.minimum, np.maximum))
    packed, size = rows.view(f"V{ROW.size}").take(order).tobytes(), ROW.size
    keys = numbers[order[starts]].tolist()
    groups = [
        RunRows(key, low, high, order[a:b], packed[a * size : b * size])
        for key, low, high, (a, b) in zip(keys, earliest, latest, ranges, strict=True)
    ]
    return [groups[place] for place in order[starts].argsort().tolist()]


def _sorted_by(values: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """Return a stable order of the values, and after which of its places the value changes."""
    order = values.astype(np.min_scalar_type(values.max())).argsort(kind="stable")  # a radix sort
    return order, np.diff(values[order]) != 0


def _ranges(changes: NDArray[np.bool_]) -> list[tuple[int, int]]:
    cuts = (np.flatnonzero(changes) + 1).tolist()
    return list(zip([0, *cuts], [*cuts, len(changes) + 1], strict=True))
