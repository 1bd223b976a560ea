"""A memory limit is near the average use, or under the peak."""

from collections.abc import Iterator

from nodeward.kube.quantity import MEMORY
from nodeward.sizing.formula import Formula
from nodeward.sizing.rules.rule import AuditInputs, Input, Problem, Severity, size

NAME, NEEDS = "memory-limit-too-tight", (Input.USAGE,)
_NEAR_MEAN, _NEAR_PEAK = 0.8, 0.95


def check(inputs: AuditInputs) -> Iterator[Problem]:
    for subject, container, usage in inputs.measured():
        limit = container.resources.limits.units().get(MEMORY)
        peak, mean = usage.memory_peak, usage.memory_mean
        if not limit or peak is None:
            continue
        if peak >= limit:
            message = f"It has peaked at {size(peak)}; the next such peak gets it OOM-killed"
        elif mean is not None and mean >= _NEAR_MEAN * limit:
            message = f"It uses {size(mean)} on average, so a small spike gets it OOM-killed"
        elif peak >= _NEAR_PEAK * limit:
            message = f"It has peaked at {size(peak)}, just short of being OOM-killed"
        else:
            continue
        message += f" at its limit of {size(limit)}."
        fix = f"Raise the memory limit to {size(Formula().memory_limit(peak))}."
        severity = Severity.ERROR if peak >= limit else Severity.WARNING
        yield Problem(severity, subject.reference, container.name, message, fix)
