from msgspec.structs import replace

from nodeward.health import Action, Urgency
from nodeward.protocol.health import ComponentHealth, health_of
from nodeward.protocol.repairs import CauseName
from nodeward.repair import Cost, Hold
from nodeward.repair.flow import Entry, Outcome, Phase, Record, RepairState, Switch, Work
from nodeward.repair.flow.fleet import FleetStatus, Overview
from nodeward.views.fleet import live_page
from tests.lines import DAY, time
from tests.views.test_fleet import Shown

AUTOMATIC = FleetStatus(tuple(Switch))
WELL = ComponentHealth("0000:10:00")
SICK = ComponentHealth(
    "0000:11:00", action=Action.RESET_GPU, urgency=Urgency.NOW, reason="Hung", last_fault=time(0)
)


def repair(node, phase, **more):
    timeline = (Entry(time(1), phase, "So it is."),)
    facts = Action.RESET_GPU, Urgency.NOW, "It hung", time(0), "So it is."
    return RepairState(node, node, phase, time(1), *facts, timeline=timeline, **more)


def overview(*repairs, status=AUTOMATIC, **more):
    healths = {r.node: health_of("boot", (WELL, SICK if r.open else WELL)) for r in repairs}
    return Overview(status, {r.node: Record(r) for r in repairs}, healths, **more)


def test_every_phase_is_shown_and_only_some_need_a_person():
    phases = [phase for phase in Phase if phase is not Phase.DONE]
    shown = Shown(live_page(overview(*(repair(f"n-{p}", p) for p in phases)), time(9)))
    assert all(node["timeline"] for node in shown.nodes.values())
    assert [call.split()[1] for call in shown.calls] == ["n-replacing:", "n-servicing:", "n-stuck:"]
    assert shown.calls[2].endswith("nodeward repairs release n-stuck returns it as it is.")


def test_approval_is_not_offered_against_a_budget():
    def held(name, cost):
        return repair(name, Phase.WAITING, holds=(Hold(cost, ["ml/a"], "It would hurt.", "wait"),))

    state = overview(held("a", Cost.BUDGET), held("b", Cost.LOSS), work={"a": [Work("ml/a", True)]})
    shown = Shown(live_page(state, time(9)))
    assert ["approve" in call for call in shown.calls] == [False, True]
    assert shown.nodes["a"]["work"][0][2]["text"] == "holds it up"


def test_what_stops_the_whole_fleet_comes_first():
    status = FleetStatus(paused=True, brake="The brake is on.", heard_at=time(-600))
    state = overview(repair("a", Phase.NOTICED), status=status, silent=frozenset("b"))
    shown = Shown(live_page(state, time(9), health_error="its watch is dead"))
    assert [call.split()[0] for call in shown.calls] == [
        "blind",
        "stale",
        "brake",
        "paused",
        "by",
        "silent",
        "noticed",
    ]
    assert "silent" in shown.nodes["b"]["unchecked"]


def test_a_finished_repair_is_news_for_a_day_and_history_after_that():
    state = overview(repair("a", Phase.DONE, outcome=Outcome.REPAIRED))
    soon, later = (live_page(state, time(seconds)) for seconds in (9, 2 * DAY))
    assert ('data-row="a"' in soon, 'data-row="a"' in later) == (True, False)
    node = Shown(later).nodes["a"]
    assert (node["cells"], node["history"][0]["what"], "status" in node) == (
        "ff",
        "repaired",
        False,
    )


def test_a_controller_that_stands_by_vouches_for_nothing():
    for state in (None, replace(overview(), status=None)):
        page = live_page(state, time(0))
        assert ("standing by" in page, "Nothing waits" in page) == (True, False)


def test_held_maintenance_needs_a_person_and_so_does_each_repair_that_the_controller_may_not_do():
    hold = Hold(Cost.LOSS, ["ml/a"], "It would hurt.", "wait")
    held = repair("m", Phase.NOTICED, holds=(hold,), cause=CauseName.MAINTENANCE)
    (call,) = Shown(live_page(overview(held), time(9))).calls
    assert call.startswith("held m: maintenance.")
    observing = overview(repair("a", Phase.NOTICED), status=FleetStatus(max_unavailable=2))
    cap, own = Shown(live_page(observing, time(9))).calls
    assert ("at most 2 nodes" in cap, own.startswith("noticed a: reset GPU, now.")) == (True, True)
