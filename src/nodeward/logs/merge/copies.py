"""Counts a record once, however many files hold it.

Two rows are the same record if they are from different copies, have the same text, and have
the same uptime or, where either lacks that, the same second.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from operator import itemgetter

from nodeward.logs.folding import fold, is_apart
from nodeward.logs.grammar import Subject
from nodeward.logs.parse.clock import SECOND, UNKNOWN
from nodeward.logs.parse.rows import DISORDER, ROW, Batch, LogRecord, RowKeys
from nodeward.logs.parse.runs import RowRun, RunBuilder


def chains(runs: Iterable[RowRun], window: int) -> Iterator[list[RowRun]]:
    """Group the runs about the same thing, each within the window of an earlier one."""
    by_subject: dict[Subject, list[RowRun]] = defaultdict(list)
    for run in runs:
        by_subject[run.key.subject].append(run)
    for alike in by_subject.values():
        alike.sort(key=RowRun.order)
        yield from fold(alike, lambda run: (run.first, run.last), window, _is_apart)


def _is_apart(reach: int, start: int, window: float) -> bool:
    # Even with no window, a coarser copy of one record must meet the finer one.
    return bool(is_apart(reach, start, window)) and start // SECOND != reach // SECOND


def _by_copy(chain: list[RowRun]) -> list[list[RowRun]]:
    grouped: dict[int, list[RowRun]] = defaultdict(list)
    for run in chain:
        grouped[run.copy].append(run)
    return [grouped[copy] for copy in sorted(grouped)]


def _have_uptime(chain: list[RowRun]) -> bool:
    return all(run.uptimes[0] != UNKNOWN for run in chain)


def without_repeats(chain: list[RowRun]) -> tuple[list[RowRun], bool]:
    """Drop any copy that repeats another whole, and say whether the rest still overlap.

    This looks at no row, so the usual case of `kern.log` beside `syslog` costs nothing.
    """
    if len(copies := _by_copy(chain)) == 1:
        return chain, False
    by_uptime = _have_uptime(chain)
    distinct: dict[tuple[int, ...], list[RowRun]] = {}
    for runs in copies:
        ends = [r.uptimes if by_uptime else (r.first // SECOND, r.last // SECOND) for r in runs]
        span = min(map(min, ends)), max(map(max, ends))
        distinct.setdefault((*span, sum(r.count for r in runs), sum(r.digest for r in runs)), runs)
    overlap = any(later[0] <= earlier[1] for earlier, later in pairwise(sorted(distinct)))
    return [run for runs in distinct.values() for run in runs], overlap


def records(chain: list[RowRun]) -> Iterator[tuple[LogRecord, RowRun]]:
    """Yield each record of a chain once, with one run of each copy in memory at a time."""
    by_uptime = _have_uptime(chain)

    def placed(runs: list[RowRun]) -> Iterator[tuple[int, LogRecord, RowRun]]:
        for run in runs:
            rows = [(r.uptime if by_uptime else r.wall // SECOND, r, run) for r in run.records()]
            yield from sorted(rows, key=itemgetter(0))

    if len(copies := _by_copy(chain)) == 1:
        yield from ((record, run) for run in chain for record in run.records())
        return
    for _, together in groupby(heapq.merge(*map(placed, copies), key=itemgetter(0)), itemgetter(0)):
        in_copy: dict[tuple[int, int], int] = {}
        counted: dict[int, int] = {}
        for _, record, run in together:
            key = run.copy, record.digest
            in_copy[key] = seen = in_copy.get(key, 0) + record.repeats
            if (new := seen - counted.get(record.digest, 0)) > 0:
                counted[record.digest] = seen
                yield (record if new == record.repeats else record._replace(repeats=new)), run


def _twins(run: RowRun, others: Iterable[RowRun]) -> Iterator[LogRecord]:
    """Yield the records of other runs that may be this run's too."""
    low, high = min(run.uptimes) - DISORDER, max(run.uptimes) + DISORDER
    for other in others:
        if (
            other.key.subject == run.key.subject
            and min(other.uptimes) <= high
            and low <= max(other.uptimes)
            and not (other.dated and other.uptimes[0] == UNKNOWN)
        ):
            yield from (record for record in other.records() if low <= record.uptime <= high)


def share_a_record(some: list[RowRun], others: list[RowRun]) -> bool:
    """Say whether two lists of undated runs hold the same record, and so the same boot."""
    for run in some:
        if run.uptimes[0] == UNKNOWN and run.key.subject.names_a_card:
            continue  # the same in every boot
        theirs = {(record.uptime, record.digest) for record in _twins(run, others)}
        if theirs and any((r.uptime, r.digest) in theirs for r in run.records()):
            return True
    return False


def date_by_twins(undated: list[RowRun], dated: list[RowRun], window: int) -> list[RowRun] | None:
    """Date undated runs by the records that dated ones hold too, and drop those records.

    Returns None if they share no record.
    """
    booted, template = None, None
    alone: list[tuple[RowRun, list[LogRecord]]] = []
    for run in undated if dated and _have_uptime(undated) else ():
        twins = list(_twins(run, dated))
        walls = {(twin.uptime, twin.digest): twin.wall for twin in twins}
        spare = Counter((twin.uptime, twin.digest) for twin in twins)
        alone.append((run, []))
        for record in run.records():
            if spare[key := (record.uptime, record.digest)] > 0:
                spare[key] -= 1
                booted = walls[key] - record.uptime
                template = template or next(d for d in dated if d.key.subject == run.key.subject)
            else:
                alone[-1][1].append(record)
    if booted is None or template is None:
        return None
    return [new for run, rest in alone for new in _dated(run, rest, booted, template, window)]


def _dated(
    run: RowRun, rest: list[LogRecord], booted: int, template: RowRun, window: int
) -> list[RowRun]:
    keys = RowKeys()
    like = template.key
    key = keys.number(run.key._replace(offset=like.offset, year_inferred=like.year_inferred))
    rows = (ROW.pack(booted + r.uptime, r.uptime, r.line, r.digest, r.repeats, key) for r in rest)
    builder = RunBuilder(keys, window, keep_messages=any(record.message for record in rest))
    builder.add(Batch(b"".join(rows), [record.message or run.message for record in rest]))
    runs = [new for segment in builder.take() for new in segment.runs]
    for new in runs:
        new.source, new.copy = run.source, run.copy
    return runs
