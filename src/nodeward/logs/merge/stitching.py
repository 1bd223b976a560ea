"""Joins the workers' pieces into one track for each file and host."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, groupby
from typing import NamedTuple

from nodeward.logs import hosts
from nodeward.logs.grammar import MARK
from nodeward.logs.hosts import HostIndex
from nodeward.logs.io.machine import THIS_MACHINE
from nodeward.logs.parse.pieces import Piece
from nodeward.logs.parse.rows import DISORDER, Source
from nodeward.logs.parse.runs import Stretch, continues


class Track(NamedTuple):
    """What one file says of one host, in the file's order, wherever the file was cut."""

    source: Source
    stretches: list[Stretch]


class Naming:
    """Gives lines without a host the best one available, and each host one spelling."""

    def __init__(self, pieces: list[Piece], others: Iterable[str], given: str | None) -> None:
        self._given = given
        self._in_file: dict[str, set[str]] = defaultdict(set)
        self._in_folder: dict[str, set[str]] = defaultdict(set)
        nameless, local = set(others), set[str]()
        for piece in pieces:
            name = piece.source.name
            for host in {*piece.sightings, *(stretch.host for stretch in piece.stretches)}:
                if host is None or host == hosts.LOCALHOST:
                    (local if host else nameless).add(name)
                else:
                    self._in_file[name].add(host)
                    self._in_folder[_folder(name)].add(host)
        self._folders_with: dict[str, set[str]] = defaultdict(set)
        for name in nameless | local:
            self._folders_with[hosts.named_in(name)].add(hosts.named_by_folder(name))
        self._fallback = {name: self._guess(name) for name in nameless | local}
        self._one_localhost = len({self._fallback[name] for name in local}) == 1
        named = (host for found in self._in_file.values() for host in found)
        self._spelling = HostIndex([*named, *self._fallback.values(), hosts.LOCALHOST]).unify()

    def _guess(self, file: str) -> str:
        if self._given:
            return self._given
        if file == THIS_MACHINE:
            return hosts.this_host()
        # A word that names a file in several folders says what the files are, not whose. To take
        # it for a host would let one machine's boot clear another's fault.
        name = hosts.named_in(file)
        if name and (len(self._folders_with[name]) == 1 or any(map(str.isdigit, name))):
            return name
        for neighbours in (self._in_file[file], self._in_folder[_folder(file)]):
            if len(neighbours) == 1:
                return next(iter(neighbours))
        return hosts.host_from_path(file, trust_name=False)

    def host(self, host: str | None, file: str) -> str:
        if host is None or (host == hosts.LOCALHOST and not self._one_localhost):
            host = self._fallback[file]
        return self._spelling[host]

    def only_host_in(self, file: str) -> str | None:
        found = {self._spelling[host] for host in self._in_file[file]}
        return found.pop() if len(found) == 1 else None


def _folder(file: str) -> str:
    return file[: max(file.rfind("/"), file.rfind("!"), 0)]


def by_source(pieces: list[Piece]) -> Iterator[tuple[Source, list[Piece]]]:
    ordered = sorted(pieces, key=lambda piece: (piece.source, piece.start))
    return ((source, list(group)) for source, group in groupby(ordered, lambda p: p.source))


def stitch(pieces: list[Piece], naming: Naming) -> dict[str, list[Track]]:
    tracks: dict[str, list[Track]] = defaultdict(list)
    copies = count()
    for source, parts in by_source(pieces):
        of_host: dict[str, list[Stretch]] = defaultdict(list)
        for stretch in _renumbered(source, parts):
            lone_mark = stretch.boot == MARK and stretch.host is None
            host = (lone_mark and naming.only_host_in(source.name)) or stretch.host
            _append(of_host[naming.host(host, source.name)], stretch)
        for host, stretches in of_host.items():
            _number_copies(stretches, copies)
            tracks[host].append(Track(source, stretches))
    return tracks


def _renumbered(source: Source, parts: list[Piece]) -> Iterator[Stretch]:
    lines_before = 0
    for piece in parts:
        shift = lines_before - piece.lead_in
        lines_before += piece.line_count
        for stretch in piece.stretches:
            for run in stretch.runs:
                run.source, run.first_line = run.topic.origin or source, shift
                run.lines = run.lines[0] + shift, run.lines[1] + shift
            yield stretch


def _append(stretches: list[Stretch], stretch: Stretch) -> None:
    clocks = stretch.first_wall, stretch.first_uptime
    if stretches and stretch.boot is None and continues(stretches[-1], *clocks, stretch.boot_id):
        stretches[-1].runs += stretch.runs
        stretches[-1].last_wall, stretches[-1].last_uptime = stretch.last_wall, stretch.last_uptime
    else:
        stretches.append(stretch)


def _number_copies(stretches: list[Stretch], copies: Iterator[int]) -> None:
    """Where time goes back, another dump starts, which may repeat the one before."""
    copy, wall, uptime = next(copies), -1, -1
    for stretch in stretches:
        if stretch.first_wall >= 0:
            rewound, wall = stretch.first_wall < wall - DISORDER, stretch.last_wall
        else:
            rewound = 0 <= stretch.first_uptime < uptime - DISORDER
            uptime = max(stretch.last_uptime, -1)
        if rewound:
            copy = next(copies)
        for run in stretch.runs:
            run.copy = copy
