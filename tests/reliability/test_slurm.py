"""A report on real Slurm output, against what is known to have happened."""

import json
from collections import Counter
from datetime import UTC, datetime

import pytest

from tests.lines import xid
from tests.reliability.records import row
from tests.slurm.samples import FOLDER

VERSIONS = FOLDER, FOLDER / "24.11"
LESS_THAN_ALL_RUNS = "sacct-default.txt", "sacct-P-X-no-D.txt", "sacct-fixed.txt"


def samples(*patterns):
    paths = [p for v in VERSIONS for pattern in patterns for p in sorted(v.glob(pattern))]
    paths = [path for path in paths if path.name not in LESS_THAN_ALL_RUNS]
    return pytest.mark.parametrize("path", paths, ids=lambda p: str(p.relative_to(FOLDER)))


@pytest.fixture
def truth(path):
    return json.loads(path.with_name("truth.json").read_text())


@pytest.fixture
def study(nodeward, path, truth):
    def of(*flags):
        zone = "America/Chicago" if "chicago" in path.name else "UTC"
        period = "--since", truth["began"], "--until", truth["captured"], "--timezone", zone
        inventory = "--inventory", path.with_name("scontrol-node.txt")
        return nodeward("report", *flags, *inventory, *period, "-o", "json").json

    return of


@samples("sacct-*", "sacct.json*")
def test_the_jobs_of_a_node_that_died_failed_with_its_error(study, write, path, truth):
    runs = [job for job in truth["jobs"] if job["start"]]
    victims = [job for job in runs if "node_died" in job]
    deaths = {datetime.fromtimestamp(j["node_died"], UTC): j["nodes"][-1] for j in victims}
    lines = [f"{time.isoformat()} {node} kernel: {xid(79)}" for time, node in deaths.items()]
    found = study(write("kern.log", lines), "--jobs", path)
    assert found["jobs"]["states"] == Counter(job["state"] for job in runs)
    assert sorted(job["job"] for job in found["jobs"]["hit"]) == sorted(j["id"] for j in victims)
    lost = sum(job["gpus"] * (job["end"] - job["start"]) for job in victims) / 3600
    assert row(found["job_impact"], code=79)["gpu_hours_lost"] == pytest.approx(lost)
    assert [(own["model"], own["gpus"]) for own in found["fleet"]] == [("a100", 16)]


@samples("events-*", "slurmctld.log")
def test_outages_and_their_down_time(study, path, truth):
    def start(outage):
        """The event table starts once a node is empty, and both once Slurm has noticed."""
        begins = outage.get("noticed", outage["start"])
        return begins if path.suffix == ".log" else outage.get("empty", begins)

    spans = [(start(o), o["end"]) for o in truth["outages"] if start(o)]
    found = study("--outages", path)["availability"]
    assert (found["outages"], found["open"]) == (len(spans), sum(not end for _, end in spans))
    seconds = sum((end or truth["captured"]) - begin for begin, end in spans)
    assert found["down_hours"] * 3600 == pytest.approx(seconds, abs=2 * len(spans))
