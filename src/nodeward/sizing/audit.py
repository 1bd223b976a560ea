"""Runs the rules that the inputs allow."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import Protocol

from msgspec import UNSET, Struct, UnsetType

from nodeward.errors import did_you_mean
from nodeward.kube.objects import Node, ResourceQuota
from nodeward.kube.quantity import CPU, MEMORY
from nodeward.kube.requests import qos_of
from nodeward.kube.workloads.members import titles_of
from nodeward.scheduler.admission import AdmissionChain, RejectedError
from nodeward.sizing.rules import (
    best_effort_stateful,
    budget_blocks_drain,
    cpu_throttled,
    gpu_idle,
    gpu_node_untainted,
    heap_too_large,
    memory_limit_too_tight,
    memory_overcommitted,
    memory_unit,
    never_fits,
    no_requests,
    oom_killed,
    over_requested,
    replicas_share_node,
    rollout_blocked,
)
from nodeward.sizing.rules.rule import AuditInputs, Input, Problem, Severity
from nodeward.sizing.subjects import Subject, ignored_by
from nodeward.words import counted


class Rule(Protocol):
    @property
    def NAME(self) -> str: ...  # noqa: N802 (a module's constant)
    @property
    def NEEDS(self) -> tuple[Input, ...]: ...  # noqa: N802
    @property
    def check(self) -> Callable[[AuditInputs], Iterable[Problem]]: ...


_RULES: list[Rule] = [
    no_requests,
    best_effort_stateful,
    over_requested,
    memory_limit_too_tight,
    cpu_throttled,
    oom_killed,
    heap_too_large,
    memory_unit,
    rollout_blocked,
    never_fits,
    replicas_share_node,
    budget_blocks_drain,
    gpu_node_untainted,
    memory_overcommitted,
    gpu_idle,
]
RULES = {rule.NAME: rule for rule in _RULES}
_EVERY_RULE = "all"


class AuditFinding(Struct, frozen=True):
    rule: str
    severity: Severity
    object: str
    container: str | None
    message: str
    fix: str
    file: str | None
    line: int | None
    role: str | None = None
    """Which of a custom workload's pods it is about."""


class AuditedWorkload(Struct, frozen=True):
    object: str
    qos: str
    """Of a workload with several roles, the lowest."""
    replicas: int


class NotRun(Struct, frozen=True):
    rule: str
    needs: Input


class Total(Struct, frozen=True):
    """Over the containers whose use is known."""

    requested: int
    used: int


class Audit(Struct, frozen=True):
    findings: list[AuditFinding]
    workloads: list[AuditedWorkload]
    not_run: list[NotRun]
    ignored: int
    totals: dict[str, Total]
    warnings: list[str]
    titles: dict[str, str] | UnsetType = UNSET
    """What to call a workload for people, where its reference would mislead them."""

    def fails(self, threshold: Severity) -> bool:
        return any(finding.severity.rank <= threshold.rank for finding in self.findings)


def parse_rules(text: str) -> set[str]:
    for name in (names := set(text.replace(",", " ").split())):
        if name not in RULES:
            raise ValueError(f"there is no rule {name}{did_you_mean(name, RULES)}")
    return names


def audit(
    inputs: AuditInputs, ignore: Set[str], *, whole_cluster: bool, warnings: Sequence[str] = ()
) -> Audit:
    available = _available(inputs, whole_cluster)
    exempt = {subject.reference: subject.ignored_rules for subject in inputs.subjects}
    exempt |= {node.reference: ignored_by(node.metadata.annotations) for node in inputs.state.nodes}
    subjects = {subject.reference: subject for subject in inputs.subjects}
    findings, not_run, ignored = [], [], 0
    for name, rule in RULES.items():
        if name in ignore:
            continue
        if lacking := [need for need in rule.NEEDS if need not in available]:
            not_run.append(NotRun(name, lacking[0]))
            continue
        for problem in rule.check(inputs):
            if {name, _EVERY_RULE}.intersection(exempt.get(problem.object, ())):
                ignored += 1
            else:
                findings.append(_finding(name, problem, subjects.get(problem.object)))
    findings.sort(key=lambda finding: finding.severity.rank)
    workloads = list(_workloads(inputs.subjects))
    warnings = [*warnings, *inputs.state.warnings, *inputs.usage.warnings, *_doubts(inputs, exempt)]
    titles = titles_of((subject.object, subject.sample) for subject in inputs.subjects)
    return Audit(findings, workloads, not_run, ignored, _totals(inputs), warnings, titles)


def _finding(rule: str, problem: Problem, subject: Subject | None) -> AuditFinding:
    if subject is None:
        return AuditFinding(rule, *problem, None, None)
    file, line = subject.place or (None, None)
    return AuditFinding(
        rule, *problem._replace(object=subject.object), file, line, subject.role_name or None
    )


def _workloads(subjects: Iterable[Subject]) -> Iterator[AuditedWorkload]:
    for reference, group in itertools.groupby(subjects, lambda subject: subject.object):
        roles = list(group)
        lowest = min(qos_of(role.sample) for role in roles)  # the names sort as the classes rank
        yield AuditedWorkload(reference, lowest, sum(role.replicas for role in roles))


def _available(inputs: AuditInputs, whole_cluster: bool) -> set[Input]:
    has_nodes, usages = bool(inputs.cluster.all(Node)), inputs.usage.containers.values()
    met = {
        Input.CLUSTER: has_nodes,
        Input.ALL_WORKLOADS: has_nodes and whole_cluster,
        Input.CLUSTER_OR_QUOTA: has_nodes or bool(inputs.cluster.all(ResourceQuota)),
        Input.USAGE: bool(usages),
        Input.THROTTLING: any(usage.throttled is not None for usage in usages),
        Input.GPU_METRICS: bool(inputs.usage.gpus),
    }
    return {need for need, present in met.items() if present}


def _totals(inputs: AuditInputs) -> dict[str, Total]:
    requested: dict[str, float] = defaultdict(float)
    used: dict[str, float] = defaultdict(float)
    for subject, container, usage in inputs.measured():
        requests = container.resources.requests.units()
        for name, mean in [(CPU, usage.cpu_mean), (MEMORY, usage.memory_mean)]:
            if mean is not None:
                requested[name] += requests.get(name, 0) * subject.replicas
                used[name] += mean * subject.replicas
    return {name: Total(round(requested[name]), round(used[name])) for name in sorted(used)}


def _doubts(inputs: AuditInputs, exempt: dict[str, list[str]]) -> Iterator[str]:
    for reference, names in exempt.items():
        for name in sorted({*names} - {*RULES, _EVERY_RULE}):
            yield f"{reference} ignores {name}, which is no rule{did_you_mean(name, RULES)}"
    admission = AdmissionChain(inputs.cluster)
    for subject in (subject for subject in inputs.subjects if subject.place):
        try:
            admission.validate(subject.sample)
        except RejectedError as error:
            yield f"the API server would reject the pods of {subject.reference}: {error}"
    if inputs.oom_kills:
        known = {pod.metadata.uid for subject in inputs.subjects for pod in subject.pods}
        if strays := sum(kill.count for kill in inputs.oom_kills if kill.pod_uid not in known):
            yield f"{counted(strays, 'OOM kill')} in the logs matched no pod here; `nodeward scan` lists them"
