"""What a reader must be told of the gaps in the inputs."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import polars as pl

from nodeward import times
from nodeward.health import Scan
from nodeward.reliability import xids
from nodeward.reliability.fleet import Period, StudyFleet
from nodeward.reliability.inputs import StudyInputs
from nodeward.sources import BY_KIND
from nodeward.words import counted, some_of

_ENOUGH_COVERAGE, _LITTLE_COVERAGE = 0.8, 0.5
_MOST_HOSTS = 10


def log_times(scan: Scan) -> list[datetime]:
    spans = [(c.first, c.last) for c in scan.hosts] + [(i.first, i.last) for i in scan.incidents]
    return [time for span in spans for time in span if time]


def about_fleet(inputs: StudyInputs, fleet: StudyFleet) -> Iterator[str]:
    if not inputs.inventory and inputs.fleet_size is None and fleet.names:
        yield (
            f"the fleet is taken to be the {counted(len(fleet.names), 'node')} that the inputs "
            "name; any others would improve every rate: --inventory or --fleet-size counts them"
        )
    if uncounted := [machine.node for machine in inputs.inventory if machine.gpus is None]:
        yield (
            f"the inventory does not say how many GPUs {some_of(uncounted)} "
            f"{'has' if len(uncounted) == 1 else 'have'}; a second --inventory, as CSV, can"
        )
    elif inputs.inventory and not any(machine.gpus for machine in inputs.inventory):
        yield "no node of the inventory has a GPU, so there are no rates per GPU"
    if fleet.strangers:
        hosts = counted(len(fleet.strangers), "host that matches", "hosts that match")
        rest = "; -o json has them all" if len(fleet.strangers) > _MOST_HOSTS else ""
        yield (
            f"left out {hosts} no node of the inventory, or several: "
            f"{some_of(fleet.strangers, _MOST_HOSTS)}{rest}"
        )


def about_logs(scan: Scan, fleet: StudyFleet, period: Period | None) -> Iterator[str]:
    ids = {covered.host: fleet.id_of(covered.host) for covered in scan.hosts}
    logged = set(ids.values())
    if silent := fleet.size - len(logged - {None}):
        named = some_of([name for number, name in enumerate(fleet.names) if number not in logged])
        yield (
            f"no logs for {counted(silent, 'node')} of {fleet.size:,}"
            f"{f' ({named})' if named else ''}; they count as free of errors, so the rates may look too good"
        )
    if scan.not_checked:
        yield f"the logs show that {some_of(scan.not_checked)} could not be checked"
    outside = {host for host, number in ids.items() if number is None}
    theirs = (i for i in scan.incidents if i.host in outside and i.first and xids.is_xid(i))
    if unmatched := sum(xids.code_of(incident) not in xids.NOT_COUNTED for incident in theirs):
        yield (
            f"left out {counted(unmatched, 'error')} of hosts that are not of the fleet; add them to "
            "the inventory, or give --host for a log that names no host"
        )
    if undated := sum(xids.is_xid(i) and not i.first for i in scan.incidents):
        yield (
            f"left out {counted(undated, 'error')} without a date; `dmesg -T` or `journalctl -k` "
            "gives dates"
        )
    if others := sum(i.kind in BY_KIND and not xids.is_xid(i) for i in scan.incidents):
        yield (
            f"left out {counted(others, 'incident')} with no Xid, such as those of NVSwitches, as "
            "the rates are of Xids; the faults by component count those that needed attention"
        )
    if period:
        yield from _about_coverage(scan, fleet, period)
        yield from _about_gaps(scan, fleet, period)


def _about_gaps(scan: Scan, fleet: StudyFleet, period: Period) -> Iterator[str]:
    gaps = [
        gap
        for gap in scan.gaps or ()
        if fleet.id_of(gap.host) is not None
        and gap.since < period.until
        and gap.until > period.since
    ]
    if gaps:
        longest = max(gaps, key=lambda gap: gap.until - gap.since)
        others = sorted({gap.host for gap in gaps} - {longest.host})
        yield (
            f"the log of {longest.host} has a gap: no line from {longest.since:%Y-%m-%d %H:%M} to "
            f"{longest.until:%Y-%m-%d %H:%M}, though it is steady before and after"
            f"{f'; so has that of {some_of(others)}' if others else ''}. A gap counts as free of errors"
        )


def _about_coverage(scan: Scan, fleet: StudyFleet, period: Period) -> Iterator[str]:
    if not period.hours:
        yield "the logs span no time, so there are no rates; --since and --until set the period"
    elif period.hours < 1:
        length = times.describe_duration(period.until - period.since)
        yield f"rates over only {length} mean little; --since and --until set the period"
    elif seen := Period.spanning(log_times(scan), None, None):
        covered = min(seen.until, period.until) - max(seen.since, period.since)
        if covered < (whole := period.until - period.since) * _ENOUGH_COVERAGE:
            yield (
                f"the logs span only {times.describe_duration(max(covered, timedelta()))} of the "
                f"period's {times.describe_duration(whole)}; the rest counts as free of errors, "
                "unless --since and --until leave it out"
            )
        elif short := _cut_short(scan, fleet, period):
            yield (
                f"the logs of {some_of(short)} seem to span under half of the period, though most span all "
                "of it; the rest counts as free of errors"
            )


def _cut_short(scan: Scan, fleet: StudyFleet, period: Period) -> list[str]:
    """Name the nodes with short logs, but only if most log all the time: else silence is usual."""
    # A log of nothing but errors says nothing of the time before the first.
    errors = {(incident.host, incident.first) for incident in scan.incidents}
    spans = pl.DataFrame(
        [
            (fleet.id_of(c.host), c.first.timestamp(), c.last.timestamp())
            for c in scan.hosts
            if c.first and c.last and (c.host, c.first) not in errors
        ],
        {"id": pl.UInt32(), "first": pl.Float64(), "last": pl.Float64()},
        orient="row",
    )
    first, last = (pl.col(end).clip("since", "until") for end in ("first", "last"))
    nodes = (
        fleet.during(period)
        .join(spans, "id")
        .group_by("node")
        .agg(share=(last.max() - first.min()) / (pl.col("until") - pl.col("since")).first())
    )
    if 2 * (nodes["share"] >= _ENOUGH_COVERAGE).sum() <= len(nodes):
        return []
    return sorted(nodes.filter(pl.col("share") < _LITTLE_COVERAGE)["node"])
