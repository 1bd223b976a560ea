"""Bytes to events: everything about kernel logs, and nothing about what a fault means.

    files ─► blocks ─► lines ─► runs       in each worker: `io`, then `parse`
    runs ─► boots ─► copies ─► history    once, over all pieces: `merge`

A worker folds like events into runs at once, so memory grows with incidents, not with lines.
"""

from nodeward.logs.events import (
    Attachment,
    Boot,
    Burst,
    Coverage,
    Event,
    History,
    Identity,
    Kind,
    Moment,
    OomKill,
    Origin,
    Skipped,
)
from nodeward.logs.grammar import parse_slot
from nodeward.logs.hosts import HostIndex
from nodeward.logs.options import ReadOptions
from nodeward.logs.reading import Progress, read_logs

__all__ = [
    "Attachment",
    "Boot",
    "Burst",
    "Coverage",
    "Event",
    "History",
    "HostIndex",
    "Identity",
    "Kind",
    "Moment",
    "OomKill",
    "Origin",
    "Progress",
    "ReadOptions",
    "Skipped",
    "parse_slot",
    "read_logs",
]
