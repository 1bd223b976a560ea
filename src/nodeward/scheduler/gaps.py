"""What a cluster's dump seems to lack."""

import re
from collections.abc import Iterable

from nodeward.kube.cluster import KINDS, Cluster
from nodeward.words import some_of

_COMPLETE = "`nodeward snapshot` saves all that is needed"
_NOT_FOUND = re.compile(
    r'(persistentvolume(?:claim)?|RuntimeClass) "([^"]*)" not found|no (PriorityClass) with name (\S+)'
)


def missing_kinds(cluster: Cluster) -> list[str]:
    """Every real cluster has a Namespace and a Service, so without them the dump is partial."""
    usual = ("Namespace", "Service", "PodDisruptionBudget")
    kinds = [kind for kind in usual if not cluster.all(KINDS[kind])]
    if kinds in ([], ["PodDisruptionBudget"]):
        return []
    return [f"The dump has no {some_of(kinds, joint='or')}, so none was considered; {_COMPLETE}."]


def missing_objects(messages: Iterable[str | None]) -> list[str]:
    """From the scheduler's and the API server's messages."""
    matches = (_NOT_FOUND.search(message) for message in messages if message)
    names = sorted({" ".join(filter(None, match.groups())) for match in matches if match})
    return [f"the dump lacks {some_of(names)} and may be partial; {_COMPLETE}"] if names else []
