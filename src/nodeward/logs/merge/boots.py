"""Finds a host's boots, and puts each run on one of its two timelines.

A boot clears a fault, so nothing here infers one without evidence: the kernel's banner, a
journal's mark, a new boot id, or uptime that goes back while the calendar does not.
"""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from msgspec import Struct

from nodeward.logs.events import Moment
from nodeward.logs.grammar import MARK
from nodeward.logs.merge import copies
from nodeward.logs.merge.stitching import Track
from nodeward.logs.parse.clock import SECOND, UNKNOWN, time_of
from nodeward.logs.parse.rows import DISORDER
from nodeward.logs.parse.runs import Run, Stretch


class Epoch(NamedTuple):
    """The time from one boot to the next, on either timeline."""

    runs: list[Run]
    boots_since: int
    boot: Moment | None
    """None if the logs start after it."""
    elapsed: int = 0
    """For uptime only: all of it that the earlier boots are known to have had."""


class _Session(Struct):
    """One boot as one undated file shows it."""

    booted: bool
    runs: list[Run]


class Timelines(NamedTuple):
    epochs: list[Epoch]
    ordered_by_file_date: bool
    """Whether the order of two undated boots rests on nothing but their files' dates."""


def arrange(tracks: list[Track], window: int, until: float | None) -> Timelines:
    """A boot after `until`, in epoch seconds, has not happened yet."""
    dated = [run for track in tracks for s in track.stretches for run in s.runs if run.dated]
    undated: list[_Session] = []
    guessed = False
    for track in _oldest_first(tracks):
        sessions = list(_sessions(track))
        for session in sessions:
            if (moved := copies.date_by_twins(session.runs, dated, window)) is not None:
                dated += moved
                session.runs = []
        guessed |= _align(undated, sessions)
    boots = [boot for boot in _dated_boots(tracks) if until is None or boot[0] <= until * SECOND]
    epochs = [*_dated_epochs(dated, boots), *_undated_epochs(undated)]
    return Timelines(epochs, guessed)


def _dated_boots(tracks: list[Track]) -> list[tuple[int, int]]:
    """Wall time and offset, in order."""
    boots: dict[int, int] = {}
    for track in tracks:
        before = None
        for stretch in track.stretches:
            if stretch.first_wall >= 0:
                if stretch.boot is not None or (before and _restarted(before, stretch)):
                    boots[_boot_time(before, stretch)] = stretch.offset
                before = stretch
            elif stretch.boot == MARK and before:  # the file ends with it
                boots[before.last_wall + 1] = before.offset
    # From one rotated file to the next.
    stretches = (s for track in tracks for s in track.stretches if s.first_wall >= 0)
    for before, stretch in pairwise(sorted(stretches, key=lambda s: (s.first_wall, s.last_wall))):
        if stretch.boot is None and _restarted(before, stretch):
            boots[_boot_time(before, stretch)] = stretch.offset
    return sorted(boots.items())


def _restarted(before: Stretch, after: Stretch) -> bool:
    if after.first_wall <= before.last_wall:
        return False
    if before.boot_id and after.boot_id:
        return before.boot_id != after.boot_id
    return 0 <= after.first_uptime < before.last_uptime - DISORDER


def _boot_time(before: Stretch | None, stretch: Stretch) -> int:
    # In whole seconds, as a coarser copy of the same log would have it.
    wall = (stretch.first_wall - max(stretch.first_uptime, 0)) // SECOND * SECOND
    if before and before.last_wall <= stretch.first_wall:
        after_events = before.last_wall + 1 if before.runs else 0
        return min(max(wall, after_events), stretch.first_wall + (not stretch.runs))
    return wall


def _dated_epochs(runs: list[Run], boots: list[tuple[int, int]]) -> Iterator[Epoch]:
    walls = [wall for wall, _ in boots]
    after: dict[int, list[Run]] = defaultdict(list)
    for run in runs:
        after[bisect.bisect_right(walls, run.last)].append(run)
    for number, boot in enumerate([None, *boots]):
        since = len(boots) - number
        moment = boot and Moment(boot[0] / SECOND, time_of(*boot), None, since)
        yield Epoch(after[number], since, moment)


def _sessions(track: Track) -> Iterator[_Session]:
    """The undated runs of one file, by boot. A dated boot ends a session too."""
    session, uptime = None, UNKNOWN
    for stretch in track.stretches:
        dated = stretch.first_wall >= 0
        runs = [] if dated else stretch.runs
        if stretch.boot is not None:
            booted = session is not None or not dated
        else:
            went_back = not dated and 0 <= stretch.first_uptime < uptime - DISORDER
            booted = went_back and not (session and copies.share_a_record(session.runs, runs))
        if booted or (session is None and runs):
            if session and (session.runs or stretch.boot is None or uptime > 0):
                yield session
            session, uptime = _Session(booted, []), UNKNOWN
        if session and not dated:
            session.runs += runs
            uptime = stretch.last_uptime if stretch.last_uptime >= 0 else uptime
    if session:
        yield session


def _oldest_first(tracks: list[Track]) -> list[Track]:
    """By date, but `dmesg.1` is older than `dmesg` whatever a copy did to their dates."""
    rotations: dict[str, list[tuple[int, Track]]] = defaultdict(list)
    for track in tracks:
        name = re.sub(r"\.(gz|zst|xz|bz2)$", "", track.source.name)
        stem, _, number = name.rpartition(".")
        rotated = number.isdecimal() and len(number) <= 3
        rotations[stem if rotated else name].append((-int(number) if rotated else 1, track))
    families = sorted(
        rotations.values(), key=lambda f: max((t.source.date, t.source) for _, t in f)
    )
    return [track for family in families for _, track in sorted(family, key=itemgetter(0))]


def _align(timeline: list[_Session], sessions: list[_Session]) -> bool:
    """Lay a file's sessions over those known. True if only the file's date says where they go."""
    shared = (
        known - own
        for own, session in enumerate(sessions)
        for known, other in enumerate(timeline)
        if copies.share_a_record(other.runs, session.runs)
    )
    shift, guessed = next(shared, None), False
    if shift is None:
        continuing = bool(timeline and sessions and not sessions[0].booted)
        shift = len(timeline) - continuing
        guessed = any(known.runs for known in timeline) and len(sessions) > continuing
    timeline[:0] = [_Session(False, []) for _ in range(-shift)]
    for place, session in enumerate(sessions, max(shift, 0)):
        if place == len(timeline):
            timeline.append(_Session(False, []))
        timeline[place].booted |= session.booted
        timeline[place].runs += session.runs
    return guessed


def _undated_epochs(timeline: list[_Session]) -> Iterator[Epoch]:
    elapsed = 0
    for number, session in enumerate(timeline, 1):
        since = len(timeline) - number
        boot = Moment(elapsed / SECOND, None, 0.0, since) if session.booted else None
        yield Epoch(session.runs, since, boot, elapsed)
        if session.runs:
            elapsed += max(run.last for run in session.runs) + 60 * SECOND  # no boot is quicker
