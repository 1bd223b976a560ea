import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeward.protocol.health import NodeHealth
from nodeward.slurm.client import messages, reasons
from nodeward.slurm.client.messages import AgentReport
from nodeward.slurm.model import Node
from nodeward.slurm.parse.nodes import parse_nodes
from tests.slurm.output import node

AWKWARD = [
    '"nodeward":{"v":',
    '"end":1}',
    " Comment=",
    " Extra=",
    "\n",
    "\\",
    '"',
    "}",
    " [a@1]",
    "é",
]
texts = st.lists(st.sampled_from(AWKWARD) | st.text("ab :|$", max_size=4), max_size=6).map("".join)
SITES = ["", "rack 7", '{"rack": 7}', '{"a": {"b": "c"}}', "{}", "[1]", "x {y}", 'say "hi",']


def report(text):
    return AgentReport(messages.VERSION, NodeHealth("boot", notes=(text,)))


@given(st.sampled_from(SITES), texts, texts)
def test_a_message_leaves_the_sites_text_as_it_was(site, first, second):
    field = messages.written(messages.written(site, report(first)), report(second))
    (printed,) = parse_nodes("f", node("a", reason="x", comment=field, extra=field).encode())
    assert (printed.reason, printed.comment, printed.extra) == ("x", field, field)
    assert messages.read(field, AgentReport) == report(second)
    assert messages.written(field, None) == ("" if site == "{}" else site)


@pytest.mark.parametrize("site", ["", "{}", '{"rack": 7}'])
def test_json_stays_json(site):
    field = json.loads(messages.written(site, report("x")))
    assert field == {**json.loads(site or "{}"), "nodeward": field["nodeward"]}


def test_a_site_may_rewrite_the_json_around_a_message():
    field = json.loads(messages.written('{"rack": 7}', report("x")))
    rewritten = json.dumps({**field, "row": 2}, sort_keys=True)
    assert json.loads(messages.written(rewritten, None)) == {"rack": 7, "row": 2}


def test_a_message_of_another_version_is_not_read():
    assert (
        messages.read(messages.written("", AgentReport(2, NodeHealth("boot"))), AgentReport) is None
    )


def drained(reason, state=("IDLE", "DRAIN")):
    return reasons.repair_of(Node("a", state, reason=reason))


@given(texts | st.text())
def test_log_text_reaches_a_reason_only_as_plain_words(text):
    reason = reasons.reason_for(text * 30, "a-1")
    assert reason.isascii()
    assert reason.isprintable()
    assert not {*"\"'`$|=;@\\%"} & {*reason}
    assert (len(reason) < 200, drained(reason)) == (True, "a-1")


def test_a_drain_is_ours_only_by_its_whole_reason():
    ours = reasons.reason_for("GPU 0000:3b:00: Fell off the bus (Xid 79)", "a-1")
    assert ours.startswith("nodeward: Xid 79")
    assert drained(f"{ours} : reboot issued : reboot timed out", ("DOWN",)) == "a-1"
    assert drained(f"{ours} : Not responding") == "a-1"
    for theirs in (f"{ours} : keep it out", f"RMA, was {ours}", "nodeward: Xid 79"):
        assert drained(theirs) is None
