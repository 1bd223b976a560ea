"""A container was killed for memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from nodeward.kube.pods import Pod
from nodeward.logs import OomKill
from nodeward.sizing.formula import AFTER_A_KILL
from nodeward.sizing.rules.rule import AuditInputs, Input, Problem, Severity, size
from nodeward.sizing.subjects import Kill, Subject, kills_of
from nodeward.words import counted, some_of

NAME, NEEDS = "oom-killed", (Input.CLUSTER,)
_NODE_FIX = "Raise its memory request to what it uses, so that the node holds that much for it."


def check(inputs: AuditInputs) -> Iterator[Problem]:
    logged: dict[str | None, list[OomKill]] = defaultdict(list)
    for kill in inputs.oom_kills:
        logged[kill.pod_uid].append(kill)

    def in_logs(pods: Iterable[Pod]) -> list[OomKill]:
        return [kill for pod in pods for kill in logged.get(pod.metadata.uid, ())]

    for subject in inputs.subjects:
        by_container: dict[str, list[Kill]] = defaultdict(list)
        for found in kills_of(subject):
            by_container[found.container].append(found)
        for kills in by_container.values():
            yield _from_status(subject, kills, in_logs(kill.pod for kill in kills))
        if logged and not by_container and (only_logged := in_logs(subject.pods)):
            yield _from_logs(subject, only_logged)
        for container in subject.containers:
            name, limit = container.name, container.resources.limits.units().get("memory")
            usage = inputs.usage.containers.get((subject.reference, name))
            if usage and limit and (usage.oom_killed_at or 0) >= limit and name not in by_container:
                message = f"An earlier pod was OOM-killed, and the limit is still {size(limit)}."
                yield Problem(Severity.ERROR, subject.reference, name, message, _raise(limit))


def _raise(limit: int) -> str:
    return f"Raise the memory limit to {size(limit * AFTER_A_KILL)} or more, or find the leak."


def _from_status(subject: Subject, kills: list[Kill], logged: list[OomKill]) -> Problem:
    certain = [kill for kill in kills if kill.certain] or (kills if logged else [])
    pods, container = some_of([kill.pod.name for kill in certain or kills]), kills[0].container
    if not certain:
        return Problem(
            Severity.WARNING,
            subject.reference,
            container,
            f"Killed, cause unknown (exit code 137), in {pods}. That fits an OOM kill which the runtime "
            "missed, a failed liveness probe, or a stop that outlived its grace period.",
            "Run again with --logs and the node's kernel log, which would show an OOM kill.",
        )
    limit = max(kill.limit or 0 for kill in certain)
    by_node = not limit or (bool(logged) and all(kill.scope == "node" for kill in logged))
    cause = "when its node ran out of memory" if by_node else f"with a limit of {size(limit)}"
    own = (c for c in subject.sample.spec.all_containers if c.name == container)
    present = max((c.resources.limits.units().get("memory", 0) for c in own), default=0)
    if not by_node and present >= limit * AFTER_A_KILL:
        message = f"OOM-killed {cause}, in {pods}. New pods get {size(present)}."
        return Problem(Severity.INFO, subject.reference, container, message, "Finish the rollout.")
    message = f"OOM-killed {cause}, in {pods}. It will be again under the same load."
    fix = _NODE_FIX if by_node else _raise(limit)
    return Problem(Severity.ERROR, subject.reference, container, message, fix)


def _from_logs(subject: Subject, kills: list[OomKill]) -> Problem:
    """Report kills that only the logs show: on cgroup v1 a container outlives its killed child."""
    last, containers = kills[-1], subject.containers
    cause = "its node ran out of memory" if last.scope == "node" else "it reached its memory limit"
    return Problem(
        Severity.ERROR,
        subject.reference,
        containers[0].name if len(containers) == 1 else None,
        f"The kernel OOM-killed {counted(sum(kill.count for kill in kills), 'process', 'processes')} of its pods, "
        f"last {last.process}, because {cause} ({last.origin}).",
        _NODE_FIX if last.scope == "node" else "Raise the memory limit, or find the leak.",
    )
