"""Finds a Kubernetes workload, its pods, those that are gone, and its attempts."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from nodeward.errors import NodewardError, did_you_mean
from nodeward.kube.cluster import Cluster
from nodeward.kube.kueue import KueueWorkload
from nodeward.kube.meta import epoch
from nodeward.kube.pods import Pod
from nodeward.kube.workloads import volcano
from nodeward.kube.workloads.base import CustomWorkload
from nodeward.kube.workloads.builtin import Job, Workload
from nodeward.kube.workloads.members import gang_of, membership, title_of
from nodeward.postmortem.conditions import with_conditions
from nodeward.postmortem.pods import ranks_of
from nodeward.postmortem.runs import Attempt, Ending, Rank, attempts_of, replaceable_at
from nodeward.words import some_of

_IN_TEAMS = (
    "Deployment",
    "ReplicaSet",
    "DaemonSet",
    "CronJob",
    "LeaderWorkerSet",
    "InferenceService",
)
"""The kinds whose pods do not all work together."""
_SAME_END = 600
"""By how many seconds two witnesses may differ on when a pod ended."""


class Workloads:
    """Finds the runs of workloads. `remembered` are runs of pods that the cluster may no longer have."""

    def __init__(self, cluster: Cluster, remembered: Iterable[Rank] = ()) -> None:
        self._cluster = cluster
        self._objects = {
            o.reference: o for o in cluster if isinstance(o, Workload | CustomWorkload)
        }
        self._queued = {each.job: each for each in cluster.all(KueueWorkload).values()}
        self._pods: dict[str, list[Pod]] = defaultdict(list)
        """By their own reference, and that of each owner and gang."""
        self._top: dict[str, str] = {}
        for pod in cluster.all(Pod).values():
            names = list(self._names(pod))
            self._top[pod.key] = _uppermost(names)
            for name in set(names):
                self._pods[name].append(pod)
        self._remembered: dict[str, list[Rank]] = defaultdict(list)
        for rank in remembered:
            self._remembered[rank.name].append(rank)

    def _names(self, pod: Pod) -> Iterator[str]:
        """Yield the references that stand for a pod, the one that its user knows last."""
        yield pod.reference
        if gang := gang_of(pod, self._cluster):
            yield gang.reference
        if owner := pod.controller:
            yield from self._lineage(f"{owner.kind}/{pod.namespace}/{owner.name}")
        if found := membership(pod, self._cluster):
            yield found[1].workload

    @functools.cached_property
    def _gone(self) -> dict[str, list[str]]:
        """By workload, the pods that are gone. Each is of the workload with the longest name that begins its own."""
        by_name: dict[str, list[str]] = defaultdict(list)
        for reference in {*self._objects, *self._pods}:
            if not reference.startswith("Pod/"):
                by_name[reference.partition("/")[2]].append(reference)
        found: dict[str, list[str]] = defaultdict(list)
        for key in sorted(self._remembered.keys() - self._top.keys()):
            stems = (key[:at] for at in range(len(key) - 1, 0, -1) if key[at] == "-")
            owners = by_name.get(next((stem for stem in stems if stem in by_name), ""), [])
            owners = [rank.owner for rank in self._remembered[key] if rank.owner] or owners
            for reference in {
                f"Pod/{key}",
                *(above for owner in owners for above in self._lineage(owner)),
            }:
                found[reference].append(key)
        return found

    def _lineage(self, reference: str) -> list[str]:
        lineage = [reference]
        while (item := self._objects.get(lineage[-1])) and (owner := item.controller):
            if (above := f"{owner.kind}/{item.namespace}/{owner.name}") in lineage:
                break
            lineage.append(above)
        return lineage

    def resolve(self, asked: str) -> str:
        """Find the reference for `Kind/namespace/name`, `namespace/name` or a name. A pod comes first."""
        known = {*self._objects, *self._pods, *self._gone}
        kind, rest = asked.split("/", 1) if asked.count("/") == 2 else ("", asked)
        alike = [
            each for each in sorted(known) if each.endswith(f"/{rest}") and each.count("/") == 2
        ]
        alike = [each for each in alike if kind.lower() in ("", each.partition("/")[0].lower())]
        if len({each.partition("/")[2] for each in alike}) > 1:
            raise NodewardError(f"{asked} could be {some_of(alike)}; give its namespace")
        if alike:
            return min(
                alike,
                key=lambda each: (not each.startswith("Pod/"), -len(self._pods.get(each, ()))),
            )
        if "/" in rest and kind.lower() != "pod" and self._gone_by_prefix(rest):
            return f"{kind or 'Workload'}/{rest}"
        names = known if kind else {each.partition("/")[2] for each in known}
        hint = did_you_mean(asked, names) or ", and nothing remembers its pods"
        raise NodewardError(f"the cluster has no {asked}{hint}")

    def _gone_by_prefix(self, key: str) -> list[str]:
        """List the pods of a workload that is gone too, unless another could claim them."""
        claimed = {
            pod
            for owner, pods in self._gone.items()
            if not owner.startswith("Pod/")
            for pod in pods
        }
        return [
            pod
            for pod in self._remembered
            if pod.startswith(f"{key}-") and pod not in self._top and pod not in claimed
        ]

    def pods_of(self, reference: str) -> list[Pod]:
        return self._pods.get(reference, [])

    def attempts(self, reference: str) -> list[Attempt]:
        """List a workload's attempts. Those of a pod in a gang are the gang's in which it took part."""
        pods = self.pods_of(reference)
        if reference.startswith("Pod/") and pods and (found := self._with_its_gang(pods[0])):
            return found
        teams = [attempts_of(reference, ranks) for ranks in self._teams(reference) or [[]]]
        workload, queued = self._objects.get(reference), self._queued.get(reference)
        attempts = with_conditions(_in_one_line(reference, teams), workload, queued)
        title = title_of(reference, pods[0]) if pods else ""
        if isinstance(workload, volcano.VolcanoJob):
            title = volcano.title(reference)
        return [each._replace(title=title) for each in attempts] if title else attempts

    def _with_its_gang(self, pod: Pod) -> list[Attempt]:
        gang, own = gang_of(pod, self._cluster), self._ranks(pod)
        if gang is None or own[-1].ending is Ending.COMPLETED:
            return []
        if own[-1].ending is Ending.RUNNING and (gang.minimum or not gang.fails_together):
            return []
        return [
            each._replace(job=pod.reference, title="")
            for each in self.attempts(gang.reference)
            if any(rank.name == pod.key for rank in each.ranks)
        ]

    def _teams(self, reference: str) -> list[list[Rank]]:
        """Sort a workload's runs by who works with whom. A Deployment's replicas each work alone."""
        teams: dict[str, list[Rank]] = defaultdict(list)
        in_teams = reference.partition("/")[0] in _IN_TEAMS
        for pod in self.pods_of(reference):
            teams[self._team_of(pod) if in_teams else ""] += self._ranks(pod)
        workload = self._objects.get(reference)
        born = epoch(workload.metadata.creation_timestamp) if workload else None
        for key in self._gone_of(reference):
            runs = _merged(self._remembered[key])
            # An older workload may have had its name.
            if runs := [run for run in runs if not (born and run.end and run.end < born)]:
                teams[key if in_teams else ""] += runs
        return list(teams.values())

    def _team_of(self, pod: Pod) -> str:
        if gang := gang_of(pod, self._cluster):
            return gang.reference
        return pod.controller.name if pod.controller and pod.controller.kind == "Job" else pod.key

    def _gone_of(self, reference: str) -> list[str]:
        if reference in self._pods or reference in self._objects or reference in self._gone:
            return self._gone.get(reference, [])
        return self._gone_by_prefix(reference.partition("/")[2])

    def every_reference(self) -> list[str]:
        """Name each workload once, as its user knows it. Each of a CronJob's Jobs has its own end."""
        gone = {pod: f"Pod/{pod}" for pods in self._gone.values() for pod in pods}
        for reference, pods in self._gone.items():
            if not reference.startswith(("Pod/", "CronJob/")):
                gone |= dict.fromkeys(pods, _uppermost(self._lineage(reference)))
        finite = (
            name for name, item in self._objects.items() if isinstance(item, Job | CustomWorkload)
        )
        tops = (_uppermost(self._lineage(name)) for name in finite)
        return sorted({*self._top.values(), *gone.values(), *tops})

    def every_run(self) -> Iterator[Rank]:
        """Yield each run of each pod once, whoever tells of it."""
        for pod in self._cluster.all(Pod).values():
            yield from self._ranks(pod)
        for key in sorted(self._remembered.keys() - self._top.keys()):
            yield from _merged(self._remembered[key])

    def _ranks(self, pod: Pod) -> list[Rank]:
        """List a pod's runs, after those of earlier pods with its name."""
        present, remembered = ranks_of(pod, self._cluster), self._remembered.get(pod.key, [])
        uid, starts = pod.metadata.uid, (rank.start for rank in present)
        if cards := next(
            (each.cards for each in remembered if each.uid == uid and each.cards), None
        ):
            present = [replace(rank, cards=cards) for rank in present]
        born = min(filter(None, [epoch(pod.metadata.creation_timestamp), *starts]), default=0)
        others = (rank for rank in remembered if not (uid and rank.uid == uid))
        earlier = [rank for rank in others if rank.end and rank.end <= born]
        oldest = present[0]  # a pod's status tells only of its last restart
        earlier += [
            rank
            for rank in remembered
            if rank.uid == uid and rank.start and rank.end
            if rank.end <= (oldest.start or 0) and rank.end != oldest.end
        ]
        return [*_merged(earlier), *present]


