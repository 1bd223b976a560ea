"""A disruption budget never allows an eviction, or two select one pod."""

from collections import defaultdict
from collections.abc import Iterator

from nodeward.kube.objects import BudgetSpec, PodDisruptionBudget, scaled
from nodeward.scheduler.budgets import Budgets
from nodeward.sizing.rules.rule import AuditInputs, Problem, Severity
from nodeward.sizing.subjects import Subject
from nodeward.words import all_of, counted

NAME, NEEDS = "budget-blocks-drain", ()
_EFFECT = "so every drain of their nodes hangs"


def check(inputs: AuditInputs) -> Iterator[Problem]:
    covered: dict[str, list[Subject]] = defaultdict(list)
    for subject in inputs.subjects:
        if not subject.replicas or subject.sample.belongs_to_node:
            continue
        pod = next(iter(subject.running), subject.sample)
        budgets = sorted(budget.reference for budget in inputs.state.index(Budgets).covering(pod))
        for reference in budgets:
            covered[reference].append(subject)
        if len(budgets) > 1:
            message = f"{all_of(budgets)} select its pods. The API server evicts no pod with two budgets, {_EFFECT}."
            fix = "Keep one budget for these pods."
            yield Problem(Severity.ERROR, subject.reference, None, message, fix)
    for reference, subjects in covered.items():
        spec = inputs.cluster.all(PodDisruptionBudget)[reference.partition("/")[2]].spec
        if found := _never_allows(spec, subjects):
            message, fix = f"{reference} {found[0]}, {_EFFECT}.", found[1]
            for subject in subjects:
                yield Problem(Severity.ERROR, subject.reference, None, message, fix)


def _never_allows(spec: BudgetSpec, subjects: list[Subject]) -> tuple[str, str] | None:
    """Say why a budget allows no eviction even when all is well, and how to mend it."""
    count = sum(subject.replicas for subject in subjects)
    least, most = spec.min_available, spec.max_unavailable
    kinds = {subject.kind for subject in subjects}
    if (kinds & {"Job", "CronJob"} or kinds == {"Pod"}) and not isinstance(least, int):
        uncounted = "a bare pod" if kinds == {"Pod"} else "a Job"
        why = f"needs a replica count, which {uncounted} does not have; it allows nothing"
        return why, "Use a whole number in minAvailable."
    if most is not None and scaled(most, count, round_up=True) == 0:
        return f"has maxUnavailable: {most}", "Set maxUnavailable: 1."
    if least is not None and scaled(least, count, round_up=True) >= count:
        why = f"has minAvailable: {least}, which is all of {counted(count, 'replica')}"
        return why, "Add a replica, or use maxUnavailable: 1 in its place."
    return None
