"""Merges events into incidents."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec import Struct

from nodeward.logs import Burst
from nodeward.logs.folding import fold


class Incident(Struct, frozen=True, gc=False):
    """Events of one kind and code on one device, each within the window of the one before."""

    host: str
    pci: str | None
    kind: str
    code: int | None
    first: datetime | None
    last: datetime | None
    count: int
    first_uptime: float | None
    last_uptime: float | None
    boots_since: int
    file: str
    line: int


def merge_incidents(bursts: Iterable[Burst], window: timedelta) -> list[Incident]:
    """Join the bursts that only their texts keep apart."""
    alike: dict[tuple[object, ...], list[Burst]] = defaultdict(list)
    for burst in bursts:
        when = burst.first.dated, burst.first.boots_since
        alike[burst.host, burst.pci, burst.kind, burst.code, when].append(burst)
    groups: list[list[Burst]] = []
    for same in alike.values():
        same.sort(key=lambda burst: (burst.first.at, burst.origin))
        groups += fold(same, lambda burst: (burst.first.at, burst.last.at), window.total_seconds())
    groups.sort(key=lambda g: (g[0].host, not g[0].first.dated, g[0].first.at, g[0].origin))
    return [_incident(group) for group in groups]


def _incident(group: list[Burst]) -> Incident:
    head, last = group[0], max((burst.last for burst in group), key=lambda moment: moment.at)
    return Incident(
        head.host,
        head.pci,
        head.kind,
        head.code,
        head.first.time,
        last.time,
        sum(burst.count for burst in group),
        head.first.uptime,
        last.uptime,
        last.boots_since,
        head.origin.file,
        head.origin.line,
    )
