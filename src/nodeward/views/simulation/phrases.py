"""The sentences and tables that the terminal and the page share."""

from nodeward.simulation.model.results import Interval, Loss, Run, Simulation
from nodeward.simulation.model.scenario import Approach
from nodeward.views.figures import UNKNOWN, number
from nodeward.words import all_of, counted

Table = tuple[list[str], list[list[str]]]
CAUSES = {
    Loss.FAULT_REWORK: "work that faults destroyed",
    Loss.FAULT_RESTARTS: "restarts after faults",
    Loss.REPAIRS: "the repairs themselves",
    Loss.DRAIN_REWORK: "work that drains destroyed",
    Loss.DRAIN_RESTARTS: "restarts after drains",
    Loss.LATE_FAILURES: "degraded parts that failed",
    Loss.STALLED: "gangs waiting for a node",
    Loss.OUT_OF_SERVICE: "idle, out of service",
}
STRATEGIES = {
    Approach.MANUAL: "A person comes after a delay, drains for an urgent fault, and else lets work finish.",
    Approach.DRAIN: "Cordon, and evict at once.",
    Approach.WAIT: "Cordon, and let work finish, up to the idle deadline.",
    Approach.CAREFUL: "nodeward's default. A drain that stops a gang or strands a job waits for a person's approval.",
    Approach.CHEAPEST: "nodeward drains when that loses fewer GPU-hours than waiting.",
}


MEANINGS = (
    "Goodput is the GPU time that made lasting progress, as a share of that and the time lost. The saving is in "
    "avoidable loss, since the rest differs only by the luck of which jobs the faults hit."
)


def best(result: Simulation) -> Run:
    return next(run for run in result.runs if run.strategy is result.best)


def signed(value: float) -> str:
    return f"-{number(-value)}" if value < 0 else number(value)


def headline(result: Simulation) -> str:
    run, days = best(result), f"{result.days:g} {'day' if result.days == 1 else 'days'}"
    fleet = f"In {days} on {counted(result.nodes, 'simulated node')}"
    if not any(each.gpu_hours.lost for each in result.runs):
        return f"{fleet}, nothing is lost."
    hours = f"{number(run.gpu_hours.lost)} GPU-hours"
    if len(result.runs) == 1:
        return f"{fleet}, {run.strategy} loses {hours}."
    loss = f"It loses {hours}, of which {number(run.avoidable_gpu_hours)} were avoidable."
    if saving := run.saving_gpu_hours:
        loss += f" Manual repair's avoidable loss is {number(abs(saving))} {'higher' if saving > 0 else 'lower'}."
    equals = [
        each.strategy
        for each in result.runs
        if each is not run and each.avoidable_gpu_hours == run.avoidable_gpu_hours
    ]
    place = f"does as well as {all_of(equals)}" if equals else "does best"
    return f"{fleet}, the strategy {run.strategy} {place}. {loss}"


def certainty(result: Simulation) -> str:
    run = best(result)
    met = (
        f"It met {counted(run.faults, 'fault')}, and finished {counted(run.jobs_finished, 'job')}."
    )
    if result.clear_lead is None:
        return f"{met} This is one seed, and much of a loss is luck; --seeds 10 gives intervals."
    means = f"{met} Figures are means of {len(result.seeds)} seeds, with 95% intervals."
    if result.clear_lead or len(result.runs) == 1:
        return means
    return f"{means} Its lead is within their spread."


def violations(result: Simulation) -> list[str]:
    return [
        f"{run.strategy} broke a safety invariant: {text}"
        for run in result.runs
        for text in run.violations
    ]


def _hours(value: float | None, interval: Interval | None) -> str:
    if value is None:
        return UNKNOWN
    return signed(value) + (f" ({' to '.join(map(signed, interval))})" if interval else "")


def overview(result: Simulation) -> Table:
    header = [
        "Strategy",
        ">Goodput",
        ">GPU-hours lost",
        ">Avoidable",
        ">Saving",
        ">Repairs",
        ">Evictions",
    ]
    rows = [
        [
            run.strategy,
            f"{run.goodput:.3%}",
            _hours(run.gpu_hours.lost, run.ci95.lost if run.ci95 else None),
            _hours(run.avoidable_gpu_hours, run.ci95.avoidable if run.ci95 else None),
            UNKNOWN
            if run.strategy is Approach.MANUAL
            else _hours(run.saving_gpu_hours, run.ci95.saving if run.ci95 else None),
            f"{run.repairs:,}",
            f"{run.evictions:,}",
        ]
        for run in result.runs
    ]
    return header, rows


def causes(result: Simulation) -> Table:
    header = ["GPU-hours lost to", *(f">{run.strategy}" for run in result.runs)]
    rows = [
        [
            text if cause.avoidable else f"{text} (unavoidable)",
            *(number(run.lost[cause]) for run in result.runs),
        ]
        for cause, text in CAUSES.items()
    ]
    return header, rows
