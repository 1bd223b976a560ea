"""What each component needs now, and why: the findings of all sources, joined."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple, replace

from nodeward.protocol.actions import INSPECT, NOTHING, Action, Device, Need, Urgency, strongest
from nodeward.sources import BY_KIND, SOURCES
from nodeward.sources.base import FaultSource
from nodeward.sources.model import Component, Fault, Finding, Place, Symptom, Wear, sentence
from nodeward.sources.policy import Mode, Policy


class Evidence(Struct, frozen=True, gc=False):
    """All standing events of one meaning, or one statement of the device (`kind` is None)."""

    kind: str | None
    code: int | None
    text: str
    count: int
    first: datetime | None
    last: datetime | None
    uptime: float | None
    file: str
    line: int | None


class Verdict(Struct, frozen=True):
    host: str
    pci: str | None
    uuid: str | None
    action: Action
    urgency: Urgency | None
    reasons: list[str]
    """The one that decides comes first."""
    device: Device
    serial: str | None
    broken: bool
    """Whether it is a GPU whose own fault has certainly stopped the work on it."""
    last_fault: datetime | None
    evidence: list[Evidence]
    wear: Wear
    next_steps: list[str]
    part: str | None = None
    """What the system calls it, where an address does not say all: `mlx5_3`, `nvme2`."""

    @property
    def need(self) -> Need:
        return Need(self.action, self.urgency)

    @property
    def place(self) -> Place:
        return Place(self.device, self.pci, self.part, self.uuid)


class Case(NamedTuple):
    """One component, and what every source has found of it."""

    component: Component
    findings: list[tuple[FaultSource, Finding]]
    wear: list[Wear]

    @property
    def is_listed(self) -> bool:
        """Whether it gets a verdict. A GPU does even if sound, unless only its PCIe link was read."""
        own = self.component
        known = own.faults or own.uuid or own.new or own.excuse
        is_read = any(reading.from_driver for reading in own.readings)
        return bool(self.findings or (own.device.is_accelerator and (known or is_read)))


def cases_of(components: Sequence[Component], policy: Policy) -> list[Case]:
    """Have every source judge the components."""
    by_host: dict[str, list[Component]] = defaultdict(list)
    cases: dict[tuple[str, str | None], Case] = {}
    for component in components:
        by_host[component.host].append(component)
        found = [(BY_KIND[s.kind.name], _finding(s, policy)) for s in component.symptoms]
        cases[component.host, component.place.key] = Case(component, found, [Wear()])
    for source in SOURCES:
        for on_host in by_host.values():
            own = list(_own_parts(source, on_host))
            for assessed, findings, wear in source.evaluate(own, policy) if own else ():
                key = assessed.host, assessed.place.key
                case = cases.setdefault(key, Case(assessed, [], []))
                case.findings.extend((source, finding) for finding in findings)
                case.wear.append(wear)
    for case in cases.values():
        case.findings[:] = list(_switched_on(case, policy))
    return _with_shared_parts([case for case in cases.values() if case.is_listed])


def _with_shared_parts(cases: list[Case]) -> list[Case]:
    """Keep a GPU from reading as sound while its node's driver or fabric is not."""
    ailing = {
        own.host: f"It has no fault of its own, but the {own.name} needs attention"
        for own, findings, _ in cases
        if own.device in (Device.DRIVER, Device.FABRIC)
        if any(finding.need.action.needs_attention for _, finding in findings)
    }
    return [
        case
        if case.findings or case.component.excuse or case.component.host not in ailing
        else case._replace(component=replace(case.component, excuse=ailing[case.component.host]))
        for case in cases
    ]


def verdicts_of(cases: Iterable[Case]) -> list[Verdict]:
    return worst_first(map(_verdict, cases))


def _finding(symptom: Symptom, policy: Policy) -> Finding:
    kind = symptom.kind
    need = symptom.need if kind.chosen and symptom.need else policy.need_of(kind, symptom.need)
    return Finding(need, sentence(symptom.text or kind.text), reading=symptom.reading, kind=kind)


