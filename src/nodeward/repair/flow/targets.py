"""What a repair is about, and whose work is in its way."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec.structs import replace

from nodeward.health import Action, Device, Urgency
from nodeward.protocol.health import NodeHealth
from nodeward.protocol.repairs import Entry, Outcome, Phase, RepairState
from nodeward.repair.flow.observation import NodeView, Work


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
        dismissed=last.dismissed if last else (),
        timeline=(Entry(now, Phase.NOTICED, health.summary),),
    )
    if last and last.outcome is Outcome.POSTPONED:
        state = replace(state, noticed_at=last.noticed_at)
    if last and now - last.since < relapse and _is_relapse(last, health):
        state = widened(
            replace(state, resets=last.resets, reboots=last.reboots), Action.REBOOT_NODE
        )
    return updated(state, health)


def _is_relapse(last: RepairState, health: NodeHealth) -> bool:
    overruled = last.outcome in (Outcome.CANCELLED, Outcome.RELEASED)
    again = any(g.name in last.suspects and g.urgency is Urgency.NOW for g in health.faulty)
    return again and bool(last.resets or last.reboots) and not overruled


def updated(state: RepairState, health: NodeHealth) -> RepairState:
    """With all that the node needs now. One repair covers every fault that it can."""
    if not health.action.needs_drain:
        return state
    state = replace(state, suspects=_joined(state.suspects, (gpu.name for gpu in health.faulty)))
    if state.started_at is None or health.urgency is Urgency.NOW:
        # It can ease, as when the line that calls a memory error contained comes late.
        state = replace(state, urgency=health.urgency or Urgency.NOW)
    if health.action.strength > state.action.strength:
        state = replace(widened(state, health.action), fault=health.summary)
    if state.action is Action.RESET_GPU:
        group = _reset_group(health)
        return _taking(state, _joined(state.gpus, group) if state.gpus and group else ())
    worn = (gpu.name for gpu in health.components if gpu.action is Action.REPLACE_GPU)
    return replace(state, gpus=(), cards=_joined(state.cards, worn))


def widened(state: RepairState, action: Action) -> RepairState:
    stronger = max(state.action, action, key=lambda action: action.strength)
    return replace(_taking(state, ()), action=stronger)


def _taking(state: RepairState, gpus: tuple[str, ...]) -> RepairState:
    return state if gpus == state.gpus else replace(state, gpus=gpus, approved_by=None)


def _joined(*groups: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set().union(*groups)))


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
    gpus = [
        gpu for gpu in (node.health.components if node.health else ()) if gpu.device is Device.GPU
    ]
    if not state.gpus or not gpus or any(gpu.holders is None for gpu in gpus):
        return [work for work in node.work if not (state.abandons and work.unkillable)]
    holding = {name for gpu in gpus if gpu.pci in state.gpus for name in gpu.holders or ()}
    elsewhere = {name for gpu in gpus for name in gpu.holders or ()} - holding
    return [w for w in node.work if w.name in holding or (w.uses_gpus and w.name not in elsewhere)]
