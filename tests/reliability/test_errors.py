"""Rates, the memory recovery path and propagation."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lines import BANNER, DAY, HOUR, at, sxid, up, xid
from tests.reliability.records import INVENTORY, error, job, nodes, outages, row, sacct

HOURS = 2400


def spread(*codes, **where):
    return [error(n * DAY, code, **where) for n, code in enumerate(codes)]


def test_exposure_counts_nodes_without_errors_or_logs(report):
    found = report(spread(31, 31, 79))
    every = row(found["mtbe"], model="A100", group="all")
    hours = [every[f"{unit}_hours"] for unit in ("system", "node", "gpu", "gb")]
    assert (every["count"], hours) == (3, [800, 1600, 6400, 256_000])
    assert "no logs for 3 nodes of 4 (gpu-2, gpu-3 and gpu-4)" in found["warnings"][0]


def test_no_error_gives_a_bound_and_no_rate(report):
    none = row(report(spread(31))["mtbe"], model="H100", group="all")
    assert (none["count"], none["gpu_hours"]) == (0, None)
    assert none["gpu_hours_ci95"] == [pytest.approx(16 * HOURS / 2.996, rel=1e-3), None]


def test_the_groups(report):
    found = report(spread(13, 43, 45, 154, 48, 63, 63, 64, 74, 119))
    counts = {r["group"]: r["count"] for r in found["mtbe"] if r["model"] == "A100"}
    assert (counts["all"], counts["uncorrectable_memory"], counts["xid_13"]) == (6, 3, 1)
    parts = {r["group"]: r["count"] for r in found["components"] if r["model"] == "A100"}
    assert parts == {"memory": 4, "nvlink": 1, "gsp": 1}


def test_a_gpu_off_the_bus_is_xid_79_and_what_cannot_count_is_named(report):
    lost = at(0, "NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.")
    found = report([lost, at(9, sxid(20034, "Fatal")), error(20, 31, "other"), up(5, xid(48))])
    assert {r["group"] for r in found["mtbe"] if r["count"]} == {"all", "xid_79"}
    warnings = " ".join(found["warnings"])
    assert all(text in warnings for text in ("1 error without a date", "NVSwitches", "other"))
    assert "left out 1 error of hosts that are not of the fleet" in warnings


def test_hosts_match_nodes_whatever_their_case_and_domain(report):
    found = report([error(0, 31, "GPU-3.example.org")])
    assert row(found["mtbe"], model="H100", group="all")["count"] == 1


def test_without_an_inventory_rates_are_per_node(report):
    found = report(spread(31, 31), "--fleet-size", 10, inventory=None)
    every = row(found["mtbe"], group="all")
    assert (every["model"], every["node_hours"], every["gpu_hours"]) == ("unknown", 12_000, None)
    assert "scontrol show node" in row(found["missing"], input="--inventory")["commands"]


@pytest.mark.parametrize("errors", [1, 3])
def test_the_period_is_the_span_of_all_inputs(report, errors):
    found = report(spread(*[31] * errors), period=[], jobs=sacct(job(1, 0, 10 * DAY)))
    assert row(found["mtbe"], model="A100", group="all")["system_hours"] == 240 / errors
    assert "of the period's 10 days" in found["warnings"][1]


def test_logs_too_busy_to_have_been_silent_count_over_their_own_span(report):
    jobs = sacct(job(1, 0, DAY, "COMPLETED", "gpu-2"), job(2, 40 * DAY, 50 * DAY))
    found = report(spread(*[31] * 11), period=[], jobs=jobs, outages=outages(("gpu-1", 0, DAY)))
    assert row(found["mtbe"], model="A100", group="all")["system_hours"] == 240 / 11
    assert (found["jobs"]["baseline"]["count"], found["jobs"]["baseline"]["of"]) == (0, 1)
    assert found["availability"]["measured"] == pytest.approx(1 - 1 / 200)


def test_rates_over_minutes_get_a_warning(report):
    assert "mean little" in report([error(0, 31), error(600, 31)], period=[])["warnings"][1]


def test_a_log_far_shorter_than_the_others_gets_a_warning(report):
    def warnings(*days):
        starts = [at(day * DAY, BANNER, f"gpu-{n}") for n, day in enumerate(days, 1)]
        ends = [at(100 * DAY, "eth0: link up", f"gpu-{n}") for n in (1, 2, 3, 4)]
        return report([*starts, *ends])["warnings"]

    assert "the logs of gpu-4 seem to span under half" in warnings(0, 0, 0, 70)[0]
    assert warnings(0, 0, 0, 30) == warnings(0, 40, 60, 70) == []


def test_a_node_with_few_errors_in_a_log_of_errors_gets_no_warning(report):
    lines = [error(day * DAY + 0.25, 31, f"gpu-{n}") for day in (0, 99) for n in (1, 2, 3)]
    assert report([*lines, error(99 * DAY, 31, "gpu-4")])["warnings"] == []


def test_quiet_nodes_in_a_log_of_many_are_not_taken_for_missing(report):
    lines = [at(day * DAY, "eth0: link up", f"gpu-{n}") for day in (0, 99) for n in range(1, 200)]
    (warning,) = report(lines, inventory=nodes(200))["warnings"]
    assert warning.startswith("no logs for 1 node of 200 (gpu-200)")


def test_logs_that_cover_little_of_the_period_get_a_warning(report):
    assert "span only 2 days of the period's 100 days" in report(spread(31, 31, 31))["warnings"][1]


def test_the_result_without_the_worst_gpu(report):
    (worst,) = report([*spread(*[95] * 9), error(10 * DAY, 31, "gpu-2")])["worst_gpus"]
    assert (worst["node"], worst["pci"], worst["share"]) == ("gpu-1", "0000:3b:00", 0.9)
    assert (worst["without"]["count"], worst["without"]["gpu_hours"]) == (1, 7 * HOURS)


def test_resampling_nodes_widens_the_interval_only_if_errors_cluster(report):
    def widening(node_of):
        lines = [error(n * DAY, 31, f"gpu-{node_of(n)}") for n in range(80)]
        every = row(report(lines, inventory=nodes(20))["mtbe"], group="all")
        (low, high), (exact_low, exact_high) = (
            every[f"node_hours_{kind}ci95"] for kind in ("resampled_", "")
        )
        return (high / low) / (exact_high / exact_low)

    assert widening(lambda n: n % 20 + 1) < 1 < 2 < widening(lambda n: max(1, n - 60))


def test_persistence_and_other_windows(report):
    seconds = [0, 4, 8, 12, 18, 24, 200]
    found = report([error(second, 119) for second in seconds])
    (lasting,) = found["persistence"]
    assert (lasting["count"], lasting["lines"], lasting["mean_seconds"]) == (4, 7, 3)
    assert (lasting["median_seconds"], lasting["longest_seconds"]) == (0, 12)
    counts = {w["window_seconds"]: w["count"] for w in found["windows"]}
    assert counts == {5: 4, 10: 2, 60: 2, 3600: 1}


@pytest.mark.parametrize(
    ("codes", "way"),
    [
        ([48, 63, 94], "remapped contained reset_when_idle"),
        ([48, 63, 95], "remapped uncontained reset_now"),
        ([48, 64, 94], "remap_failed contained reset_now"),
        ([63], "remapped no_containment_logged reset_when_idle"),
        ([48], "no_remap_logged no_containment_logged reset_now"),
        ([94, 45], "no_remap_logged contained no_reset"),
    ],
)
def test_the_memory_recovery_path(report, codes, way):
    lines = [error(day * DAY + 9 * n, code) for day in (0, 1) for n, code in enumerate(codes)]
    (path,) = report(lines)["memory_paths"]
    steps = ["uncorrectable", *way.split()]
    assert {step: n for step, n in path["counts"].items() if n} == dict.fromkeys(steps, 2)
    assert [flow["to"] for flow in path["flows"]] == steps[1:]


def test_propagation_on_one_gpu_and_between_gpus(report):
    lines = [
        *(error(0, 122), error(5, 31)),
        *(error(HOUR, 122), error(HOUR + 6, 31)),
        *(error(DAY, 74), error(DAY, 74, bus="1b"), error(DAY + 1, 74, "gpu-2")),
    ]
    fields = "from", "to", "scope", "count", "probability"
    found = [[p[field] for field in fields] for p in report(lines)["propagation"]]
    assert found == [[122, 31, "gpu", 1, 0.5], [74, 74, "node", 1, 1 / 3]]


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 1, 3, 7]),
            st.sampled_from([31, 74, 122]),
            st.sampled_from(["gpu-1", "gpu-2"]),
            st.sampled_from(["1b", "3b", "4b"]),
        ),
        min_size=1,
        max_size=30,
    )
)
def test_propagation_agrees_with_trying_every_pair(report, steps):
    now, errors = 0, []
    for gap, code, *gpu in steps:
        now += gap
        same = [e for e in errors if (e["code"], e["gpu"]) == (code, gpu) and now - e["last"] <= 5]
        if same:
            same[0]["lines"].append(now)
            same[0]["last"] = now
        else:
            errors.append({"code": code, "gpu": gpu, "first": now, "last": now, "lines": [now]})
    expected = Counter()
    for place, one in enumerate(errors):
        expected.update(
            {
                (one["code"], other["code"], "gpu" if other["gpu"] == one["gpu"] else "node")
                for other in errors[place + 1 :]
                if other["gpu"][0] == one["gpu"][0] and other["first"] <= one["last"] + 5
            }
        )
    lines = [(t, error(t, e["code"], *e["gpu"])) for e in errors for t in e["lines"]]
    in_order = [line for _, line in sorted(lines, key=lambda pair: pair[0])]
    found = report(in_order, inventory=INVENTORY[:3])["propagation"]
    assert {(p["from"], p["to"], p["scope"]): p["count"] for p in found} == expected
