"""Jobs on Kubernetes, for `why`."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from nodeward.clock import REAL_CLOCK
from nodeward.commands.why import Wait
from nodeward.errors import NodewardError
from nodeward.inputs.cluster import ClusterSource
from nodeward.kube.cluster import Cluster
from nodeward.kube.objects import Node
from nodeward.postmortem import pods
from nodeward.postmortem.nodes import Witnesses
from nodeward.postmortem.runs import Attempt, Rank
from nodeward.postmortem.workloads import Workloads
from nodeward.repair.hosts import aliases_of
from nodeward.scheduler import fit
from nodeward.scheduler.cycle import FitOutcome
from nodeward.scheduler.profile import Profiles

if TYPE_CHECKING:
    from nodeward.prometheus import Server

_USUAL_HISTORY = timedelta(days=14)


class KubernetesJobs:
    """`remembered` are the runs of pods that another source, such as Prometheus, knows."""

    def __init__(
        self,
        cluster: Cluster,
        profiles: Profiles,
        stored: Witnesses | None = None,
        remembered: Sequence[Rank] = (),
    ) -> None:
        self._cluster, self._profiles, stored = cluster, profiles, stored or Witnesses()
        nodes = cluster.all(Node).values()
        self.warnings, self._unread = list(cluster.warnings), ""
        self.witnesses = stored._replace(sizes=_sizes(list(nodes)), aliases=aliases_of(nodes))
        self._workloads = Workloads(
            cluster, [*remembered, *pods.remembered_by_repairs(stored.records)]
        )

    @classmethod
    def of(cls, source: ClusterSource, remembered: Sequence[Rank] = ()) -> "KubernetesJobs":
        """Read saved files; or the live cluster, with all that it remembers."""
        profiles, cluster = source.profiles(), source.load()
        if source.paths:
            return cls(cluster, profiles, None, remembered)
        records, healths, since, events = source.remembered(cluster.warnings.append)
        stored = Witnesses(None, records, healths, since)
        return cls(cluster, profiles, stored, [*remembered, *pods.remembered_by_events(events)])

    @classmethod
    def with_history(
        cls,
        source: ClusterSource,
        server: "Server | None",
        job: str | None,
        since: datetime | None = None,
        until: datetime | None = None,
        *,
        optional: bool = False,
    ) -> "KubernetesJobs":
        """Read a cluster, and the pods that Prometheus remembers: of a job's namespace, or all.

        If the server is `optional`, its failure is only a warning.
        """
        if server is None:
            return cls.of(source)
        from nodeward.prometheus.jobs import read_pod_history

        now = REAL_CLOCK.now()
        until = min(until or now, now)
        namespace = job.split("/")[-2] if job and "/" in job else None
        try:
            history = read_pod_history(server, since or until - _USUAL_HISTORY, until, namespace)
        except NodewardError as error:
            if not optional:
                raise
            jobs = cls.of(source)
            jobs._unread = f"pods that are gone may be missing: {error}"
            jobs.warnings.append(jobs._unread)
            return jobs
        jobs = cls.of(source, history.ranks)
        jobs.warnings += history.warnings
        return jobs

    def attempts(self, job: str) -> list[Attempt]:
        try:
            reference = self._workloads.resolve(job)
        except NodewardError as error:
            if self._unread:
                raise NodewardError(f"{error} ({self._unread})") from None
            raise
        return self._workloads.attempts(reference)

    def every_attempt(self, since: datetime | None) -> list[Attempt]:
        return [
            each
            for name in self._workloads.every_reference()
            for each in self._workloads.attempts(name)
        ]

    def wait_of(self, job: str) -> Wait | None:
        own = self._workloads.pods_of(job)
        waiting = next((pod.key for pod in own if pod.waiting), None)
        if not waiting and any(pod.status.phase == "Pending" for pod in own):
            return Wait(
                "It has a node, and its containers have yet to start.",
                ["`kubectl describe pod` says why."],
            )
        try:
            found = fit.fit(
                self._cluster, fit.FitQuestion(pod=waiting or job.partition("/")[2]), self._profiles
            )
        except NodewardError:
            return Wait(
                "No pod of it is here, and no queue holds it.", ["`kubectl describe` may say why."]
            )
        if pod := next((pod for pod in found.pods if pod.verdict is not FitOutcome.FITS), None):
            steps = [
                *(fix.text for fix in pod.fixes),
                f"`nodeward fit {waiting or job.partition('/')[2]}` has the whole answer.",
            ]
            return Wait(pod.message or f"Its verdict is {pod.verdict}.", steps)
        return Wait("There is room for it now.", [])


def _sizes(nodes: Sequence[Node]) -> dict[str, int]:
    """Count each node's GPUs, where pods ask for whole ones of one kind.

    A device plugin that restarts forgets a GPU that is gone, so a node that is one short of its like
    is taken to be whole.
    """
    kinds = {node.name: next(iter(node.gpus.items())) for node in nodes if len(node.gpus) == 1}
    usual = set(kinds.values())
    return {
        name: count + 1 if count > 1 and (kind, count + 1) in usual else count
        for name, (kind, count) in kinds.items()
    }
