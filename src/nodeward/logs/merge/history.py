"""Turns one host's runs into bursts, boots, identities and events."""

from collections.abc import Iterator
from typing import NamedTuple

from nodeward.logs.events import Burst, Event, Identity, Kind, Moment, OomKill, Origin
from nodeward.logs.folding import is_apart
from nodeward.logs.grammar import SERIAL, UUID, Grammar, Subject
from nodeward.logs.merge import copies
from nodeward.logs.merge.boots import Epoch
from nodeward.logs.options import ReadOptions
from nodeward.logs.parse.clock import SECOND, UNKNOWN, time_of, wall_of
from nodeward.logs.parse.kernel import KernelGrammar, OomCause
from nodeward.logs.parse.rows import Record
from nodeward.logs.parse.runs import Run

_BESIDE = 5 * SECOND


class Chain(NamedTuple):
    """The runs that make one burst, and the part of the calendar that counts."""

    host: str
    epoch: Epoch
    runs: list[Run]
    overlapping: bool
    since: int
    until: int

    @property
    def subject(self) -> Subject:
        return self.runs[0].topic.subject

    @property
    def is_event(self) -> bool:
        return self.subject.kind not in (UUID, SERIAL)

    def records(self) -> Iterator[tuple[Record, Run]]:
        for record, run in copies.records(self.runs):
            if not run.dated or self.since <= record.wall <= self.until:
                yield record, run


def chains_of(host: str, epoch: Epoch, options: ReadOptions) -> Iterator[Chain]:
    since = wall_of(options.since) if options.since else 0
    until = wall_of(options.until) if options.until else 1 << 62
    echoes = options.grammar().echoes
    originals = [run for run in epoch.runs if run.topic.subject[:2] in echoes.values()]
    for chain in copies.chains(epoch.runs, options.window_micros):
        subject = chain[0].topic.subject
        # A card keeps its name, so what was said of that before --since still counts.
        start = 0 if subject.kind in (UUID, SERIAL) else since
        runs = [run for run in chain if not run.dated or (start <= run.last and run.first <= until)]
        if echoed := echoes.get(subject.kind):
            same = [run for run in originals if run.topic.subject[:3] == (*echoed, subject.pci)]
            runs = [run for run in runs if not any(_beside(run, other) for other in same)]
        if runs:
            yield Chain(host, epoch, *copies.without_repeats(runs), start, until)


def _beside(run: Run, other: Run) -> bool:
    return not (
        is_apart(other.last, run.first, _BESIDE) or is_apart(run.last, other.first, _BESIDE)
    )


class _End(NamedTuple):
    tick: int
    line: int
    uptime: int
    run: Run


def _ends(chain: Chain) -> tuple[_End, _End, int] | None:
    """The first and last event and their number, from the rows only if it cannot be helped."""
    runs = chain.runs
    cut = any(run.dated and (run.first < chain.since or chain.until < run.last) for run in runs)
    if not cut and not chain.overlapping:
        head = min(runs, key=lambda run: (run.first, run.copy, run.lines))
        tail = max(runs, key=lambda run: (run.last, -run.copy, run.lines))
        return (
            _End(head.first, head.lines[0], head.uptimes[0], head),
            _End(tail.last, tail.lines[1], tail.uptimes[1], tail),
            sum(run.count for run in runs),
        )
    first = last = None
    count = 0
    for record, run in chain.records():
        tick = record.wall if run.dated else max(record.uptime, 0)
        if first is None or tick < first.tick:
            first = _End(tick, record.line, record.uptime, run)
        if last is None or tick >= last.tick:
            last = _End(tick, record.line, record.uptime, run)
        count += record.repeats
    return (first, last, count) if first and last else None


def _moment(end: _End, epoch: Epoch) -> Moment:
    return Moment(
        (end.tick + epoch.elapsed) / SECOND,
        time_of(end.tick, end.run.topic.offset) if end.run.dated else None,
        None if end.uptime == UNKNOWN else end.uptime / SECOND,
        epoch.boots_since,
    )


def burst_of(chain: Chain) -> Burst | None:
    if (ends := _ends(chain)) is None:
        return None
    first, last, count = ends
    kind, code, pci, detail = chain.subject
    moments = _moment(first, chain.epoch), _moment(last, chain.epoch)
    origin = Origin(first.run.source.name, first.line)
    return Burst(
        chain.host,
        kind,
        code,
        pci,
        detail,
        *moments,
        count,
        origin,
        last.line,
        last.run.source.date,
    )


def identity_of(chain: Chain) -> Identity:
    kind, _, pci, name = chain.subject
    run = max(chain.runs, key=lambda run: run.last)
    moment = _moment(_End(run.last, 0, run.uptimes[1], run), chain.epoch)
    uuid, serial = (name, None) if kind == UUID else (None, name)
    return Identity(chain.host, pci or "", moment, uuid, serial)


def oom_kill_of(chain: Chain, burst: Burst) -> OomKill:
    scope, qos, pod_uid = (part or None for part in OomCause.from_detail(burst.detail))
    message = min(chain.runs, key=lambda run: (run.first, run.copy, run.lines)).message
    _, process = KernelGrammar().process_of(burst.kind, message.decode())
    return OomKill(
        burst.host, burst.first.time, process, pod_uid, qos, scope, burst.count, burst.origin
    )


def events_of(chain: Chain, grammar: Grammar) -> Iterator[Event]:
    kind, code, pci, detail = chain.subject
    cause = OomCause.from_detail(detail) if kind == Kind.OOM_KILL else OomCause()
    for record, run in chain.records():
        message = record.message.decode()
        yield Event(
            kind,
            code,
            pci,
            *grammar.process_of(kind, message),
            host=chain.host,
            time=time_of(record.wall, run.topic.offset) if run.dated else None,
            repeats=record.repeats,
            uptime=None if record.uptime == UNKNOWN else record.uptime / SECOND,
            file=run.source.name,
            line=record.line,
            message=message,
            pod_uid=cause.pod_uid or None,
            qos=cause.qos or None,
            scope=cause.scope or None,
        )
