"""Asks the scheduler where the pods of manifests, or named ones, would go."""

from collections.abc import Callable, Sequence

from nodeward import files
from nodeward.commands.scope import Scope
from nodeward.errors import InputError
from nodeward.kube.cluster import Cluster
from nodeward.kube.pods import Pod
from nodeward.kube.site_kinds import SiteKinds
from nodeward.scheduler import fit as scheduler
from nodeward.scheduler.naming import without_kind
from nodeward.scheduler.profile import Profiles
from nodeward.scheduler.replicas import Maker
from nodeward.words import some_of


def fit(
    load: Callable[[], Cluster],
    profiles: Profiles,
    pod: str | None,
    paths: Sequence[str],
    scope: Scope,
    *,
    pending: bool,
    site_kinds: SiteKinds,
) -> scheduler.Fit:
    """Place a pod, manifests or the Pending pods. The cluster is loaded once the rest is checked."""
    manifests, pending = scope.manifests(paths, site_kinds), pending or not (pod or paths)
    if paths and not any(isinstance(item, Maker) for item in manifests.objects):
        kinds = sorted({*manifests.other_kinds, *(item.kind for item in manifests.objects)})
        found = f", only {some_of(kinds)}" if kinds else ""
        names = some_of([files.display_name(path) for path in paths])
        raise InputError(names, f"there is no Pod or workload in it{found}")
    if pod and pod.lower().endswith((".yaml", ".yml", ".json")) and files.exists(pod):
        raise InputError(pod, "this is a file, not a pod's name; give it as a manifest, with -f")
    if pod and scope.namespace and "/" not in (name := without_kind(pod)):
        pod = f"{scope.namespace}/{name}"
    question = scheduler.FitQuestion(
        pod=pod, pending=pending, manifests=manifests.objects, in_scope=scope.holds
    )
    result = scheduler.fit(cluster := load(), question, profiles)
    if pending and not result.pods:
        result.notes.insert(0, _none_pending(cluster, scope))
    result.warnings.extend(manifests.warnings)
    if manifests.other_kinds:
        result.notes.append(
            f"Any pods that these kinds make are not counted: {some_of(manifests.other_kinds, 8)}."
        )
    return result


def _none_pending(cluster: Cluster, scope: Scope) -> str:
    """Say that no pod is Pending, so that a misspelt namespace does not read as all being well."""
    pods = cluster.all(Pod).values()
    if scope.narrows and not any(scope.holds(pod.namespace, pod.labels) for pod in pods):
        return f"None is Pending, since {scope.found_no('pod')} at all."
    return f"None is Pending{' among those that -n and -l select' if scope.narrows else ''}."
