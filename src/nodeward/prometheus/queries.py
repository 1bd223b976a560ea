"""The queries. Each covers all pods at once, so their number does not grow with the cluster."""

import json
import operator
import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from nodeward.kube.quantity import CPU, MEMORY
from nodeward.prometheus.client import Client, TooMuchError

Key = tuple[str, ...]

BY = ("namespace", "pod", "container")
_MOST_NAMESPACES = 50
_MOST_HALVINGS = 5
STEP = 300
"""Seconds between the points of a subquery, and the span of a CPU rate."""


class Query(NamedTuple):
    text: str
    """With RANGE for the span of time."""
    join: Callable[[float, float], float] = max
    """Makes one value of those of two spans."""
    by: Key = BY


class Queries:
    def __init__(self, namespaces: Collection[str], percentile: float) -> None:
        few = len(namespaces) <= _MOST_NAMESPACES
        pattern = json.dumps("|".join(map(re.escape, sorted(namespaces))) if few else ".+")
        scope = f'{{namespace=~{pattern},container!="",container!="POD"}}'
        by = f"by ({','.join(BY)})"
        self.memory, self.cpu = (
            f"container_memory_working_set_bytes{scope}",
            f"container_cpu_usage_seconds_total{scope}",
        )

        def cores(function: str, span: str = f"{STEP}s") -> str:
            """cAdvisor can give a series for each core, and two jobs can scrape one cAdvisor."""
            return f"max {by} (sum without (cpu) ({function}({self.cpu}[{span}])))"

        rate = f"{cores('rate')}[RANGE:{STEP}s]"
        # On the raw series: a subquery would see one sample in many, and lose the peaks between.
        self.memory_peak = Query(f"max {by} (max_over_time({self.memory}[RANGE]))")
        self.memory_mean = Query(f"max {by} (avg_over_time({self.memory}[RANGE]))", _mean)
        self.memory_now = Query(
            f"max {by} (last_over_time({self.memory}[RANGE]))", lambda _, later: later
        )
        self.cpu_percentile = Query(f"quantile_over_time({percentile / 100}, {rate})")
        self.cpu_mean = Query(f"avg_over_time({rate})", _mean)
        self.cpu_peak = Query(f"max_over_time({cores('irate')}[RANGE:1m])")
        self.first_and_last = {
            resource: (Query(f"min_over_time({seen})", min), Query(f"max_over_time({seen})"))
            for resource, series in [(CPU, self.cpu), (MEMORY, self.memory)]
            for seen in [f"max {by} (timestamp({series}))[RANGE:{STEP}s]"]
        }
        self.throttled, self.periods = (
            Query(
                f"sum {by} (increase(container_cpu_cfs_{name}_total{scope}[RANGE]))", operator.add
            )
            for name in ("throttled_periods", "periods")
        )
        self.memory_trend = f"max {by} (max_over_time({self.memory}[RANGE]))"
        self.cpu_trend = cores("rate", "RANGE")

        within = f"namespace=~{pattern}"
        self.killed_at = Query(
            f'max {by} (max_over_time(kube_pod_container_resource_limits{{{within},resource="memory"}}[RANGE]))'
            f" and on ({','.join(BY)}) max_over_time("
            f'kube_pod_container_status_last_terminated_reason{{{within},reason="OOMKilled"}}[RANGE]) > 0'
        )
        self.owners = {
            kind: Query(
                f"max by ({','.join(labels)}) (last_over_time(kube_{metric}_owner{{{within}}}[RANGE]))",
                by=labels,
            )
            for kind, metric, label in [
                ("Pod", "pod", "pod"),
                ("ReplicaSet", "replicaset", "replicaset"),
                ("Job", "job", "job_name"),
            ]
            for labels in [("namespace", label, "owner_kind", "owner_name")]
        }
        # Unless its labels are honoured, `pod` is the exporter's own and the workload's is renamed.
        gpu_labels = ("namespace", "pod", "exported_namespace", "exported_pod", "gpu")
        gpus = f"avg by ({','.join(gpu_labels)}) (DCGM_FI_DEV_GPU_UTIL)[RANGE:{STEP}s]"
        self.gpu_sum = Query(f"sum_over_time({gpus})", operator.add, gpu_labels)
        self.gpu_count = Query(f"count_over_time({gpus})", operator.add, gpu_labels)


def _mean(earlier: float, later: float) -> float:
    return (earlier + later) / 2


def run(
    client: Client, query: Query, end: float, seconds: int, halvings: int = 0
) -> dict[Key, float]:
    """Halves the span for as long as the server finds it too much."""
    try:
        found = client.at(query.text.replace("RANGE", f"{seconds}s"), end)
    except TooMuchError as error:
        if halvings == _MOST_HALVINGS or seconds < 4 * STEP:
            raise TooMuchError(
                f"{error}; try a shorter --history, or one namespace with -n"
            ) from None
        half = seconds // 2
        values = run(client, query, end - half, seconds - half, halvings + 1)
        for key, value in run(client, query, end, half, halvings + 1).items():
            values[key] = query.join(values[key], value) if key in values else value
        return values
    return {
        tuple(s.metric.get(label, "") for label in query.by): value
        for s in found
        for _, value in s.points()
    }


def trend(
    client: Client, text: str, start: float, end: float, points: int
) -> Iterator[tuple[Key, int, float]]:
    """For each series, the value at each place. It only illustrates, so it may come up empty."""
    step = max(STEP, int(end - start) // points)
    first = end - step * (points - 1)
    try:
        found = client.over(text.replace("RANGE", f"{step}s"), first, end, step)
    except TooMuchError:
        return
    for series in found:
        key = tuple(series.metric.get(label, "") for label in BY)
        yield from ((key, round((time - first) / step), value) for time, value in series.points())
