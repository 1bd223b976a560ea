"""Where usage comes from: Prometheus, or a table."""

import functools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nodeward import files, times
from nodeward.errors import InputError
from nodeward.kube.quantity import parse_quantity
from nodeward.sizing.subjects import Owners, Subject
from nodeward.sizing.usage import FleetUsage, from_samples
from nodeward.tables import Column, Row, read_table
from nodeward.words import some_of

if TYPE_CHECKING:
    from nodeward.prometheus import Server

USUAL_HISTORY = timedelta(days=14)
_COLUMNS = [
    Column("time", ("timestamp", "ts", "date", "datetime")),
    Column("namespace", ("ns",)),
    Column("workload", ("deployment", "object", "owner", "pod", "pod name", "name")),
    Column("container", ("container name",)),
    Column("cpu_cores", ("cpu", "cores", "cpu usage", "cpu usage cores"), required=False),
    Column(
        "memory_bytes",
        ("memory", "mem", "mem bytes", "memory usage", "working set bytes"),
        required=False,
    ),
]


class UsageSource(NamedTuple):
    now: datetime
    server: "Server | None" = None
    table: str | None = None
    until: datetime | None = None
    history: timedelta | None = None
    """By default two weeks from Prometheus, and all of a table."""
    zone: tzinfo | None = None

    @property
    def given(self) -> bool:
        return bool(self.server or self.table)

    def read(self, subjects: Sequence[Subject], percentile: float) -> FleetUsage:
        if self.table:
            return _from_table(self, self.table, subjects, percentile)
        if self.server is None or not subjects:
            return FleetUsage({}, {}, {})
        from nodeward import prometheus

        until, history = self.until or self.now, self.history or USUAL_HISTORY
        return prometheus.read_usage(self.server, subjects, until, history, percentile)

    def working_sets(self, subjects: Sequence[Subject]) -> dict[str, int]:
        if self.server is None:
            return dict(self.read(subjects, 0).working_sets)
        from nodeward import prometheus

        namespaces = {subject.sample.namespace for subject in subjects}
        return prometheus.read_working_sets(self.server, namespaces, self.until or self.now)


def _number(text: str, delimiter: str) -> float:
    """A number as spreadsheets write it, or a quantity such as 250m or 1.5Gi."""
    if text.lower() in ("nan", "n/a", "na", "null", "-"):
        return math.nan
    # Spreadsheets separate with semicolons where the comma marks decimals.
    if delimiter != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"in {text!r} the comma could mark thousands or decimals; use a point")
    if grouped := re.fullmatch(r"(\d{1,3}(\D)\d{3}(?:\2\d{3})+)([.,]\d+)?", text):
        text = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = parse_quantity(text) / 1000
    if not 0 <= value < 2**63:
        raise ValueError(f"{text!r} is not an amount of zero or more")
    return value


def _from_table(
    source: UsageSource, path: str, subjects: Sequence[Subject], percentile: float
) -> FleetUsage:
    owners, name = Owners(subjects), files.display_name(path)
    seconds = functools.cache(lambda text: times.parse_time(text, source.zone).timestamp())

    @functools.cache
    def subject_of(namespace: str, workload: str) -> Subject | None:
        kind, _, short = workload.rpartition("/")
        named = (
            s
            for s in owners.by_name.get((namespace, short), ())
            if s.kind.lower().startswith(kind.lower().partition("/")[0])
        )
        return next(named, None) or owners.of_pod(namespace, short)

    def sample(row: Row) -> tuple[float, float, float]:
        number = functools.partial(_number, delimiter=row.delimiter)
        cpu, memory = (
            row.value(c.name, number) if row.text(c.name) else math.nan for c in _COLUMNS[-2:]
        )
        return row.value("time", seconds), cpu * 1000, memory

    samples: dict[tuple[Subject, str], list[tuple[float, float, float]]] = defaultdict(list)
    strays: Counter[str] = Counter()
    for row in read_table(path, _COLUMNS):
        if (
            not row.cells.keys() & {"cpu_cores", "memory_bytes"}
            and len(row.cells) == len(_COLUMNS) - 2
        ):
            raise InputError(name, "there is no cpu_cores or memory_bytes", f"line {row.line}")
        namespace, workload, container = (row.value(column.name, str) for column in _COLUMNS[1:4])
        values = sample(row)
        if subject := subject_of(namespace, workload):
            samples[subject, container].append(values)
        else:
            strays[f"{namespace}/{workload}"] += 1

    end = (
        source.until.timestamp()
        if source.until
        else max((t for rows in samples.values() for t, _, _ in rows), default=0)
    )
    start = end - source.history.total_seconds() if source.history else -math.inf
    containers, working_sets = {}, Counter[str]()
    for (subject, container), rows in samples.items():
        moments, cpu, memory = (
            np.array(sorted(r for r in rows if start < r[0] <= end)).reshape(-1, 3).T
        )
        if len(moments):
            containers[subject.reference, container] = from_samples(
                moments, cpu, memory, percentile
            )
        for latest in memory[~np.isnan(memory)][-1:]:
            working_sets.update({pod.key: int(latest) for pod in subject.pods})
    unknown = f"{name} has usage of {some_of(sorted(strays))}, which matches no workload here"
    warnings = [unknown] if strays else [] if samples else [f"{name} has no rows"]
    return FleetUsage(containers, {}, working_sets, warnings)
