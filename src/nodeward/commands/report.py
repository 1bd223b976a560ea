"""Reads logs and a fleet's records, and runs the reliability study on them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import polars as pl

from nodeward import files
from nodeward.clock import REAL_CLOCK
from nodeward.errors import InputError, NodewardError
from nodeward.health import Scan
from nodeward.inputs.inventory import read_inventory
from nodeward.inputs.outages import read_outages
from nodeward.reliability.caveats import log_times
from nodeward.reliability.inputs import StudyInputs, StudySettings
from nodeward.reliability.report import Missing, Report
from nodeward.reliability.study import study
from nodeward.slurm.history.accounting import once_each, parse_runs
from nodeward.slurm.parse import command_lines

if TYPE_CHECKING:
    from nodeward.inputs.cluster import ClusterSource
    from nodeward.prometheus import Server

_SECONDS_TO_FAIL = 0.3
_USUAL_HISTORY, _LONGEST_HISTORY = timedelta(days=14), timedelta(days=366)
_AFTER_THE_LOGS = timedelta(hours=1)
"""Time enough for a job that their last error hit to end."""


class RecordFiles(NamedTuple):
    """The files and servers that say what the fleet is and did. Each may be missing."""

    inventory: Sequence[str] = ()
    jobs: Sequence[str] = ()
    outages: Sequence[str] = ()
    fleet_size: int | None = None
    cluster: "ClusterSource | None" = None
    server: "Server | None" = None
    """These two tell of jobs on Kubernetes."""


def report(
    scan: Callable[[], Scan] | None, records: RecordFiles, settings: StudySettings
) -> Report:
    """Run the study. `scan` reads the logs, last, so that a slip in a table is reported at once."""
    if settings.since and settings.until and settings.since > settings.until:
        raise NodewardError("--since is later than --until")
    warnings: list[str] = []
    zone, warn = settings.zone, warnings.append
    inventory = read_inventory(records.inventory, zone)
    outages = read_outages(records.outages, zone, warn) if records.outages else None
    # Jobs are mostly read outside the interpreter and logs within it, so the two overlap well.
    with ThreadPoolExecutor(1) as aside:
        jobs = aside.submit(_read_jobs, records.jobs, zone, warn)
        with contextlib.suppress(TimeoutError):
            jobs.result(_SECONDS_TO_FAIL)
        scanned = scan() if scan else None
        runs = jobs.result()
    if records.cluster or records.server:
        from nodeward.commands.job_history import read_jobs

        pods = read_jobs(records.cluster, records.server, _history(scanned, settings), warn)
        runs = pods if runs is None else pl.concat([runs, pods])
    inputs = StudyInputs(scanned, inventory, runs, outages, records.fleet_size, warnings)
    found = study(inputs, settings)
    return msgspec.structs.replace(found, missing=list(_missing(inputs, found)))


def _history(scan: Scan | None, settings: StudySettings) -> tuple[datetime, datetime]:
    """Choose the period to ask Prometheus about: the one given, else that of the logs."""
    logged, now = log_times(scan) if scan else [], REAL_CLOCK.now()
    until = min(settings.until or max(logged, default=now) + _AFTER_THE_LOGS, now)
    first = min(logged, default=until - _USUAL_HISTORY)
    return settings.since or max(first, until - _LONGEST_HISTORY), until


def _read_jobs(
    paths: Sequence[str], zone: tzinfo | None, warn: Callable[[str], None]
) -> pl.DataFrame | None:
    frames = []
    for path in paths:
        name = files.display_name(path)
        if (frame := parse_runs(name, files.read_bytes(path), zone, warn)) is None:
            cause = f"it is not the output of sacct with its header; save that of `{command_lines.SACCT}`"
            raise InputError(name, cause)
        if frame.is_empty():
            warn(f"{name}: there is no job in it that started")
        frames.append(frame)
    return once_each(pl.concat(frames)) if len(frames) > 1 else next(iter(frames), None)


def _missing(inputs: StudyInputs, found: Report) -> Iterator[Missing]:
    def dated(command: str) -> str:
        period = found.period
        return command.replace("YYYY-MM-DD", f"{period.since:%Y-%m-%d}") if period else command

    if inputs.scan is None:
        command = "pdsh -a journalctl _TRANSPORT=kernel -o short-iso"
        yield Missing("PATH", "error rates, propagation and worn GPUs", [command])
    if not inputs.inventory:
        commands = [command_lines.NODES, "kubectl get nodes -o json"]
        yield Missing("--inventory", "rates by GPU model, per GPU and per GB", commands)
    elif inputs.scan and not all(model.memory_gb for model in found.fleet):
        command = "pdsh -a nvidia-smi --query-gpu=name,memory.total --format=csv,noheader"
        yield Missing(
            "--inventory", "rates per GB, as a CSV of node,gpus,model,memory_gb", [command]
        )
    if inputs.jobs is None:
        adds = "what errors do to jobs (on Kubernetes, use --prometheus or --live)"
        yield Missing("--jobs", adds, [dated(command_lines.SACCT)])
    if inputs.outages is None:
        commands = [dated(command_lines.EVENTS), "nodeward repairs export"]
        yield Missing("--outages", "measured availability and repair times", commands)
