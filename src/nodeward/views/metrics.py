"""The agent's and the controller's metrics, as Prometheus reads them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from prometheus_client import generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily

from nodeward.health import Action
from nodeward.protocol.health import NodeHealth

if TYPE_CHECKING:  # the agent does without the scheduler's imports
    from nodeward.repair.flow.fleet import Overview

MEDIA = "text/plain; version=0.0.4; charset=utf-8"


def _gauge(name: str, text: str, values: Any, labels: Iterable[str] = ()) -> Any:
    """Make a gauge from a number, or from a map of the labels' values to numbers."""
    family = GaugeMetricFamily(f"nodeward_{name}", text, labels=list(labels))
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric([key] if isinstance(key, str) else list(key), float(value))
    return family


def _counter(name: str, text: str, value: int) -> Any:
    return CounterMetricFamily(f"nodeward_{name}", text, value)


def _text(*families: Any) -> str:
    collector: Any = SimpleNamespace(collect=lambda: families)
    return str(generate_latest(collector).decode())


def of_agent(health: NodeHealth, *, events: int, unread: int, writes: int, errors: int) -> str:
    gpus = {(gpu.pci or "", gpu.uuid or ""): gpu for gpu in health.components if not gpu.kind}
    others = {
        (c.kind, c.pci or "", c.part or "", c.action): 1
        for c in health.components
        if c.kind and c.urgency
    }
    needs = {(*key, gpu.action): 1 for key, gpu in gpus.items() if gpu.action is not Action.NONE}
    remaps = {key: gpu.remaps for key, gpu in gpus.items()}
    return _text(
        _gauge("gpu_needs", "A GPU's action, unless it is none.", needs, ["pci", "uuid", "action"]),
        _gauge("gpu_remapped_rows", "Rows that a GPU has remapped.", remaps, ["pci", "uuid"]),
        _gauge(
            "component_needs",
            "Any other component's action.",
            others,
            ["device", "pci", "part", "action"],
        ),
        _gauge("agent_unchecked", "1 if NVML cannot vouch for the GPUs.", bool(health.unchecked)),
        _gauge("agent_unread_records", "Records of this boot that the kernel log lost.", unread),
        _counter("agent_events", "Events read from the kernel log.", events),
        _counter("agent_writes", "Times that the health was published.", writes),
        _counter("agent_errors", "Loops that failed.", errors),
    )


def of_controller(overview: "Overview | None", *, seconds: float, errors: int, untold: int) -> str:
    """Word a controller's metrics. Only the leader adds the fleet's, so that a sum is right."""
    return _text(
        _gauge("controller_leading", "1 if this controller is at work.", overview is not None),
        _gauge("controller_pass_seconds", "How long its last pass took.", seconds),
        _counter("controller_errors", "Passes and steps that failed.", errors),
        _counter("webhook_failures", "Notices that could not be delivered.", untold),
        *(_fleet(overview) if overview else ()),
    )


def _fleet(overview: "Overview") -> Iterator[Any]:
    from nodeward.repair.flow import Outcome, Phase, Switch

    if (status := overview.status) is None:
        return
    states = [record.repair for record in overview.records.values()]
    phases = Counter(state.phase for state in states)
    nodes = {"managed": status.nodes, "faulty": status.faulty, "silent": status.silent}
    nodes |= {"erring": len(status.errors), "untested": len(overview.untested)}
    yield _gauge("nodes", "Nodes that are managed, and of those.", nodes, ["state"])
    enabled = {switch: switch in status.enabled for switch in Switch}
    yield _gauge("enabled", "What is switched on.", enabled, ["step"])
    yield _gauge("paused", "1 while repairs are paused.", status.paused)
    yield _gauge("brake", "1 while the brake or the breaker stops new repairs.", bool(status.brake))
    open_phases = {phase: phases[phase] for phase in Phase if phase is not Phase.DONE}
    yield _gauge("repairs", "Open repairs.", open_phases, ["phase"])
    yield _gauge("repairs_held", "Repairs that a drain's cost holds.", sum(s.held for s in states))
    wanting = {(state.node, state.phase): 1 for state in states if state.needs_person}
    yield _gauge("repair_needs_person", "A repair that needs a person.", wanting, ["node", "phase"])
    outcomes = Counter(s.outcome for r in overview.records.values() for s in r.all if not s.open)
    kept = {outcome: outcomes[outcome] for outcome in Outcome}
    yield _gauge("repairs_kept", "Finished repairs that are on record.", kept, ["outcome"])
