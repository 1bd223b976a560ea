"""What to set, by where the GPU-hours went."""

from collections.abc import Iterator, Sequence

from nodeward.simulation.model.results import Loss, Run
from nodeward.simulation.model.scenario import Approach, Scenario
from nodeward.simulation.model.summary import best_of

_WORTH_SAYING = 0.1
"""The share of a strategy's loss from which its cause gets a word."""


def advice_for(scenario: Scenario, runs: Sequence[Run]) -> Iterator[str]:
    ours = [run for run in runs if not run.strategy.is_baseline]
    if not ours or not any(run.gpu_hours.lost for run in runs):
        return
    run = min(ours, key=lambda run: run.avoidable_gpu_hours)
    yield (
        f"Work up to `nodeward controller --enable cordon,drain,repair --strategy {run.strategy}`, "
        "one switch at a time."
    )
    if (best := best_of(runs)).strategy.is_baseline:
        more = run.avoidable_gpu_hours - best.avoidable_gpu_hours
        yield f"Here, though, its avoidable loss is {more:,.1f} GPU-hours above {best.strategy}'s."
    habits = scenario.habits
    if run.strategy is Approach.CHEAPEST and habits.reporting_jobs and habits.checkpoint:
        yield "Make jobs report their checkpoints, as these do; --reporting-jobs 0 shows the loss until then."
    yield from _levers(scenario, run)


def _levers(scenario: Scenario, run: Run) -> Iterator[str]:
    lost, least = run.lost, max(_WORTH_SAYING * run.gpu_hours.lost, 1)
    if run.capped_hours * scenario.gpus_per_node > least:
        yield (
            f"Repairs waited {run.capped_hours:,.0f} hours for a cap; "
            "try a higher --max-unavailable or --max-per-hour."
        )
    if (hours := lost[Loss.FAULT_REWORK] + lost[Loss.LATE_FAILURES]) > least:
        yield (
            f"Faults destroyed {hours:,.0f} GPU-hours of work; try more frequent checkpoints "
            "(--checkpoint), whose own cost is not counted."
        )
    if (hours := lost[Loss.STALLED]) > least:
        yield (
            f"Gangs waited {hours:,.0f} GPU-hours for a node; try --spares {scenario.spares + 1}, "
            "whose idle time is not counted as lost."
        )
    if (hours := lost[Loss.DRAIN_REWORK]) > least and scenario.habits.notice_jobs < 1:
        yield (
            f"Drains cost {hours:,.0f} GPU-hours of work; --notice-jobs 100% shows what it "
            "saves if jobs checkpoint on notice."
        )
    if (hours := lost[Loss.REPAIRS]) > least:
        yield f"The repairs themselves took {hours:,.0f} GPU-hours, which only faster ones save."