def _uppermost(names: Sequence[str]) -> str:
    """A static pod's owner is its node."""
    return next((n for n in reversed(names) if not n.startswith(("CronJob/", "Node/"))), names[-1])


def _merged(ranks: Sequence[Rank]) -> list[Rank]:
    """Make one run of each that several witnesses tell of. The most telling ending counts."""
    runs: list[Rank] = []
    for rank in sorted(ranks, key=lambda rank: rank.end or math.inf):
        last = runs[-1] if runs else None
        if last and _is_same_run(last, rank):
            better, other = sorted(
                [last, rank],
                key=lambda each: (not each.ending.is_explained, each.ending is Ending.GONE),
            )
            fields = ("node", "start", "gpus", "cards", "uid", "owner")
            runs[-1] = replace(
                better, **{name: getattr(better, name) or getattr(other, name) for name in fields}
            )
        else:
            runs.append(rank)
    return runs


def _is_same_run(one: Rank, other: Rank) -> bool:
    if one.start and one.end and other.start and other.start >= one.end:
        return False
    if one.uid and other.uid:
        return one.uid == other.uid
    return abs((one.end or 0) - (other.end or 0)) <= _SAME_END


def _in_one_line(job: str, teams: Sequence[list[Attempt]]) -> list[Attempt]:
    """Order the attempts of teams that work apart. Those that live are one, as of their latest start."""
    if len(teams) == 1:
        return teams[0]
    dead = [each for team in teams for each in team if each.first_to_die]
    living = [rank for team in teams if not team[-1].first_to_die for rank in team[-1].ranks]
    return sorted([*dead, Attempt(job, living)] if living else dead, key=_last_news)


def _last_news(attempt: Attempt) -> float:
    if first := attempt.first_to_die:
        return replaceable_at(first) if first.start or first.end else 0
    return max(rank.start or math.inf for rank in attempt.ranks)
