"""What the study reads of Slurm. Each function returns None for data that is not Slurm's."""

import re
from collections.abc import Callable
from datetime import tzinfo

import polars as pl

from nodeward.errors import InputError
from nodeward.reliability.inputs import Machine, Outage
from nodeward.slurm.history.accounting import parse_runs
from nodeward.slurm.history.controller_log import parse_log
from nodeward.slurm.history.events import parse_events
from nodeward.slurm.model import Node
from nodeward.slurm.parse.documents import with_line_feeds
from nodeward.slurm.parse.nodes import parse_nodes
from nodeward.slurm.parse.snapshot import parse_snapshot

Warn = Callable[[str], None]
_MIG_SLICE = re.compile(r"(?:^|_)\dg\.\d+gb")


def jobs_in(name: str, data: bytes, zone: tzinfo | None, warn: Warn) -> pl.DataFrame | None:
    if snapshot := parse_snapshot(name, data):
        data = _part(name, snapshot.accounting, "sacct")
        del snapshot  # its text is as large as the data
    return parse_runs(name, with_line_feeds(data), zone, warn)


def outages_in(name: str, data: bytes, zone: tzinfo | None, warn: Warn) -> list[Outage] | None:
    if snapshot := parse_snapshot(name, data):
        data = _part(name, snapshot.events, "sacctmgr")
    data = with_line_feeds(data)
    events = parse_events(name, data, zone, warn)
    return parse_log(name, data, zone) if events is None else events


def machines_in(name: str, data: bytes) -> list[Machine] | None:
    snapshot = parse_snapshot(name, data)
    nodes = snapshot.nodes if snapshot else parse_nodes(name, data)
    if nodes is None:
        return None
    return [_machine(node) for node in nodes if "FUTURE" not in node.state]


def _part(name: str, text: str | None, command: str) -> bytes:
    if text is None:
        raise InputError(name, f"{command} failed when this snapshot was taken")
    return text.encode()


def _machine(node: Node) -> Machine:
    models = [kind for kind in node.gres if kind and not _MIG_SLICE.search(kind)]
    model = models[0] if len(models) == 1 else None
    memory = re.search(r"(?<![\d.])(\d+)gb?(?![a-z])", model or "", re.I)
    return Machine(node.name, node.gpus, model, float(memory[1]) if memory else None)
