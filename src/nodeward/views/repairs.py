"""`nodeward repairs`"""

from datetime import UTC, datetime, timedelta

from msgspec.structs import astuple

from nodeward import times
from nodeward.protocol.maintenance import Stage
from nodeward.protocol.node_tests import NodeTest
from nodeward.protocol.repairs import CauseName
from nodeward.repair.flow import Phase
from nodeward.repair.flow.listing import Listed, ListedMaintenance, Listing, Outages, Told
from nodeward.views import data, faults
from nodeward.views.page import Page, Span, Style
from nodeward.views.plan import gpu_hours
from nodeward.words import counted, some_of

_COLUMNS = (
    "id node phase action urgency outcome needs_person fault reason "
    "fault_at cordoned_at drained_at repaired_at finished_at"
)


def show_list(page: Page, listing: Listing) -> None:
    repairs, now = listing.repairs, datetime.now(UTC)
    waiting, under_way = sum(r.needs_person for r in repairs), sum(r.open for r in repairs)
    opened = counted(under_way, "repair is", "repairs are") if under_way else "No repair is"
    person = f"; {counted(waiting, 'needs', 'need')} a person" if waiting else ""
    page.say(f"{opened} open{person}.", Style.BOLD)
    _fleet(page, listing, now)
    if untested := listing.untested:
        nodes = counted(len(untested), "node was", "nodes were")
        names = some_of(untested, page.limit(3) or len(untested))
        page.say(f"{nodes} returned untested: {names}. `nodeward doctor` says why.", Style.WAIT)
    for request in listing.maintenance:
        _maintenance(page, request)
    shown = [repair for repair in repairs if page.limit(1) is None or not _awaits_turn(repair)]
    for repair in shown[: (most := page.limit(20))]:
        _repair(page, repair, now)
    page.gap()
    page.rest(len(shown), most)


def _awaits_turn(repair: Listed) -> bool:
    is_calm = not (repair.holds or repair.outlook or repair.needs_person)
    return repair.cause is CauseName.MAINTENANCE and repair.phase is Phase.NOTICED and is_calm


def _maintenance(page: Page, request: ListedMaintenance) -> None:
    is_bad = request.stage in (Stage.HALTED, Stage.INVALID)
    stage = Span(
        request.stage, Style.BAD if is_bad else Style.GOOD if request.stage.is_over else Style.WAIT
    )
    page.heading(request.name, Span(f"maintenance: {', '.join(request.tasks)}"), stage)
    others = {"under way": request.under_way, "held": request.held, "skipped": request.skipped}
    counts = [f"{request.done:,} of {counted(request.nodes, 'node')} done"]
    counts += [f"{count:,} {word}" for word, count in others.items() if count]
    window = {"Not before": request.not_before, "Not after": request.not_after}
    limits = " ".join(f"{word} {_local(time)}." for word, time in window.items() if time)
    for line in filter(
        None, [request.reason, f"{', '.join(counts)}. {limits}".rstrip(), request.message]
    ):
        page.say(line, indent=2)


def _fleet(page: Page, listing: Listing, now: datetime) -> None:
    if (fleet := listing.fleet) is None or fleet.heard_at is None:
        page.say("No controller has run here yet.", Style.BAD)
    elif span := listing.silence(now):
        silence = times.describe_duration(span)
        page.say(f"The controller has been silent for {silence}, so this may be old.", Style.BAD)
    else:
        may = f"may {some_of(fleet.enabled)}" if fleet.enabled else "only observes"
        page.say(f"The controller watches {counted(fleet.nodes, 'node')}, and {may}.")
    if fleet and fleet.paused:
        page.say("Repairs are paused; `nodeward repairs resume` goes on.", Style.WAIT)
    if fleet and fleet.brake:
        page.say(f"{fleet.brake} `nodeward repairs approve NODE` lets one through.", Style.BAD)
    for node, error in list(fleet.errors.items())[: page.limit(5)] if fleet else ():
        page.say(f"The controller cannot deal with {node}: {error}", Style.BAD)
    if fleet and fleet.silent:
        names = ", ".join(fleet.silent_nodes[:3]) + (", …" if fleet.silent > 3 else "")
        agents = counted(fleet.silent, "node's agent is", "nodes' agents are")
        page.say(f"{agents} silent, so nothing is known of {names}", Style.WAIT)


