"""`nodeward spares`"""

from nodeward.reliability.spares.estimates import Estimate, FasterRecovery, Spares
from nodeward.views import data
from nodeward.views.figures import number, percent, span, uptime
from nodeward.views.page import Page, Style
from nodeward.words import counted

_UNITS = {"node": "node", "gpu": "GPU"}
_OF_THE_UNIT = {
    "node": "The unit is a node, with all its GPUs.",
    "gpu": "The unit is a GPU. The Delta study's 99.3% is often quoted per GPU, but it is per node.",
}
_PUBLISHED = (
    "To compare: the study of Delta, on 152 nodes, found 5% spare at 2.2 h and 2% at 5 min."
)


def show(page: Page, spares: Spares) -> None:
    unit, by_method = _UNITS[spares.unit], {e.method: e for e in spares.estimates}
    # Real outages beat a model, and a whole job is what people mean to protect.
    best = by_method.get("replay") or by_method.get("simulated") or by_method["independent"]
    page.say(
        f"A job on {counted(spares.nodes, unit)} needs {counted(best.spare_nodes, f'spare {unit}')} "
        f"({percent(best.share)}) {_aim(best, spares, f'{100 * spares.target:.10g}%')}.",
        Style.BOLD,
    )
    page.gap()
    times = f": on average it fails after {span(spares.mttf_hours)}, and is back in {span(spares.mttr_hours)}"
    page.say(
        f"Each {unit} is up {uptime(spares.availability)} of the time"
        f"{times if spares.mttf_hours else ''}. {_OF_THE_UNIT[spares.unit]}"
    )
    alone = spares.without_spares
    page.say(
        f"Without spares, and if they fail independently, the job has all of them "
        f"{alone.availability:.1%} of the time, and lacks one for "
        f"{alone.downtime_minutes_per_day:,.0f} minutes a day."
    )
    page.gap()
    rows = [
        [e.method, f"{e.spare_nodes:,}", percent(e.share), _aim(e, spares, percent(e.achieved))]
        for e in spares.estimates
    ]
    page.table(rows, ["METHOD", ">SPARES", ">SHARE", "WHICH IS ENOUGH"], indent=2)
    page.gap()
    if "replay" in by_method:
        _compare(page, by_method["independent"], by_method["replay"])
        if by_method.get("simulated", best).spare_nodes > best.spare_nodes:
            page.say("The simulation needs more, as it asks that a whole run never be short.")
    else:
        more = "" if spares.mttf_hours else " --mttr adds a simulation of whole runs."
        page.say(
            "Real nodes fail in bursts, so a real fleet may need more spares than this. "
            f"--outages replays your own outages.{more}"
        )
    if spares.faster_recovery:
        _show_faster(page, spares, spares.faster_recovery)
    _show_sizes(page, spares)


def _aim(estimate: Estimate, spares: Spares, share: str) -> str:
    if estimate.method == "simulated":
        days = number(spares.job_hours / 24)
        return f"to get through {share} of simulated {days}-day runs without running short"
    when = (
        "by the recorded outages" if estimate.method == "replay" else "if failures are independent"
    )
    return f"to have all it needs {share} of the time, {when}"


def _compare(page: Page, independent: Estimate, replay: Estimate) -> None:
    if independent.spare_nodes < replay.spare_nodes:
        short = percent(1 - (independent.achieved_in_replay or 0))
        page.say(
            f"This fleet's nodes fail together, so the independent estimate is too low: with its "
            f"{counted(independent.spare_nodes, 'spare')}, the job would have been short of nodes "
            f"{short} of the time. Plan by the replay.",
            Style.WAIT,
        )


def _show_faster(page: Page, spares: Spares, faster: FasterRecovery) -> None:
    now = {estimate.method: estimate.spare_nodes for estimate in spares.estimates}
    then = {estimate.method: estimate.spare_nodes for estimate in faster.estimates}
    lost = spares.without_spares, faster.without_spares
    page.gap()
    page.say("What faster recovery buys:")
    minutes = [number(size.downtime_minutes_per_day) for size in lost]
    rows = [
        ["availability of each", uptime(spares.availability), uptime(faster.availability)],
        ["minutes short a day, without spares", *minutes],
        *([f"spares, {way}", f"{now[way]:,}", f"{n:,}"] for way, n in then.items() if way in now),
    ]
    page.table(
        rows,
        ["MEAN TIME TO REPAIR", f">{span(spares.mttr_hours)}", f">{span(faster.mttr_hours)}"],
        2,
    )
    page.say(_PUBLISHED, Style.DIM, indent=2)


def _show_sizes(page: Page, spares: Spares) -> None:
    header = [f">{spares.unit.upper()}S", ">ALL UP", ">MINUTES SHORT A DAY"]
    costs = ""
    if spares.mttf_hours:
        header += [">FAILS EVERY", ">CHECKPOINT EVERY", ">EFFECTIVE TIME"]
        costs = (
            f"Effective time is the share that makes progress, with a spare at hand, checkpoints of "
            f"{span(spares.checkpoint_hours)} and restarts of {span(spares.restart_hours)}."
        )
    rows = [
        [
            f"{size.nodes:,}",
            f"{size.availability:.1%}",
            f"{size.downtime_minutes_per_day:,.0f}",
            span(size.mttf_hours),
            span(size.checkpoint_interval_hours),
            f"{size.effective_training_time or 0:.1%}",
        ][: len(header)]
        for size in spares.job_sizes
    ]
    page.gap()
    page.say("By job size:")
    page.table(rows, header, indent=2)
    if costs:
        page.say(costs, Style.DIM, indent=2)


def as_csv(spares: Spares) -> str:
    return data.fields_as_csv(Estimate.__struct_fields__, spares.estimates)
