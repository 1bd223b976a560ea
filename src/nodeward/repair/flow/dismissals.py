"""Verdicts that a person has overruled. They stay so while a storm goes on, but not if they worsen."""

from collections.abc import Collection

from msgspec.structs import replace

from nodeward.health import Action, Urgency, strongest
from nodeward.protocol.health import ComponentHealth, NodeHealth


def marks_of(health: NodeHealth) -> set[str]:
    return {mark for gpu in health.faulty for mark in _marks(gpu, health.boot_id)}


def _marks(gpu: ComponentHealth, boot_id: str) -> set[str]:
    need = f"{gpu.name} {gpu.action}"
    if gpu.action is Action.REPLACE_GPU:  # wear outlasts a boot, and hides any lesser need
        return {need, *[f"{need} broken {boot_id}"] * gpu.broken}
    return {f"{need} {boot_id}", *[f"{need} now {boot_id}"] * (gpu.urgency is Urgency.NOW)}


def standing(health: NodeHealth, dismissed: Collection[str]) -> NodeHealth:
    """As if the dismissed GPUs needed no repair."""
    if not dismissed:
        return health
    gpus = tuple(
        replace(gpu, action=Action.INSPECT, urgency=Urgency.WHEN_IDLE, remap_pending=False)
        if gpu.action.needs_drain and _marks(gpu, health.boot_id) <= {*dismissed}
        else gpu
        for gpu in health.components
    )
    action, urgency = strongest([gpu.need for gpu in gpus])
    return replace(health, components=gpus, action=action, urgency=urgency)
