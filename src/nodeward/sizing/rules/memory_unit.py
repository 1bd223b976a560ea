"""An amount of memory is under 1Mi, as when `512m` or `512` is written for `512Mi`."""

from collections.abc import Iterator

from nodeward.kube.quantity import MEMORY
from nodeward.sizing.heaps import MIB
from nodeward.sizing.rules.rule import AuditInputs, Problem, Severity

NAME, NEEDS = "memory-unit", ()
_FIX = "Give the unit Mi or Gi. A bare number is bytes, and `m` is thousandths of a byte."


def check(inputs: AuditInputs) -> Iterator[Problem]:
    for subject, container in inputs.containers():
        requests, limits = container.resources.requests, container.resources.limits
        if 0 < limits.units().get(MEMORY, 0) < MIB:
            severity, amount = Severity.ERROR, limits.spelled()[MEMORY]
            message = f"Its memory limit of {amount} is under 1Mi, in which it cannot start."
        elif 0 < requests.units().get(MEMORY, 0) < MIB:
            severity, amount = Severity.WARNING, requests.spelled()[MEMORY]
            message = f"Its memory request of {amount} is under 1Mi, so none is kept for it."
        else:
            continue
        yield Problem(severity, subject.reference, container.name, message, _FIX)
