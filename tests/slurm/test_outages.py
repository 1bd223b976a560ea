from datetime import UTC

import pytest

from nodeward.errors import InputError
from nodeward.slurm.history.outages import parse_outages
from tests.slurm.samples import sample, samples, truth


def read(data):
    return parse_outages("outages.txt", data, UTC, lambda _: None)


def seconds(time):
    return time and int(time.timestamp())


def near(time):
    return time and pytest.approx(time, abs=2)  # the truth was polled


@pytest.mark.parametrize("name", samples("events-*"))
def test_the_event_table_has_each_outage_from_when_the_node_was_empty(name):
    merged = []
    for row in read(sample(name)):
        if merged and merged[-1][::2] == [row.node, seconds(row.start)]:
            merged[-1][2] = seconds(row.end)
        else:
            merged.append([row.node, seconds(row.start), seconds(row.end)])
    assert merged == [
        [out["node"], near(start), near(out["end"])]
        for out in truth(name)["outages"]
        if (start := out.get("noticed") or out.get("empty", out["start"]))
    ]


def test_a_reason_may_hold_the_delimiter():
    assert read(sample("events-P.txt"))[2].reason == "PSU swap | ticket 4711, waiting for parts"


@pytest.mark.parametrize("name", samples("slurmctld.log"))
def test_the_log_has_each_outage_from_its_command(name):
    outages, real = read(sample(name)), truth(name)["outages"]
    assert [(out.node, seconds(out.start), seconds(out.end)) for out in outages] == [
        (out["node"], near(out.get("noticed", out["start"])), near(out["end"])) for out in real
    ]
    for found, out in zip(outages, real, strict=True):
        if "empty" in out:
            assert seconds(found.drained) == near(out["empty"])
        if out["kind"] == "crash" and out["end"]:
            assert out["start"] - 10 < seconds(found.fault) <= out["start"]
        if out["kind"] != "reboot":  # the log does not have the reason of a reboot
            assert found.reason == out["reason"]


def log(*messages):
    lines = (f"[2026-03-01T10:{n:02}:00.000] {message}\n" for n, message in enumerate(messages))
    outages = read("".join(lines).encode())
    return [(out.node, out.start.minute, out.end and out.end.minute) for out in outages]


def test_a_node_that_stays_drained_after_its_reboot_is_out_until_it_is_resumed():
    assert log(
        "update_node: node g1 state set to DRAINED",
        "reboot request queued for nodes g1",
        "node g1 returned to service",
        "update_node: node g1 state set to IDLE",
    ) == [("g1", 0, 3)]


def test_a_node_that_takes_a_job_is_back():
    assert log(
        "error: Nodes g[1-2] not responding, setting DOWN",
        "reboot request queued for nodes g3",
        "sched: Allocate JobId=4 NodeList=g[2-3] #CPUs=1 Partition=gpu",
    ) == [("g1", 0, None), ("g2", 0, 2)]


def test_a_node_that_saves_power_is_not_out():
    assert read(b"NodeName|TimeStart|TimeEnd|Reason\ng1|1798192877|Unknown|Powered down\n") == []


def test_a_cut_node_name_is_never_guessed():
    with pytest.raises(InputError, match=r"line 4: sacctmgr cut .*sacctmgr -P show event"):
        read(sample("events-fixed.txt").replace(b"gpua001        ", b"a-very-long-na+"))
