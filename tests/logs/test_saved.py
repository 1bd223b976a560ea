from pathlib import Path

import polars as pl

from nodeward.logs.io import saved as event_files
from nodeward.logs.parse import runs
from tests.lines import BANNER, at, card, up, xid

LINES = [
    at(0, card(1)),
    at(0, xid(64)),
    at(600, BANNER),
    at(900, xid(64, "pid=7, name=a, b")),
    up(5, xid(13)),
]
VERSION_1 = Path(__file__).with_name("events-v1.parquet")
"""Saved from LINES by the first release. Never write it again: later releases must still read it."""


def verdicts(result):
    return [(gpu["host"], gpu["uuid"], gpu["action"], gpu["wear"]) for gpu in result["gpus"]]


def test_a_saved_file_gives_the_same_scan_alone_and_beside_its_log(scan, nodeward):
    original = scan(LINES, "--save", "events.parquet")
    assert nodeward("scan", "events.parquet", "-o", "json").json == original
    assert nodeward("scan", "events.parquet", "gpu-1.log", "-o", "json").json == original


def test_version_1_is_read(scan, nodeward):
    assert verdicts(nodeward("scan", VERSION_1, "-o", "json").json) == verdicts(scan(LINES))


def test_a_healthy_fleet_is_saved_with_its_hosts(scan, nodeward):
    scan([at(0, "eth0: link up")], "--save", "events.parquet")
    result = nodeward("scan", "events.parquet", "-o", "json").json
    assert ([host["host"] for host in result["hosts"]], result["warnings"]) == (["gpu-1"], [])


def test_other_files_are_refused(nodeward, write):
    pl.DataFrame({"a": [1]}).write_parquet("other.parquet")
    pl.DataFrame({"a": [1]}).write_parquet("new.parquet", metadata={"nodeward.events.version": "2"})
    assert "not written by `nodeward scan --save`" in nodeward("scan", "other.parquet").error
    assert "format version is 2" in nodeward("scan", "new.parquet").error
    assert (
        "not a whole event file"
        in nodeward("scan", write("cut.parquet", VERSION_1.read_bytes()[:900])).error
    )


def test_saving_never_overwrites_a_log(nodeward, write):
    write("kern.log", LINES)
    assert "not an event file" in nodeward("scan", "kern.log", "--save", "kern.log").error
    assert Path("kern.log").read_text().splitlines() == LINES
    assert "cannot be written" in nodeward("scan", "kern.log", "--save", "no/folder.parquet").error


def test_a_file_larger_than_a_batch_keeps_its_boots_and_its_oom_kills(scan, nodeward, monkeypatch):
    monkeypatch.setattr(event_files, "_LOAD_BATCH", 3)
    monkeypatch.setattr(runs, "_BULK_ROWS", 2)
    kill = "Out of memory: Killed process 42 (trainer) total-vm:1kB"
    original = scan([*LINES[:4], at(901, xid(64)), at(999, kill)], "--save", "events.parquet")
    assert original["oom_kills"][0]["process"] == "trainer"
    assert nodeward("scan", "events.parquet", "-o", "json").json == original


def test_a_file_without_digests_still_merges_with_its_log(scan, nodeward):
    expected = [incident["count"] for incident in scan(LINES)["incidents"]]
    both = nodeward("scan", VERSION_1, "gpu-1.log", "-o", "json").json
    assert [incident["count"] for incident in both["incidents"]] == expected
