"""One cluster serves every test, so each leaves its nodes in service."""

import json
import time

import pytest

from nodeward.repair.flow import Outcome, Phase
from tests.e2e.slurm.testbed import FREE_HAND, NODEWARD, Site, until
from tests.lines import xid
from tests.live.sysfs import QUICK_PORTS

A, B, C, D = NODES = [f"gpua00{n}" for n in (1, 2, 3, 4)]


@pytest.fixture(scope="module")
def cluster():
    with Site() as site:
        site.update(A, comment="rack 7, slot 2", extra='{"rack": 7}')
        for name in NODES:
            site.start_agent(name)
        until(lambda: all("indexed" in site.field(name, "Extra") for name in NODES))
        site.start_controller(*FREE_HAND)
        yield site


@pytest.fixture
def site(cluster):
    for machine in cluster.machines.values():
        machine.done.clear()
        machine.hooks.clear()
    cluster.note_repairs()
    yield cluster
    print(*cluster.log("controller").splitlines()[-30:], sep="\n")
    until(lambda: not any(record.repair.open for record in cluster.records().values()), 20)
    assert not any(cluster.state(name) & {"DRAIN", "DOWN"} for name in NODES)


def test_a_fault_goes_all_the_way_round_and_into_the_report(site):
    machine = site.machines[A]
    hit, bystander = site.run_job(A, 2, "-J", "hit|me"), site.run_job(A, 2)
    gpu = site.busy(A)[hit][0]
    time.sleep(1)  # Slurm's times are whole seconds
    machine.fault("off_bus", gpu)
    state = site.reaches(A, Phase.WAITING, "Waiting for jobs")
    assert site.field(A, "Reason").startswith("nodeward: Xid 79")

    stamp = state.fault_at.isoformat()
    (log := site.folder / "kern.log").write_text(
        f"{stamp} {A} kernel: {xid(79, bus=f'{0x10 + gpu:x}')}\n"
    )
    (repair,) = site.nodeward("plan", log, "--slurm")["repairs"]
    holders = {job["job"]: job["holds_sick_gpu"] for job in repair["impact"]["jobs"]}
    assert holders == {hit: True, bystander: False}

    site.end_job(hit, 1)
    site.reaches(A, Phase.WAITING, f"Waiting for job {bystander},")
    assert machine.done == []
    site.end_job(bystander)
    assert site.reaches(A, Phase.DONE).outcome is Outcome.REPAIRED
    assert machine.did("reset", "reboot", "check") == ["reboot", "check"]
    site.end_job(site.run_job(A, 4))
    note = until(lambda: site.admin_comment(hit))
    assert f"hardware fault on {A}" in note
    assert (machine.pci(gpu) in note, site.admin_comment(bystander)) == (True, "")
    assert json.loads(site.field(A, "Extra"))["rack"] == 7
    assert site.field(A, "Comment").startswith("rack 7, slot 2")

    until(lambda: "hit|me" in site.run("sacct", "-X", "-S", "now-1hour", "-E", "now"))
    snapshot, outages = site.folder / "snapshot.json.gz", site.folder / "outages.csv"
    assert site.nodeward("snapshot", snapshot, "--slurm")["warnings"] == []
    assert site.nodeward("plan", log, "--cluster", snapshot)["repairs"][0]["node"] == A
    outages.write_text(site.run(*NODEWARD, "repairs", "export", "--journal", site.journal))
    inputs = ["--inventory", snapshot, "--jobs", snapshot, "--outages"]
    report = site.nodeward("report", log, *inputs, outages)
    assert [(job["job"], job["name"]) for job in report["jobs"]["hit"]] == [(hit, "hit|me")]
    seconds = {phase["name"]: phase["mean_hours"] * 3600 for phase in report["recovery"]["phases"]}
    assert seconds["detect"] == pytest.approx(
        (state.cordoned_at - state.fault_at).total_seconds(), abs=0.01
    )
    assert seconds["drain"] > 0
    assert seconds["repair"] > 3  # the testbed's reboot
    for source in (snapshot, site.folder / "slurm/log/slurmctld.log"):
        assert site.nodeward("report", log, *inputs, source)["availability"]["outages"] == 1


