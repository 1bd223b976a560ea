"""A node's health, from what its agent remembers and NVML says. The verdicts are those of a scan."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from nodeward.health.agent_state import UNASKED, AgentState, LastProbe, as_time
from nodeward.health.cards import cards_of
from nodeward.health.policy import Policy
from nodeward.health.verdicts import Device, Verdict, verdicts_of
from nodeward.protocol.actions import INSPECT, REBOOT
from nodeward.protocol.health import GpuHealth, NodeHealth, health_of
from nodeward.sources.nvidia.readings import NvmlSnapshot, Surveyed
from nodeward.words import counted

_HOST = "this node"
_HUNG_FOR_GOOD = 300


def check_up(memory: AgentState, policy: Policy, expected: int | None) -> NodeHealth:
    """`expected` is the site's count of GPUs. Without it, it is the most that were ever seen."""
    look, missing = memory.look, list(_missing(memory, expected))
    seen = [gpu for gpu in look.survey.gpus if gpu.pci and not gpu.lost]
    readings = [gpu.reading(_HOST, as_time(look.at)) for gpu in seen + missing]
    cards = cards_of(memory.history(_HOST), readings, memory.repairs(_HOST))
    gpus = {
        (verdict.pci, verdict.device): _published(verdict, memory, look.survey)
        for verdict in verdicts_of(cards, policy)
    }
    for gpu in [*_unconfirmed(memory, policy), *_driver(look)]:
        known = gpus.get(key := (gpu.pci, gpu.device), GpuHealth(gpu.pci, device=gpu.device))
        if gpu.need.weight > known.need.weight:
            gpus[key] = replace(known, action=gpu.action, urgency=gpu.urgency, reason=gpu.reason)
    unchecked = None
    if look.error:
        unchecked = f"NVML cannot be read: {look.error}"
    elif missing or not seen:
        unchecked = f"NVML shows {counted(len(seen), 'GPU')}, which is too few"
    lost = (
        f"The kernel log overran: {counted(memory.overwritten, 'record')} of this boot went unread"
    )
    return replace(
        health_of(memory.boot_id, tuple(sorted(gpus.values(), key=lambda gpu: gpu.pci or "~"))),
        unchecked=unchecked,
        receipt=memory.receipt,
        notes=(lost,) * bool(memory.overwritten),
    )


def _missing(memory: AgentState, expected: int | None) -> Iterator[Surveyed]:
    look, gpus = memory.look, memory.look.survey.gpus
    present = {gpu.pci for gpu in gpus if gpu.pci and not gpu.lost}
    wanted = max(len(memory.slots), len(gpus)) if expected is None else expected
    if not look.at or len(present) >= wanted:
        return
    known = {gpu.pci: gpu.uuid for gpu in gpus if gpu.pci}
    known |= {pci: slot.uuid for pci, slot in memory.slots.items()}
    gone = [Surveyed(pci, uuid, lost=True) for pci, uuid in known.items() if pci not in present]
    yield from gone or [Surveyed(lost=True)]


def _published(verdict: Verdict, memory: AgentState, survey: NvmlSnapshot) -> GpuHealth:
    slot, gpu = memory.slots.get(verdict.pci or ""), survey.by_pci.get(verdict.pci or "")
    # Harmless errors may have stood for weeks, so only those that decide date the fault.
    began = [
        e.first for e in verdict.evidence if e.kind and e.first and e.last == verdict.last_fault
    ]
    return GpuHealth(
        verdict.pci,
        verdict.uuid,
        slot.model if slot else None,
        verdict.device if verdict.pci or verdict.uuid else Device.NODE,
        *verdict.need,
        reason=verdict.reasons[0].replace("nvidia-smi", "NVML"),
        broken=verdict.broken,
        first_fault=min(began, default=None),
        last_fault=verdict.last_fault if began else None,
        events=sum(evidence.count for evidence in verdict.evidence if evidence.kind),
        remap_pending=bool(gpu and gpu.remap_pending),
        remaps=verdict.wear.remaps,
        remap_failures=verdict.wear.remap_failures,
        repairs=verdict.wear.repairs,
        reset_with=survey.reset_with(verdict.pci),
    )


def _unconfirmed(memory: AgentState, policy: Policy) -> Iterator[GpuHealth]:
    history = memory.history(_HOST, inherited=True)
    for verdict in verdicts_of(cards_of(history, [], memory.repairs(_HOST)), policy):
        if verdict.action.needs_attention:
            reason = f"{verdict.reasons[0]}, from before the agent's time; NVML does not confirm it"
            yield GpuHealth(verdict.pci, None, None, verdict.device, *INSPECT, reason)


def _driver(look: LastProbe) -> Iterator[GpuHealth]:
    """A driver that is missing may be being installed, which a reboot would not help."""
    if look.hangs and look.hangs[-1] - look.hangs[0] >= _HUNG_FOR_GOOD:
        reason = f"The driver hangs: NVML gave {look.error}, for five minutes"
        yield GpuHealth(None, None, None, Device.NODE, *REBOOT, reason)
    elif look.error not in (None, UNASKED):
        reason = f"NVML cannot be read: {look.error}"
        yield GpuHealth(None, None, None, Device.NODE, *INSPECT, reason)


def with_holders(health: NodeHealth, holders: Mapping[str, Sequence[str]]) -> NodeHealth:
    """`holders` is by UUID. A GPU that it leaves out is free."""
    gpus = [
        replace(gpu, holders=tuple(sorted(holders.get(gpu.uuid, ())))) if gpu.uuid else gpu
        for gpu in health.gpus
    ]
    return replace(health, gpus=tuple(gpus))
