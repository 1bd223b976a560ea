import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lines import DAY, HOUR, at, time, xid
from tests.reliability.records import error, job, row, sacct

STORM = [error(1000 + second, 119) for second in range(0, 101, 4)]


@pytest.mark.parametrize(
    ("run", "met", "failed"),
    [
        (job(1, 0, 999), 0, 0),
        (job(1, 0, 1000), 1, 1),
        (job(1, 0, 1120), 1, 1),
        (job(1, 0, 1121), 1, 0),
        (job(1, 1050, 1060), 1, 1),
        (job(1, 1101, 1105), 0, 0),
        (job(1, 0, 1105, "CANCELLED by 0"), 1, 0),
        (job(1, 0, 1105, "COMPLETED"), 1, 0),
        (job(1, 0, None, "RUNNING"), 1, 0),
        (job(1, 0, 1620, "NODE_FAIL"), 1, 1),
        (job(1, 0, 1621, "NODE_FAIL"), 1, 0),
        (job(1, 0, 1105, node="gpu-2"), 0, 0),
        (job(1, 0, 1105, node="gpu-[1-3]"), 1, 1),
    ],
)
def test_who_met_an_error_and_who_failed_with_it(report, run, met, failed):
    found = report(STORM, jobs=sacct(run))["job_impact"]
    assert [(r["code"], r["jobs"], r["failed"]) for r in found] == [(119, 1, failed)] * met


def test_the_windows_are_settings(report):
    jobs = sacct(job(1, 0, 1160), job(2, 0, 1500, "NODE_FAIL"))
    found = report(STORM, "--job-window", "1m", "--slurmd-timeout", "30s", jobs=jobs)
    assert [hit["job"] for hit in found["jobs"]["hit"]] == ["1"]


def test_an_error_in_a_jobs_last_second_is_within_it(report):
    found = report([at(500.7, xid(79))], jobs=sacct(job(1, 0, 500)))
    assert found["job_impact"][0]["failed"] == 1


def test_where_its_gpus_are_known_a_job_meets_only_their_errors(report):
    def on(number, bus):
        return job(number, 0, 1105, comment=f"nodeward-gpus=gpu-1/0000:{bus}:00")

    found = report(STORM, jobs=sacct(on(1, "1b"), on(2, "3b"), job(3, 0, 1105)))
    assert [hit["job"] for hit in found["jobs"]["hit"]] == ["2", "3"]
    assert found["jobs"]["baseline"]["of"] == 1


def test_a_jobs_hours_are_lost_once_and_the_baseline_is_of_the_others(report):
    lines = [error(2 * HOUR, 48), error(2 * HOUR, 94), error(2 * HOUR, 48, "gpu-2"), error(DAY, 13)]
    jobs = sacct(
        job(1, 0, 2 * HOUR, node="gpu-[1-2]", gpus=8),
        job(2, DAY - 9, DAY),
        *(job(n, 0, 60, "COMPLETED") for n in (3, 4, 5)),
        job(6, 2 * DAY, None, "RUNNING"),
        job(7, 0, 60, node="cpu-1", gpus=0),
        job(8, -2 * DAY, -DAY),
    )
    found = report(lines, jobs=jobs)
    assert (found["jobs"]["count"], found["jobs"]["gpu_hours_lost"]) == (6, 16)
    assert (found["jobs"]["baseline"]["count"], found["jobs"]["baseline"]["of"]) == (1, 4)
    assert row(found["job_impact"], code=48)["jobs"] == 1
    (hit,) = found["jobs"]["hit"]
    assert (hit["codes"], hit["end"]) == ([48, 94], "2026-03-01T14:00:00Z")


def test_nvlink_is_split_by_the_jobs_size(report):
    jobs = sacct(job(1, 0, 900, "COMPLETED"), job(2, 0, 105, gpus=2))
    found = report([error(100, 74)], jobs=jobs)["jobs"]
    assert (found["nvlink_single_gpu"]["share"], found["nvlink_multi_gpu"]["share"]) == (0, 1)


def test_a_job_in_two_files_counts_once(report, write):
    earlier = write("january.txt", sacct(job(1, 0, None, "RUNNING")))
    found = report(STORM, "--jobs", earlier, jobs=sacct(job(1, 0, 1105)))["jobs"]
    assert found["states"] == {"FAILED": 1}


def test_jobs_alone_give_the_baseline(report):
    jobs = sacct(job(1, 0, 60), job(2, 0, DAY, "COMPLETED", "gpu-2"))
    found = report(inventory=None, period=[], jobs=jobs)
    assert (found["jobs"]["baseline"]["share"], found["mtbe"]) == (0.5, [])
    assert found["period"]["until"] == f"{time(DAY):%Y-%m-%dT%H:%M:%SZ}"


NODE, SECOND = st.sampled_from(["gpu-1", "gpu-2"]), st.integers(0, 150)


@settings(max_examples=15)
@given(
    st.lists(st.tuples(SECOND, st.sampled_from([31, 79]), NODE), min_size=1, max_size=20),
    st.lists(st.tuples(SECOND, SECOND, st.sampled_from(["FAILED", "TIMEOUT"]), NODE), min_size=1),
)
def test_the_join_agrees_with_trying_every_pair(nodeward, report, errors, runs):
    runs = [(start, start + length, *rest) for start, length, *rest in runs]
    lines = [error(*e, bus=f"{n % 2}b") for n, e in enumerate(sorted(errors))]
    found = report(lines, jobs=sacct(*(job(n, *run) for n, run in enumerate(runs, 1))))
    met, failed = {31: set(), 79: set()}, {31: set(), 79: set()}
    for incident in nodeward("scan", "kernel.log", "-o", "json").json["incidents"]:
        first, last = (
            (time(0).fromisoformat(incident[end]) - time(0)).total_seconds()
            for end in ("first", "last")
        )
        for number, (start, end, state, node) in enumerate(runs):
            if node == incident["host"] and start <= last and first <= end:
                met[incident["code"]].add(number)
                if state == "FAILED" and end <= last + 20:
                    failed[incident["code"]].add(number)
    assert [(r["code"], r["jobs"], r["failed"]) for r in found["job_impact"]] == [
        (code, len(met[code]), len(failed[code])) for code in met if met[code]
    ]
