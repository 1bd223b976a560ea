"""A CPU limit throttles."""

from collections.abc import Iterator

from nodeward.kube.quantity import CPU, approximately
from nodeward.sizing.formula import THROTTLED
from nodeward.sizing.rules.rule import AuditInputs, Input, Problem, Severity

NAME, NEEDS = "cpu-throttled", (Input.THROTTLING,)


def check(inputs: AuditInputs) -> Iterator[Problem]:
    for subject, container, usage in inputs.measured():
        if (limit := container.resources.limits.get(CPU)) and (usage.throttled or 0) > THROTTLED:
            yield Problem(
                Severity.WARNING,
                subject.reference,
                container.name,
                f"Its CPU limit of {approximately(CPU, limit)} stopped it in {usage.throttled:.0%} of its 100 ms "
                "periods. Each stop adds latency, even on an idle node.",
                f"Remove the CPU limit, or raise it to {approximately(CPU, 2 * limit)} and measure again.",
            )
