"""A Slurm cluster and its history, as one file."""

import re
from typing import Literal

import msgspec
from msgspec import Struct

from nodeward.errors import InputError
from nodeward.slurm.model import Job, Node
from nodeward.slurm.parse import formats

VERSION = 1


class _Version(Struct, frozen=True, rename="camel"):
    slurm_snapshot_version: int


class SlurmSnapshot(Struct, frozen=True, rename="camel"):
    taken: int
    """When it was taken, in epoch seconds."""
    nodes: list[Node]
    jobs: list[Job]
    gres_conf: str = ""
    accounting: str | None = None
    """The output of `command_lines.sacct`, or None if that failed."""
    events: str | None = None
    """The output of `command_lines.events`, or None if that failed."""

    @property
    def counts(self) -> dict[str, int]:
        tables = {"Run": self.accounting, "Event": self.events}
        rows = {kind: max(0, text.count("\n") - 1) for kind, text in tables.items() if text}
        return {"Node": len(self.nodes), "Job": len(self.jobs), **rows}


def encode(snapshot: SlurmSnapshot) -> bytes:
    """Encode a snapshot with its version first, so that the file is known by its head."""
    return b'{"slurmSnapshotVersion":%d,%b\n' % (VERSION, msgspec.json.encode(snapshot)[1:])


def parse_snapshot(name: str, data: bytes) -> SlurmSnapshot | None:
    """Parse a snapshot. Return None for other data."""
    if not re.match(rb"\s*\{", data) or b'"slurmSnapshotVersion"' not in data:
        return None
    if (version := formats.decode(name, data, _Version).slurm_snapshot_version) != VERSION:
        cause = (
            f"this snapshot has version {version}, and this nodeward reads {VERSION}; upgrade it"
        )
        raise InputError(name, cause)
    return formats.decode(name, data, SlurmSnapshot)


def history_in(name: str, data: bytes, command: Literal["sacct", "sacctmgr"]) -> bytes:
    """Return the command's output: the part that a snapshot stores, or else the data itself."""
    if snapshot := parse_snapshot(name, data):
        text = snapshot.accounting if command == "sacct" else snapshot.events
        if text is None:
            raise InputError(name, f"{command} failed when this snapshot was taken")
        data = text.encode()
    return formats.with_line_feeds(data)
