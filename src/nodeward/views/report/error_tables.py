"""The tables about errors."""

from collections.abc import Sequence

from nodeward.reliability import xids
from nodeward.reliability.analyses.rates import Mtbe
from nodeward.reliability.report import Report
from nodeward.reliability.statistics import HOUR, RateRatio
from nodeward.views.figures import UNKNOWN, between, chance, number, percent, span
from nodeward.views.report import names
from nodeward.views.report.table import Cells, Table, table

_MTBE = [">Errors", ">Per system", ">Per node", ">Per GPU", ">Per GB"]


def per_gpu(report: Report) -> bool:
    """Whether intervals can be given per GPU, or only per node."""
    return all(own.gpu_hours for own in report.fleet)


def _mtbe(report: Report, title: str, rows: Sequence[tuple[str, Mtbe]], note: str = "") -> Table:
    by_gpu = per_gpu(report)
    cells = [
        [
            names.model(row.model),
            label,
            f"{row.count:,}",
            *map(number, (row.system_hours, row.node_hours, row.gpu_hours, row.gb_hours)),
            between(row.gpu_hours_ci95 if by_gpu else row.node_hours_ci95),
            names.meaning(names.code_of(row.group)),
        ]
        for label, row in rows
    ]
    interval = f">95%, per {'GPU' if by_gpu else 'node'}"
    return table(title, ["Model", "Group", *_MTBE, interval, "Meaning"], cells, note)


def mtbe(report: Report) -> Table:
    rows = [(names.group(row.group), row) for row in report.mtbe if row.group in xids.GROUPS]
    rows += [("Without the worst GPU", worst.without) for worst in report.worst_gpus]
    resampled = [
        f"{between(row.node_hours_resampled_ci95)} h{f' on {row.model}' * (len(report.fleet) > 1)}"
        for row in report.mtbe_of(xids.ALL)
        if row.node_hours_resampled_ci95
    ]
    worst = [
        f"{gpu.node} {gpu.pci}{f' for {gpu.model}' * (len(report.fleet) > 1)}"
        for gpu in report.worst_gpus
    ]
    notes = [
        f"The worst GPU is {'; '.join(worst)}." * bool(worst),
        f"Allowing for errors that cluster on nodes, a node's MTBE is {'; '.join(resampled)}."
        * bool(resampled),
    ]
    rows.sort(key=lambda row: row[1].model)
    return _mtbe(report, "Mean time between errors (MTBE), in hours", rows, " ".join(notes).strip())


def _commonest(rows: Sequence[Mtbe]) -> list[tuple[str, Mtbe]]:
    seen = [row for row in rows if row.count and row.group not in xids.GROUPS]
    seen.sort(key=lambda row: (names.code_of(row.group) in xids.NOT_COUNTED, -row.count))
    return [(names.group(row.group), row) for row in seen]


def by_xid(report: Report) -> Table:
    return _mtbe(report, "MTBE by Xid, in hours", _commonest(report.mtbe))


def by_component(report: Report) -> Table:
    return _mtbe(report, "MTBE by component, in hours", _commonest(report.components))


def comparisons(report: Report) -> Table:
    def cells(ratio: RateRatio | None) -> Cells:
        if ratio is None:
            return [UNKNOWN] * 3
        return [number(ratio.ratio), between(ratio.ci95), chance(ratio.p_value)]

    rows = [
        [names.group(c.group), f"{c.model} / {c.other}", *cells(c.per_gpu), *cells(c.per_gb)]
        for c in report.comparisons
    ]
    header = ["Group", "Models", ">Per GPU", ">95%", ">p", ">Per GB", ">95%", ">p"]
    note = "These tests take errors to be independent, so one bad GPU can make a model look worse."
    return table("Models compared: how many times as often", header, rows, note)


def persistence(report: Report) -> Table:
    rows = [
        [
            names.model(p.model),
            f"Xid {p.code}",
            f"{p.count:,}",
            f"{p.lines:,}",
            *(
                span(seconds / HOUR)
                for seconds in (p.mean_seconds, p.median_seconds, p.p95_seconds, p.longest_seconds)
            ),
        ]
        for p in sorted(report.persistence, key=lambda p: -p.mean_seconds * p.count)
        if p.longest_seconds
    ]
    counts = [f"{w.count:,} with {span(w.window_seconds / HOUR)}" for w in report.windows]
    header = ["Model", "Error", ">Errors", ">Lines", ">Mean", ">Median", ">p95", ">Longest"]
    note = f"The number of errors depends on the window that joins lines: {', '.join(counts)}."
    return table("How long errors persist", header, rows, note)


def propagation(report: Report) -> Table:
    counted = [p for p in report.propagation if not {p.source, p.target} & set(xids.NOT_COUNTED)]
    rows = [
        [
            names.model(p.model),
            f"Xid {p.source} → {p.target}",
            "the same GPU" if p.scope == "gpu" else "another GPU",
            f"{p.count:,} of {p.of:,}",
            percent(p.probability),
            between(p.ci95, percent),
            span(p.mean_delay_seconds / HOUR),
        ]
        for p in sorted(counted, key=lambda p: -p.ci95[0])
    ]
    header = ["Model", "Errors", "On", ">Followed", ">Share", ">95%", ">Mean delay"]
    return table("What follows within 5 s", header, rows, "This is order in time, not cause.")


def memory_paths(report: Report) -> Table:
    paths = report.memory_paths
    rows = [
        [label, *(f"{path.counts[step]:,}" for path in paths)]
        for step, label in names.STEPS.items()
        if any(path.counts[step] for path in paths)
    ]
    header = ["Step", *(f">{names.model(path.model)}" for path in paths)]
    return table("The memory recovery path", header, rows)
