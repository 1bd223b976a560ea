"""Puts an event file's rows back into the order of a log: by host, by boot, by time."""

import zlib
from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nodeward.logs.events import Kind
from nodeward.logs.grammar import BOOT, Subject
from nodeward.logs.options import ReadOptions
from nodeward.logs.parse.bulk import ROW_TYPE
from nodeward.logs.parse.clock import UNKNOWN
from nodeward.logs.parse.rows import ROW, Batch, Source, Topic, Topics
from nodeward.logs.parse.runs import RunBuilder, Stretch

_BATCH = 250_000
_TOPIC = [*Subject._fields, "host", "utc_offset", "year_inferred", "file", "file_date"]
_FIELDS = {  # of a row: the column, and what stands for null
    "wall": ("time", UNKNOWN),
    "uptime": ("uptime", UNKNOWN),
    **{name: (name, 0) for name in ("line", "digest", "repeats")},
}


class Loader:
    def __init__(self, table: pl.LazyFrame, wanted: pl.Expr, options: ReadOptions) -> None:
        self._options, self._topics = options, Topics()
        size, count = table.select(pl.len()).collect().item(), 0
        rows, boots = np.zeros(size, ROW_TYPE), np.zeros(size, np.int32)
        self._messages = np.full(size, b"", object)
        for start in range(0, size, _BATCH):
            batch = table.slice(start, _BATCH).filter(wanted)
            part = batch.drop("message", "pid", "process").collect()
            places = slice(count, count := count + len(part))
            boots[places] = part["boots_since"].to_numpy()
            rows["topic"][places] = self._topic_numbers(part.select(_TOPIC))
            # Most of a file is messages, so they are read only for a reason. An OOM kill's
            # names the process.
            is_kill = (part["kind"] == Kind.OOM_KILL.value).to_numpy()
            if options.keeps_messages or is_kill.any() or "digest" not in part:
                texts = batch.select(pl.col("message").fill_null("").cast(pl.Binary)).collect()
                messages = np.array(texts.to_series().to_list(), object)
                np.copyto(self._messages[places], messages, where=is_kill | options.keeps_messages)
                part = part.with_columns(digest=np.fromiter(map(zlib.crc32, messages), np.uint32))
            for field, (column, absent) in _FIELDS.items():
                rows[field][places] = part[column].fill_null(absent).to_numpy()
        self._rows = rows.view(f"V{ROW.size}")
        self._order = self._sorted(rows[:count], boots[:count])

    def _topic_numbers(self, part: pl.DataFrame) -> NDArray[np.uint32]:
        """Rows of one topic mostly stand together, so only the first of each run is looked up."""
        differs = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
        starts = part.select(differs).to_series()
        heads = part.filter(starts)
        distinct = heads.unique()
        numbers, kinds = [], {kind: kind for kind in self._options.grammar().kinds}  # as enums
        for kind, *subject, host, offset, inferred, file, date in distinct.iter_rows():
            origin = Source(file, date) if file else None
            topic = Topic(
                Subject(kinds.get(kind, kind), *subject), host, offset, inferred, None, origin
            )
            numbers.append(self._topics.number(topic))
        distinct = distinct.with_columns(number=pl.Series(numbers, dtype=pl.UInt32))
        heads = heads.join(distinct, _TOPIC, nulls_equal=True, maintain_order="left")
        return heads["number"].gather(starts.cum_sum() - 1).to_numpy()

    def _sorted(self, rows: NDArray[np.void], boots: NDArray[np.int32]) -> NDArray[np.intp]:
        """Undated rows come last, since a dated boot would count as one that followed them."""
        topics, numbers = self._topics.all, rows["topic"]
        _, hosts = np.unique([topic.host or "" for topic in topics], return_inverse=True)
        is_event = np.array([topic.subject.kind != BOOT for topic in topics])
        undated = rows["wall"] == UNKNOWN
        keys = hosts[numbers], undated, -boots, is_event[numbers], rows["wall"], rows["uptime"]
        return np.lexsort((*keys, rows["line"])[::-1])

    def stretches(self) -> Iterator[list[Stretch]]:
        options = self._options
        for start in range(0, len(self._order), _BATCH):
            places = self._order[start : start + _BATCH]
            builder = RunBuilder(self._topics, options.window_micros, options.keeps_messages)
            builder.add(Batch(self._rows.take(places).tobytes(), self._messages[places].tolist()))
            yield builder.take()
