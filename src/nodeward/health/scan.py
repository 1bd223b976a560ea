"""From a history to the whole result of a scan."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

import msgspec
from msgspec import UNSET, Struct, UnsetType

from nodeward.errors import did_you_mean
from nodeward.health import checked, fleet
from nodeward.health.checked import Checked
from nodeward.health.components import RecordedRepair, components_of
from nodeward.health.incidents import Incident, merge_incidents
from nodeward.health.verdicts import Case, Verdict, cases_of, verdicts_of, worst_first
from nodeward.logs import Coverage, Event, Gap, History, HostIndex, OomKill, Skipped
from nodeward.sources import ROUTINE
from nodeward.sources.model import Component, Reading, slot_of
from nodeward.sources.policy import Policy


class Scan(Struct, frozen=True):
    gpus: list[Verdict]
    incidents: list[Incident]
    oom_kills: list[OomKill]
    hosts: list[Coverage]
    skipped: list[Skipped]
    warnings: list[str]
    events: list[Event] | UnsetType = UNSET
    components: list[Verdict] = []
    """Every component with a finding, GPUs too."""
    checked: list[Checked] = []
    not_checked: list[str] = []
    """The hosts that an input shows as unreached, or names with nothing to check."""
    why_not_checked: dict[str, str] = {}
    notes: list[str] = []
    """What only several hosts together show, and what may hide a fault."""
    gaps: list[Gap] | UnsetType = UNSET
    """Set only if they were looked for, and there are some."""

    @property
    def checked_hosts(self) -> set[str]:
        return {each.host for each in self.checked} | {v.host for v in self.verdicts}

    @property
    def verdicts(self) -> list[Verdict]:
        """Every GPU that the inputs name and every other component with a finding, worst first."""
        others = [verdict for verdict in self.components if not verdict.device.is_accelerator]
        return worst_first(self.gpus + others) if others else self.gpus

    @property
    def actionable(self) -> bool:
        return any(verdict.action.needs_attention for verdict in self.verdicts)


def assess(
    history: History,
    readings: Sequence[Reading],
    repairs: Iterable[RecordedRepair],
    policy: Policy,
    window: timedelta,
) -> Scan:
    return assess_cases(history, readings, repairs, policy, window)[0]


def assess_cases(
    history: History,
    readings: Sequence[Reading],
    repairs: Iterable[RecordedRepair],
    policy: Policy,
    window: timedelta,
) -> tuple[Scan, list[Case]]:
    """Return a scan, and the cases that its verdicts rest on."""
    logged = HostIndex(covered.host for covered in history.coverage)
    readings = [msgspec.structs.replace(r, host=_spelled(logged, r.host)) for r in readings]
    hosts = {covered.host for covered in history.coverage} | {r.host for r in readings}
    known = HostIndex(hosts)
    repairs = [msgspec.structs.replace(r, host=_spelled(known, r.host)) for r in repairs]
    components = components_of(history, readings, repairs, policy, across_hosts=fleet.missing_gpus)
    cases = cases_of(fleet.with_shares(components, len(hosts), policy), policy)
    cases, notes = fleet.with_common_causes(cases, len(hosts), policy)
    verdicts, owners = verdicts_of(cases), _owners(cases, components)
    bursts = [b for b in history.bursts if b.kind not in ROUTINE or id(b) in owners]
    listed = {(burst.host, burst.kind, burst.pci) for burst in bursts if burst.kind in ROUTINE}
    events = [
        e
        for e in history.events or ()
        if e.kind not in ROUTINE or (e.host, e.kind, e.pci) in listed
    ]
    done = checked.checked(history, [r for each in components for r in each.readings], policy)
    why_not = checked.not_checked(history, done)
    scan = Scan(
        [verdict for verdict in verdicts if verdict.device.is_accelerator],
        merge_incidents(bursts, window, owners),
        history.oom_kills,
        history.coverage,
        history.skipped,
        [*history.warnings, *dict.fromkeys(_warnings(components, repairs, hosts))],
        UNSET if history.events is None else events,
        [verdict for verdict in verdicts if verdict.evidence],
        done,
        list(why_not),
        why_not,
        notes,
        history.gaps or UNSET,
    )
    return scan, cases


def with_readings(scan: Scan, readings: Sequence[Reading], policy: Policy) -> Scan:
    """Add the verdicts on components that no log knows, such as node conditions."""
    more = assess(History([], [], [], [], [], [], [], [], None), readings, (), policy, timedelta())
    return msgspec.structs.replace(scan, components=worst_first(scan.components + more.components))


def _owners(cases: Sequence[Case], components: Sequence[Component]) -> dict[int, Component]:
    """Say, by the ids of bursts, which component's fault each is a part of."""
    owners = {
        id(fault.burst): component
        for component in components
        for fault in component.faults
        if fault.need.action.needs_attention and fault.burst.kind not in ROUTINE
    }
    for component, findings, _ in cases:
        grave = [f.faults for _, f in findings if f.need.action.needs_attention]
        for faults in [*grave, component.effects] if grave else ():
            owners |= {id(fault.burst): component for fault in faults}
    return owners


def _spelled(index: HostIndex, host: str) -> str:
    candidates = index.candidates(host)
    return candidates[0] if len(candidates) == 1 else host


def _warnings(
    cards: list[Component], repairs: Sequence[RecordedRepair], hosts: set[str]
) -> Iterable[str]:
    slots = {(card.host, slot_of(card.pci or "")) for card in cards}
    for repair in repairs:
        if repair.host not in hosts:
            hint = did_you_mean(repair.host, hosts)
            yield f"a repair is recorded for {repair.host}, which is no host in the logs{hint}"
        elif repair.pci and (repair.host, repair.pci) not in slots:
            yield f"a repair is recorded for {repair.host} {repair.pci}, which the logs never name"
    repaired = {(repair.host, repair.pci) for repair in repairs}
    for card in cards:
        recorded = repaired & {(card.host, card.pci), (card.host, None)}
        if recorded and any(not f.cure and not f.burst.last.dated for f in card.faults):
            yield (
                f"{card.host}'s log has no dates and was written after the recorded repair, "
                "so its faults still count; `dmesg -T` would settle it"
            )
        if card.readings and card.place.key is None and not card.symptoms:
            yield f"{card.readings[0].file} does not say which GPU it is about"
