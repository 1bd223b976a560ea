"""The site's batch script on a drained node, and `nodeward doctor`."""

import pytest

from nodeward.repair.flow import Outcome, Phase
from tests.e2e.slurm.testbed import FREE_HAND, NODEWARD, Site, script, until

A, B = "gpua001", "gpua002"
TEST = """
cd {folder}; echo "$SLURM_JOB_GPUS $NODEWARD_TEST_LEVEL $NODEWARD_WEBHOOK" >began
until [ -s verdict ]; do sleep 0.1; done
status=$(cat verdict); rm began verdict; exit $status
"""


@pytest.fixture(scope="module")
def cluster():
    with Site("gpua[001-002]") as site:
        script(site.folder / "test.sh", TEST.format(folder=site.folder))
        site.variables["controller"] = {"NODEWARD_WEBHOOK": "http://127.0.0.1:9/secret"}
        site.flags = *FREE_HAND, f"--test-job={site.folder / 'test.sh'}"
        site.agent_flags = ["--heartbeat=1s"]
        site.start_agent(A)
        site.start_controller(*site.flags)
        until(lambda: "clock" in site.field(A, "Extra") and site.journal.exists() and site.status())
        yield site


@pytest.fixture
def site(cluster):
    cluster.machines[A].done.clear()
    cluster.note_repairs()
    yield cluster
    print(*cluster.log("controller").splitlines()[-30:], sep="\n")
    assert cluster.state(A) & {"DRAIN", "MAINTENANCE", "RESERVED"} == set()
    assert "No reservations" in cluster.run("scontrol", "show", "reservation")


def begun(site):
    """What the test was given, once it runs and its node is drained again."""
    given = until(lambda: (site.folder / "began").exists() and (site.folder / "began").read_text())
    until(lambda: "DRAIN" in site.state(A))
    return given.strip()


def finish(site, status):
    (site.folder / "verdict").write_text(str(status))
    until(lambda: not (site.folder / "verdict").exists())


def say(site, *words):
    site.run(*NODEWARD, "repairs", *words, f"--journal={site.journal}")


def test_the_doctor_names_the_node_without_an_agent(site):
    checks = site.nodeward("doctor", f"--journal={site.journal}")["checks"]
    assert {c["topic"]: (c["status"], c["nodes"]) for c in checks if c["status"] != "ok"} == {
        "slurm.conf": ("warning", []),
        "agents": ("failed", [B]),
        "other tools": ("warning", []),
    }
    assert {"permissions", "controller", "reset", "reboot", "clocks"} < {c["topic"] for c in checks}


def test_no_other_job_slips_in_and_the_repair_outlasts_its_controller_and_a_second_reboot(site):
    site.machines[A].fault("hang")
    until(lambda: "DRAIN" in site.state(A))
    waiting = site.submit("-w", A, "--gres=gpu:1")
    assert begun(site) == "0,1,2,3 2"
    site.kill("controller")
    finish(site, 1)
    site.start_controller(*site.flags)
    assert begun(site) == "0,1,2,3 3"
    finish(site, 3)
    site.reaches(A, Phase.STUCK, "failed: it ended with status 3")
    say(site, "approve", A)
    begun(site)
    assert site.busy(A) == {}
    finish(site, 0)
    assert site.reaches(A, Phase.DONE).outcome is Outcome.REPAIRED
    assert site.machines[A].did("reset", "reboot") == ["reset", "reboot", "reboot"]
    until(lambda: waiting in site.busy(A))
    site.end_job(waiting)


def test_a_job_that_someone_cancels_is_no_pass_and_a_cancelled_repair_ends_its_job(site):
    say(site, "start", A, "--test")
    begun(site)
    site.run("scancel", "-w", A)
    site.reaches(A, Phase.STUCK, "did not run to its end: it ended as CANCELLED")
    (site.folder / "began").unlink()
    say(site, "approve", A)
    begun(site)
    say(site, "cancel", A)
    assert site.reaches(A, Phase.DONE).outcome is Outcome.CANCELLED
    until(lambda: not site.run("squeue", "-h"))
