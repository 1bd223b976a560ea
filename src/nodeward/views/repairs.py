"""`nodeward repairs`"""

from datetime import UTC, datetime, timedelta

from msgspec.structs import astuple

from nodeward import times
from nodeward.protocol.node_tests import NodeTest
from nodeward.repair.flow.listing import Listed, ListedMaintenance, Listing, Outages, Told
from nodeward.views import data, repair_text
from nodeward.views.page import Page, Span, Style
from nodeward.views.repair_text import moment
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
    held = sum(repair_text.is_held(r) and not r.needs_person for r in repairs)
    person += f"; {counted(held, 'is', 'are')} held" if held else ""
    page.say(f"{opened} open{person}.", Style.BOLD)
    _fleet(page, listing, now)
    if listing.untested:
        page.say(repair_text.untested(listing.untested, page.limit(3)), Style.WAIT)
    for request in listing.maintenance:
        _maintenance(page, request)
    shown = [r for r in repairs if page.limit(1) is None or not repair_text.awaits_turn(r)]
    shown.sort(key=lambda r: (not r.needs_person, not repair_text.is_held(r)))
    most = page.limit(max(20, waiting + held))
    for repair in shown[:most]:
        _repair(page, repair, now)
    page.gap()
    page.rest(len(shown), most)


def _maintenance(page: Page, request: ListedMaintenance) -> None:
    is_bad = request.stage.needs_person
    stage = Span(
        request.stage, Style.BAD if is_bad else Style.GOOD if request.stage.is_over else Style.WAIT
    )
    page.heading(request.name, Span(f"maintenance: {', '.join(request.tasks)}"), stage)
    for line in repair_text.progress(request):
        page.say(line, indent=2)


def _fleet(page: Page, listing: Listing, now: datetime) -> None:
    if (fleet := listing.fleet) is None or fleet.heard_at is None:
        page.say("No controller has run here yet.", Style.BAD)
    elif span := listing.silence(now):
        silence = times.describe_duration(span)
        page.say(f"The controller has been silent for {silence}, so this may be old.", Style.BAD)
    else:
        may = repair_text.rights(fleet.enabled)
        page.say(f"The controller watches {counted(fleet.nodes, 'node')}, and {may}.")
    if fleet and fleet.paused:
        page.say(repair_text.PAUSED, Style.WAIT)
    if fleet and fleet.brake:
        page.say(repair_text.brake(fleet.brake), Style.BAD)
    for node, error in fleet.errors.items() if fleet else ():
        page.say(repair_text.error(node, error), Style.BAD)
    if fleet and fleet.silent:
        page.say(repair_text.silent(fleet.silent, fleet.silent_nodes), Style.WAIT)


def _repair(page: Page, repair: Listed, now: datetime) -> None:
    age = times.describe_duration(max(now - repair.since, timedelta()))
    if repair.open:
        word = "held" if repair_text.is_held(repair) else repair.phase
        right = Span(f"{word} for {age}", Style.BAD if repair.needs_person else Style.WAIT)
    else:
        right = Span(f"{repair.outcome} {age} ago".replace("_", " "), Style.GOOD)
    page.heading(repair.node, Span(repair_text.need(repair)), right)
    for line in [repair.fault, *repair_text.reasons(repair)]:
        page.say(line, indent=2)
    if advice := repair_text.advice(repair):
        page.say(advice, Style.DIM, indent=2)


def show_stories(page: Page, listing: Listing) -> None:
    now = datetime.now(UTC)
    for repair in listing.repairs[: (most := page.limit(3))]:
        _repair(page, repair, now)
        hit = repair_text.victims(repair)
        for label, names in [("Hit      ", hit), ("Evicted  ", repair.evicted)]:
            if names:
                page.say(some_of(names, page.limit(8) or len(names)), indent=2, label=label)
        for test in repair.tests:
            page.say(NodeTest(*astuple(test)).story, indent=2, label="Test     ")
        page.gap()
        rows = [[moment(e.time), e.phase, e.reason] for e in repair.timeline]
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


def show_outages(page: Page, export: Outages) -> None:
    rows = [[o.node, moment(o.start), moment(o.end), o.reason] for o in export.outages]
    page.table(rows, ["NODE", "START", "END", "REASON"])


def show_told(page: Page, told: Told) -> None:
    page.say(told.message)
