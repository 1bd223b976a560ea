from datetime import datetime

import msgspec
import pytest

from nodeward import demo
from tests import surface
from tests.lines import at, xid
from tests.objects import node, pod
from tests.slurm import output as scontrol

CLUSTER, USAGE = "--cluster cluster.json", "--usage usage.csv"
HISTORY = "--inventory history/inventory.csv --jobs history/sacct.txt --outages history/outages.csv"
RUNS = [
    ("audit", f"audit {CLUSTER} {USAGE}"),
    ("config", "config --config site.toml"),
    ("doctor", "doctor --local --config unreadable.toml"),
    ("evidence", "evidence gpu-1 gpu-1.log"),
    ("explain", "explain 79"),
    ("fit", f"fit embed-0 {CLUSTER}"),
    ("fit", "fit --cluster full.json"),
    ("fit", "fit --cluster scontrol.txt"),
    ("nodes", f"nodes {CLUSTER}"),
    ("nodes", f"nodes gpu-01 {CLUSTER} {USAGE}"),
    ("plan", f"plan logs {CLUSTER}"),
    ("plan", "plan gpu-1.log --cluster scontrol.txt"),
    ("report", f"report history/kernel.log {HISTORY}"),
    ("report", "report logs"),
    ("rightsize", f"rightsize {CLUSTER} {USAGE}"),
    ("scan", "scan logs --events"),
    ("snapshot", f"snapshot out.json {CLUSTER}"),
    ("simulate", "simulate --nodes 16 --days 20 --seeds 2 --strategy manual,cheapest"),
    ("spares", "spares --nodes 16 --outages history/outages.csv --fleet-size 24"),
    ("spares", "spares --nodes 8 --availability 99.3%"),
    ("why", f"why Job/ml/pretrain logs {CLUSTER}"),
    ("why-failed", "why --failed history/kernel.log --jobs history/sacct.txt"),
    ("whatif", f"whatif --lose rack=r2 --drain gpu-18 {CLUSTER}"),
    ("whatif-each", f"whatif --each rack {CLUSTER}"),
    ("whatif-slurm", "whatif --drain gpu-1 --cluster scontrol.txt"),
]


def test_nothing_that_was_promised_has_disappeared():
    assert sorted(surface.recorded() - surface.promises()) == []


def test_what_is_new_has_been_recorded():
    advice = "if it is meant to be public, run `python -m tests.surface`"
    assert sorted(surface.promises() - surface.recorded()) == [], advice
    if (
        f"msgspec=={msgspec.__version__}\n"
        not in (surface.ROOT / "requirements-dev.txt").read_text()
    ):
        pytest.skip("another msgspec words the same schemas differently")
    assert [
        name for name in surface.RESULTS if surface.published(name) != surface.schema_of(name)
    ] == [], advice


@pytest.mark.parametrize(("name", "command"), RUNS)
def test_real_output_meets_its_published_schema(nodeward, write, tmp_path, name, command):
    demo.write_fleet(tmp_path, datetime.now().astimezone())
    write("site.toml", '[defaults]\nallow = "gang"\n[defaults.scan]\nevents = true')
    write("unreadable.toml", '[defaults.agent]\nkmsg = "no-such-log"')
    write("full.json", [node("a"), pod("web-0", "a", gpus=4), pod("big-0", gpus=8)])
    write("gpu-1.log", [at(0, xid(79))])
    write(
        "scontrol.txt",
        scontrol.node("gpu-1", "MIXED") + scontrol.job(7, {"gpu-1": [0]}) + scontrol.job(8),
    )
    surface.check(name, nodeward(*command.split(), "-o", "json").json)


def test_every_schema_is_tried():
    """Those of `repairs` need a controller, so the browser's test of a live repair tries them."""
    names = {path.stem for path in surface.SCHEMAS.iterdir()}
    assert {name for name, _ in RUNS} == {name for name in names if "repairs" not in name}
