"""A node's health, to its Extra field and back. Every `sinfo` fetches that, so it is kept short."""

import functools
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from nodeward.protocol.health import ComponentHealth, NodeHealth
from nodeward.slurm.client import messages
from nodeward.slurm.client.control import Slurm
from nodeward.slurm.client.messages import AgentReport
from nodeward.slurm.model import Node
from nodeward.slurm.parse import gres
from nodeward.sources.model import Reading

IGNORE = "nodeward-ignore"
"""The feature by which a node opts out."""
_ABSENT = frozenset(["FUTURE", "POWERED_DOWN"])


def report_of(health: NodeHealth, node: Node, gpus: Sequence[Reading]) -> AgentReport:
    """Make an agent's report. `node` must be fresh, as it holds the last report."""
    minors: dict[str, int | None] = {gpu.pci: gpu.minor for gpu in gpus if gpu.pci}
    order = gres.GresConf(gres.installed_conf()).order_on(node.name)
    cards = order.addresses(minors) if order else ()
    if len(cards) != node.gpus:
        # Slurm numbered the GPUs when slurmd started, and keeps the number of one that is lost.
        last = reported(node.extra)
        same_boot = last and last.health.boot_id == health.boot_id
        cards = last.cards if last and last.indexed and same_boot else ()
    model = next((gpu.model for gpu in health.components if gpu.model), None)
    addresses = cards or tuple(sorted(minors))
    report = AgentReport(messages.VERSION, health, addresses, indexed=bool(cards), model=model)
    if not node.in_service or health.action.needs_attention:
        return report
    told = [gpu for gpu in health.components if gpu.pci not in report.cards or _has_a_past(gpu)]
    return replace(report, health=replace(health, components=tuple(told)))


def _has_a_past(gpu: ComponentHealth) -> bool:
    worn = gpu.remap_pending or gpu.remaps or gpu.remap_failures or gpu.repairs
    return bool(gpu.urgency or gpu.events or worn)


def publish(slurm: Slurm, node: Node, report: AgentReport) -> Node:
    """Write a report to a node that was just read, and return the node as it is now."""
    if (extra := messages.written(node.extra, report)) != node.extra:
        slurm.set_field(node.name, "Extra", extra)
    return replace(node, extra=extra)


@functools.lru_cache(1 << 15)
def reported(extra: str) -> AgentReport | None:
    """Read the report in an Extra field, and give every GPU its entry again."""
    if (report := messages.read(extra, AgentReport)) is None:
        return None
    told = {gpu.pci for gpu in report.health.components}
    sound = [ComponentHealth(pci, model=report.model) for pci in report.cards if pci not in told]
    gpus = sorted([*report.health.components, *sound], key=lambda gpu: gpu.pci or "~")
    return replace(report, health=replace(report.health, components=tuple(gpus)))


def is_silent(report: AgentReport | None, since: datetime) -> bool:
    return not (report and report.health.heard_at and report.health.heard_at >= since)


def exemption(node: Node) -> str | None:
    """Say why the controller leaves a node alone, if it does."""
    if IGNORE in node.features:
        return f"The node has the feature {IGNORE}."
    if not _ABSENT.isdisjoint(node.state):
        return "Slurm has the node switched off."
    report = reported(node.extra)
    if report is None and not node.gpus:
        return "The node has no GPUs."
    return "Only `nodeward agent --once` runs there." if report and report.once else None


def collect_health(nodes: list[Node], since: datetime) -> tuple[dict[str, NodeHealth], set[str]]:
    """Return the health of the managed nodes, and those of them that are silent."""
    reports = {node.name: reported(node.extra) for node in nodes if not exemption(node)}
    healths = {name: report.health for name, report in reports.items() if report}
    return healths, {name for name, report in reports.items() if is_silent(report, since)}
