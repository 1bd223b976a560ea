"""A node's health, from what its agent remembers and its probes say. The rules are a scan's."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from nodeward.health.agent_state import UNASKED, AgentState, LastProbe, as_time
from nodeward.health.components import components_of
from nodeward.health.verdicts import Verdict, verdicts_of
from nodeward.protocol.actions import INSPECT, REBOOT, Device
from nodeward.protocol.health import ComponentHealth, NodeHealth, health_of
from nodeward.sources import BY_KIND, SOURCES
from nodeward.sources.base import Policy
from nodeward.words import counted

_HOST = "this node"
_HUNG_FOR_GOOD = 300


def evaluate(state: AgentState, policy: Policy, expected: int | None) -> NodeHealth:
    """Judge a node. Unless the site says how many GPUs to expect, it is the most ever seen."""
    probes = {
        source: state.probes[source.name] for source in SOURCES if source.name in state.probes
    }
    found = {
        source: [r for r in last.snapshot.readings if r.pci and not r.lost]
        for source, last in probes.items()
    }
    suspicions, unchecked = list(_unconfirmed(state, policy)), []
    for source, last in probes.items():
        if last.error:
            unchecked.append(f"{source.tool} cannot be read: {last.error}")
            suspicions += _driver_fault(source.tool, last)
    # A node's GPUs are of one make, so the probe that finds the most answers for those that lack.
    of_gpus = [s for s in probes if s.reading_type and s.reading_type.device is Device.GPU]
    if (maker := max(of_gpus, key=lambda s: len(found[s]), default=None)) and maker.reading_type:
        if (missing := _missing(state, probes[maker], expected)) or not found[maker]:
            shown = counted(len(found[maker]), "GPU")
            unchecked.append(f"{maker.tool} shows {shown}, which is too few")
        found[maker] += [maker.reading_type(pci=pci, uuid=uuid, lost=True) for pci, uuid in missing]
    readings = [
        replace(r, file=s.tool, host=_HOST, time=as_time(probes[s].at), self_dated=True, live=True)
        for s in probes
        for r in found[s]
    ]
    components = components_of(state.history(_HOST), readings, state.repairs(_HOST), policy)
    published = [_published(verdict, state) for verdict in verdicts_of(components, policy)]
    by_place = {(item.pci, item.device): item for item in published}
    for suspicion in suspicions:
        known = by_place.setdefault(place := (suspicion.pci, suspicion.device), suspicion)
        if suspicion.need.weight > known.need.weight:
            by_place[place] = replace(known, **suspicion.need._asdict(), reason=suspicion.reason)
    ordered = sorted(by_place.values(), key=lambda item: item.pci or "~")
    return replace(
        health_of(state.boot_id, tuple(ordered)),
        unchecked=next(iter(unchecked), None),
        receipt=state.receipt,
        notes=tuple(_notes(state)),
    )


def _notes(state: AgentState) -> Iterator[str]:
    if state.overwritten:
        unread = counted(state.overwritten, "record")
        yield f"The kernel log overran: {unread} of this boot went unread"
    if unknown := sorted({burst.kind for burst in state.bursts} - BY_KIND.keys()):
        yield f"A later agent recorded faults that this one cannot judge: {', '.join(unknown)}"


def _missing(
    state: AgentState, last: LastProbe, expected: int | None
) -> list[tuple[str | None, str | None]]:
    """Return the address and UUID, as far as they are known, of each GPU that has gone."""
    gpus = last.snapshot.readings
    present = {gpu.pci for gpu in gpus if gpu.pci and not gpu.lost}
    wanted = max(len(state.slots), len(gpus)) if expected is None else expected
    if not last.at or len(present) >= wanted:
        return []
    known = {gpu.pci: gpu.uuid for gpu in gpus if gpu.pci}
    known |= {pci: slot.uuid for pci, slot in state.slots.items()}
    return [(pci, uuid) for pci, uuid in known.items() if pci not in present] or [(None, None)]


def _named(verdict: Verdict) -> ComponentHealth:
    if not verdict.device.is_accelerator:
        return ComponentHealth(verdict.pci, device=Device.NODE, kind=verdict.device)
    device = verdict.device if verdict.pci or verdict.uuid else Device.NODE
    return ComponentHealth(verdict.pci, verdict.uuid, device=device)


def _published(verdict: Verdict, state: AgentState) -> ComponentHealth:
    slot = state.slots.get(verdict.pci or "")
    logged = [evidence for evidence in verdict.evidence if evidence.kind]
    # Harmless errors may have stood for weeks, so only those that decide date the fault.
    began = [e.first for e in logged if e.first and e.last == verdict.last_fault]
    health = replace(
        _named(verdict),
        model=slot.model if slot else None,
        action=verdict.action,
        urgency=verdict.urgency,
        reason=verdict.reasons[0],
        broken=verdict.broken,
        first_fault=min(began, default=None),
        last_fault=verdict.last_fault if began else None,
        events=sum(evidence.count for evidence in logged),
        remaps=verdict.wear.remaps,
        remap_failures=verdict.wear.remap_failures,
        repairs=verdict.wear.repairs,
    )
    for last in state.probes.values():
        health = last.snapshot.annotate(health)
    return health


def _unconfirmed(state: AgentState, policy: Policy) -> Iterator[ComponentHealth]:
    history = state.history(_HOST, inherited=True)
    for verdict in verdicts_of(components_of(history, [], state.repairs(_HOST), policy), policy):
        if verdict.action.needs_attention:
            tools = [BY_KIND[e.kind].tool for e in verdict.evidence if e.kind]
            tool = next(filter(None, tools), "a probe")
            why = f"{verdict.reasons[0]}, from before the agent's time; {tool} does not confirm it"
            yield replace(_named(verdict), **INSPECT._asdict(), reason=why)


def _driver_fault(tool: str, last: LastProbe) -> Iterator[ComponentHealth]:
    """Judge a probe's failure. A missing driver may be being installed, which no reboot helps."""
    if last.hangs and last.hangs[-1] - last.hangs[0] >= _HUNG_FOR_GOOD:
        reason = f"The driver hangs: {tool} gave {last.error}, for five minutes"
        yield ComponentHealth(None, None, None, Device.NODE, *REBOOT, reason)
    elif last.error != UNASKED:
        reason = f"{tool} cannot be read: {last.error}"
        yield ComponentHealth(None, None, None, Device.NODE, *INSPECT, reason)


def with_holders(health: NodeHealth, holders: Mapping[str, Sequence[str]]) -> NodeHealth:
    """Add who holds each GPU, by UUID. A GPU that `holders` leaves out is free."""
    components = [
        replace(c, holders=tuple(sorted(holders.get(c.uuid, ())))) if c.uuid else c
        for c in health.components
    ]
    return replace(health, components=tuple(components))
