"""Containers that were killed for memory, or may have been."""

from collections.abc import Iterator
from typing import NamedTuple

from nodeward.kube.pods import Pod
from nodeward.kube.quantity import MEMORY
from nodeward.sizing.subjects import Subject

_SIGKILL = 137


class Kill(NamedTuple):
    pod: Pod
    container: str
    certain: bool
    """Exit code 137 alone also fits a failed probe, or a stop that took too long."""
    limit: int | None


def kills_of(subject: Subject) -> Iterator[Kill]:
    for pod in subject.pods:
        for status in pod.status.container_statuses + pod.status.init_container_statuses:
            if status.state.terminated is None and status.last_state.terminated is None:
                continue
            ends = [end for end in (status.state.terminated, status.last_state.terminated) if end]
            certain = any(end.reason == "OOMKilled" for end in ends)
            explained = pod.terminating or pod.status.reason  # such as Evicted
            if certain or (any(end.exit_code == _SIGKILL for end in ends) and not explained):
                limits = (
                    c.resources.limits.units()
                    for c in pod.spec.all_containers
                    if c.name == status.name
                )
                yield Kill(pod, status.name, certain, next(limits, {}).get(MEMORY))
