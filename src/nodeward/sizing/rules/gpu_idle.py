"""GPUs are requested and not used."""

from collections.abc import Iterator

from nodeward.kube.requests import demand_of
from nodeward.sizing.rules.rule import Case, Input, Problem, Severity
from nodeward.words import counted

NAME, NEEDS = "gpu-idle", (Input.GPU_METRICS,)
_IDLE, _LEAST_HOURS = 0.05, 1


def check(case: Case) -> Iterator[Problem]:
    for subject in case.subjects:
        use = case.usage.gpus.get(subject.reference)
        if use is None or use.busy >= _IDLE or use.hours < _LEAST_HOURS:
            continue
        if gpus := demand_of(subject.sample).gpus * subject.replicas:
            yield Problem(
                Severity.WARNING,
                subject.reference,
                None,
                f"It holds {counted(gpus, 'GPU')}, busy {use.busy:.1%} of the last {use.hours:,.0f} h. "
                f"That wastes about {gpus * 24 * (1 - use.busy):,.0f} GPU-hours a day.",
                "Scale it down when idle, or give it a MIG slice or a shared GPU.",
            )
