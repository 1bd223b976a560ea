"""A workload that holds state is BestEffort."""

import re
from collections.abc import Iterator

from nodeward.kube.requests import qos_of
from nodeward.sizing.rules.rule import AuditInputs, Problem, Severity
from nodeward.sizing.subjects import Subject

NAME, NEEDS = "best-effort-stateful", ()
_DATABASE = re.compile(
    r"(?:^|/)(postgres(?:ql)?|mysql|mariadb|mongo(?:db)?|redis|valkey|etcd|cassandra|elasticsearch"
    r"|opensearch|clickhouse(?:-server)?|cockroach|kafka|zookeeper|rabbitmq|minio|influxdb)(?:[:@]|$)"
)


def _why_stateful(subject: Subject) -> str | None:
    spec = subject.sample.spec
    if subject.kind == "StatefulSet":
        return "It is a StatefulSet"
    if any(volume.persistent_volume_claim for volume in spec.volumes):
        return "It has a volume claim"
    # A Job with a database's image is most likely its client, making a backup.
    servers = () if subject.kind in ("Job", "CronJob") else spec.containers
    databases = (_DATABASE.search(container.image) for container in servers)
    return next((f"It runs {database[1]}" for database in databases if database), None)


def check(inputs: AuditInputs) -> Iterator[Problem]:
    for subject in inputs.subjects:
        best_effort = subject.replicas and qos_of(subject.sample) == "BestEffort"
        if best_effort and (why := _why_stateful(subject)):
            message = (
                f"{why} and is BestEffort: when its node runs out of memory, the kernel kills it first "
                "(oom_score_adj 1000), in the middle of any write."
            )
            fix = "Give it CPU and memory requests, with the memory request equal to its limit."
            yield Problem(Severity.ERROR, subject.reference, None, message, fix)
