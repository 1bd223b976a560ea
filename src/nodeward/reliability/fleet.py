"""The nodes under study, and the time for which they were exposed."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Self

import polars as pl
from msgspec import Struct

from nodeward.errors import InputError
from nodeward.logs import HostIndex
from nodeward.reliability.inputs import InventoryNode
from nodeward.reliability.statistics import HOUR
from nodeward.words import counted

UNKNOWN_MODEL = "unknown"
_TOO_UNLIKELY = 0.01
_NODES = pl.Schema(
    {
        "node": pl.String(),
        "model": pl.String(),
        "gpus": pl.Int64(),
        "memory_gb": pl.Float64(),
        "since": pl.Float64(),  # in service, in epoch seconds
        "until": pl.Float64(),
    }
)


class Period(Struct, frozen=True):
    since: datetime
    until: datetime

    @classmethod
    def spanning(
        cls, times: Sequence[datetime], since: datetime | None, until: datetime | None
    ) -> Self | None:
        """Make the period from `since` to `until`. An end that is not given is that of the times."""
        since, until = since or min(times, default=None), until or max(times, default=None)
        return cls(since, until) if since and until and since <= until else None

    def covered_by(self, times: Sequence[datetime], span: Self) -> Self:
        """Return the part for which there are logs, given some of their times and the span of these.

        A few lines may lie close together by chance, and then silence is good news. Many do not:
        the rest was rotated away, and was not free of errors.
        """
        if span.hours >= self.hours:
            return self
        count = len({time.timestamp() // HOUR for time in times}) or 1
        chance = count * (span.hours / self.hours) ** (count - 1)  # at most, of so narrow a span
        return span if chance < _TOO_UNLIKELY else self

    @property
    def ends(self) -> tuple[float, float]:
        return self.since.timestamp(), self.until.timestamp()

    @property
    def hours(self) -> float:
        return (self.until.timestamp() - self.since.timestamp()) / HOUR

    def time_of(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(seconds, self.since.tzinfo)


class Exposure(Struct, frozen=True):
    """The size and hours in service of one GPU model. None is what the inventory did not say."""

    model: str
    nodes: int
    gpus: int | None
    memory_gb: float | None
    """The memory of each GPU, on average."""
    hours: float
    node_hours: float
    gpu_hours: float | None
    gb_hours: float | None


class StudyFleet:
    """The nodes under study: the inventory's with GPUs, or else all that the other inputs name."""

    def __init__(
        self, inventory: Sequence[InventoryNode], named: Iterable[str], size: int | None
    ) -> None:
        self._listed = HostIndex(machine.node for machine in inventory)
        self._aliases = {alias: m.node for m in inventory for alias in m.aliases}
        self._by_alias = HostIndex(self._aliases)
        self._spelling = HostIndex(named).unify()
        machines = [machine for machine in inventory if machine.gpus != 0] or list(inventory)
        self.strangers = sorted({n for n in self._spelling.values() if not self._in_inventory(n)})
        """The nodes that an input names, but that are no part of the fleet."""
        if not inventory or (size or 0) > len(machines):
            machines += [InventoryNode(name, None) for name in self.strangers]
            self.strangers = []
        if size is not None and size < len(machines):
            cause = f"it is {size:,}, but the inputs name {counted(len(machines), 'node')}"
            raise InputError("--fleet-size", cause)
        self.names = [machine.node for machine in machines]
        self._ids = {name: number for number, name in enumerate(self.names)}
        machines += [InventoryNode("", None)] * ((size or 0) - len(machines))
        self.size = len(machines)
        self._nodes = pl.DataFrame(map(_row, machines), _NODES, orient="row").with_row_index("id")

    def _in_inventory(self, name: str) -> str | None:
        by_alias = {self._aliases[alias] for alias in self._by_alias.candidates(name)}
        found = self._listed.candidates(name) or list(by_alias)
        return found[0] if len(found) == 1 else None

    def id_of(self, name: str) -> int | None:
        name = self._spelling.get(name, name)
        return self._ids.get(self._in_inventory(name) or name)

    def ids_of(self, names: pl.Series) -> pl.Series:
        """Map names to node ids, with null for a name that is not of the fleet."""
        ids = {name: self.id_of(name) for name in names.drop_nulls().unique()}
        return names.replace_strict(ids, default=None, return_dtype=pl.UInt32).alias("id")

    def during(self, period: Period) -> pl.DataFrame:
        """List the nodes in service, with `since` and `until` cut to the period, and their `hours`."""
        since, until = period.ends
        return (
            self._nodes.filter(pl.col("since") <= until, pl.col("until") >= since)
            .with_columns(pl.col("since", "until").clip(since, until))
            .with_columns(hours=(pl.col("until") - pl.col("since")) / HOUR)
        )

    def exposure(self, period: Period | None) -> list[Exposure]:
        nodes = self.during(period) if period else self._nodes.with_columns(hours=0.0)
        return [exposure_of(own) for _, own in by_model(nodes)]


def _row(machine: InventoryNode) -> tuple[object, ...]:
    in_name = re.search(r"(\d+) ?GB", machine.model or "", re.I)  # such as A100-SXM4-80GB
    return (
        machine.node,
        machine.model or UNKNOWN_MODEL,
        machine.gpus or None,
        machine.memory_gb or (float(in_name[1]) if in_name else None),
        machine.since.timestamp() if machine.since else -math.inf,
        machine.until.timestamp() if machine.until else math.inf,
    )


def by_model(frame: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    for model in frame["model"].unique().sort():
        yield model, frame.filter(model=model)


def total(column: pl.Series) -> float | None:
    """Sum a column, or return None if any part of it is not known."""
    return None if column.has_nulls() else float(column.sum())


def exposure_of(nodes: pl.DataFrame) -> Exposure:
    """Add up the exposure of nodes that are all of one model."""
    hours, gigabytes = nodes["hours"], nodes["gpus"] * nodes["memory_gb"]
    gpus, memory = total(nodes["gpus"]), total(gigabytes)
    span = nodes["until"].to_numpy().max() - nodes["since"].to_numpy().min()
    return Exposure(
        nodes["model"][0],
        len(nodes),
        int(gpus) if gpus else None,
        memory / gpus if memory and gpus else None,
        float(span) / HOUR if hours.sum() else 0.0,
        float(hours.sum()),
        total(hours * nodes["gpus"]),
        total(hours * gigabytes),
    )
