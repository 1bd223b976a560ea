"""Requests are far above real use."""

from collections import defaultdict
from collections.abc import Iterator

from nodeward.kube.quantity import CPU, MEMORY, amount
from nodeward.sizing.rules.rule import AuditInputs, Input, Problem, Severity
from nodeward.sizing.usage import Usage
from nodeward.words import counted

NAME, NEEDS = "over-requested", (Input.USAGE,)
_FAR = 2
_WORTH_SAYING = {CPU: 250, MEMORY: 256 << 20}
"""Unused, over all replicas."""
_FULL, _IDLE = 0.8, 0.3


def _needed(usage: Usage) -> dict[str, tuple[float | None, str]]:
    # Throttled use understates the demand.
    cpu = None if (usage.throttled or 0) > 0.05 else usage.cpu_percentile
    return {CPU: (cpu, "rarely uses more than"), MEMORY: (usage.memory_peak, "has peaked at")}


def check(inputs: AuditInputs) -> Iterator[Problem]:
    for subject, container, usage in inputs.measured():
        requests, parts, unused = container.resources.requests.units(), [], []
        for name, (needed, verb) in _needed(usage).items():
            requested = requests.get(name, 0)
            if needed is None or not usage.is_enough_of(name) or requested <= _FAR * needed:
                continue
            if (spare := (requested - needed) * subject.replicas) >= _WORTH_SAYING[name]:
                asked, used = amount(name, requested), amount(name, needed)
                parts.append(f"requests {asked} and {verb} {used}")
                unused.append(amount(name, spare))
        if parts:
            message = (
                f"It {'; it '.join(parts)}. Over {counted(subject.replicas, 'replica')}, that keeps "
                f"{' and '.join(unused)} from other pods."
            )
            fix = "Lower the requests; `nodeward rightsize` gives the numbers."
            yield Problem(Severity.WARNING, subject.reference, container.name, message, fix)
    yield from _idle_nodes(inputs)


def _idle_nodes(inputs: AuditInputs) -> Iterator[Problem]:
    """Find nodes that are full of unused requests. One with no known use counts as fully used."""
    unused: dict[tuple[int, str], float] = defaultdict(float)
    state = inputs.state
    for subject, container, usage in inputs.measured():
        requests = container.resources.requests.units()
        hosts = (pod.spec.node_name for pod in subject.running)
        nodes = [state.number[host] for host in hosts if host in state.number]
        for name, mean in [(CPU, usage.cpu_mean), (MEMORY, usage.memory_mean)]:
            for node in nodes if mean is not None and usage.is_enough_of(name) else ():
                unused[node, name] += requests.get(name, 0) - (mean or 0)
    for (node, name), spare in sorted(unused.items()):
        whole, requested = state.allocatable[name][node], state.requested[name][node]
        if whole and requested >= _FULL * whole and requested - spare <= _IDLE * whole:
            yield Problem(
                Severity.WARNING,
                state.nodes[node].reference,
                None,
                f"Full on paper and idle in fact: of {amount(name, whole)}, {requested / whole:.0%} is "
                f"requested and {max(0, requested - spare) / whole:.0%} is used on average.",
                "Lower the requests of its pods; `nodeward rightsize` says how many nodes that frees.",
            )
