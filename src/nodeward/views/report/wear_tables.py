"""The tables about worn GPUs and bad nodes, and the fleet beside Delta's."""

from nodeward.reliability import xids
from nodeward.reliability.report import Report
from nodeward.reliability.worn import WornGpu
from nodeward.views import faults
from nodeward.views.figures import UNKNOWN, between, chance, number
from nodeward.views.report import names
from nodeward.views.report.table import Table, table


def worn_gpus(report: Report) -> Table:
    rows = [
        [
            "replace" if gpu.replace else "watch",
            gpu.node,
            gpu.pci or "",
            f"{gpu.wear.remaps:,}",
            f"{gpu.wear.remap_failures:,}",
            f"{gpu.wear.repairs:,}",
            gpu.serial or gpu.uuid or "",
            gpu.reasons[0] if gpu.replace else "",
        ]
        for gpu in report.worn_gpus
    ]
    header = ["Action", "Node", "GPU", ">Remaps", ">Failed remaps", ">Repairs", "Card", "Why"]
    return table("Worn GPUs", header, rows)


def evidence(gpu: WornGpu) -> Table:
    rows = [
        [
            f"Xid {errors.code}",
            f"{errors.count:,}",
            *(faults.clock(time) if time else "" for time in (errors.first, errors.last)),
            f"{errors.file}:{errors.line}",
            names.meaning(errors.code),
        ]
        for errors in gpu.errors
    ]
    header = ["At this address", ">Errors", "First", "Last", "The last is at", "Meaning"]
    return table(f"The errors of {gpu.node} {gpu.pci}", header, rows)


def lemons(report: Report) -> Table:
    rows = [
        [
            lemon.node,
            names.model(lemon.model),
            names.FAILURES[lemon.basis],
            f"{lemon.failures:,}",
            number(lemon.expected),
            chance(lemon.q_value),
        ]
        for lemon in report.lemons
    ]
    header = ["Node", "Model", "Counting", ">Had", ">Expected", ">q"]
    note = "q is the false-discovery rate: up to one in twenty of these may be here by chance."
    return table("Nodes that fail more than chance allows", header, rows, note)


def patterns(report: Report) -> Table:
    def exact(value: float | None) -> str:
        return UNKNOWN if value is None else f"{value:.2f}"

    rows = [
        [
            names.model(p.model),
            names.FAILURES[p.basis],
            f"{p.failures:,}",
            exact(p.gap_variation),
            exact(p.daily_dispersion),
            exact(p.weibull.shape if p.weibull else None),
            between(p.weibull.shape_ci95 if p.weibull else None, exact),
        ]
        for p in report.patterns
    ]
    header = [
        "Model",
        "Counting",
        ">Failures",
        ">Gaps vary",
        ">Days vary",
        ">Weibull shape",
        ">95%",
    ]
    note = "Chance gives 1 for each. Above 1, the first two mean bursts, and the shape means wear."
    return table("Bursts and ageing", header, rows, note)


def beside_delta(report: Report) -> Table:
    def share(value: float | None) -> str:
        return UNKNOWN if value is None else f"{value:.1%}"

    rows = []
    for every, memory in zip(*map(report.mtbe_of, xids.GROUPS), strict=True):
        found = report.availability_by_model[every.model]
        hours = map(number, (every.node_hours, memory.gpu_hours, memory.gb_hours))
        whose = f"This fleet, {names.model(every.model)}"
        rows.append([whose, *hours, number(found.mttr_hours), share(found.formula_from_errors)])
    for delta in report.published if rows else ():
        published = delta.node_hours, delta.uncorrectable_gpu_hours, delta.uncorrectable_gb_hours
        whose = f"Delta, {delta.model} (published)"
        rows.append(
            [whose, *map(number, published), str(delta.mttr_hours), share(delta.availability)]
        )
    header = [
        "Fleet",
        ">MTBE per node",
        ">Memory, per GPU",
        ">Memory, per GB",
        ">MTTR",
        ">By the formula",
    ]
    note = (
        "Times are in hours. Memory is the MTBE of uncorrectable errors. The formula gives a node's "
        "availability if each error were an outage; it is not measured. Delta's figures are from "
        f"{report.published[0].source}."
    )
    return table("Beside the Delta study", header, rows, note)
