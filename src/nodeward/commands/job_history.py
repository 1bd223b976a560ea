"""Gathers the runs of Kubernetes jobs, from Prometheus, a cluster's pods and the repair records."""

from collections.abc import Callable
from datetime import datetime

import polars as pl

from nodeward.inputs.cluster import ClusterSource
from nodeward.kube.cluster import Cluster
from nodeward.postmortem import pods
from nodeward.postmortem.job_table import job_table
from nodeward.prometheus import Server
from nodeward.prometheus.jobs import PodHistory, read_pod_history
from nodeward.protocol.repairs import Record
from nodeward.words import counted


def read_jobs(
    source: ClusterSource | None,
    server: Server | None,
    period: tuple[datetime, datetime],
    warn: Callable[[str], None],
) -> pl.DataFrame:
    """Read the study's jobs. `period` is what Prometheus is asked about."""
    history = read_pod_history(server, *period) if server else PodHistory()
    cluster = source.load() if source else Cluster()
    remembered = list(history.ranks)
    records: dict[str, Record] = {}
    if source and not source.paths:
        found = source.remembered(warn)
        records = found.records
        remembered += pods.remembered_by_events(found.events)
    jobs = job_table(cluster, remembered, records, history.addresses)
    for text in (*history.warnings, *cluster.warnings):
        warn(text)
    if jobs.is_empty():
        warn("no pod with a GPU is known to have run")
    elif not server:
        warn(
            "a cluster forgets the pods that were deleted, so jobs may be missing; --prometheus has them"
        )
    if gone := len(jobs.filter(state="GONE")):
        warn(
            f"nothing says how {counted(gone, 'job')} ended (GONE); such a job counts as not failed"
        )
    return jobs
