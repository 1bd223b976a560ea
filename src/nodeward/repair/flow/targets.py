"""What a repair is about, and whose work is in its way."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from nodeward.health import Action, Device, Urgency
from nodeward.health.node import GpuHealth, NodeHealth
from nodeward.repair.flow.observation import NodeView, Work
from nodeward.repair.flow.state import Entry, Outcome, Phase, RepairState


def opened(
    node: str, last: RepairState | None, health: NodeHealth, relapse: timedelta, now: datetime
) -> RepairState:
    """After `last`, the node's latest repair."""
    began = [gpu.first_fault for gpu in health.faulty if gpu.first_fault]
    serial = int(last.id.rpartition("-")[2]) + 1 if last else 1
    state = RepairState(
        f"{node}-{serial}",
        node,
        Phase.NOTICED,
        now,
        health.action,
        health.urgency or Urgency.NOW,
        health.summary,
        now,
        gpus=_reset_group(health),
        boot_id=health.boot_id,
        fault_at=min(began, default=None),
        timeline=(Entry(now, Phase.NOTICED, health.summary),),
    )
    if last and last.outcome is Outcome.POSTPONED:
        state = replace(state, noticed_at=last.noticed_at)
    if last and now - last.since < relapse and not last.dismissed and not last.cards:
        state = replace(state, resets=last.resets, reboots=last.reboots)
        if last.resets or last.reboots:
            state = widened(state, Action.REBOOT_NODE)
    return updated(state, health)


def updated(state: RepairState, health: NodeHealth) -> RepairState:
    """With all that the node needs now. One repair covers every fault that it can."""
    if not health.action.needs_drain:
        return state
    if state.started_at is None or health.urgency is Urgency.NOW:
        # It can ease, as when the line that calls a memory error contained comes late.
        state = replace(state, urgency=health.urgency or Urgency.NOW)
    if health.action.strength > state.action.strength:
        state = replace(widened(state, health.action), fault=health.summary)
    if state.action is Action.RESET_GPU:
        group = _reset_group(health)
        gpus = sorted({*state.gpus, *group}) if state.gpus and group else ()
        return replace(state, gpus=tuple(gpus))
    worn = {gpu.name for gpu in health.gpus if gpu.action is Action.REPLACE_GPU}
    return replace(state, gpus=(), cards=tuple(sorted(worn.union(state.cards))))


def widened(state: RepairState, action: Action) -> RepairState:
    stronger = max(state.action, action, key=lambda action: action.strength)
    return replace(state, action=stronger, gpus=())


def _reset_group(health: NodeHealth) -> tuple[str, ...]:
    group: set[str] = set()
    for gpu in health.faulty:
        if gpu.device is not Device.GPU or gpu.pci is None or gpu.reset_with is None:
            return ()
        group |= {gpu.pci, *gpu.reset_with}
    return tuple(sorted(group))


def in_the_way(state: RepairState, node: NodeView) -> list[Work]:
    """All work, unless some GPUs are reset alone and the agent knows who holds which.

    GPU work that the agent has not placed yet may hold one of them.
    """
    gpus = [gpu for gpu in (node.health.gpus if node.health else ()) if gpu.device is Device.GPU]
    if not state.gpus or not gpus or any(gpu.holders is None for gpu in gpus):
        return list(node.work)
    holding = {name for gpu in gpus if gpu.pci in state.gpus for name in gpu.holders or ()}
    elsewhere = {name for gpu in gpus for name in gpu.holders or ()} - holding
    return [w for w in node.work if w.name in holding or (w.uses_gpus and w.name not in elsewhere)]


def verdict_marks(health: NodeHealth) -> tuple[str, ...]:
    """They stay the same while a storm goes on, and change when a need does."""
    return tuple(sorted(_mark(gpu, health.boot_id) for gpu in health.faulty))


def _mark(gpu: GpuHealth, boot_id: str) -> str:
    lasts = gpu.action is Action.REPLACE_GPU  # wear outlasts a boot
    return f"{gpu.name} {gpu.action}" + f" {gpu.urgency} {boot_id}" * (not lasts)
