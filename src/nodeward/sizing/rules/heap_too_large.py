"""A runtime's heap leaves too little of the memory limit for the rest of the process."""

from collections.abc import Iterator

from nodeward.kube.quantity import MEMORY
from nodeward.sizing.heaps import MIB, heap_of
from nodeward.sizing.rules.rule import AuditInputs, Problem, Severity, size

NAME, NEEDS = "heap-too-large", ()
_HOPELESS = 0.95


def check(inputs: AuditInputs) -> Iterator[Problem]:
    every = ((s, c) for s in inputs.subjects if s.replicas for c in s.sample.spec.all_containers)
    for subject, container in every:
        whole = subject.sample.spec.resources
        limits = {**(whole.limits.units() if whole else {}), **container.resources.limits.units()}
        if not (limit := limits.get(MEMORY)) or not (heap := heap_of(container)):
            continue
        taken = heap.within(limit)
        # Whatever else is small about a small container, half of it is no oversized heap.
        if (needed := heap.with_overhead(taken)) <= limit or taken <= limit / 2:
            continue
        left = f"leaves {size(limit - taken)} of" if taken < limit else "is not below"
        # GOMEMLIMIT is soft and covers nearly all of the process, so only going over is fatal.
        fatal = taken > limit if heap.runtime == "Go" else taken >= _HOPELESS * limit
        advised = heap.advised(limit)
        message = (
            f"{heap.setting} lets the heap grow to {size(taken)}, which {left} the limit of {size(limit)}. The "
            f"process needs about {size(needed - taken)} more, so it is OOM-killed before the heap is full."
        )
        if not heap.certain:
            message += " That holds if the image's start script passes the option on."
        fix = f"Lower the percentage to {round(100 * advised / limit)}."
        if taken in (heap.size, heap.initial):
            fix = f"Set the heap to {advised // MIB} MiB, or raise the limit to {size(needed)}."
        severity = Severity.ERROR if fatal and heap.certain else Severity.WARNING
        yield Problem(severity, subject.reference, container.name, message, fix)
