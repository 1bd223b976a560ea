"""A plan's sentences, for the terminal and the fleet page alike. Backticks mark what can be typed."""

from datetime import timedelta

from nodeward import times
from nodeward.health import Urgency
from nodeward.repair import Cost, Plan, Repair
from nodeward.slurm.predictor import SlurmImpact
from nodeward.views import faults, impact
from nodeward.views.page import Span
from nodeward.words import all_of, counted, some_of


def answer(plan: Plan) -> str:
    count, held = len(plan.repairs), sum(repair.wave is None for repair in plan.repairs)
    text = _all_clear(plan)
    if planned := sum(not repair.components for repair in plan.repairs):
        text = f"{counted(planned, 'node is', 'nodes are')} to be maintained"
        if count > planned:
            text = f"{faults.nodes_to_repair(count - planned, plan.nodes)}, and {text}"
    elif count:
        text = faults.nodes_to_repair(count, plan.nodes)
    waves = max((repair.wave or 0 for repair in plan.repairs), default=0)
    if waves > 1 or 0 < held < count:
        text += f": {count - held:,} in {counted(waves, 'wave')}, at most {plan.max_unavailable:,} at once"
    if 0 < held < count:
        text += f"; {held:,} held"
    if strays := len({gpu.host for gpu in plan.unmatched_gpus if gpu.action.needs_drain}):
        also, verb = "also " if count else "", "needs" if strays == 1 else "need"
        text += f". {counted(strays, 'host')} that matched no node {also}{verb} repair"
    if out := len(plan.out_of_service):
        text += f". Slurm has {counted(out, 'other node' if count else 'node')} out of service"
    return f"{text}."


def _all_clear(plan: Plan) -> str:
    """Say that no repair is needed, but only of the nodes that were checked."""
    if not (unchecked := len(plan.unchecked_nodes)):
        return f"None of {counted(plan.nodes, 'node')} needs repair, by these logs"
    if unchecked == plan.gpu_nodes:
        return "Cannot tell which nodes need repair, as no GPU node was checked"
    checked = counted(plan.gpu_nodes - unchecked, "GPU node")
    return f"No repair is needed on {checked}, by these logs; {counted(unchecked, 'was', 'were')} not checked"


def next_step(plan: Plan) -> str:
    """Say what to do now, with every node by name. It is empty if there is nothing."""
    first = [repair.node for repair in plan.repairs if repair.wave == 1]
    faulty = [repair.node for repair in plan.repairs if repair.components]
    if not first:
        return f"Cordon {all_of(faulty)}. No drain can begin yet." if faulty else ""
    verbs = {"repair" if r.components else "maintain" for r in plan.repairs if r.wave == 1}
    work = all_of(sorted(verbs, reverse=True), "or")
    if isinstance(plan.repairs[0].impact, SlurmImpact):
        text = _next_step_on_slurm(plan, first, work.capitalize())
    elif faulty:
        which = all_of(first) if first != faulty else "them" if first[1:] else "it"
        text = f"Cordon {all_of(faulty)}. Then drain and {work} {which}."
    else:
        text = f"Drain and maintain {all_of(first)}."
    if any(repair.wave != 1 for repair in plan.repairs if repair.wave):
        text += " Start each later wave when the one before is back."
    if plan.repairs[1:]:
        text += f" Work on at most {counted(plan.max_unavailable, 'node')} at once."
    return f"{text} `-o script` prints the commands."


def _next_step_on_slurm(plan: Plan, first: list[str], work: str) -> str:
    """A node that is out already keeps its reason, and is not ours to resume."""
    due = [r for r in plan.repairs if r.wave == 1 or r.urgency is Urgency.NOW]
    out = [r.node for r in due if isinstance(r.impact, SlurmImpact) and r.impact.out_already]
    drain = [r.node for r in due if r.node not in out]
    which = all_of(first) if drain != first else "each" if drain[1:] else "it"
    sentences = [f"Drain {all_of(drain)}."] if drain else []
    if out:
        sentences.append(
            f"Slurm has {all_of(out)} out of service already: keep the reason, and ask whoever "
            "gave it before you repair or resume."
        )
    if set(first) <= set(out):
        sentences.append(f"{work} {which} once empty, and check.")
    else:
        sentences.append(f"{work} {which} once empty, check, and then resume.")
    return " ".join(sentences)


