"""All that the step function is told about a node."""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from nodeward.protocol.actions import Device
from nodeward.protocol.health import NodeHealth
from nodeward.protocol.maintenance import Request
from nodeward.protocol.node_tests import NodeTest
from nodeward.protocol.repairs import OperatorRequest, RepairDraft, RepairState
from nodeward.repair.planner import Prediction, Work
from nodeward.words import some_of


class Cordon(StrEnum):
    """Who has taken the node out of service. On Slurm, that is a drain."""

    NONE = "none"
    OURS = "ours"
    THEIRS = "theirs"


class Contact(NamedTuple):
    """How well a node has been seen, in seconds that no step of a clock changes."""

    quiet: float = 0
    """Since its agent last spoke."""
    heard_for: float = math.inf
    """Since its agent came back from a silence."""
    watched_for: float = math.inf
    """Since the controller could last not see or act."""


class NodeTestJob(NamedTuple):
    """The job that a repair has started to test its node."""

    outcome: NodeTest | None
    """None until it has ended."""
    waits_for: str = ""
    """Why it has not begun, if it has not."""
    is_active: bool = True
    """Whether it runs or may yet, or anything that was set up for it is still there."""


class NodeView(Struct, frozen=True):
    """A node as its cluster manager and its agent show it."""

    health: NodeHealth | None = None
    silent: bool = False
    cordon: Cordon = Cordon.NONE
    marked: bool = False
    """Whether the node bears our mark, which a manual uncordon can leave behind."""
    unmanaged: str | None = None
    """Why it must be left alone: it has opted out, or is gone."""
    unready: str | None = None
    """Why it could take no work if it were returned now."""
    work: Sequence[Work] = ()
    order: str | None = None
    """The id of the order that its agent can see."""
    request: OperatorRequest | None = None
    ended: Sequence[Work] = ()
    """The work that the cluster manager still remembers."""
    evicted: Sequence[str] = ()
    """The work that this controller has evicted for the open repair."""
    earlier: Sequence[RepairState] = ()
    """Its repairs before the latest, oldest first. The controller fills this in."""
    contact: Contact = Contact()
    down: bool = False
    """Whether the cluster manager cannot reach it either."""
    wiped: bool = False
    """Whether a missing cordon went with the node's object or its power, and by nobody's word."""
    kubelet_boot: str = ""
    """The boot that the cluster manager knows of, which can be before the agent has spoken."""
    awaits_go: bool = False
    """Whether the agent has taken its order, and waits for one more look at the node."""
    capacity: Mapping[str, int] = {}
    """Its GPUs, slices and devices, by kind."""
    withdrawn: int = 0
    """How many of its GPUs the device plugin does not offer."""
    gone: bool = False
    """Whether it is unmanaged because its Node was deleted."""
    maintenance: Request | None = None
    """The request that its open repair serves, or else the next that is due."""
    checkpoints: Mapping[str, float] = {}
    """The last checkpoints of the pods or jobs that were given notice, and still run."""
    test_job: NodeTestJob | None = None
    work_noun: str = ""
    """What its work is called, if a name alone does not show that, as a job's number does not."""

    def named(self, names: Sequence[str]) -> str:
        """Word some of its work: `ml/a and ml/b`, or `jobs 7 and 8`."""
        noun = f"{self.work_noun}s" if self.work_noun and names[1:] else self.work_noun
        return f"{noun} {some_of(names)}".lstrip()

    @property
    def hung(self) -> bool:
        return self.down and self.silent


class Blockers(Struct, frozen=True):
    """Why each action is blocked. None means it is allowed."""

    cordon: str | None = None
    wait: str | None = None
    """Be one more of the nodes that are out and wait."""
    place: str | None = None
    """Be one more of the nodes under repair, which is all that a way back into service needs."""
    start: str | None = None
    evict: str | None = None
    repair: str | None = None
    tasks: Mapping[str, str] = {}
    """By task, for one that is blocked though repairs are not."""
    breaker: str | None = None
    """Given while the circuit breaker is open."""
    power_cycle: str | None = None


class Observation(Struct, frozen=True):
    node: NodeView
    blockers: Blockers = Blockers()
    prediction: Prediction | None = None
    """Given only in answer to `Effect.PLAN`, when the planner offers the node a place."""
    last_error: str | None = None
    """Why the last action did not work."""


def in_the_way(repair: RepairDraft, node: NodeView) -> list[Work]:
    """Return the work that must go: all, unless GPUs are reset alone and their holders are known.

    GPU work that the agent has not placed yet may hold one of them.
    """
    if repair.only_tests:
        return [work for work in node.work if work.uses_gpus]
    components = node.health.components if node.health else ()
    gpus = [gpu for gpu in components if gpu.device is Device.GPU]
    if not repair.gpus or not gpus or any(gpu.holders is None for gpu in gpus):
        return [work for work in node.work if not (repair.abandons and work.unkillable)]
    holding = {name for gpu in gpus if gpu.pci in repair.gpus for name in gpu.holders or ()}
    elsewhere = {name for gpu in gpus for name in gpu.holders or ()} - holding
    return [w for w in node.work if w.name in holding or (w.uses_gpus and w.name not in elsewhere)]
