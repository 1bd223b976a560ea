"""`nodeward repairs`, on a journal as a Slurm controller leaves it."""

import contextlib
import functools
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from nodeward.protocol.repairs import Hit
from nodeward.repair import Cost, Hold
from nodeward.repair.flow import Outcome, Phase, Record, Verb
from nodeward.slurm.live.journal import Journal
from tests.lines import time
from tests.views.test_live_fleet import AUTOMATIC, repair

HOLD = Hold(Cost.LOSS, ["ml/a"], "It would be lost.", "wait for it to end")
VICTIMS = {"hit": {"7": Hit.CERTAIN, "8": Hit.POSSIBLE}, "evicted": ("7",)}


@pytest.fixture
def journal(tmp_path):
    with contextlib.closing(Journal(str(tmp_path / "journal.db"), leading=True)) as journal:
        journal.publish(replace(AUTOMATIC, nodes=3, heard_at=datetime.now(UTC)))
        for state in [
            repair("held", Phase.WAITING, holds=(HOLD,)),
            repair("stuck", Phase.STUCK),
            repair("done", Phase.DONE, outcome=Outcome.REPAIRED, cordoned_at=time(2), **VICTIMS),
        ]:
            journal.save(state.node, Record(state))
        yield journal


@pytest.fixture
def repairs(nodeward, journal, tmp_path):
    return functools.partial(nodeward, "repairs", "--journal", str(tmp_path / "journal.db"))


def test_the_list_says_what_needs_a_person_and_how_to_release_it(repairs):
    result = repairs()
    assert result.status == 1
    assert result.out.startswith("2 repairs are open; 1 needs a person; 1 is held.\n")
    assert "To release it: wait for it to end; or `nodeward repairs approve held`." in result.out


@pytest.mark.parametrize("verb", Verb)
def test_each_request_reaches_the_journal(repairs, journal, verb):
    assert repairs(verb.value, "stuck").out == f"The controller is asked to {verb} stuck.\n"
    assert {node: asked.verb for node, asked in journal.requests().items()} == {"stuck": verb}


def test_no_request_is_made_if_one_node_has_no_repair(repairs, journal):
    assert repairs("approve", "held", "other").error.startswith("other has no repair")
    assert not journal.requests()


def test_pause_and_resume(repairs, journal):
    assert (repairs("pause").status, journal.paused()) == (0, True)
    assert (repairs("resume").status, journal.paused()) == (0, False)


def test_only_a_node_that_was_cordoned_has_an_outage(repairs):
    header, row = repairs("export").out.splitlines()
    assert header == "node,start,end,reason,fault,drained"
    assert row.startswith("done,")


def test_a_story_names_whom_the_fault_hit_and_the_repair_evicted(repairs):
    assert "  Hit      7 and 8 (possible)\n  Evicted  7\n" in repairs("show", "done").out


def test_a_command_that_acts_never_suggests_another_node(repairs):
    assert "stuck" not in repairs("approve", "stuk").error


def test_maintenance_is_asked_for_listed_and_stopped(repairs, journal):
    asked = "start", "a", "b", "--task=driver,reboot", "--reason=580", "--name=up"
    assert repairs(*asked, "--not-before=2099-01-01T10:00", "--timezone=Asia/Tokyo").status == 0
    spec = journal.maintenance()[0].spec
    assert (spec.nodes, spec.tasks, spec.not_before.hour) == (("a", "b"), ("driver", "reboot"), 1)
    assert "maintenance: driver, reboot" in repairs().out
    assert "called up already" in repairs(*asked).error
    assert (repairs("stop", "up").status, journal.maintenance()[0].spec.cancelled) == (0, True)


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ([], "name some nodes"),
        (["--selector=pool"], "is no selector"),
        (["a", "--not-after=2001-01-01"], "must be in the future"),
        (["a", "--not-before=tonight"], "is not a time"),
        (["a", "--not-after=9999-12-31T23:59-05:00"], "is not a time"),
    ],
)
def test_maintenance_that_could_not_run_is_refused(repairs, journal, flags, error):
    assert (error in repairs("start", *flags).err, journal.maintenance()) == (True, [])
