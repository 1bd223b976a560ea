"""A memory limit is near the average use, or under the peak."""

from collections.abc import Iterator

from nodeward.kube.quantity import MEMORY
from nodeward.sizing.formula import Formula
from nodeward.sizing.rules.rule import Case, Input, Problem, Severity, size

NAME, NEEDS = "memory-limit-too-tight", (Input.USAGE,)
_NEAR_MEAN, _NEAR_PEAK = 0.8, 0.95


def check(case: Case) -> Iterator[Problem]:
    for subject, container, usage in case.measured():
        limit, peak, mean = (
            container.resources.limits.units().get(MEMORY),
            usage.memory_peak,
            usage.memory_mean,
        )
        if not limit or peak is None:
            continue
        if peak >= limit:
            severity, message = (
                Severity.ERROR,
                f"It has peaked at {size(peak)}; the next such peak gets it OOM-killed",
            )
        elif mean is not None and mean >= _NEAR_MEAN * limit:
            severity, message = (
                Severity.WARNING,
                f"It uses {size(mean)} on average, so a small spike gets it OOM-killed",
            )
        elif peak >= _NEAR_PEAK * limit:
            severity, message = (
                Severity.WARNING,
                f"It has peaked at {size(peak)}, just short of being OOM-killed",
            )
        else:
            continue
        fix = f"Raise the memory limit to {size(Formula().memory_limit(peak))}."
        yield Problem(
            severity,
            subject.reference,
            container.name,
            f"{message} at its limit of {size(limit)}.",
            fix,
        )