def test_one_gpu_is_reset_while_a_job_runs_on_another(site):
    job = site.run_job(B, 1)
    free = min({0, 1, 2, 3} - {*site.busy(B)[job]})
    site.machines[B].fault("hang", free)
    assert site.reaches(B, Phase.DONE).outcome is Outcome.REPAIRED
    assert ("reset", [free]) in site.machines[B].done
    assert (list(site.busy(B)), site.field(B, "Comment")) == ([job], "(null)")
    site.end_job(job)


def test_a_job_that_dies_at_once_still_learns_why(site):
    site.kill("controller", gently=True)
    job = site.run_job(C, 4)
    site.machines[C].fault("hang")
    site.end_job(job, 1)
    until(lambda: "FAILED" in site.run("sacct", "-X", "-j", job))
    site.start_controller(*FREE_HAND)
    site.reaches(C, Phase.DONE)
    assert "xid 119" in until(lambda: site.admin_comment(job)).lower()


def test_a_job_is_requeued_only_on_a_persons_word(site):
    job = site.run_job(D, 4)
    site.machines[D].fault("hang")
    assert not site.reaches(D, Phase.WAITING, f"An approval requeues job {job}").held
    time.sleep(1)
    assert job in site.busy(D)
    site.nodeward("repairs", "approve", D, "--journal", site.journal)
    done = site.reaches(D, Phase.DONE)
    assert (done.outcome, done.evicted, done.hit) == (Outcome.REPAIRED, (job,), {job: "certain"})
    assert "Restarts=1" in site.run("scontrol", "show", "job", job)
    site.run("scancel", job)


def test_requeue_hit_spares_the_other_jobs(site):
    site.start_controller(*FREE_HAND, "--requeue=hit")
    hit, other = site.run_job(B, 2), site.run_job(B, 2)
    site.machines[B].fault("off_bus", site.busy(B)[hit][0])
    until(lambda: list(site.busy(B)) == [other])
    assert "Restarts=1" in site.run("scontrol", "show", "job", hit)
    site.run("scancel", hit)
    site.end_job(other)
    assert site.reaches(B, Phase.DONE).outcome is Outcome.REPAIRED
    site.start_controller(*FREE_HAND)


def test_an_administrators_earlier_drain_is_left_alone(site):
    site.update(A, state="drain", reason="nodeward: bad DIMM")
    site.machines[A].fault("hang")
    site.reaches(A, Phase.NOTICED, "Someone else")
    assert (site.field(A, "Reason"), site.machines[A].done) == ("nodeward: bad DIMM", [])
    site.update(A, state="resume")
    assert site.reaches(A, Phase.DONE).outcome is Outcome.REPAIRED


def test_an_administrators_drain_during_the_reboot_is_never_lifted(site):
    site.machines[C].hooks["reboot"] = lambda _: site.update(C, state="drain", reason="bad DIMM")
    site.machines[C].fault("off_bus")
    assert site.reaches(C, Phase.DONE).outcome is Outcome.HANDED_OVER
    until(lambda: site.state(C) == {"IDLE", "DRAIN"} and not site.machines[C].sick)
    time.sleep(2)
    assert site.field(C, "Reason").startswith("bad DIMM")
    site.update(C, state="resume")


def test_a_manual_resume_cancels_the_repair(site):
    job = site.run_job(D, 4)
    site.machines[D].fault("remap")
    site.reaches(D, Phase.WAITING)
    site.update(D, state="resume")
    assert site.reaches(D, Phase.DONE).outcome is Outcome.CANCELLED
    site.end_job(job)
    time.sleep(2)
    assert ("DRAIN" in site.state(D), site.machines[D].done) == (False, [])
    site.power_cycle(D)


def test_a_failed_verification_escalates_and_then_waits_for_a_person(site):
    site.machines[B].hooks["check"] = lambda _: "the diagnostic failed"
    site.machines[B].fault("hang")
    site.reaches(B, Phase.STUCK, "the diagnostic failed")
    assert site.machines[B].did("reset", "reboot") == ["reset", "reboot"]
    assert "DRAIN" in site.state(B)
    site.nodeward("repairs", "release", B, "--journal", site.journal)
    assert site.reaches(B, Phase.DONE).outcome is Outcome.RELEASED


