"""The way from paths to a history."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

import msgspec

from nodeward import files
from nodeward.errors import InputError, NodewardError
from nodeward.logs.events import Boot, Coverage, Event, History, Kind
from nodeward.logs.grammar import Grammar
from nodeward.logs.io import machine, tasks, workers
from nodeward.logs.io.archives import MEMBER, Haul, Unpacker
from nodeward.logs.merge import boots, caveats, history
from nodeward.logs.merge.history import Chain
from nodeward.logs.merge.stitching import Naming, stitch
from nodeward.logs.options import ReadOptions
from nodeward.logs.parse.clock import Stamp, time_of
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
    """A file that the user named must yield something. One found in a folder need not."""
    fruitful = {piece.source.name for piece in haul.pieces if piece.line_count or piece.stretches}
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
    naming = Naming(haul.pieces, (a.file for a in haul.attachments), options.host)
    chains: list[Chain] = []
    found: list[Boot] = []
    unsure = []
    for host, tracks in sorted(stitch(haul.pieces, naming).items()):
        until = options.until.timestamp() if options.until else None
        timelines = boots.arrange(tracks, options.window_micros, until)
        if timelines.ordered_by_file_date:
            unsure.append(host)
        for epoch in timelines.epochs:
            chains += history.chains_of(host, epoch, options)
            found += [Boot(host, epoch.boot)] if epoch.boot else []
    bursts = [(c, burst) for c in chains if c.is_event and (burst := history.burst_of(c))]
    bursts.sort(key=lambda pair: (pair[1].host, pair[1].first.at, pair[1].origin))
    coverage = _coverage(haul.pieces, naming)
    if options.save:
        from nodeward.logs.io import saved

        saved.save(options.save, chains, found, coverage, options.grammar())
    return History(
        bursts=[burst for _, burst in bursts],
        boots=found,
        identities=[history.identity_of(chain) for chain in chains if not chain.is_event],
        oom_kills=[history.oom_kill_of(c, b) for c, b in bursts if b.kind == Kind.OOM_KILL],
        coverage=coverage,
        attachments=[
            msgspec.structs.replace(attachment, host=naming.host(None, attachment.file))
            for attachment in sorted(haul.attachments, key=lambda attachment: attachment.file)
        ],
        skipped=haul.skipped,
        warnings=[
            *(f"{skipped.file}: {skipped.reason}" for skipped in haul.skipped),
            *caveats.about_files(haul.pieces, options),
            *caveats.about_times(chains, options),
            *caveats.about_zones(haul.pieces, naming, options),
            *caveats.about_boot_order(unsure),
        ],
        events=_events(chains, options.grammar()) if options.events else None,
    )


def _events(chains: list[Chain], grammar: Grammar) -> list[Event]:
    """Each file's in its own order, and the files in the order of their first event."""
    by_file: dict[str, list[Event]] = defaultdict(list)
    for chain in chains:
        for event in history.events_of(chain, grammar) if chain.is_event else ():
            by_file[event.file].append(event)
    lists = [sorted(events, key=lambda event: event.line) for events in by_file.values()]
    lists.sort(
        key=lambda events: (events[0].time.timestamp() if events[0].time else 0, events[0].file)
    )
    return [event for events in lists for event in events]


def _coverage(pieces: list[Piece], naming: Naming) -> list[Coverage]:
    stamps: dict[str, list[Stamp]] = defaultdict(list)
    for piece in pieces:
        for host, seen in piece.sightings.items():
            stamps[naming.host(host, piece.source.name)] += seen
        for stretch in piece.stretches:
            if stretch.runs or stretch.host:
                walls = (stretch.first_wall, stretch.last_wall) if stretch.first_wall >= 0 else ()
                seen = [Stamp(wall, stretch.offset) for wall in walls]
                stamps[naming.host(stretch.host, piece.source.name)] += seen
    return [
        Coverage(host, *(time_of(*end(seen)[:2]) if seen else None for end in (min, max)))
        for host, seen in sorted(stamps.items())
    ]
