"""The GPUs to replace or to watch. These are the verdicts of `scan`, so the two never disagree."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from nodeward.health import Action, Incident, Scan, Verdict, Wear
from nodeward.reliability import xids

_REMAPS_TO_WATCH = 3


class SlotErrors(Struct, frozen=True):
    """All of one Xid at the GPU's address, which an earlier card may have had."""

    code: int
    count: int
    first: datetime | None
    last: datetime | None
    file: str
    line: int
    """Of the last."""


class WornGpu(Struct, frozen=True):
    node: str
    pci: str | None
    uuid: str | None
    serial: str | None
    replace: bool
    """If not, it is one to watch."""
    reasons: list[str]
    wear: Wear
    errors: list[SlotErrors]


def worn_gpus(scan: Scan) -> list[WornGpu]:
    """List the worn GPUs, the worst first."""
    verdicts = [verdict for verdict in scan.gpus if _is_worn(verdict)]
    slots: dict[tuple[str, str | None], list[Incident]] = {(v.host, v.pci): [] for v in verdicts}
    for incident in scan.incidents:
        if (slot := (incident.host, incident.pci)) in slots and xids.is_xid(incident):
            slots[slot].append(incident)
    worn = [
        WornGpu(
            v.host,
            v.pci,
            v.uuid,
            v.serial,
            v.action is Action.REPLACE_GPU,
            v.reasons,
            v.wear,
            _by_code(slots[v.host, v.pci]),
        )
        for v in verdicts
    ]
    return sorted(worn, key=lambda g: (not g.replace, -g.wear.remap_failures, -g.wear.remaps))


def _is_worn(verdict: Verdict) -> bool:
    marked = verdict.wear.remap_failures > 0 or verdict.wear.remaps >= _REMAPS_TO_WATCH
    return marked or verdict.action is Action.REPLACE_GPU


def _by_code(incidents: Sequence[Incident]) -> list[SlotErrors]:
    alike: dict[int, list[Incident]] = defaultdict(list)
    for incident in incidents:
        alike[xids.code_of(incident)].append(incident)
    return [
        SlotErrors(code, len(own), own[0].first, own[-1].last, own[-1].file, own[-1].line)
        for code, own in sorted(alike.items())
        if code not in xids.NOT_COUNTED
    ]
