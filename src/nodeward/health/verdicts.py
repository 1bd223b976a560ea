"""What each GPU needs now, and why."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from nodeward.health.cards import Card
from nodeward.health.grounds import Evidence, Grounds
from nodeward.health.policy import Policy
from nodeward.logs import Kind
from nodeward.protocol.actions import NOTHING, Action, Need, Urgency, strongest
from nodeward.sources.nvidia import catalog, device_state, faults, next_steps, wear
from nodeward.sources.nvidia.faults import Finding
from nodeward.sources.nvidia.wear import Wear


class Device(StrEnum):
    GPU = "gpu"
    NVSWITCH = "nvswitch"
    NODE = "node"
    """The log does not say which GPU."""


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
    """Whether its own fault has certainly stopped the work on it."""
    last_fault: datetime | None
    evidence: list[Evidence]
    wear: Wear
    next_steps: list[str]

    @property
    def need(self) -> Need:
        return Need(self.action, self.urgency)


def verdicts_of(cards: Sequence[Card], policy: Policy) -> list[Verdict]:
    """The worst first."""
    by_host: dict[str, list[_Case]] = defaultdict(list)
    for card in cards:
        by_host[card.host].append(_Case(card, policy))
    verdicts = [case.verdict() for cases in by_host.values() for case in _clear_bystanders(cases)]
    verdicts.sort(key=lambda verdict: (verdict.host, verdict.pci or "", verdict.uuid or ""))
    return sorted(verdicts, key=lambda verdict: verdict.need.weight, reverse=True)


class _Case:
    """One card's findings, as they are weighed."""

    def __init__(self, card: Card, policy: Policy) -> None:
        self.card, self.policy = card, policy
        self.all = faults.judge(card.faults, policy)
        self.active, self.reports = device_state.overrule(card, faults.standing(self.all))
        self.reports += device_state.reports(card, policy)
        again = wear.remap_failed_again(self.all)
        if again and (denial := device_state.denies_remap_failure(card, again)):
            again = None
            self.reports.append(denial)
        worn = again or wear.recurring_fault(self.all, policy.thresholds)
        self.patterns = list(
            filter(None, [worn, faults.persistent_link_errors(self.active, policy)])
        )
        self.bystander = False

    def reboot_request(self) -> Finding | None:
        requests = (f for f in self.active if f.is_xid(catalog.RECOVERY_CHANGED))
        return next((f for f in requests if f.need.action is Action.REBOOT_NODE), None)

    def own_faults(self) -> list[Finding]:
        return [f for f in self.active if not f.is_xid(catalog.RECOVERY_CHANGED)]

    def verdict(self) -> Verdict:
        card = self.card
        needs = [finding.need for finding in self.active + self.patterns]
        need = strongest(needs + [report.need for report in self.reports])
        switch = any(finding.burst.kind is Kind.SXID for finding in self.all)
        named = card.pci or card.uuid or card.readings
        device = Device.NVSWITCH if switch else Device.GPU if named else Device.NODE
        model = next((reading.model for reading in card.readings if reading.model), None)
        target = f"{card.pci}.0" if card.pci else card.uuid
        grounds = Grounds(card, self.all, self.active, self.patterns, self.reports, self.bystander)
        dated = [f.burst.last.time for f in self.all if f.burst.last.time]
        deciding = [f.burst.last.time for f in self.active if f.need == need and f.burst.last.time]
        return Verdict(
            card.host,
            card.pci,
            card.uuid,
            *need,
            reasons=grounds.reasons(),
            device=device,
            serial=card.serial,
            broken=device is Device.GPU and self._broken(),
            last_fault=max(deciding or dated, default=None),
            evidence=grounds.evidence(),
            wear=wear.wear_of(self.all, card.readings),
            next_steps=next_steps.steps_for(need.action, target, model, switch=switch),
        )

    def _broken(self) -> bool:
        lost = any(report.reading.lost and report.need != NOTHING for report in self.reports)
        return lost or any(map(faults.stops_work, self.own_faults()))


def _clear_bystanders(cases: list[_Case]) -> list[_Case]:
    """The driver prints its request for a reboot for every GPU of a node, healthy ones too."""
    asking = [(case, request) for case in cases if (request := case.reboot_request())]
    at_fault = [c for c in cases if any(f.need.action.needs_attention for f in c.own_faults())]
    if not asking or (len(asking) == 1 and not at_fault):
        return cases
    for case, request in asking:
        if case not in at_fault:
            case.active.remove(request)
            case.bystander = True
    if not any(case.reboot_request() for case in at_fault):
        card, request = asking[0][0].card, asking[0][1]
        if not at_fault:
            cases.append(_Case(Card(card.host, None), asking[0][0].policy))
        culprit = max(
            at_fault or cases[-1:], key=lambda c: strongest([f.need for f in c.active]).weight
        )
        culprit.active.append(request)
    return cases
