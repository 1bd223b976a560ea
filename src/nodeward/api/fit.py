"""From manifests or names to where their pods would go."""

from collections.abc import Sequence

from nodeward import files
from nodeward.api.cluster import ClusterSource
from nodeward.errors import InputError
from nodeward.kube.loading import load_manifests
from nodeward.kube.pods import Pod
from nodeward.kube.workloads import Workload
from nodeward.scheduler import fit as scheduler
from nodeward.words import some_of


def fit(
    source: ClusterSource, pod: str | None, paths: Sequence[str], *, pending: bool
) -> scheduler.Fit:
    profiles, manifests = source.profiles(), load_manifests(paths)
    if paths and not any(isinstance(item, Pod | Workload) for item in manifests.objects):
        kinds = sorted({*manifests.other_kinds, *(item.kind for item in manifests.objects)})
        found = f", only {some_of(kinds)}" if kinds else ""
        names = some_of([files.display_name(path) for path in paths])
        raise InputError(names, f"there is no Pod or built-in workload in it{found}")
    question = scheduler.Question(pod=pod, pending=pending, manifests=manifests.objects)
    result = scheduler.fit(source.load(), question, profiles)
    if manifests.other_kinds:
        result.notes.append(
            f"Any pods that these kinds make are not counted: {some_of(manifests.other_kinds, 8)}."
        )
    return result
