import csv
import io
import json

import pytest

import nodeward as library
from tests.lines import at, xid

JOBS, FAULTS = "submission_time,duration,num_gpu", "time,node,gpu,xid"
SMALL = "simulate", "--nodes", 8, "--days", 20


@pytest.fixture
def simulate(nodeward, write):
    def call(*flags, jobs=(JOBS, "0,36000,8"), faults=(FAULTS, "9000,node-1,0,79"), nodes=1):
        files = "--jobs", write("jobs.csv", jobs), "--faults", write("faults.csv", faults)
        strategy = [] if "--strategy" in flags else ["--strategy", "careful"]
        return nodeward(
            "simulate", "--nodes", nodes, "--days", 1, "-o", "json", *files, *strategy, *flags
        )

    return call


def only(result):
    (run,) = result.json["runs"]
    return run


@pytest.mark.parametrize("strategy", ["drain", "wait", "careful", "cheapest"])
def test_the_case_that_is_worked_by_hand(simulate, strategy):
    flags = "--checkpoint=1h", "--restart-time=0", "--reboot-time=30m", "--strategy", strategy
    run = only(simulate(*flags))
    assert (run["gpu_hours"]["useful"], run["repairs"], run["violations"]) == (80, 1, [])
    assert run["gpu_hours"]["lost"] == pytest.approx(8 + 8 / 60)
    assert only(simulate(*flags, faults=[FAULTS]))["gpu_hours"] == {
        "total": 192,
        "useful": 80,
        "unused": 112,
        "lost": 0,
    }


def test_a_seed_gives_one_result_on_any_number_of_cores(nodeward):
    together = nodeward(*SMALL, "--seed", 3, "-o", "json").json["runs"]
    alone = nodeward(*SMALL, "--seed", 3, "--strategy", "cheapest", "-o", "json")
    assert [run["strategy"] for run in together] == [
        "manual",
        "drain",
        "wait",
        "careful",
        "cheapest",
    ]
    assert only(alone) == together[-1] | {"saving_gpu_hours": None}
    assert only(nodeward(*SMALL, "--strategy", "cheapest", "-o", "json")) != only(alone)


def test_several_seeds_give_means_and_intervals(nodeward):
    flags = "simulate", "--nodes=20", "--days=30", "--strategy=manual,drain", "-o", "json"
    each = [nodeward(*flags, "--seed", seed).json["runs"] for seed in (5, 6)]
    savings = [
        manual["avoidable_gpu_hours"] - drain["avoidable_gpu_hours"] for manual, drain in each
    ]
    _, drain = nodeward(*flags, "--seed=5", "--seeds=2").json["runs"]
    mean, half = sum(savings) / 2, 12.706 * abs(savings[0] - savings[1]) / 2
    assert half > 0
    assert drain["saving_gpu_hours"] == pytest.approx(mean)
    assert drain["ci95"]["saving"] == pytest.approx([mean - half, mean + half], rel=1e-3)


def test_the_library_and_every_form_agree(nodeward):
    result = library.simulate(8, 20, strategy=["wait", "cheapest"], checkpoint="2h")
    flags = *SMALL, "--strategy=wait", "--strategy=cheapest", "--checkpoint=2h"
    assert library.to_dict(result) == nodeward(*flags, "-o", "json").json
    assert library.simulation_page(result) == nodeward(*flags, "-o", "html").out
    rows = csv.DictReader(io.StringIO(nodeward(*flags, "-o", "csv").out))
    assert [float(row["lost"]) for row in rows] == [run.gpu_hours.lost for run in result.runs]


def test_the_controllers_configuration_counts_but_not_its_strategy(nodeward, write):
    file = write(
        "c.toml",
        '[defaults]\nstrategy = "cheapest"\n[defaults.controller]\nreboot-time = "25m"\nenable = "cordon"\n',
    )
    found = nodeward("simulate", "--nodes=1", "--days=1", "--config", file, "-o", "json").json
    assert len(found["runs"]) == 5
    assert "a reboot 25 min" in " ".join(found["assumptions"])


def test_the_sites_policy_decides_the_verdicts(simulate, write):
    policy = write("c.toml", '[xid.119]\naction = "reboot_node"\n')
    hours = [
        only(simulate(*flags, faults=[FAULTS, "9,node-1,0,119"]))["lost"]["repairs"]
        for flags in ([], ["--config", policy])
    ]
    assert hours == pytest.approx([6 / 60, 8 * 21 / 60])


def test_tables_as_a_spreadsheet_saves_them_read_the_same(simulate):
    jobs = "\ufeffNum GPU;Duration;Submission time\r\n8;36000,0;0\r\n".encode("utf-16")
    assert only(
        simulate(jobs=jobs, faults=["XID\tGPU\tNode\tTime", "79\t0\tnode-1\t9000.0"])
    ) == only(simulate())


def test_jobs_from_sacct_and_faults_from_logs_keep_their_times_in_step(simulate, nodeward, write):
    start = at(0, "", "n").split()[0][:19]
    jobs = ["JobID|State|Start|End|NodeList|AllocTRES|ExitCode"]
    jobs += [f"1|COMPLETED|{start}|{at(36000, '', 'n')[:19]}|a|gres/gpu=8|0:0"]
    log = [at(second, xid(79), "a") for second in (9000, 9100)]
    from_logs = only(simulate("--timezone=UTC", jobs=jobs, faults=log))
    assert (from_logs["lost"], from_logs["faults"]) == (only(simulate())["lost"], 1)
    nodeward("scan", write("kern.log", log), "--save", "events.parquet")
    assert (
        only(simulate("--timezone=UTC", "--faults=events.parquet", jobs=jobs))["lost"]
        == from_logs["lost"]
    )