def totals(plan: Plan) -> str:
    loses = (
        f"lose {gpu_hours(plan.drain_gpu_hours)}" if plan.drain_gpu_hours else "lose no GPU time"
    )
    waiting = [repair.node for repair in plan.repairs if repair.wave and repair.awaits]
    but = (
        f" That leaves out the wait for the work on {some_of(waiting)}, and its drain."
        if waiting
        else ""
    )
    if not plan.duration_hours:
        return f"The drains {loses}.{but}"
    span = times.describe_duration(timedelta(hours=plan.duration_hours))
    return f"The waves take about {span}, and their drains {loses}.{but}"


def gains(plan: Plan) -> list[str]:
    """Say what allowing more would release."""
    return [
        f"`--allow {','.join(release.allow)}` would release {counted(release.repairs, 'repair')}."
        for release in plan.releases
    ]


def notes(plan: Plan) -> list[str]:
    said = [*(note for repair in plan.repairs for note in repair.impact.notes), *plan.notes]
    is_priced = any(repair.cost.drain_gpu_hours for repair in plan.repairs)
    return list(dict.fromkeys([plan.assumptions, *said] if is_priced else said))


def need(repair: Repair) -> Span:
    if not repair.components:
        return Span(f"maintenance: {', '.join(repair.maintenance)}")
    places = (part.pci or part.uuid for part in repair.components if part.action is repair.action)
    return faults.need(repair.action, repair.urgency, list(filter(None, places)))


def place(repair: Repair) -> str:
    return f"wave {repair.wave}" if repair.wave else "held"


def stopped(repair: Repair) -> str:
    if not (killed := repair.killed):
        return ""
    noun = ("jobs " if killed[1:] else "job ") if isinstance(repair.impact, SlurmImpact) else ""
    return f"The fault has already stopped {noun}{all_of(killed)}."


def reasons(repair: Repair) -> list[str]:
    """Say why a repair stands where it does, and what it costs."""
    lines = [stopped(repair), *([hold.reason for hold in repair.holds] or [repair.reason])]
    lines += [f"Allowed: {hold.reason}" for hold in repair.accepted]
    lines += [*repair.notes, price(repair), repair.outlook]
    if repair.requeues:
        lines.append(
            f"It requeues {'jobs' if repair.requeues[1:] else 'job'} {all_of(repair.requeues)}."
        )
    if repair.components and repair.maintenance:
        tasks = ", ".join(repair.maintenance)
        lines.append(f"It takes its maintenance before it returns: {tasks}.")
    return list(filter(None, [*lines, impact.lost_data(repair.impact)]))


def price(repair: Repair) -> str:
    """Say what draining now and waiting would each cost, unless neither costs anything."""
    waiting = cost_of_waiting(repair.cost.idle_gpus)
    if loss := repair.cost.drain_gpu_hours:
        names = all_of([repair.impact.name_of(name) for name in repair.stops])
        if isinstance(repair.impact, SlurmImpact):
            jobs = "jobs" if repair.stops[1:] else "job"
            stop = f"Counting checkpoints and restarts, to stop {jobs} {names} now"
            return f"{stop} loses {gpu_hours(loss)}. {waiting}"
        if not (repair.holds or repair.accepted or repair.awaits):  # so all of it only moves
            return f"Restarting {names} elsewhere loses {gpu_hours(loss)}. {waiting}"
        return f"Draining now stops {names} and loses {gpu_hours(loss)}. {waiting}"
    return waiting if repair.holds else ""


def releases(repair: Repair) -> list[str]:
    """Say what would end each hold. It follows "To release it: "."""
    return [
        f"{hold.release}."
        if hold.cost is Cost.BUDGET
        else f"{hold.release}; or `--allow {hold.cost}`."
        for hold in repair.holds
    ]


def cost_of_waiting(idle_gpus: int) -> str:
    return f"Waiting leaves {counted(idle_gpus, 'GPU') if idle_gpus else 'no GPU'} idle."


def gpu_hours(hours: float) -> str:
    if hours < 0.1:
        return "under 0.1 GPU-hours"
    return f"about {hours:,.0f} GPU-hours" if hours >= 10 else f"about {hours:.1f} GPU-hours"
