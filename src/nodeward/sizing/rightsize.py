"""Recommends requests and limits for each container."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from nodeward.kube.pods import Container
from nodeward.kube.quantity import CPU, MEMORY, Resources
from nodeward.kube.requests import qos_of
from nodeward.kube.runtime_settings import entries
from nodeward.kube.workloads.members import titles_of
from nodeward.scheduler.state import State
from nodeward.sizing import proof
from nodeward.sizing.formula import Formula, Situation, size_cpu, size_memory
from nodeward.sizing.heaps import heap_of, hidden_setting
from nodeward.sizing.json_patch import JsonPatch, json_patch
from nodeward.sizing.proof import Proof, RequestsAndLimits
from nodeward.sizing.subjects import Subject, kills_of
from nodeward.sizing.usage import CONFIDENT_HOURS, ENOUGH_HOURS, FleetUsage, Usage

_WORDS = {CPU: "CPU", MEMORY: "memory"}


class AdviceBasis(Struct, frozen=True):
    confidence: str
    """`high`, `low` with under a week of history, or `none`."""
    percentile: float
    cpu_headroom: float
    memory_headroom: float
    usage: Usage | None
    notes: list[str]


class Advice(Struct, frozen=True):
    object: str
    container: str
    sidecar: bool
    replicas: int
    current: RequestsAndLimits
    recommended: RequestsAndLimits | None
    """None without enough history. A resource that is left alone has its current numbers."""
    evidence: AdviceBasis
    problem: str | None = None
    """Why the cluster would refuse the workload's new numbers, or have no room for them."""
    custom: bool = False
    """Whether `object` is of a custom kind, which may share its name with a built-in one."""
    role: str | None = None
    """Which of a custom workload's pods it is about."""
    patch: JsonPatch | None = None
    """The change to a custom workload."""
    operated: bool = False
    """Whether an operator makes its pods, so that only a change to the operator's object lasts."""


class Rightsizing(Struct, frozen=True):
    containers: list[Advice]
    proof: Proof | None
    warnings: list[str]
    titles: dict[str, str] | UnsetType = UNSET
    """What to call a workload for people, where its reference would mislead them."""


def rightsize(
    subjects: Sequence[Subject], state: State, usage: FleetUsage, formula: Formula
) -> Rightsizing:
    advice = {subject: list(_advise(subject, usage.containers, formula)) for subject in subjects}
    changes: dict[Subject, dict[str, RequestsAndLimits]] = defaultdict(dict)
    for subject, own in advice.items():
        for each in own:
            if each.recommended and each.recommended != each.current:
                changes[subject][each.container] = each.recommended
    proved, problems = proof.prove(changes, state)
    containers = [replace(a, problem=problems.get(s)) for s, own in advice.items() for a in own]
    titles = titles_of((subject.object, subject.sample) for subject in subjects)
    return Rightsizing(containers, proved, [*state.warnings, *usage.warnings], titles)


def _sized(resources: Resources) -> dict[str, int]:
    return {name: units for name, units in resources.units().items() if name in _WORDS}


def _advise(
    subject: Subject, usages: Mapping[tuple[str, str], Usage], formula: Formula
) -> Iterator[Advice]:
    for container in subject.containers:
        usage = usages.get((subject.reference, container.name))
        current = RequestsAndLimits(
            _sized(container.resources.requests), _sized(container.resources.limits)
        )
        recommended, confidence = None, "none"
        if usage is None:
            notes = ["No usage was found for it."]
        elif not usage.is_enough:
            hours = f"{usage.hours:.1f}"
            notes = [
                f"{hours} h of history is too little; a recommendation needs {ENOUGH_HOURS} h."
            ]
        elif subject.sample.spec.resources:
            notes = ["Its pod has pod-level resources, which nodeward does not size."]
        else:
            recommended, notes = _numbers(subject, container, current, usage, formula)
            confidence = "high" if round(usage.hours) >= CONFIDENT_HOURS else "low"
        evidence = AdviceBasis(confidence, *formula, usage, notes)
        about = subject.object, container.name, container.is_sidecar, subject.replicas
        changed = recommended if recommended != current else None
        yield Advice(
            *about,
            current,
            recommended,
            evidence,
            custom=subject.operated and not subject.maker,
            role=subject.role_name or None,
            patch=json_patch(subject, container.name, changed) if changed else None,
            operated=subject.operated,
        )


def _numbers(
    subject: Subject,
    container: Container,
    current: RequestsAndLimits,
    usage: Usage,
    formula: Formula,
) -> tuple[RequestsAndLimits, list[str]]:
    kills = [kill for kill in kills_of(subject) if kill.container == container.name]
    limits = [kill.limit or 0 for kill in kills if kill.certain]
    heap = heap_of(container)
    situation = Situation(
        current.requests,
        current.limits,
        guaranteed=qos_of(subject.sample) == "Guaranteed",
        heap=heap,
        killed_at=max([usage.oom_killed_at or 0, *limits]) or None,
        maybe_killed=any(not (kill.certain and kill.limit) for kill in kills),
        hidden_heap=hidden_setting(container, heap),
    )
    numbers, notes = RequestsAndLimits(dict(current.requests), dict(current.limits)), []
    for name, size in [(CPU, size_cpu), (MEMORY, size_memory)]:
        its = f"Its {_WORDS[name]}"
        if (scaler := subject.autoscaler) and scaler.scales_on(name, container.name):
            notes.append(f"{its} is left alone, because {scaler.reference} scales on it.")
        elif usage.is_enough_of(name) and (sizing := size(usage, situation, formula)):
            numbers.requests[name] = sizing.request
            numbers.limits.update({name: sizing.limit} if sizing.limit else {})
            notes += sizing.notes
        else:
            notes.append(f"{its} use is unknown, or known too briefly, so that is left alone.")
    lowered = numbers.limits.get(MEMORY, math.inf) < current.limits.get(MEMORY, math.inf)
    if lowered and entries(container.env_from) and not heap:
        notes.append(
            "Its envFrom is not among the manifests: check that it sets no heap above the new limit."
        )
    return numbers, notes
