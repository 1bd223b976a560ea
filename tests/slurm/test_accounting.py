import json
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeward.errors import InputError
from nodeward.inputs.inventory import parse_slurm_inventory
from nodeward.reliability.inputs import JOBS
from nodeward.slurm.history import text_table
from nodeward.slurm.history.accounting import parse_runs
from nodeward.slurm.history.outages import parse_outages
from tests.slurm.samples import sample, samples, truth

CHICAGO = ZoneInfo("America/Chicago")
ROW = {
    "JobID": "7",
    "JobName": "train",
    "User": "ann",
    "State": "FAILED",
    "ExitCode": "1:0",
    "Start": "2026-03-01T10:00:00",
    "End": "2026-03-01T11:00:00",
    "NodeList": "g[1-2]",
    "AllocTRES": "cpu=2,gres/gpu=8",
}


def read(data, zone=UTC):
    warnings = []
    data = data.encode() if isinstance(data, str) else data
    frame = parse_runs("jobs.txt", data, zone, warnings.append)
    assert frame.schema == JOBS
    return sorted(frame.to_dicts(), key=lambda job: (job["job"], job["start"])), warnings


def table(*changes, titles=None, delimiter="|"):
    rows = [ROW | change for change in changes]
    titles = titles or list(rows[0])
    lines = [titles, *([row[title] for title in titles] for row in rows)]
    return "".join(delimiter.join(line) + "\n" for line in lines)


def fixed(*changes, width=20):
    def cell(text):
        data = text.encode()
        return (data[: width - 1] + b"+" if len(data) > width else data.rjust(width)) + b" "

    rows = [ROW, ["-" * width] * len(ROW), *((ROW | change).values() for change in changes)]
    return b"".join(b"".join(map(cell, row)) + b"\n" for row in rows)


@pytest.mark.parametrize("name", [name for name in samples("sacct*") if "default" not in name])
def test_every_sample_agrees_with_what_happened(name):
    jobs, warnings = read(sample(name), CHICAGO if "chicago" in name else UTC)
    runs = [run for run in truth(name)["jobs"] if run["start"]]
    if "no-D" in name:
        runs = list({run["id"]: run for run in runs}.values())
    keys, cut = ["user", "state", "start", "end", "nodes"], name.endswith("fixed.txt")
    keys += [] if cut else ["name", "gpus"]
    assert [(job["job"], *map(job.get, keys)) for job in jobs] == [
        (run["id"], *map(run.get, keys))
        for run in sorted(runs, key=lambda r: (r["id"], r["start"]))
    ]
    if cut:
        assert {job["gpus"] for job in jobs} == {None}
        assert "cut AllocTRES and JobName short" in warnings[0]
        assert "sacct -a -D -X -P" in warnings[0]
    assert len(warnings) == cut
    codes = {job["job"]: job["exit_code"] for job in jobs}
    assert (codes["3"], codes["5"]) == (None if name == "sacct.json.gz" else 3, 128 + 11)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sacct-23.02.json", [("4", ["node02"], 2)]),
        ("sacct-23.11.json", [("4", ["node02"], 2)]),
        ("rest-job-25.11.json", [("5679", ["gpu1", "gpu2"], None)]),
        ("sacct-extern-step.txt", []),
    ],
)
def test_other_sites_and_versions(shared, name, expected):
    jobs, _ = read((shared / "slurm-samples/public" / name).read_bytes())
    assert [(job["job"], job["nodes"], job["gpus"]) for job in jobs] == expected


def test_plain_sacct_is_answered_with_the_right_command():
    with pytest.raises(InputError, match=r"no Start, End or NodeList; .*sacct -a -D -X -P"):
        read(sample("sacct-default.txt"))


def test_a_cut_node_list_is_never_guessed():
    with pytest.raises(InputError, match=r"line 4, NodeList: sacct cut .* short; .*sacct -a"):
        read(fixed({}, {"JobID": "8", "NodeList": "gpua[001-004,007,009-012]"}))


