"""Weighs each GPU's faults and readings into findings."""

from collections.abc import Iterator, Sequence

from nodeward.protocol.actions import NOTHING, Action, Device, strongest
from nodeward.sources.base import Policy
from nodeward.sources.model import Assessment, Component, Fault, Finding, sentence
from nodeward.sources.nvidia import catalog, device_state, faults, wear
from nodeward.sources.nvidia.faults import is_xid


def evaluate(components: Sequence[Component], policy: Policy) -> list[Assessment]:
    cases = [_Case(component, policy) for component in components]
    return [case.assessment() for case in _clear_bystanders(cases, policy)]


class _Case:
    """One GPU's faults, as they are weighed."""

    def __init__(self, gpu: Component, policy: Policy) -> None:
        self.gpu = gpu
        self.all = faults.with_containment(gpu.faults, policy)
        self.active, self.from_readings = device_state.overrule(gpu, faults.standing(self.all))
        self.from_readings += device_state.needs(gpu, policy)
        again = wear.remap_failed_again(self.all)
        if again and (denial := device_state.denies_remap_failure(gpu, again)):
            again = None
            self.from_readings.append(denial)
        worn = again or wear.recurring_fault(self.all, policy)
        self.patterns = filter(None, [worn, faults.persistent_link_errors(self.active, policy)])
        """What only several faults together show."""

    def reboot_request(self) -> Fault | None:
        requests = (f for f in self.active if is_xid(f, catalog.RECOVERY_CHANGED))
        return next((f for f in requests if f.need.action is Action.REBOOT_NODE), None)

    def own_faults(self) -> list[Fault]:
        return [f for f in self.active if not is_xid(f, catalog.RECOVERY_CHANGED)]

    def assessment(self) -> Assessment:
        readings = device_state.readings_of(self.gpu)
        return Assessment(self.gpu, list(self._findings()), wear.wear_of(self.all, readings))

    def _findings(self) -> Iterator[Finding]:
        for fault in self.patterns:  # one that stands is among the evidence below
            yield Finding(fault.need, sentence(fault.text, [fault]), [fault] if fault.cure else [])
        if self.active:
            yield Finding(
                strongest([fault.need for fault in self.active]),
                sentence(self._story(), self.active),
                self.active,
                stops_work=any(map(faults.stops_work, self.own_faults())),
            )
        yield from self.from_readings

    def _story(self) -> str:
        """Tell the deciding fault, with the cause of a request, or a memory error's remap."""
        deciding, own = max(self.active, key=lambda fault: fault.need.weight), self.own_faults()
        if own and is_xid(deciding, catalog.RECOVERY_CHANGED):
            return f"{max(own, key=lambda fault: fault.need.weight).text}; {deciding.text}"
        remap = next((f for f in own if is_xid(f, catalog.ROW_REMAP)), None)
        if remap and is_xid(deciding, catalog.DOUBLE_BIT):
            return f"{deciding.text}; {remap.text}"
        return deciding.text


def _clear_bystanders(cases: list[_Case], policy: Policy) -> list[_Case]:
    """Move a request for a reboot to the GPU at fault. The driver prints it for every GPU."""
    asking = [(case, request) for case in cases if (request := case.reboot_request())]
    at_fault = [c for c in cases if any(f.need.action.needs_attention for f in c.own_faults())]
    if not asking or (len(asking) == 1 and not at_fault):
        return cases
    for case, request in asking:
        if case not in at_fault:
            case.active.remove(request)
            reason = "The driver asks for a reboot on every GPU, but this one shows no fault"
            case.from_readings.append(Finding(NOTHING, reason))
    if not any(case.reboot_request() for case in at_fault):
        if not at_fault:
            cases.append(_Case(Component(cases[0].gpu.host, Device.NODE, None), policy))
        culprit = max(
            at_fault or cases[-1:], key=lambda c: strongest([f.need for f in c.active]).weight
        )
        culprit.active.append(asking[0][1])
    return cases
