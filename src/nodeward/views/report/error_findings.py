"""What the logs show, in plain sentences."""

from collections.abc import Iterator
from typing import NamedTuple

from nodeward.reliability import xids
from nodeward.reliability.analyses.rates import Comparison
from nodeward.reliability.report import Report
from nodeward.views.figures import between, number, percent, span
from nodeward.views.report import names
from nodeward.words import counted, some_of

_DOMINANT_SHARE, _ENOUGH_ERRORS = 0.2, 10


class Finding(NamedTuple):
    headline: str
    evidence: str


def rate(report: Report) -> Iterator[Finding]:
    rows = report.mtbe_of(xids.ALL)
    if not rows or not report.log_period:
        return
    if not (count := sum(row.count for row in rows)):
        bounds = [
            f"A node's MTBE is {between(row.node_hours_ci95)} h ({names.model(row.model)})."
            for row in rows
            if row.node_hours_ci95
        ]
        yield Finding("The logs show no GPU error that counts for this fleet.", " ".join(bounds))
        return
    each = [
        f"{span(row.node_hours)}{f' on {row.model}' * (len(rows) > 1)} "
        f"(95%: {between(row.node_hours_ci95, span)})"
        for row in rows
        if row.node_hours
    ]
    ((code, most),) = report.errors_by_code().most_common(1)
    hours = report.log_period.hours
    pace = f", one every {span(hours / count)}" * (hours > 0)
    per_node = f"A node has one every {some_of(each, 4)}. " * bool(each)
    commonest = (
        f"The commonest, with {percent(most / count)}, is Xid {code}: {names.meaning(code)}."
    )
    yield Finding(f"The fleet logged {counted(count, 'GPU error')}{pace}.", per_node + commonest)


def memory_by_model(report: Report) -> Iterator[Finding]:
    compared = [c for c in report.comparisons if c.group == xids.UNCORRECTABLE]
    if not compared:
        return
    pair = min(compared, key=lambda c: c.per_gpu.p_value)
    counts = f"{pair.count:,} against {pair.other_count:,}"
    ratio = f"the ratio per GPU is {between(pair.per_gpu.ci95)}, with 95% confidence"
    if not pair.per_gpu.significant:
        headline = (
            f"The counts do not show whether {pair.model} or {pair.other} has more memory errors."
        )
        yield Finding(headline, f"There were {counts} uncorrectable ones; {ratio}.")
        return
    times = pair.per_gpu.ratio
    often = f"{number(times)} times as often as" if times else "more often than"
    yield Finding(
        f"{pair.model} GPUs have uncorrectable memory errors {often} {pair.other} GPUs.",
        f"There were {counts}; {ratio}. {_by_memory(pair)}",
    )


def _by_memory(pair: Comparison) -> str:
    if (per_gb := pair.per_gb) is None:
        return "With memory_gb in the inventory, this would show if more memory explains it."
    ratio = f"Per GB it is {between(per_gb.ci95)}"
    if per_gb.significant and per_gb.ci95[0] > 1:
        return f"{ratio}, so the amount of memory does not explain it."
    return f"{ratio}, so the amount of memory may explain it."


def worst_gpu(report: Report) -> Iterator[Finding]:
    whole = {row.model: row for row in report.mtbe_of(xids.ALL)}
    for worst in report.worst_gpus:
        if worst.share >= _DOMINANT_SHARE and worst.count >= _ENOUGH_ERRORS:
            whose = f"the {worst.model}" if len(whole) > 1 else "all"
            without = (
                f"a node's MTBE is {number(worst.without.node_hours)} h, not "
                f"{number(whole[worst.model].node_hours)} h"
            )
            yield Finding(
                f"One GPU made {percent(worst.share)} of {whose} errors.",
                f"It is {worst.pci} of {worst.node}, with {worst.count:,}. Without it, "
                f"{without if worst.without.node_hours else 'there are none'}.",
            )


def worn(report: Report) -> Iterator[Finding]:
    if replace := [gpu for gpu in report.worn_gpus if gpu.replace]:
        each = [f"{gpu.node} {gpu.pci or gpu.uuid or ''}: {gpu.reasons[0]}." for gpu in replace[:3]]
        more = f" And {len(replace) - 3:,} more." * (len(replace) > 3)
        yield Finding(f"Replace {counted(len(replace), 'GPU')}.", " ".join(each) + more)


def memory_recovery(report: Report) -> Iterator[Finding]:
    def total(step: str) -> int:
        return sum(path.counts[step] for path in report.memory_paths)

    if errors := total("uncorrectable"):
        yield Finding(
            f"{total('reset_now'):,} of {counted(errors, 'uncorrectable memory error')} needed "
            "a reset at once.",
            f"A row was remapped for {total('remapped'):,}, and the remap failed for "
            f"{total('remap_failed'):,}. The driver contained {total('contained'):,} to one "
            f"application, and could not contain {total('uncontained'):,}.",
        )
