"""What the things in a report are called."""

from nodeward.reliability import xids
from nodeward.reliability.fleet import UNKNOWN_MODEL, Period
from nodeward.reliability.report import Report
from nodeward.views.figures import span
from nodeward.words import counted

STEPS = {
    "uncorrectable": "Uncorrectable error",
    "remapped": "Row remapped",
    "remap_failed": "Remap failed",
    "no_remap_logged": "No remap logged",
    "contained": "Contained",
    "uncontained": "Uncontained",
    "no_containment_logged": "Neither logged",
    "no_reset": "No reset",
    "reset_when_idle": "Reset when idle",
    "reset_now": "Reset at once",
}
PHASES = {
    "detect": "Detecting the fault",
    "drain": "Draining the node",
    "repair": "Fixing the node",
}
"""The time to repair is the whole outage, so no phase of one goes by that name."""
FAILURES = {"errors": "spells of errors", "outages": "outages"}
_GROUPS = {
    xids.ALL: "All errors",
    xids.UNCORRECTABLE: "Uncorrectable memory",
    "memory": "Memory",
    "nvlink": "NVLink",
    "bus": "PCIe bus",
    **{part: part.upper() for part in ("mmu", "gsp", "pmu")},
}


def code_of(group: str) -> int | None:
    return int(group.removeprefix("xid_")) if group.startswith("xid_") else None


def group(name: str) -> str:
    """Name a group of errors: an Xid, a component, or one of the two that the study defines."""
    code = code_of(name)
    return _GROUPS.get(name, name.capitalize()) if code is None else f"Xid {code}"


def meaning(code: int | None) -> str:
    if code is None:
        return ""
    name = xids.entry(code).name
    return f"not counted: {name}" if code in xids.NOT_COUNTED else name


def model(name: str) -> str:
    return "unknown model" if name == UNKNOWN_MODEL else name


def dates(period: Period) -> str:
    form = "%Y-%m-%d" if period.hours >= 72 else "%Y-%m-%d %H:%M"
    until = period.until.astimezone(period.since.tzinfo)
    return f"{period.since:{form}} to {until:{form}} ({span(period.hours)})"


def fleet(report: Report) -> str:
    """Describe the fleet, as in `24 nodes with 192 GPUs`."""
    nodes = counted(sum(own.nodes for own in report.fleet), "node")
    gpus = [own.gpus for own in report.fleet if own.gpus]
    known = gpus and len(gpus) == len(report.fleet)
    return f"{nodes} with {counted(sum(gpus), 'GPU')}" if known else nodes
