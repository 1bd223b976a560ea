"""The labels by which the map can be grouped."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from nodeward.views.fleet.model import Part

_LIKELY = [
    "rack",
    "block|clique|switch|leaf",
    "zone",
    "partition|pool|group",
    "product|model|gpu type",
]
_MOST = 12


class Grouping(Part, frozen=True):
    label: str
    groups: list[tuple[str, list[int]]]
    """Each value with the places of its nodes. Those without the label are in none."""
    likely: bool
    """Whether it will do unasked. Any other label may come and go, as during a repair."""


def groupings(names: Sequence[str], labels: Mapping[str, Mapping[str, str]]) -> list[Grouping]:
    """The likeliest first. A label is of use if it neither joins all nodes nor parts them all."""
    found: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, name in enumerate(names):
        for key, value in labels.get(name, {}).items():
            found[key][value].append(place)
    useful = [
        key for key, groups in found.items() if 1 < max(map(len, groups.values())) < len(names)
    ]
    useful.sort(key=lambda key: (_rank(key), -sum(map(len, found[key].values())), key))
    return [
        Grouping(
            key,
            sorted(found[key].items(), key=lambda group: natural(group[0])),
            _rank(key) < len(_LIKELY),
        )
        for key in useful[:_MOST]
    ]


def _rank(key: str) -> int:
    name = key.rpartition("/")[2]
    return next((n for n, word in enumerate(_LIKELY) if re.search(word, name, re.I)), len(_LIKELY))


def natural(name: str) -> str:
    """A key by which gpu-9 sorts before gpu-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
