"""Runs the analyses on the inputs, and gathers their results in a report."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import polars as pl
from msgspec import UNSET

from nodeward.reliability import caveats, worn, xids
from nodeward.reliability.analyses import (
    job_impact,
    outages,
    patterns,
    rates,
    recovery,
    sequences,
    timeline,
)
from nodeward.reliability.analyses.components import faults_by_component
from nodeward.reliability.fleet import Period, StudyFleet, by_model
from nodeward.reliability.inputs import StudyInputs, StudySettings
from nodeward.reliability.report import Assumptions, NodesDown, Report
from nodeward.reliability.statistics import HOUR, binomial_spares, per
from nodeward.sources.nvidia.faults import CONTAINMENT_WINDOW

_Fields = dict[str, Any]
"""Some of a report's fields, by name."""


def study(inputs: StudyInputs, settings: StudySettings) -> Report:
    scan, fleet = inputs.scan, StudyFleet(inputs.inventory, list(_names(inputs)), inputs.fleet_size)
    logged = caveats.log_times(scan) if scan else []
    period = Period.spanning([*logged, *_times(inputs, settings)], settings.since, settings.until)
    span = Period.spanning(logged, settings.since, settings.until) if scan else None
    log_period = period.covered_by(logged, span) if period and span else None
    warnings = list(caveats.about_fleet(inputs, fleet))
    warnings += caveats.about_logs(scan, fleet, log_period) if scan else []
    fields: _Fields = {}
    if period and len(fleet.during(period)):
        fields = _analyse(inputs, settings, fleet, period, log_period)
    elif settings.since or settings.until:
        warnings.append("nothing in the inputs falls within --since and --until")
    # Those about single files come last, since there is no limit to their number.
    warnings += [*inputs.warnings, *(scan.warnings if scan else [])]
    return Report(
        period=period,
        log_period=log_period,
        fleet=fleet.exposure(log_period or period),
        unmatched_hosts=fleet.strangers,
        faults=faults_by_component(scan.incidents) if scan else [],
        worn_gpus=worn.worn_gpus(scan) if scan else [],
        assumptions=Assumptions(
            settings.window.total_seconds(),
            settings.job_window.total_seconds(),
            settings.slurmd_timeout.total_seconds(),
            settings.policy.value_of(CONTAINMENT_WINDOW).total_seconds(),
        ),
        warnings=warnings,
        events=scan.events if scan else UNSET,
        **fields,
    )


def _names(inputs: StudyInputs) -> Iterator[str]:
    yield from (covered.host for covered in inputs.scan.hosts) if inputs.scan else ()
    yield from (outage.node for outage in inputs.outages or ())
    if inputs.jobs is not None:
        with_gpus = inputs.jobs.select("nodes", "gpus").filter(pl.col("gpus").fill_null(1) > 0)
        yield from with_gpus["nodes"].explode().drop_nulls().unique()


def _times(inputs: StudyInputs, settings: StudySettings) -> Iterator[datetime]:
    yield from outages.times_of(inputs.outages or ())
    if inputs.jobs is not None:
        start = pl.col("start")
        ends = inputs.jobs.select(start.min(), pl.coalesce("end", start).max())
        for seconds in filter(None, ends.row(0)):
            yield datetime.fromtimestamp(seconds, UTC).astimezone(settings.zone)


def _analyse(
    inputs: StudyInputs,
    settings: StudySettings,
    fleet: StudyFleet,
    period: Period,
    log_period: Period | None,
) -> _Fields:
    """Run each analysis for which there are inputs."""
    nodes = fleet.during(period)
    logged_nodes = fleet.during(log_period) if log_period else nodes.clear()
    # Of a job from before the logs, nobody knows whether it met an error.
    observed = log_period or period
    errors = xids.errors_of(inputs.scan.incidents if inputs.scan else [], fleet, observed)
    down = None if inputs.outages is None else outages.merged(inputs.outages, fleet, period)
    down = None if down is None else recovery.with_causes(down, errors)
    mttr = settings.mttr.total_seconds() / HOUR if settings.mttr else None

    def availability(chosen: pl.Expr) -> outages.Availability:
        hours = float(logged_nodes.filter(chosen)["hours"].sum())
        mtbe = per(hours or None, len(xids.counted_errors(errors).filter(chosen)))
        own = None if down is None else down.filter(chosen)
        return outages.availability(own, nodes.filter(chosen), mtbe, mttr)

    whole = availability(pl.lit(True))
    each = {model: availability(pl.col("model") == model) for model, _ in by_model(nodes)}
    fields: _Fields = {"availability": whole, "availability_by_model": each}
    if log_period:
        fields |= _error_fields(errors, fleet, log_period, settings)
    if inputs.jobs is not None:
        impact = job_impact.job_impact(inputs.jobs, errors, fleet, observed, settings)
        fields["job_impact"], fields["jobs"] = impact
    if down is not None and whole.measured is not None:
        mean = (whole.down_hours or 0) / period.hours
        shares = outages.shares_of_time(down, period)
        independent, _ = binomial_spares(len(nodes), whole.measured, 0.99, spares_fail=False)
        p99, most = outages.fewest(shares, 0.99), len(shares) - 1
        fields["nodes_down"] = NodesDown(mean, p99, most, independent)
        fields["nodes_down_over_time"] = timeline.down_at_once(down, period)
        fields["recovery"] = recovery.recovery(down)
        fields["outage_reasons"] = outages.reasons(down)
    bases: list[tuple[patterns.Basis, pl.DataFrame, pl.DataFrame]] = []
    if len(logged_nodes):
        bases.append(("errors", patterns.spells(errors), logged_nodes))
    if down is not None:
        bases.append(("outages", down, nodes))
    return fields | {
        "lemons": [lemon for basis in bases for lemon in patterns.lemons(*basis)],
        "holdouts": [found for basis in bases if (found := patterns.holdout(*basis))],
        "patterns": [pattern for basis in bases for pattern in patterns.patterns(*basis)],
    }


def _error_fields(
    errors: pl.DataFrame, fleet: StudyFleet, period: Period, settings: StudySettings
) -> _Fields:
    nodes = fleet.during(period)
    mtbe = rates.by_xid(errors, nodes)
    memory_window = settings.policy.value_of(CONTAINMENT_WINDOW).total_seconds()
    return {
        "mtbe": mtbe,
        "components": rates.by_component(errors, nodes),
        "comparisons": list(rates.compare(mtbe, fleet.exposure(period))),
        "worst_gpus": list(rates.worst_gpus(errors, nodes)),
        "persistence": sequences.persistence(errors),
        "windows": sequences.at_other_windows(errors, settings.window.total_seconds()),
        "memory_paths": list(sequences.memory_paths(errors, memory_window)),
        "propagation": sequences.propagation(errors),
        "errors_over_time": timeline.errors_by_component(errors, period),
        "errors_by_node": timeline.errors_by_node(errors, period),
    }
