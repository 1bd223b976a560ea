"""The whole result of a study. What the inputs cannot show is empty or None."""

from collections import Counter

from msgspec import UNSET, Struct, UnsetType

from nodeward.logs import Event
from nodeward.reliability import xids
from nodeward.reliability.analyses.components import ComponentFaults
from nodeward.reliability.analyses.job_impact import JobImpact, Jobs
from nodeward.reliability.analyses.outages import Availability, Reason
from nodeward.reliability.analyses.patterns import Holdout, Lemon, Pattern
from nodeward.reliability.analyses.rates import Comparison, Mtbe, WorstGpu
from nodeward.reliability.analyses.recovery import Recovery
from nodeward.reliability.analyses.sequences import (
    MemoryPath,
    Persistence,
    Propagation,
    WindowCount,
)
from nodeward.reliability.analyses.timeline import Timeline
from nodeward.reliability.fleet import Exposure, Period
from nodeward.reliability.worn import WornGpu

SOURCE = 'Cui, Patke et al., "Story of Two GPUs", SC \'25, arXiv 2503.11901 (v3 and v4)'


class Published(Struct, frozen=True):
    model: str
    nodes: int
    gpus: int
    memory_gb: int
    days: int
    errors: int
    node_hours: float
    """The MTBE of all errors."""
    uncorrectable_errors: int
    uncorrectable_gpu_hours: float
    uncorrectable_gb_hours: float
    mttr_hours: float
    availability: float
    """A node's availability by the formula. It was not measured."""
    source: str = SOURCE


DELTA = (
    Published("A100", 106, 448, 40, 895, 14_821, 154, 34, 283_271, 11_330_826, 0.88, 0.994),
    Published("H100", 152, 608, 96, 146, 1_821, 292, 24, 88_768, 8_521_728, 2.2, 0.993),
)


class Assumptions(Struct, frozen=True):
    window_seconds: float
    job_window_seconds: float
    slurmd_timeout_seconds: float
    memory_window_seconds: float


class Missing(Struct, frozen=True):
    """An input that was not given."""

    input: str
    adds: str
    commands: list[str]
    """Commands of which any one supplies it."""


class NodesDown(Struct, frozen=True):
    """How many nodes were down at once: on average, for 99% of the time, and at worst."""

    mean: float
    p99: int
    most: int
    p99_if_independent: int


class Report(Struct, frozen=True, kw_only=True):
    period: Period | None
    log_period: Period | None
    """The time over which errors are counted: the period, unless the logs plainly cover less."""
    fleet: list[Exposure]
    unmatched_hosts: list[str] = []
    """The hosts that were left out, since they match no node of the inventory, or several."""

    mtbe: list[Mtbe] = []
    components: list[Mtbe] = []
    comparisons: list[Comparison] = []
    worst_gpus: list[WorstGpu] = []
    persistence: list[Persistence] = []
    windows: list[WindowCount] = []
    memory_paths: list[MemoryPath] = []
    propagation: list[Propagation] = []

    job_impact: list[JobImpact] = []
    jobs: Jobs | None = None

    availability: Availability = Availability()
    availability_by_model: dict[str, Availability] = {}
    recovery: Recovery = Recovery()
    outage_reasons: list[Reason] = []
    nodes_down: NodesDown | None = None

    faults: list[ComponentFaults] = []
    worn_gpus: list[WornGpu] = []
    lemons: list[Lemon] = []
    holdouts: list[Holdout] = []
    patterns: list[Pattern] = []

    errors_over_time: Timeline | None = None
    errors_by_node: Timeline | None = None
    nodes_down_over_time: Timeline | None = None

    published: tuple[Published, ...] = DELTA
    assumptions: Assumptions
    missing: list[Missing] = []
    warnings: list[str]
    events: list[Event] | UnsetType = UNSET

    def mtbe_of(self, group: str) -> list[Mtbe]:
        """Return one group's MTBE for each model."""
        return [row for row in self.mtbe if row.group == group]

    def errors_by_code(self) -> Counter[int]:
        """Count the errors of the group `all` in the whole fleet, by Xid."""
        counts = Counter[int]()
        for own in self.persistence:
            if own.code not in xids.NOT_COUNTED:
                counts[own.code] += own.count
        return counts
