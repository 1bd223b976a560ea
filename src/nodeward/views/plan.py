"""`nodeward plan`"""

from datetime import datetime

from nodeward.repair import Cost, Plan, Repair
from nodeward.slurm.predictor import SlurmImpact
from nodeward.views import data, faults, impact, slurm_plan
from nodeward.views.page import Page, Span, Style
from nodeward.words import counted, some_of


def show(page: Page, plan: Plan, now: datetime) -> None:
    page.say(_answer(plan), Style.BOLD)
    ready = [repair for repair in plan.repairs if repair.wave]
    for repairs in (ready, plan.repairs[len(ready) :]):
        for repair in repairs[: page.limit(20)]:
            _show_repair(page, repair, now)
        page.gap()
        page.rest(len(repairs), page.limit(20))
    if plan.unmatched_hosts:
        _show_unmatched(page, plan, now)
    page.gap()
    if ready:
        _show_next_step(page, plan, ready)
    for release in plan.releases:
        page.say(
            f"--allow {','.join(release.allow)} would release {counted(release.repairs, 'repair')}."
        )
    impact.show_notes(page, [*(note for r in plan.repairs for note in r.impact.notes), *plan.notes])


def _show_next_step(page: Page, plan: Plan, ready: list[Repair]) -> None:
    first = [repair.node for repair in ready if repair.wave == 1]
    later = " Start each later wave when the one before is back." * (len(first) < len(ready))
    if isinstance(ready[0].impact, SlurmImpact):
        page.say(slurm_plan.next_step(ready, first) + later)
    else:
        cordon = "the node" if len(plan.repairs) == 1 else "every node above"
        page.say(f"Cordon {cordon}, then drain and repair {some_of(first, 8)}.{later}")


def _answer(plan: Plan) -> str:
    count, held = len(plan.repairs), sum(repair.wave is None for repair in plan.repairs)
    strays = len({gpu.host for gpu in plan.unmatched_gpus if gpu.action.needs_drain})
    outside = (
        f" {counted(strays, 'host')} that matched no node also {'does' if strays == 1 else 'do'}."
        if strays
        else ""
    )
    if not count:
        return (
            f"None of {counted(plan.nodes, 'node')} needs repair, by these logs."
            + outside.replace(" also", "")
        )
    waves = max(repair.wave or 0 for repair in plan.repairs)
    order = (
        f"{count - held:,} in {counted(waves, 'wave')}, at most {plan.max_unavailable:,} at once"
        if waves > 1 or 0 < held < count
        else ""
    )
    detail = "; ".join(filter(None, [order, f"{held:,} held" * (0 < held < count)]))
    need = f"{count:,} of {counted(plan.nodes, 'node')} need{'s' * (count == 1)} repair"
    return f"{need}{': ' * bool(detail)}{detail}.{outside}"


def _show_repair(page: Page, repair: Repair, now: datetime) -> None:
    targets = [
        gpu.pci or gpu.uuid or "" for gpu in repair.components if gpu.action is repair.action
    ]
    status = Span(f"wave {repair.wave}", Style.GOOD) if repair.wave else Span("held", Style.WAIT)
    page.heading(
        repair.node,
        faults.order(repair.action, repair.urgency, list(filter(None, targets))),
        status,
    )
    for gpu in repair.components:
        page.say(f"{faults.device_name(gpu)}: {faults.headline(gpu, now)}", indent=2)
    if isinstance(repair.impact, SlurmImpact):
        slurm_plan.show_jobs(page, repair.impact, repair.killed)
    elif repair.killed:
        page.say(f"The fault has already stopped {some_of(repair.killed)}.", indent=2)
    lines = [hold.reason for hold in repair.holds] or [repair.reason]
    lines += [f"Allowed: {hold.reason}" for hold in repair.accepted]
    for line in filter(None, [*lines, *repair.notes, impact.lost_data(repair.impact)]):
        page.say(line, indent=2)
    for hold in repair.holds:
        accept = f"; or --allow {hold.cost}" * (hold.cost is not Cost.BUDGET)
        page.say(f"{hold.release}{accept}.", indent=2, label="To release it: ")


def _show_unmatched(page: Page, plan: Plan, now: datetime) -> None:
    page.gap()
    hosts = some_of(plan.unmatched_hosts, page.limit(10) or len(plan.unmatched_hosts))
    page.say(f"Hosts in the logs that match no node: {hosts}.", Style.WAIT)
    for gpu in plan.unmatched_gpus[: page.limit(10)]:
        order = faults.order(gpu.action, gpu.urgency).text
        page.say(
            f"{gpu.host} {faults.device_name(gpu)}: {order}. {faults.headline(gpu, now)}", indent=2
        )
    page.rest(len(plan.unmatched_gpus), page.limit(10), indent=2)


def as_csv(plan: Plan) -> str:
    return data.fields_as_csv(
        ["node", "action", "urgency", "status", "wave", "reason"], plan.repairs
    )