def _switched_on(case: Case, policy: Policy) -> Iterator[tuple[FaultSource, Finding]]:
    """Leave out what the site has switched off, and have an agent drain only as it has said."""
    for source, finding in case.findings:
        mode = policy.mode_of(switch := finding.switch or source.name)
        chosen = finding.kind is not None and policy.has_chosen(finding.kind)
        may_drain = mode is Mode.DRAIN or chosen or not case.component.live
        if mode is not Mode.OFF and (may_drain or not finding.need.action.needs_drain):
            yield source, finding
        elif mode is not Mode.OFF:
            hint = f'it needs {finding.need.action}, which takes {switch} = "drain" under [sources]'
            reason = f"{finding.reason}; {hint}"
            yield source, finding._replace(need=INSPECT, reason=reason, stops_work=False)


def worst_first(verdicts: Iterable[Verdict]) -> list[Verdict]:
    by_place = sorted(verdicts, key=lambda v: (v.host, v.pci or "", v.uuid or "", v.part or ""))
    return sorted(by_place, key=lambda verdict: verdict.need.weight, reverse=True)


def _own_parts(source: FaultSource, components: Iterable[Component]) -> Iterator[Component]:
    for component in components:
        faults = [fault for fault in component.faults if BY_KIND[fault.burst.kind] is source]
        readings = [r for r in component.readings if source.reads(r)]
        if faults or readings:
            yield replace(component, faults=faults, readings=readings)


def _verdict(case: Case) -> Verdict:
    component = case.component
    weighed = sorted(case.findings, key=lambda pair: pair[1].need.weight, reverse=True)
    findings = [finding for _, finding in weighed]
    need = strongest([finding.need for finding in findings])
    standing = [fault for finding in findings for fault in finding.faults if not fault.cure]
    dated = [f.burst.last.time for f in component.faults if f.burst.last.time]
    deciding = [f.burst.last.time for f in standing if f.need == need and f.burst.last.time]
    steps = [
        step
        for source, finding in weighed
        if finding.need.action is need.action
        for step in source.next_steps(component, finding)
    ]
    return Verdict(
        component.host,
        component.pci,
        component.uuid,
        *need,
        reasons=_reasons(component, findings, bool(standing)),
        device=component.device,
        serial=component.serial,
        broken=component.device is Device.GPU and any(f.stops_work for f in findings),
        last_fault=max(deciding or dated, default=None),
        evidence=list(dict.fromkeys(_all_evidence(case))),
        wear=Wear(*map(max, zip(*map(astuple, case.wear), strict=True))),
        next_steps=list(dict.fromkeys(steps)),
        part=component.part,
    )


def _all_evidence(case: Case) -> Iterator[Evidence]:
    for _, finding in case.findings:
        yield from _evidence(finding)
    effects = [
        f._replace(text=f"{f.text}, on {f.burst.pci}") if f.burst.pci else f
        for f in case.component.effects
    ]
    yield from _evidence(Finding(NOTHING, "", effects)) if case.findings else ()


def _reasons(component: Component, findings: Sequence[Finding], faults_stand: bool) -> list[str]:
    reasons = list(dict.fromkeys(finding.reason for finding in findings))
    if component.excuse:
        reasons.append(component.excuse)
    faults = [
        f for f in component.faults if component.device.is_accelerator or f.need.action.needs_drain
    ]
    if cures := [fault.cure for fault in faults if fault.cure]:
        cure = "recorded repair" if cures[-1].recorded else "boot"
        cured = [fault for fault in faults if fault.cure == cures[-1]]
        if faults_stand:
            reasons.append(sentence(f"it also had faults before a {cure}", cured))
        else:
            reasons.append(sentence(f"a {cure} followed its faults, so they count as over", cured))
    if component.new:
        reasons.append("The card that had faults in this slot has been replaced")
    if not reasons and component.faults:
        return [sentence("nothing that needs attention", component.faults)]
    return reasons or ["Its state shows no fault" if component.readings else "No fault in the logs"]


def _evidence(finding: Finding) -> Iterator[Evidence]:
    alike: dict[tuple[str, int | None, str], list[Fault]] = defaultdict(list)
    for fault in finding.faults:
        alike[fault.burst.kind, fault.burst.code, fault.text].append(fault)
    for meaning, same in alike.items():
        head, count = same[0].burst, sum(fault.burst.count for fault in same)
        times = head.first.time, same[-1].burst.last.time, head.first.uptime
        yield Evidence(*meaning, count, *times, head.origin.file, head.origin.line)
    if reading := finding.reading:
        text = finding.reason[0].lower() + finding.reason[1:]
        if finding.reason[1].isupper():  # such as DCGM
            text = finding.reason
        yield Evidence(None, None, text, 1, reading.time, reading.time, None, reading.file, None)
