"""The whole result of a study. What the inputs cannot show is empty or None."""

from collections import Counter

from msgspec import UNSET, Struct, UnsetType

from nodeward.logs import Event
from nodeward.reliability import xids
from nodeward.reliability.availability import Availability, Reason
from nodeward.reliability.comparison import Comparison
from nodeward.reliability.fleet import Exposure
from nodeward.reliability.job_impact import JobImpact, Jobs
from nodeward.reliability.lemons import Holdout, Lemon
from nodeward.reliability.memory_path import MemoryPath
from nodeward.reliability.patterns import Pattern
from nodeward.reliability.period import Period
from nodeward.reliability.persistence import Persistence, WindowCount
from nodeward.reliability.propagation import Propagation
from nodeward.reliability.published import DELTA, Published
from nodeward.reliability.rates import Mtbe, WorstGpu
from nodeward.reliability.recovery import Recovery
from nodeward.reliability.timeline import Timeline
from nodeward.reliability.worn import WornGpu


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
    """Any of these supplies it."""


class NodesDown(Struct, frozen=True):
    """At once: on average, for 99% of the time, and at worst."""

    mean: float
    p99: int
    most: int
    p99_if_independent: int


class Report(Struct, frozen=True, kw_only=True):
    period: Period | None
    log_period: Period | None
    """Over which errors are counted: the period, unless the logs plainly cover less of it."""
    fleet: list[Exposure]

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
        """For each model."""
        return [row for row in self.mtbe if row.group == group]

    def errors_by_code(self) -> Counter[int]:
        """Those of the group `all`, in the whole fleet."""
        counts = Counter[int]()
        for own in self.persistence:
            if own.code not in xids.NOT_COUNTED:
                counts[own.code] += own.count
        return counts
