"""From the inputs to a report."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import polars as pl
from msgspec import UNSET

from nodeward.reliability import caveats, worn, xids
from nodeward.reliability.analyses import (
    job_impact,
    memory_path,
    outages,
    patterns,
    rates,
    recovery,
    sequences,
    timeline,
)
from nodeward.reliability.fleet import Fleet, Period, by_model
from nodeward.reliability.inputs import Inputs, Settings
from nodeward.reliability.report import Assumptions, NodesDown, Report
from nodeward.reliability.statistics import HOUR, binomial_spares, per

_Fields = dict[str, Any]
"""Some of a report's."""


def study(inputs: Inputs, settings: Settings) -> Report:
    scan, fleet = inputs.scan, Fleet(inputs.inventory, list(_names(inputs)), inputs.fleet_size)
    logged = caveats.log_times(scan) if scan else []
    period = Period.spanning([*logged, *_times(inputs, settings)], settings.since, settings.until)
    span = Period.spanning(logged, settings.since, settings.until) if scan else None
    log_period = period.covered_by(logged, span) if period and span else None
    warnings = [*(scan.warnings if scan else []), *caveats.about_fleet(inputs, fleet)]
    warnings += caveats.about_logs(scan, fleet, log_period) if scan else []
    fields: _Fields = {}
    if period and len(fleet.during(period)):
        fields = _Study(inputs, settings, fleet, period, log_period).fields()
    elif settings.since or settings.until:
        warnings.append("nothing in the inputs falls within --since and --until")
    return Report(
        period=period,
        log_period=log_period,
        fleet=fleet.exposure(log_period or period),
        worn_gpus=worn.worn_gpus(scan) if scan else [],
        assumptions=Assumptions(
            settings.window.total_seconds(),
            settings.job_window.total_seconds(),
            settings.slurmd_timeout.total_seconds(),
            settings.policy.thresholds.containment_window.total_seconds(),
        ),
        warnings=warnings,
        events=scan.events if scan else UNSET,
        **fields,
    )


def _names(inputs: Inputs) -> Iterator[str]:
    yield from (covered.host for covered in inputs.scan.hosts) if inputs.scan else ()
    yield from (outage.node for outage in inputs.outages or ())
    if inputs.jobs is not None:
        with_gpus = inputs.jobs.select("nodes", "gpus").filter(pl.col("gpus").fill_null(1) > 0)
        yield from with_gpus["nodes"].explode().drop_nulls().unique()


def _times(inputs: Inputs, settings: Settings) -> Iterator[datetime]:
    yield from outages.times_of(inputs.outages or ())
    if inputs.jobs is not None:
        start = pl.col("start")
        ends = inputs.jobs.select(start.min(), pl.coalesce("end", start).max())
        for seconds in filter(None, ends.row(0)):
            yield datetime.fromtimestamp(seconds, UTC).astimezone(settings.zone)


class _Study:
    """Each part is done if there are inputs for it."""

    def __init__(
        self,
        inputs: Inputs,
        settings: Settings,
        fleet: Fleet,
        period: Period,
        log_period: Period | None,
    ) -> None:
        self._inputs, self._settings, self._fleet = inputs, settings, fleet
        self._period, self._nodes = period, fleet.during(period)
        self._log_period = log_period
        self._logged_nodes = fleet.during(log_period) if log_period else self._nodes.clear()
        incidents = inputs.scan.incidents if inputs.scan else []
        self._errors = xids.errors_of(incidents, fleet, log_period or period)
        rows = inputs.outages
        self._outages = None if rows is None else outages.merged(rows, fleet, period)

    def fields(self) -> _Fields:
        return self._of_errors() | self._of_jobs() | self._of_outages() | self._of_failures()

    def _of_errors(self) -> _Fields:
        errors, nodes, period = self._errors, self._logged_nodes, self._log_period
        if period is None:
            return {}
        mtbe, thresholds = rates.by_xid(errors, nodes), self._settings.policy.thresholds
        memory_window = thresholds.containment_window.total_seconds()
        return {
            "mtbe": mtbe,
            "components": rates.by_component(errors, nodes),
            "comparisons": list(rates.compare(mtbe, self._fleet.exposure(period))),
            "worst_gpus": list(rates.worst_gpus(errors, nodes)),
            "persistence": sequences.persistence(errors),
            "windows": sequences.at_other_windows(errors, self._settings.window.total_seconds()),
            "memory_paths": list(memory_path.memory_paths(errors, memory_window)),
            "propagation": sequences.propagation(errors),
            "errors_over_time": timeline.errors_by_component(errors, period),
            "errors_by_node": timeline.errors_by_node(errors, period),
        }

    def _of_jobs(self) -> _Fields:
        if self._inputs.jobs is None:
            return {}
        # Of a job from before the logs, nobody knows whether it met an error.
        period = self._log_period or self._period
        by_code, jobs = job_impact.job_impact(
            self._inputs.jobs, self._errors, self._fleet, period, self._settings
        )
        return {"job_impact": by_code, "jobs": jobs}

    def _of_outages(self) -> _Fields:
        merged, whole = self._outages, self._availability(pl.lit(True))
        models = (model for model, _ in by_model(self._nodes))
        fields: _Fields = {
            "availability": whole,
            "availability_by_model": {m: self._availability(pl.col("model") == m) for m in models},
        }
        if merged is None or whole.measured is None:
            return fields
        shares = outages.shares_of_time(merged, self._period)
        independent, _ = binomial_spares(len(self._nodes), whole.measured, 0.99, spares_fail=False)
        mean = (whole.down_hours or 0) / self._period.hours
        return fields | {
            "recovery": recovery.recovery(merged, self._errors),
            "outage_reasons": outages.reasons(merged),
            "nodes_down": NodesDown(
                mean, outages.fewest(shares, 0.99), len(shares) - 1, independent
            ),
            "nodes_down_over_time": timeline.down_at_once(merged, self._period),
        }

    def _availability(self, of: pl.Expr) -> outages.Availability:
        hours = float(self._logged_nodes.filter(of)["hours"].sum())
        mtbe = per(hours or None, len(xids.counted_errors(self._errors).filter(of)))
        mttr = self._settings.mttr.total_seconds() / HOUR if self._settings.mttr else None
        merged = None if self._outages is None else self._outages.filter(of)
        return outages.availability(merged, self._nodes.filter(of), mtbe, mttr)

    def _of_failures(self) -> _Fields:
        bases: list[tuple[patterns.Basis, pl.DataFrame, pl.DataFrame]] = []
        if len(self._logged_nodes):
            bases.append(("errors", patterns.spells(self._errors), self._logged_nodes))
        if self._outages is not None:
            bases.append(("outages", self._outages, self._nodes))
        return {
            "lemons": [lemon for basis in bases for lemon in patterns.lemons(*basis)],
            "holdouts": [found for basis in bases if (found := patterns.holdout(*basis))],
            "patterns": [pattern for basis in bases for pattern in patterns.patterns(*basis)],
        }