def _repair(page: Page, repair: Listed, now: datetime) -> None:
    age = times.describe_duration(max(now - repair.since, timedelta()))
    if repair.open:
        word = "held" if repair.held else repair.phase
        right = Span(f"{word} for {age}", Style.BAD if repair.needs_person else Style.WAIT)
    else:
        right = Span(f"{repair.outcome} {age} ago".replace("_", " "), Style.GOOD)
    planned = repair.cause is CauseName.MAINTENANCE
    need = "maintenance" if planned else faults.need(repair.action, repair.urgency).text
    withdrawn = repair.cause is CauseName.WITHDRAWN
    page.heading(repair.node, Span(faults.RESTART_PLUGIN if withdrawn else need), right)
    page.say(repair.fault, indent=2)
    page.say(repair.reason, indent=2)
    if repair.phase is Phase.NOTICED:
        for hold in () if planned else repair.holds:
            page.say(hold.reason, indent=2)
        if repair.moves and not repair.holds:
            pods = counted(len(repair.moves), "pod")
            page.say(f"Draining would move {pods}, with room for all.", indent=2)
    if repair.outlook and repair.cost:
        loss, idle = gpu_hours(repair.cost.drain_gpu_hours), counted(repair.cost.idle_gpus, "GPU")
        page.say(f"Draining now loses {loss}. Waiting leaves {idle} idle.", indent=2)
    if repair.outlook and repair.outlook != repair.reason:
        page.say(repair.outlook, indent=2)
    if advice := _advice(repair):
        page.say(advice, Style.DIM, indent=2)


def _advice(repair: Listed) -> str | None:
    approve = f"`nodeward repairs approve {repair.node}`"
    release = f"`nodeward repairs release {repair.node}`"
    if repair.phase is Phase.STUCK:
        return f"{approve} tries again; {release} returns it as it is."
    if repair.phase is Phase.REPLACING:
        return f"It returns by itself once the card is swapped; {release} returns it as it is."
    if repair.phase is Phase.SERVICING and repair.cause is CauseName.MAINTENANCE:
        return f"{release} checks it and returns it."
    if repair.phase is Phase.SERVICING:
        return f"It returns by itself once the part stays well; {release} returns it as it is."
    if not repair.holds and repair.outlook:
        return f"To go ahead now: {approve}."
    if not (repair.held or (repair.holds and repair.cause is CauseName.MAINTENANCE)):
        return None
    ways = [hold.release for hold in repair.holds]
    if not repair.approved_by and any(hold.cost != "budget" for hold in repair.holds):
        ways.append(f"or {approve}")
    return f"To release it: {'; '.join(ways)}."


def show_stories(page: Page, listing: Listing) -> None:
    now = datetime.now(UTC)
    for repair in listing.repairs[: (most := page.limit(3))]:
        _repair(page, repair, now)
        hit = [name if how == "certain" else f"{name} ({how})" for name, how in repair.hit.items()]
        for label, names in [("Hit      ", hit), ("Evicted  ", repair.evicted)]:
            if names:
                page.say(some_of(names, page.limit(8) or len(names)), indent=2, label=label)
        for test in repair.tests:
            page.say(NodeTest(*astuple(test)).story, indent=2, label="Test     ")
        page.gap()
        rows = [[_local(e.time), e.phase, e.reason] for e in repair.timeline]
        page.table(rows, ["TIME", "PHASE", "WHY"], indent=2)
        if repair.moves:
            page.gap()
            page.table([[m.pod, m.to] for m in repair.moves], ["POD", "HAD ROOM ON"], indent=2)
    page.gap()
    page.rest(len(listing.repairs), most)


def list_as_csv(listing: Listing) -> str:
    return data.fields_as_csv(_COLUMNS.split(), listing.repairs)


def outages_as_csv(export: Outages) -> str:
    columns = ["node", "start", "end", "reason", "fault", "drained"]
    return data.fields_as_csv(columns, export.outages)


def _local(time: datetime | None) -> str:
    return faults.clock(time.astimezone()) if time else ""


def show_outages(page: Page, export: Outages) -> None:
    rows = [[o.node, _local(o.start), _local(o.end), o.reason] for o in export.outages]
    page.table(rows, ["NODE", "START", "END", "REASON"])


def show_told(page: Page, told: Told) -> None:
    page.say(told.message)