def test_a_node_that_outlasts_resume_timeout_and_the_deadline_returns_in_the_end(site):
    site.start_controller(*FREE_HAND, "--reboot-deadline=8s")
    site.machines[C].hooks["reboot"] = lambda _: "it does not come up"
    site.machines[C].fault("off_bus")
    site.reaches(C, Phase.STUCK, "did not end in time")
    until(lambda: "timed out" in site.field(C, "Reason") and "DRAIN" in site.state(C))
    site.power_cycle(C)
    site.testbed("boot", C)
    assert site.reaches(C, Phase.DONE).outcome is Outcome.REPAIRED
    assert site.machines[C].did("reboot") == ["reboot"]
    site.end_job(site.run_job(C, 4))
    site.start_controller(*FREE_HAND)


def test_slurmctld_restarts_in_the_middle_of_a_repair(site):
    job = site.run_job(A, 4)
    site.machines[A].fault("hang")
    site.reaches(A, Phase.WAITING, "Waiting for")
    site.testbed("halt")
    site.machines[D].fault("hang")
    site.end_job(job)
    until(lambda: "Unable to contact" in site.log("controller"))
    assert site.nodeward("repairs", "--journal", site.journal)["repairs"][0]["node"] == A
    site.testbed("revive")
    for name in (A, D):
        assert site.reaches(name, Phase.DONE).outcome is Outcome.REPAIRED
        assert site.machines[name].did("reset", "reboot") == ["reset"]


@pytest.mark.parametrize("journal", ["journal.db", "another.db"])
def test_a_second_controller_refuses_to_start(site, journal):
    flags = [f"--journal={site.folder / journal}", "--listen=off", "--page=off", *FREE_HAND]
    done = site.attempt("timeout", 30, *NODEWARD, "controller", "--slurm", *flags)
    assert (done.returncode, "another controller" in done.stderr) == (2, True)


def test_an_observer_writes_nothing_and_a_stopped_controller_leaves_nothing(site):
    until(lambda: "lease" in site.field(A, "Comment"))
    assert site.kill("controller", gently=True) == 0
    site.start_controller("--relapse=0")
    site.machines[B].fault("hang", 1)
    site.reaches(B, Phase.NOTICED, "only observes")
    assert (site.field(A, "Comment"), site.state(B)) == ("rack 7, slot 2", {"IDLE"})
    site.start_controller(*FREE_HAND)
    assert site.reaches(B, Phase.DONE).outcome is Outcome.REPAIRED


def test_a_node_whose_port_is_down_waits_for_service_until_the_port_has_stayed_up(site):
    machine, config = site.machines[D], site.folder / "ports.toml"
    config.write_text(QUICK_PORTS)
    machine.sysfs.nic(3)
    site.start_agent(D, f"--config={config}", "--nvml-interval=1s")
    until(lambda: "mlx5_3" in (machine.folder / "state_dir/agent.json").read_text())
    job = site.run_job(D, 2)

    machine.sysfs.nic(3, up=False)

    site.reaches(D, Phase.WAITING, f"Waiting for job {job}")
    site.end_job(job)
    site.reaches(D, Phase.SERVICING)
    assert ("DRAIN" in site.state(D), "mlx5_3" in site.field(D, "Reason")) == (True, True)
    machine.sysfs.nic(3)
    until(lambda: "sound again" in site.field(D, "Extra"))
    machine.sysfs.nic(3, up=False)
    time.sleep(17)
    assert site.repair(D).phase is Phase.SERVICING

    machine.sysfs.nic(3)
    up_at = time.monotonic()
    assert site.reaches(D, Phase.DONE).outcome is Outcome.REPAIRED
    assert time.monotonic() - up_at > 15
    assert machine.did("reset", "reboot", "check") == ["check"]
    site.end_job(site.run_job(D, 4))
