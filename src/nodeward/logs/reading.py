"""Reads logs from start to end: hands the files to workers, and merges what they find."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

import msgspec

from nodeward import files
from nodeward.errors import InputError, NodewardError
from nodeward.logs.events import Boot, Coverage, Event, History, KernelKind
from nodeward.logs.grammar import Grammar
from nodeward.logs.io import machine, tasks, workers
from nodeward.logs.io.archives import MEMBER, Haul, Unpacker
from nodeward.logs.merge import boots, caveats, history
from nodeward.logs.merge.history import Chain
from nodeward.logs.merge.stitching import HostNames, stitch
from nodeward.logs.options import ReadOptions
from nodeward.logs.parse.clock import Timestamp, time_of
from nodeward.logs.parse.pieces import Piece
from nodeward.logs.parse.rows import Source

Progress = Callable[[int, int], None]
"""Called with the bytes read so far and the bytes in all."""


def read_logs(
    paths: Sequence[str], options: ReadOptions, progress: Progress | None = None
) -> History:
    """Read files, folders and `-` for standard input; with no path, this machine's log."""
    if options.save:
        tasks.protect(options.save)
    with tempfile.TemporaryDirectory(prefix="nodeward-") as shelf:
        haul = _gather(paths, options, shelf, progress)
        _insist_on(paths, haul)
        return _assemble(haul, options)


def _gather(
    paths: Sequence[str], options: ReadOptions, shelf: str, progress: Progress | None
) -> Haul:
    whole = Haul()
    if not paths:
        with machine.kernel_log() as stream:
            Unpacker(options, shelf, whole).read(Source(machine.THIS_MACHINE, time.time()), stream)
    planned = tasks.plan(paths, options, whole.skipped)
    done, total = 0, sum(task.size for task in planned)
    for bundle, haul in workers.run(planned, options, shelf):
        whole.pieces += haul.pieces
        whole.attachments += haul.attachments
        whole.skipped += haul.skipped
        if progress:
            progress(done := done + sum(task.size for task in bundle), total)
    whole.skipped = sorted(set(whole.skipped))
    return whole


def _insist_on(paths: Sequence[str], haul: Haul) -> None:
    """Raise if a file that the user named yielded nothing. One found in a folder may."""
    fruitful = {piece.source.name for piece in haul.pieces if piece.line_count or piece.segments}
    fruitful |= {attachment.file for attachment in haul.attachments}
    named = set(map(files.display_name, paths))
    for skipped in haul.skipped:
        if skipped.file in named and skipped.file not in fruitful:
            # A damaged archive is no reason to withhold what all the other files say.
            damaged = skipped.reason.endswith("the rest is missing")
            if not damaged or not fruitful:
                raise InputError(skipped.file, skipped.reason)
    if haul.skipped and not fruitful:
        first = haul.skipped[0]
        where = "in the archive" if MEMBER in first.file else "there"
        raise NodewardError(f"nothing {where} could be read: {first.file}: {first.reason}")


def _assemble(haul: Haul, options: ReadOptions) -> History:
    host_names = HostNames(haul.pieces, (a.file for a in haul.attachments), options.host)
    chains: list[Chain] = []
    found: list[Boot] = []
    unsure = []
    until = options.until.timestamp() if options.until else None
    for host, logs in sorted(stitch(haul.pieces, host_names).items()):
        periods, order_is_guessed = boots.arrange(logs, options.window_micros, until)
        if order_is_guessed:
            unsure.append(host)
        for period in periods:
            chains += history.chains_of(host, period, options)
            if period.boot:
                found.append(Boot(host, period.boot))
    bursts = [(c, burst) for c in chains if c.is_event and (burst := history.burst_of(c))]
    bursts.sort(key=lambda pair: (pair[1].host, pair[1].first.at, pair[1].origin))
    coverage = _coverage(haul.pieces, host_names)
    if options.save:
        from nodeward.logs.io import saved

        saved.save(options.save, chains, found, coverage, options.grammar())
    return History(
        bursts=[burst for _, burst in bursts],
        boots=found,
        identities=[history.identity_of(chain) for chain in chains if not chain.is_event],
        oom_kills=[history.oom_kill_of(c, b) for c, b in bursts if b.kind == KernelKind.OOM_KILL],
        coverage=coverage,
        attachments=[
            msgspec.structs.replace(attachment, host=host_names.host(None, attachment.file))
            for attachment in sorted(haul.attachments, key=lambda attachment: attachment.file)
        ],
        skipped=haul.skipped,
        warnings=[
            *(f"{skipped.file}: {skipped.reason}" for skipped in haul.skipped),
            *caveats.about_files(haul.pieces, options),
            *caveats.about_times(chains, options),
            *caveats.about_zones(haul.pieces, host_names, options),
            *caveats.about_boot_order(unsure),
        ],
        events=_events(chains, options.grammar()) if options.events else None,
    )


def _events(chains: list[Chain], grammar: Grammar) -> list[Event]:
    """List each file's events in its own order, and the files by their first event."""
    by_file: dict[str, list[Event]] = defaultdict(list)
    for chain in chains:
        for event in history.events_of(chain, grammar) if chain.is_event else ():
            by_file[event.file].append(event)
    lists = [sorted(events, key=lambda event: event.line) for events in by_file.values()]
    lists.sort(key=lambda own: (own[0].time.timestamp() if own[0].time else 0, own[0].file))
    return [event for events in lists for event in events]


def _coverage(pieces: list[Piece], host_names: HostNames) -> list[Coverage]:
    stamps: dict[str, list[Timestamp]] = defaultdict(list)
    for piece in pieces:
        for host, seen in piece.host_times.items():
            stamps[host_names.host(host, piece.source.name)] += seen
        for segment in piece.segments:
            if segment.runs or segment.host:
                walls = (segment.first_wall, segment.last_wall) if segment.first_wall >= 0 else ()
                seen = [Timestamp(wall, segment.offset) for wall in walls]
                stamps[host_names.host(segment.host, piece.source.name)] += seen
    return [
        Coverage(host, *(time_of(*end(seen)[:2]) if seen else None for end in (min, max)))
        for host, seen in sorted(stamps.items())
    ]
