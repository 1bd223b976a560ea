"""Figures that others published, or that were worked out apart from nodeward."""

import json
from collections import defaultdict

import pytest

from tests.lines import DAY
from tests.reliability.records import error, outages, period, row, stamp

A100 = {31: 8863, 48: 1, 63: 34, 74: 1922, 79: 10, 94: 13, 95: 11, 119: 3857, 122: 77}
H100 = {31: 1737, 48: 17, 63: 16, 64: 8, 94: 14, 95: 19, 119: 3}
A100_DAYS, H100_DAYS = 895.76, 146


def test_deltas_counts_give_back_its_figures(report):
    """This checks the arithmetic. The logs are synthetic, so it is no replication."""
    arrival, lines = (A100_DAYS - H100_DAYS) * DAY, []
    for name, size, counts, start in [("a", 106, A100, 0), ("h", 152, H100, arrival)]:
        codes = [code for code, count in counts.items() for _ in range(count)]
        lines += [error(start + 60 * n, c, f"{name}{n % size + 1}") for n, c in enumerate(codes)]
    inventory = [
        "node,gpus,model,memory_gb,since",
        "a[1-100],4,A100,40,",
        "a[101-106],8,A100,40,",
        f"h[1-152],4,H100,96,{stamp(arrival)}",
    ]
    found = report(lines, "--mttr", "2.2h", inventory=inventory, period=period(A100_DAYS))
    a100, h100 = (
        row(found["mtbe"], model=m, group="uncorrectable_memory") for m in ("A100", "H100")
    )
    assert (h100["gpu_hours"], h100["gb_hours"]) == pytest.approx((88_768, 8_521_728))
    assert (a100["gpu_hours"], a100["gb_hours"]) == pytest.approx((283_271, 11_330_826), rel=1e-5)
    assert h100["gpu_hours_ci95"] == pytest.approx([59_659, 138_544], abs=1)

    compared = row(found["comparisons"], group="uncorrectable_memory", model="H100")
    per_gpu, per_gb = compared["per_gpu"], compared["per_gb"]
    assert [round(n, 1) for n in (per_gpu["ratio"], *per_gpu["ci95"])] == [3.2, 1.8, 5.5]
    assert per_gb["ci95"] == pytest.approx([0.75, 2.3], abs=0.015)
    assert per_gpu["p_value"] < 0.001 < 0.05 < per_gb["p_value"]

    # The paper's totals add the single-bit errors that it infers, which no log line shows.
    for model, published, inferred in [("A100", 154, 33), ("H100", 292, 7)]:
        every = row(found["mtbe"], model=model, group="all")
        assert (
            round(every["node_hours"] * every["count"] / (every["count"] + inferred)) == published
        )
    assert round(found["availability_by_model"]["H100"]["formula_from_errors"], 3) == 0.993


@pytest.fixture
def infinitehbd(shared, write):
    """The flags for its trace as an outage table."""
    events = json.loads((shared / "datasets/infinitehbd/fault_trace.json").read_text())
    began, rows = defaultdict(list), []
    for event in events:
        fault, time = (event["node_id"], str(event["fault_type"])), event["event_time"] * DAY
        if event["event_type"] == "fault_start":
            began[fault].append(time)
        else:
            rows.append((event["node_id"], began[fault].pop(0), time))
    return "--outages", write("o.csv", outages(*rows)), "--fleet-size", 400, *period(348.9798)


def test_infinitehbds_availability(nodeward, infinitehbd):
    found = nodeward("report", *infinitehbd, "-o", "json").json
    whole = found["availability"]
    assert (round(whole["measured"], 6), whole["outages"]) == (0.976852, 582)
    assert (whole["mttr_hours"], whole["mttr_median_hours"]) == pytest.approx(
        (133.25, 20.41), abs=0.01
    )
    days = [hours / 24 for hours in (whole["mttf_hours"], *whole["mttf_hours_ci95"])]
    assert days == pytest.approx([234.3, 216.0, 254.6], abs=0.05)
    down = {"mean": pytest.approx(9.259, abs=1e-3), "p99": 31, "most": 35, "p99_if_independent": 17}
    assert found["nodes_down"] == down
    (pattern,) = found["patterns"]
    weibull = pattern["weibull"]
    assert (weibull["ended"], weibull["censored"], round(weibull["shape"], 3)) == (582, 399, 0.388)
    assert weibull["scale_hours"] / 24 == pytest.approx(329.4, abs=0.1)
    # The reference counts 584 faults, two of which fall within another outage.
    burstiness = pattern["gap_variation"], pattern["daily_dispersion"]
    assert burstiness == pytest.approx((1.756, 3.44), rel=0.01)


def test_infinitehbds_spares(nodeward, infinitehbd):
    found = nodeward("spares", *infinitehbd, "--target", "99%", "-o", "json").json["estimates"]
    independent = row(found, method="independent")
    assert (independent["spare_nodes"], row(found, method="replay")["spare_nodes"]) == (17, 31)
    assert round(1 - independent["achieved_in_replay"], 4) == 0.1687


def test_acmes_mtbe(report, shared):
    rows = (shared / "datasets/acme/kalos_xid_onsets.csv").read_text().splitlines()[1:]
    cells = [line.split(",") for line in rows]
    lines = [f"{t} {n} kernel: NVRM: Xid (PCI:0000:0{g}:00): {x}, Ch 1" for t, n, g, x in cells]
    seen = sorted({node for _, node, *_ in cells})
    inventory = ["node,gpus", *(f"{node},8" for node in seen), f"n[1-{293 - len(seen)}],8"]
    window = "--since", "2023-08-15T15:30:15+08:00", "--until", "2023-08-31T08:00:00+08:00"
    every = row(report(lines, inventory=inventory, period=window)["mtbe"], group="all")
    assert (every["count"], round(every["gpu_hours"])) == (57, 15_483)
