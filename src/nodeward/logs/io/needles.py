"""Searches a block for several byte strings at once."""

import functools
from collections.abc import Callable, Sequence

Matches = list[tuple[int, int, int]]
"""The needle's number, the start and the end of each match, in the order of their starts."""
Search = Callable[[bytes | bytearray, int], Matches]
"""Searches that many bytes of the data."""


@functools.cache
def search_for(needles: Sequence[bytes]) -> Search:
    try:
        from ahocorasick_rs import BytesAhoCorasick, MatchKind
    except ImportError:  # it has no wheels yet for the newest Python
        return one_by_one(needles)
    # Only the "leftmost" kinds search with SIMD.
    find = BytesAhoCorasick(needles, MatchKind.LeftmostFirst).find_matches_as_indexes
    return lambda data, size: find(memoryview(data)[:size])


def one_by_one(needles: Sequence[bytes]) -> Search:
    def search(data: bytes | bytearray, size: int) -> Matches:
        found = []
        for number, needle in enumerate(needles):
            start = -1
            while (start := data.find(needle, start + 1, size)) >= 0:
                found.append((number, start, start + len(needle)))
        return sorted(found, key=lambda match: match[1])

    return search
