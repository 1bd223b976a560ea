"""Whole columns of Slurm's times, which are epoch seconds or readings of the caller's clock."""

from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo

import polars as pl

_HOUR = 3600
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 (clock readings have no zone)


class Clock:
    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone
        self._offsets: dict[int, tuple[int, int]] = {}

    def read(
        self, texts: pl.Series, otherwise: Callable[[pl.Series], pl.Series]
    ) -> tuple[pl.Series, pl.Series]:
        """The earliest and the latest time that each can mean, which differ as clocks go back."""
        length = texts.str.len_bytes()
        early = late = texts.cast(pl.Int64, strict=False).set(~length.is_between(9, 10), None)
        if (length == len("2026-03-14T09:30:00")).any():
            parsed = texts.str.to_datetime("%Y-%m-%dT%H:%M:%S", strict=False, cache=False)
            readings = parsed.dt.epoch("s")
            hours = (by_hour := readings // _HOUR).drop_nulls().unique()
            offsets = list(map(self._offsets_at, hours))
            early, late = (
                early.fill_null(readings - by_hour.replace_strict(hours, list(side), default=None))
                for side in (zip(*offsets, strict=True) if offsets else ((), ()))
            )
        if early.has_nulls():
            others = otherwise(texts.set(early.is_not_null(), ""))
            early, late = early.fill_null(others), late.fill_null(others)
        return early, late

    def _offsets_at(self, hour: int) -> tuple[int, int]:
        if hour not in self._offsets:
            reading = (_EPOCH + timedelta(hours=hour)).replace(tzinfo=self._zone)
            first, second = (
                hour * _HOUR - int(reading.replace(fold=f).timestamp()) for f in (0, 1)
            )
            self._offsets[hour] = first, min(first, second)
        return self._offsets[hour]
