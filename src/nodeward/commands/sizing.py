"""Joins manifests, a cluster and usage for `audit`, `rightsize` and `nodes`."""

from collections.abc import Sequence, Set

from msgspec.structs import replace

from nodeward import logs
from nodeward.commands.scope import Scope
from nodeward.errors import NodewardError
from nodeward.inputs.cluster import ClusterSource
from nodeward.inputs.usage import UsageSource
from nodeward.kube.cluster import Cluster
from nodeward.kube.config_maps import with_variables
from nodeward.kube.workloads.others import OtherWorkload, how_to_describe
from nodeward.scheduler import replicas
from nodeward.scheduler.allocation import Allocation, allocation
from nodeward.scheduler.state import State
from nodeward.sizing import audit as auditing
from nodeward.sizing import rightsize as rightsizing
from nodeward.sizing.formula import Formula
from nodeward.sizing.rules.rule import AuditInputs
from nodeward.sizing.subjects import Subject, subjects_of
from nodeward.sizing.usage import FleetUsage
from nodeward.sources import GRAMMARS


def _load(source: ClusterSource, paths: Sequence[str], scope: Scope) -> tuple[list[Subject], State]:
    """Load the workloads to size. With manifests, no cluster is read unless one is named."""
    if not paths:
        state = source.state()
        return subjects_of(state.cluster, None, {}), state
    manifests, profiles = scope.manifests(paths, source.site_kinds), source.profiles()
    named = source.paths or source.kubeconfig or source.context
    cluster = replicas.apply(source.load() if named else Cluster(), manifests.objects).cluster
    cluster.warnings += manifests.warnings
    if not (subjects := subjects_of(cluster, manifests.objects, manifests.places)):
        cluster.warnings.append("the manifests hold no Pod or workload")
    for item in manifests.objects:
        if isinstance(item, OtherWorkload) and not item.described:
            found = f"the pod templates of {item.reference} were found by their form, and their count is a guess"
            cluster.warnings.append(f"{found}; {how_to_describe(item.full_name)}")
    subjects = [
        replace(subject, sample=with_variables(subject.sample, manifests.config_maps))
        for subject in subjects
    ]
    return subjects, State(cluster, profiles)


def _within(scope: Scope, subjects: list[Subject]) -> list[Subject]:
    chosen = [
        s
        for s in subjects
        if scope.holds(
            s.sample.namespace, s.sample.labels, (s.maker or s.custom or s.sample).labels
        )
    ]
    if subjects and not chosen:  # or a misspelt namespace would pass an audit
        raise NodewardError(scope.found_no("workload"))
    return chosen


def _usage(
    usage: UsageSource, subjects: list[Subject], scope: Scope, percentile: float
) -> FleetUsage:
    """Read usage for whole namespaces, whatever `-l` says, lest a workload get another's pods."""
    if usage.server:
        subjects = [s for s in subjects if scope.namespace in (None, s.sample.namespace)]
    return usage.read(subjects, percentile)


def audit(
    source: ClusterSource,
    paths: Sequence[str],
    usage: UsageSource,
    log_paths: Sequence[str],
    ignore: Set[str],
    scope: Scope,
) -> auditing.Audit:
    history = (
        logs.read_logs(log_paths, logs.ReadOptions(grammars=GRAMMARS, zone=usage.zone))
        if log_paths
        else None
    )
    subjects, state = _load(source, paths, scope)
    kills, warnings = (history.oom_kills, history.warnings) if history else ([], [])
    chosen = _within(scope, subjects)
    case = AuditInputs(chosen, state, _usage(usage, subjects, scope, Formula().percentile), kills)
    whole_cluster = not (paths or scope.narrows)
    return auditing.audit(case, ignore, whole_cluster=whole_cluster, warnings=warnings)


def rightsize(
    source: ClusterSource, paths: Sequence[str], usage: UsageSource, formula: Formula, scope: Scope
) -> rightsizing.Rightsizing:
    subjects, state = _load(source, paths, scope)
    subjects = [s for s in subjects if s.replicas or s.kind == "CronJob"]
    chosen = _within(scope, subjects)
    used = _usage(usage, subjects, scope, formula.percentile)
    return rightsizing.rightsize(chosen, state, used, formula)


def nodes(source: ClusterSource, name: str | None, usage: UsageSource, scope: Scope) -> Allocation:
    state = source.state()
    in_use = (
        usage.working_sets(subjects_of(state.cluster, None, {})) if name and usage.given else None
    )
    result = allocation(state, name, in_use)
    chosen = {node.name for node in state.nodes if scope.selector.matches(node.labels)}
    result.nodes[:] = [node for node in result.nodes if node.name in chosen]
    if scope.narrows and not result.nodes:
        raise NodewardError(scope.found_no("node"))
    return result