def test_faults_from_before_the_first_job_do_not_leave_the_fleet_idle(simulate):
    jobs = [JOBS, "1700000000,36000,8"]
    result = simulate(
        jobs=jobs, faults=[FAULTS, "1690000000,node-1,0,79", "1700009000,node-1,0,79"]
    )
    assert "it leaves out 1 fault from before the first job" in result.err
    assert only(result)["lost"] == only(simulate())["lost"]


def test_the_first_fault_of_a_log_meets_work(simulate):
    assert only(simulate(faults=[at(0, xid(79), "a")]))["lost"]["fault_rework"] == 4


@pytest.mark.parametrize(("code", "policy"), [(167, ""), (79, '[xid.79]\naction = "none"\n')])
def test_an_xid_that_the_site_leaves_alone_is_a_warning_and_no_violation(
    simulate, write, code, policy
):
    faults = [FAULTS, f"9,node-1,0,{code}", "9000,node-1,1,119"]
    result = simulate("--config", write("c.toml", policy), faults=faults)
    assert f"no strategy repairs Xid {code}" in result.err
    assert only(result)["violations"] == []


def test_a_reboot_that_had_to_wait_for_a_late_reset_is_no_violation(simulate):
    faults = [FAULTS, "9000,node-1,1,64", "9040,node-2,0,64"]
    assert (
        only(simulate("--reset-time=30m", jobs=[JOBS], faults=faults, nodes=2))["violations"] == []
    )


def test_the_headline_does_not_call_a_tie_a_win(simulate):
    assert (
        "careful does as well as drain."
        in simulate("--strategy", "drain,careful", "-o", "table").out
    )


def test_the_advice_admits_that_a_baseline_did_better(simulate):
    result = simulate("--strategy", "drain,careful", jobs=[JOBS, "0,36000,4", "0,36000,4"])
    assert "GPU-hours above drain's" in result.json["advice"][1]


def test_an_outage_kills_or_degrades_by_its_reason(simulate):
    def lost(reason):
        return only(simulate(faults=["node,start,end,reason", f"a,9000,12600,{reason}"]))["lost"]

    assert (lost("link down")["fault_rework"], lost("fan speed")["fault_rework"]) == (4, 0)
    assert lost("link down")["repairs"] == pytest.approx(8 + 8 / 60)


def test_replaying_infinitehbds_outages_gives_its_availability(nodeward, shared):
    trace = shared / "datasets/infinitehbd/fault_trace.json"
    flags = "--nodes=400", "--days=348.9798", "--load=0", "--strategy=drain", "-o", "json"
    run = only(nodeward("simulate", "--faults", trace, *flags))
    assert (round(run["availability"], 5), run["faults"], run["violations"]) == (0.97685, 584, [])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"jobs": [JOBS, "0,long,8"]}, "jobs.csv: line 2, duration: 'long' is not a number"),
        ({"jobs": [JOBS, "0,nan,8"]}, "jobs.csv: line 2, duration: 'nan' is not a number"),
        ({"jobs": [JOBS, "-1,5,8"]}, "jobs.csv: line 2, submission_time: -1 is not between 0 and"),
        ({"jobs": [JOBS, "0,5,1.5"]}, "jobs.csv: line 2, num_gpu: 1.5 is not a whole number"),
        (
            {"jobs": ["a,b"]},
            "jobs.csv: no header row with the columns submission_time, duration, num_gpu",
        ),
        (
            {"faults": [FAULTS, "1,node-2,0,79"]},
            "faults.csv: line 2, node: the nodes are node-1 to node-1",
        ),
        (
            {"faults": [FAULTS, "1,node-1,8,79"]},
            "faults.csv: line 2, gpu: a node's GPUs are 0 to 7",
        ),
        ({"faults": [FAULTS, "1,node-1,0,"]}, "faults.csv: line 2, xid: the cell is empty"),
        (
            {"faults": [FAULTS, "1,a,0,79", "1,b,0,79"]},
            "--nodes: the faults within --days are on 2 hosts",
        ),
        (
            {"faults": ["time,node", "1,node-1"]},
            "faults.csv: it is no table of time, node, gpu and xid",
        ),
        (
            {"faults": json.dumps([{"node_id": "a", "event_time": 1, "event_type": "fault_end"}])},
            "faults.csv: event 1: it ends a fault that has not begun",
        ),
        (
            {"faults": ["time;node;gpu;xid", "9.000;node-1;0;79"]},
            "faults.csv: line 2, time: '9.000' may have a thousands separator",
        ),
        ({"nodes": 0}, "--nodes: it must be between 1 and 20,000"),
    ],
)
def test_bad_input_is_named(simulate, given, message):
    assert simulate(**given).error.startswith(message)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--days=nan"], "--days: it must be between"),
        (["--days=3000", "--nodes=5000"], "the limit is 16,000,000 GPU-days"),
        (
            ["--strategy", "cheepest"],
            "--strategy: there is no strategy 'cheepest'; did you mean cheapest?",
        ),
        (["--spares=1"], "--spares: it must be between 0 and 0"),
    ],
)
def test_bad_flags_are_named(simulate, flags, message):
    assert simulate(*flags).error.startswith(message)


def test_a_job_that_can_never_run_is_left_out_aloud(simulate):
    result = simulate(jobs=[JOBS, "0,36000,9", "0,3600,1"])
    assert "it leaves out 1 job of more than the fleet's 8 GPUs" in result.err
    assert only(result)["jobs_finished"] == 1
