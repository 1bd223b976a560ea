"""Bytes to events: everything about kernel logs, and nothing about what a fault means.

    sources ─► archives ─► blocks ─► lines, storm ─► runs    in each worker (`pieces`)
    runs ─► boots ─► copies ─► history                       once, over all pieces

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
from nodeward.logs.hosts import HostIndex
from nodeward.logs.options import ReadOptions
from nodeward.logs.parse.messages import parse_fault, parse_pci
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
    "parse_fault",
    "parse_pci",
    "read_logs",
]
