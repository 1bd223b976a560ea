"""What the study is given, whichever file or cluster manager it came from."""

from datetime import datetime, timedelta, tzinfo

import polars as pl
from msgspec import Struct

from nodeward.health import Policy, Scan


class InventoryNode(Struct, frozen=True):
    """A node of the inventory. None means that the source did not say."""

    node: str
    gpus: int | None
    model: str | None = None
    memory_gb: float | None = None
    """The memory of each GPU."""
    since: datetime | None = None
    until: datetime | None = None
    """The end of its time in service, which counts where that is not the whole period."""
    aliases: tuple[str, ...] = ()
    """Other names by which logs may know it."""


class OutageRecord(Struct, frozen=True):
    """One outage as its source gives it. Those of a node may touch and overlap."""

    node: str
    start: datetime
    """When the node stopped taking work."""
    end: datetime | None
    """When it came back, or None while it is still out."""
    reason: str = ""
    fault: datetime | None = None
    """When the error that caused it was logged."""
    drained: datetime | None = None
    """When the last of its work left."""


JOBS = pl.Schema(
    {
        "job": pl.String(),  # as people know it, such as 11_2
        "name": pl.String(),
        "user": pl.String(),
        "state": pl.String(),  # one upper-case word, such as NODE_FAIL
        "exit_code": pl.Int32(),
        "start": pl.Int64(),  # epoch seconds
        "end": pl.Int64(),  # null while it runs
        "nodes": pl.List(pl.String()),
        "gpus": pl.Int32(),  # in all; null where the site does not account for them
        # Each is a node, a space and a PCI address as the logs have it. Null where not recorded.
        # A node with no address stands for all its GPUs.
        "cards": pl.List(pl.String()),
        "failed_steps": pl.List(pl.Int64()),  # when each failed; null if none is known to have
        "failed_at": pl.Int64(),  # how early it may have failed, where that is before its end
    }
)
"""One row for each run of a job that started."""


class StudyInputs(Struct, frozen=True):
    """The logs and records to study. Each may be missing."""

    scan: Scan | None = None
    inventory: list[InventoryNode] = []
    jobs: pl.DataFrame | None = None
    outages: list[OutageRecord] | None = None
    fleet_size: int | None = None
    warnings: list[str] = []
    """What the readers of the records had to say."""


class StudySettings(Struct, frozen=True, kw_only=True):
    since: datetime | None = None
    until: datetime | None = None
    zone: tzinfo | None = None
    window: timedelta = timedelta(seconds=5)
    """The window by which the scan made incidents of the lines."""
    job_window: timedelta = timedelta(seconds=20)
    """How soon after an error's last line a job must end to have failed with it."""
    slurmd_timeout: timedelta = timedelta(seconds=300)
    mttr: timedelta | None = None
    """A repair time for the availability formula, in place of the measured one."""
    policy: Policy = Policy()
