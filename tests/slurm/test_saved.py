"""Slurm's output reads the same after a terminal, a web page, Windows or a spreadsheet has had it."""

import csv
import io
import re
from datetime import UTC

import pytest

from nodeward.slurm.history.accounting import parse_runs
from nodeward.slurm.history.outages import parse_outages
from nodeward.slurm.loading import SlurmSource
from nodeward.slurm.parse import formats
from nodeward.slurm.parse.gres import GpuOrder, GresConf, looks_like_conf
from nodeward.slurm.parse.jobs import parse_jobs
from tests.slurm.samples import sample


def runs(data):
    return parse_runs("f", data, UTC, lambda _: None).sort("job", "start").to_dicts()


def outages(data):
    return parse_outages("f", data, UTC, lambda _: None)


def nodes(data):
    return SlurmSource().of_saved([("f", data)]).nodes


def jobs(data):
    return parse_jobs("f", data, UTC)


READERS = {
    "sacct-P-X.txt": runs,
    "sacct-fixed-wide.txt": runs,
    "events-P.txt": outages,
    "events-fixed.txt": outages,
    "slurmctld.log": outages,
    "sinfo-R.txt": outages,
    "sinfo-N-format.txt": nodes,
    "scontrol-node.txt": nodes,
    "scontrol-node-o.txt": nodes,
    "24.11/scontrol-job-d.txt": jobs,
}
CHANGES = {
    "through grep --color": lambda data: re.sub(
        rb"gpua|Node|NODE", b"\x1b[01;31m\x1b[K\\g<0>\x1b[m\x1b[K", data
    ),
    "every line coloured": lambda data: re.sub(rb".+", b"\x1b[32m\\g<0>\x1b[0m", data),
    "from a web page": lambda data: data.replace(b" ", "\N{NO-BREAK SPACE}".encode()),
    "padded with NULs": lambda data: data.replace(b"\n", b"\0\n"),
    "through ssh -t": lambda data: data.replace(b"\n", b"\r\n"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", READERS)
def test_what_copying_adds_changes_nothing(name, change):
    read, clean = READERS[name], sample(name)
    assert read(clean)
    assert read(CHANGES[change](clean)) == read(clean)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["sinfo-N-format.txt", "scontrol-node.txt"])
def test_a_copy_is_still_known_as_slurms(tmp_path, name, change):
    (path := tmp_path / name).write_bytes(CHANGES[change](sample(name)))
    assert formats.any_is_slurms([str(path)])


def test_a_no_break_space_that_sacct_printed_keeps_its_width():
    data = sample("sacct-fixed-wide.txt").replace(b" too-slow", "too\xa0slow".encode())
    assert runs(data)[0]["name"] == "too\xa0slow"


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("name", ["sacct-P-X.txt", "events-P.txt", "sinfo-N-format.txt"])
def test_a_table_that_a_spreadsheet_saved(tmp_path, name, delimiter, quoting):
    clean = sample(name).replace(b"swap |", b"swap,").replace(b"0.1|", b"0.1,")
    rows = [line.split("|") for line in clean.decode().splitlines()]
    saved = io.StringIO()
    csv.writer(saved, delimiter=delimiter, quoting=quoting).writerows([*rows, [""] * len(rows[0])])
    assert READERS[name](saved.getvalue().encode()) == READERS[name](clean)
    if name.startswith("sinfo"):
        (path := tmp_path / name).write_text(saved.getvalue())
        assert formats.any_is_slurms([str(path)])


def test_a_reason_keeps_the_quotes_that_its_author_typed():
    data = sample("sinfo-N-format.txt").replace(b"bad DIMM,", b'"bad" DIMM,')
    assert nodes(data)[2].reason == '"bad" DIMM, do not resume'


def test_a_space_after_each_delimiter():
    clean = sample("sacct-P-X.txt").replace(b"0.1|", b"0.1,")
    assert runs(clean.replace(b"|", b"| ")) == runs(clean)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \n"])
def test_gres_conf_with_any_line_ends(end):
    lines = ["# GPUs", "NodeName=g1 Name=gpu \\", "  File=/dev/nvidia[0,2]", ""]
    assert looks_like_conf(end.join(lines))
    assert GresConf(end.join(lines)).order_on("g1") == GpuOrder(False, (0, 2))


def test_a_continued_line_of_gres_conf_is_about_its_own_node_only():
    assert GresConf("NodeName=g1 \\\r\n  AutoDetect=nvml\r\n").order_on("g2") is None