@given(
    st.text("ab1 |\n:é", max_size=12), st.integers(0, len(ROW) - 2), st.sampled_from(["|", "^|^"])
)
def test_a_name_may_hold_delimiters_and_line_breaks(name, place, delimiter):
    titles = [title for title in ROW if title != "JobName"]
    titles.insert(place + 1, "JobName")
    rows = [{"JobID": "1"}, {"JobID": "2", "JobName": name}, {"JobID": "3", "JobName": name}, {}]
    jobs, _ = read(table(*rows, titles=titles, delimiter=delimiter))
    assert [(job["job"], job["user"], job["gpus"]) for job in jobs] == [
        (n, "ann", 8) for n in "1237"
    ]
    assert jobs[1]["name"] in (name, name.partition("\n")[0])


@pytest.mark.parametrize("form", [table, fixed])
@pytest.mark.parametrize("size", [1, 150, 400])
def test_blocks_may_end_within_a_row(monkeypatch, form, size):
    data = form(*({"JobID": str(n), "JobName": "two\nlines|é" * (n % 2)} for n in range(20)))
    whole, _ = read(data)
    monkeypatch.setattr(text_table, "_BLOCK_BYTES", size)
    assert read(data)[0] == whole
    assert [job["nodes"] for job in whole] == [["g1", "g2"]] * 20


def test_a_cut_within_a_character_moves_no_column():
    (job,), _ = read(fixed({"JobName": "é" * 20}))
    assert (job["user"], job["gpus"]) == ("ann", 8)


@pytest.mark.parametrize(
    "saved",
    [
        table({}).replace("\n", "\r\n"),
        table({}).replace("\n", "\r"),
        table({}, delimiter=",").replace("\n", "  \n"),
        table({}).rstrip(),
        f"$ sacct -P -o JobID,State\n```\n{table({})}```\n",
        table({}) + "\n" + table({}),
        table({"End": "Unknown", "State": "RUNNING"}) + table({}),
        table({}, delimiter=","),
        table({}, delimiter="\t"),
        table({"AllocTRES": '"cpu=2,gres/gpu=8"', "Start": "01.03.2026 10:00"}, delimiter=","),
        table({"Start": "2026-03-01T11:00:00+01:00"}),
        fixed({}).replace(b" \n", b"\r\n"),
    ],
)
def test_as_people_save_it(saved):
    assert read(saved) == read(table({}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table({}, {"Start": "soon"}), "line 3, Start: 'soon' is not a time"),
        (table({"NodeList": "g[1-"}), "line 2, NodeList: .* is not a list of hosts"),
        (table({"NodeList": "g[1-999999999]"}), "more than the limit"),
        (table({}, {})[:-40], "line 3: 7 cells under 9 titles"),
        (json.dumps({"jobs": [{"job_id": "x"}]}), r"jobs\[0\].job_id"),
        ('{"jobs": [{"job_id": 1', "truncated"),
    ],
)
def test_bad_input_names_its_place(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_the_hour_that_repeats():
    through = {"Start": "2026-11-01T01:50:00", "End": "2026-11-01T01:10:00"}
    (job,), warnings = read(table(through), CHICAGO)
    assert (job["end"] - job["start"], warnings) == (20 * 60, [])
    _, (warning,) = read(table(through | {"End": "2026-11-01T03:00:00"}), CHICAGO)
    assert "times of 1 job may be an hour early" in warning


def test_the_cards_that_the_prolog_recorded():
    one, two = "nodeward-gpus=g1/0000:07:00+0000:46:00", "nodeward-gpus=g2/0000:85:00"
    earlier_run = "nodeward-gpus=g2/0000:c7:00,nodeward-gpus=g9/0000:07:00"
    comments = [f"site,{earlier_run},{one},{two}", one, ""]
    jobs, _ = read(table(*({"JobID": str(n), "AdminComment": c} for n, c in enumerate(comments))))
    cards = ["g1 0000:07:00", "g1 0000:46:00", "g2 0000:85:00"]
    assert [job["cards"] for job in jobs] == [cards, None, None]


def test_other_files_are_left_to_other_readers():
    for data in (b"", b"node,start,end\ng1,1798192877,\n", b'{"kind": "List", "items": []}'):
        assert parse_runs("f", data, UTC, print) is None
        assert parse_outages("f", data, UTC, print) is None
        assert parse_slurm_inventory("f", data) is None
