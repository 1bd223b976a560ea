"""What a repair does not cure."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from nodeward import times
from nodeward.health.cards import Cure
from nodeward.health.policy import Thresholds
from nodeward.health.records import DeviceReading
from nodeward.logs import Kind
from nodeward.protocol.actions import REPLACE, Action
from nodeward.sources.nvidia import catalog
from nodeward.sources.nvidia.faults import Finding
from nodeward.words import counted


class Wear(Struct, frozen=True, gc=False):
    remaps: int = 0
    remap_failures: int = 0
    repairs: int = 0
    """Boots and recorded repairs that followed a fault which needed one."""


def _failed_remaps(findings: Sequence[Finding]) -> list[Finding]:
    return [f for f in findings if f.is_xid(catalog.REMAP_FAILED) and not f.burst.detail]


def wear_of(findings: Sequence[Finding], readings: Sequence[DeviceReading]) -> Wear:
    logged = sum(finding.is_xid(catalog.ROW_REMAP) for finding in findings)
    return Wear(
        max([logged, *(reading.remapped_rows or 0 for reading in readings)]),
        max([len(_failed_remaps(findings)), *(int(bool(r.remap_failed)) for r in readings)]),
        len({f.cure for f in findings if f.cure and f.need.action.needs_drain}),
    )


def _repairs_before(finding: Finding, same: Sequence[Finding]) -> set[Cure]:
    """The repairs of the same fault that this one came after."""
    began = finding.burst.first
    return {
        other.cure
        for other in same
        if other.cure and other.cure != finding.cure
        and other.cure.dated == began.dated and other.cure.at <= finding.burst.last.at
    }  # fmt: skip


def remap_failed_again(findings: Sequence[Finding]) -> Finding | None:
    failures = [f for f in _failed_remaps(findings) if f.need.action.needs_drain]
    again = next((f for f in reversed(failures) if _repairs_before(f, failures)), None)
    return again and again._replace(need=REPLACE, text="a row remap failed again after a repair")


def recurring_fault(findings: Sequence[Finding], thresholds: Thresholds) -> Finding | None:
    alike: dict[tuple[Kind, int | None], dict[Cure | None, Finding]] = defaultdict(dict)
    for finding in findings:
        kind, code = finding.burst.kind, finding.burst.code
        if kind is Kind.OFF_BUS:
            kind, code = Kind.XID, catalog.OFF_THE_BUS
        repairable = finding.need.action in (Action.RESET_GPU, Action.REBOOT_NODE)
        hardware = catalog.look_up(kind, code).may_be_hardware
        if repairable and hardware and not finding.is_xid(catalog.RECOVERY_CHANGED):
            alike[kind, code].setdefault(finding.cure, finding)
    period = thresholds.repair_period
    for by_cure in alike.values():
        same = list(by_cure.values())
        for finding in reversed(same):
            start = finding.burst.first.at - period.total_seconds()
            count = sum(cure.at >= start for cure in _repairs_before(finding, same))
            if count >= thresholds.repairs_before_replace:
                repairs = f"{counted(count, 'repair')} in {times.describe_duration(period)}"
                return finding._replace(need=REPLACE, text=f"{finding.text}, again after {repairs}")
    return None
