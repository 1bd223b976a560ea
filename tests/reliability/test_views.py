import csv
import re
from pathlib import Path

import pytest

from nodeward.views import figures
from tests.lines import DAY, HOUR, up, xid
from tests.reliability.records import DAYS_100, INVENTORY, error, job, outages, period, sacct

HISTORY = (
    "fleet/history/kernel.log --inventory fleet/history/inventory.csv "
    "--jobs fleet/history/sacct.txt --outages fleet/history/outages.csv"
)


def test_the_demos_report_finds_what_was_planted(nodeward):
    assert "fleet/report.html" in nodeward("demo", "--keep", "fleet").out
    page, result = Path("fleet/report.html").read_text(), nodeward("report", *HISTORY.split())
    assert (result.status, result.err) == (0, "")
    for finding in (
        "Replace 1 GPU.",
        "gpu-09 had",
        "H100 GPUs have uncorrectable memory errors",
        "Shorten the time to detect first.",
        "Delta, H100 (published)",
    ):
        assert finding in result.out
        assert finding in page
    assert "synthetic" in page
    assert (page.count("<figure>"), re.findall(r"https?://(?!www\.w3\.org)", page)) == (7, [])


def test_without_a_folder_the_demos_pages_outlast_it(nodeward, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    pages = re.findall(r"/\S+\.html", nodeward("demo").out)
    assert [Path(page).is_file() for page in pages] == [True, True]


INPUTS = {
    "log": ["k.log"],
    "one line": ["one.log"],
    "undated": ["undated.log"],
    "uncounted": ["user.log", *DAYS_100],
    "inventory": ["--inventory", "i.csv"],
    "jobs": ["--jobs", "j.txt"],
    "no jobs": ["--jobs", "none.txt", "k.log"],
    "outages": ["--outages", "o.csv"],
    "open": ["--outages", "open.csv"],
    "open for long": ["--outages", "open.csv", "--since", "2026-03-02", "--until", "2026-03-03"],
    "no outages": ["--outages", "none.csv", "--fleet-size", 3, *DAYS_100],
    "nothing": ["--outages", "none.csv"],
    "all": ["k.log", "--inventory", "i.csv", "--jobs", "j.txt", "--outages", "o.csv", "--events"],
    "minutes": ["k.log", "--inventory", "i.csv", *period(0.01), "--mttr", "1h"],
    "decades": ["k.log", "--inventory", "i.csv", "--outages", "o.csv", *period(20_000)],
    "too late": ["k.log", "--jobs", "j.txt", "--since", "2030-01-01"],
    "strangers": ["k.log", "--inventory", "others.csv", "--jobs", "j.txt", "--outages", "o.csv"],
    "larger": ["k.log", "--inventory", "i.csv", "--fleet-size", 9],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flags", INPUTS.values(), ids=INPUTS)
def test_whatever_is_missing_every_form_is_whole(nodeward, write, flags):
    write("k.log", [error(0, 63, "gpu-3"), error(60, 79), error(DAY, 31)])
    write("one.log", [error(0, 48)])
    write("undated.log", [up(5, xid(79))])
    write("user.log", [error(0, 13), error(90 * DAY, 13)])
    write("i.csv", INVENTORY)
    write("others.csv", ["node,gpus", "other,8"])
    write("j.txt", sacct(job(1, 0, 61), job(2, 0, None, "RUNNING")))
    write("none.txt", sacct())
    write("o.csv", outages(("gpu-1", HOUR, 2 * HOUR)))
    write("open.csv", outages(("gpu-1", HOUR, None)))
    write("none.csv", outages())
    for form in ("table", "json", "csv", "html"):
        result = nodeward("report", *flags, "-o", form)
        assert result.status == 0, result.err
        assert not re.search(r"\b(None|nan|inf|NaN)\b", result.out)


def test_a_storm_does_not_flatten_the_chart(nodeward, write):
    lines = [error(day * DAY, 31) for day in range(40)] + [error(9 * n, 95) for n in range(500)]
    page = nodeward("report", write("k.log", sorted(lines)), "-o", "html").out
    assert "the worst day had 501" in page


@pytest.mark.parametrize(("days", "counts"), [(40.01, [1, 2]), (40.5, [1, 1])])
def test_a_sliver_of_time_is_no_step_of_its_own(report, days, counts):
    lines = [error(day * DAY, 31) for day in range(41)]
    assert report(lines, period=period(days))["errors_over_time"]["series"]["mmu"][-2:] == counts


def test_names_stay_text(nodeward, write):
    flags = (
        write("k.log", [error(0, 79), error(DAY, 63)]),
        *("--inventory", write("i.csv", ["node,gpus,model", "gpu-1,8,=<img src=x>\x1b[2J"])),
        *("--outages", write("o.csv", ["node,start,end,reason", "gpu-1,2026-03-02,,<img src=y>"])),
    )
    page = nodeward("report", *flags, "-o", "html").out
    assert ("<img" in page, "&lt;img src=y&gt;" in page) == (False, True)
    assert "\x1b" not in nodeward("report", *flags).out
    rows = list(csv.DictReader(nodeward("report", *flags, "-o", "csv").out.splitlines()))
    assert (rows[0]["model"][:2], rows[0]["gpu_hours"]) == ("'=", "96.0")


def test_the_report_names_the_commands_that_supply_the_rest(nodeward, write):
    shown = nodeward("report", write("k.log", [error(0, 79), error(DAY, 79)])).out
    assert re.search(r"--jobs would add .*\n  .*sacct -a -D -X -P -S 2026-03-01", shown)
    assert all(text in shown for text in ("scontrol show node", "nodeward repairs export"))


@pytest.mark.parametrize(
    ("spell", "value", "text"),
    [
        (figures.number, 88_768.4, "88,768"),
        (figures.number, 14.34, "14.3"),
        (figures.number, 0.388, "0.39"),
        (figures.percent, 0.59, "59%"),
        (figures.percent, 0.999, "99.9%"),
        (figures.percent, 0.99996, "99.996%"),
        (figures.percent, 0.0002, "0.02%"),
        (figures.span, 5 / 60, "5 min"),
        (figures.span, 234.3 * 24, "234 days"),
        (figures.between, (3.0, None), "above 3"),
    ],
)
def test_figures(spell, value, text):
    assert spell(value) == text
