"""What a repair does not cure."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from nodeward import times
from nodeward.protocol.actions import REPLACE, Action
from nodeward.sources.base import Policy, Threshold
from nodeward.sources.model import Cure, Fault, Wear
from nodeward.sources.nvidia import catalog
from nodeward.sources.nvidia.catalog import NvidiaKind
from nodeward.sources.nvidia.faults import is_xid
from nodeward.sources.nvidia.readings import GpuReading
from nodeward.words import counted

REPAIRS_BEFORE_REPLACE: Threshold[int] = Threshold("repairs_before_replace", 2)
"""The same hardware fault after this many repairs within the period is wear."""
REPAIR_PERIOD: Threshold[timedelta] = Threshold("repair_period", timedelta(days=7))


def _failed_remaps(faults: Sequence[Fault]) -> list[Fault]:
    return [f for f in faults if is_xid(f, catalog.REMAP_FAILED) and not f.burst.detail]


def wear_of(faults: Sequence[Fault], readings: Sequence[GpuReading]) -> Wear:
    logged = sum(is_xid(fault, catalog.ROW_REMAP) for fault in faults)
    return Wear(
        max([logged, *(reading.remapped_rows or 0 for reading in readings)]),
        max([len(_failed_remaps(faults)), *(int(bool(r.remap_failed)) for r in readings)]),
        len({f.cure for f in faults if f.cure and f.need.action.needs_drain}),
    )


def _repairs_before(fault: Fault, same: Sequence[Fault]) -> set[Cure]:
    """Return the repairs of the same fault that this one came after."""
    began = fault.burst.first
    return {
        other.cure
        for other in same
        if other.cure and other.cure != fault.cure
        and other.cure.dated == began.dated and other.cure.at <= fault.burst.last.at
    }  # fmt: skip


def remap_failed_again(faults: Sequence[Fault]) -> Fault | None:
    failures = [f for f in _failed_remaps(faults) if f.need.action.needs_drain]
    again = next((f for f in reversed(failures) if _repairs_before(f, failures)), None)
    return again and again._replace(need=REPLACE, text="a row remap failed again after a repair")


def recurring_fault(faults: Sequence[Fault], policy: Policy) -> Fault | None:
    alike: dict[tuple[str, int | None], dict[Cure | None, Fault]] = defaultdict(dict)
    for fault in faults:
        kind, code = fault.burst.kind, fault.burst.code
        if kind == NvidiaKind.OFF_BUS:
            kind, code = NvidiaKind.XID, catalog.OFF_THE_BUS
        repairable = fault.need.action in (Action.RESET_GPU, Action.REBOOT_NODE)
        hardware = catalog.look_up(kind, code).may_be_hardware
        if repairable and hardware and not is_xid(fault, catalog.RECOVERY_CHANGED):
            alike[kind, code].setdefault(fault.cure, fault)
    period = policy.value_of(REPAIR_PERIOD)
    for by_cure in alike.values():
        same = list(by_cure.values())
        for fault in reversed(same):
            start = fault.burst.first.at - period.total_seconds()
            count = sum(cure.at >= start for cure in _repairs_before(fault, same))
            if count >= policy.value_of(REPAIRS_BEFORE_REPLACE):
                repairs = f"{counted(count, 'repair')} in {times.describe_duration(period)}"
                return fault._replace(need=REPLACE, text=f"{fault.text}, again after {repairs}")
    return None
