import math

import numpy as np
import pytest
from scipy import linalg, stats

from nodeward.reliability.spares import estimates, simulation
from tests.lines import DAY, HOUR
from tests.reliability.records import DAYS_100, outages, row

DELTA = ["--nodes", 152, "--mttf", "292h", "--mttr", "2.2h"]


@pytest.fixture
def spares(nodeward):
    return lambda *flags: nodeward("spares", *flags, "-o", "json").json


def counts(found):
    return {estimate["method"]: estimate["spare_nodes"] for estimate in found["estimates"]}


@pytest.mark.parametrize(("units", "share", "minutes"), [(4, 0.972, 40), (8, 0.945, 79)])
def test_without_spares(spares, units, share, minutes):
    found = spares("--nodes", units, "--availability", "99.3%")["without_spares"]
    assert (round(found["availability"], 3), round(found["downtime_minutes_per_day"])) == (
        share,
        minutes,
    )


def test_it_says_what_the_unit_is(nodeward):
    flags = "spares", "--nodes", 4, "--availability", "0.993"
    assert "The unit is a node" in nodeward(*flags).out
    assert "often quoted per GPU, but it is per node" in nodeward(*flags, "--unit", "gpu").out


def test_deltas_h100_nodes_at_both_repair_times(spares):
    found = spares(*DELTA)
    # Exactly, 9 spares last for 99.903% of runs, which no simulation can tell from 99.9%.
    assert counts(found) in [{"independent": 6, "simulated": count} for count in (9, 10)]
    assert counts(found["faster_recovery"]) == {"independent": 1, "simulated": 4}


def never_short(rate, mttr, hours, spares):
    """The birth-death chain of nodes under repair, which is absorbed when the spares run out."""
    states = np.arange(spares + 1)
    chain = np.diag(np.full(spares, rate), 1) + np.diag(states[1:] / mttr, -1)
    chain -= np.diag(rate + states / mttr)
    return (stats.poisson.pmf(states, rate * mttr) @ linalg.expm(chain * hours)).sum()


@pytest.mark.parametrize(("mttr", "hours"), [(2.2, 720), (5 / 60, 100), (40, 24)])
def test_the_simulation_agrees_with_the_closed_form(mttr, hours):
    peaks = simulation.peaks(simulation.Failures(152 / 292, mttr), hours, seed=1)
    for spares in range(1, peaks.max() + 1):
        exact = never_short(152 / 292, mttr, hours, spares)
        error = math.sqrt(exact * (1 - exact) / len(peaks))
        assert (peaks <= spares).mean() == pytest.approx(exact, abs=4 * error + 1e-4)


def test_a_run_starts_with_the_long_repairs_that_are_under_way():
    """However repair times are spread, the nodes down at any instant are Poisson."""
    measured = np.array([0.0, 1, 1, 398])
    peaks = simulation.peaks(simulation.Failures(0.1, 100, measured), 1e-6, seed=0)
    assert (peaks.mean(), peaks.var()) == pytest.approx((10, 10), rel=0.03)


def test_the_seed_decides_the_simulation():
    one, same, other = (simulation.peaks(simulation.Failures(1, 2), 5, s) for s in (0, 0, 1))
    assert (one == same).all()
    assert (one != other).any()


def test_spares_fail_too(spares):
    needed = counts(spares("--nodes", 100, "--availability", "80%"))["independent"]
    enough = [stats.binom.cdf(count, 100 + count, 0.2) >= 0.999 for count in (needed - 1, needed)]
    assert enough == [False, True]


def test_a_replay_shows_what_independence_misses(spares, nodeward, write):
    rack = outages(*((f"gpu-{n}", 10 * DAY, 15 * DAY) for n in range(20)))
    flags = "--outages", write("o.csv", rack), "--fleet-size", 100, *DAYS_100, "--target", "99%"
    found = spares(*flags)
    assert (counts(found)["independent"], counts(found)["replay"]) == (4, 20)
    assert row(found["estimates"], method="independent")["achieved_in_replay"] == pytest.approx(
        0.95
    )
    assert counts(found["faster_recovery"])["replay"] == 0
    assert "nodes fail together" in nodeward("spares", *flags).out
    # A job on a tenth of the nodes, for the twentieth of the time that the rack is down.
    assert counts(spares(*flags, "--nodes", 10))["replay"] == stats.hypergeom.ppf(0.8, 100, 20, 10)
    larger = spares(*flags, "--nodes", 101)
    assert ("replay" in counts(larger), "cannot be replayed" in larger["warnings"][0]) == (
        False,
        True,
    )


@pytest.mark.parametrize(
    ("flags", "mttf", "mttr"),
    [
        ("--mttf 99h --mttr 1h", 99, 1),
        ("--mttr 1h", 23_976, 1),
        ("--mttf 99h", 99, 24),
        ("--availability 96%", 576, 24),
    ],
)
def test_outages_supply_what_is_not_stated(spares, write, flags, mttf, mttr):
    measured = "--outages", write("o.csv", outages(("gpu-1", 0, DAY))), "--fleet-size", 10
    found = spares(*measured, *DAYS_100, *flags.split(), "--duration", "1d")
    assert (found["mttf_hours"], found["mttr_hours"]) == pytest.approx((mttf, mttr))
    assert (counts(found)["replay"], len(found["estimates"])) == (1, 3)


def test_the_job_is_the_whole_fleet_unless_its_size_is_given(spares):
    flags = "--availability", "99.3%", "--fleet-size", 8
    assert spares(*flags) == spares("--availability", "99.3%", "--nodes", 8)
    assert spares(*flags, "--nodes", 9)["warnings"] == []


def test_nodes_that_are_never_down_need_no_spare(spares):
    assert counts(spares("--nodes", 9, "--availability", "100%")) == {"independent": 0}
    assert set(counts(spares("--mttf", "90d", "--mttr", "0")).values()) == {0}


def test_outages_that_never_end_or_take_no_time(spares, write):
    for end, needed in [(None, 1), (HOUR, 0)]:
        table = write("o.csv", outages(("gpu-1", HOUR, end)))
        assert counts(spares("--outages", table, "--fleet-size", 9, *DAYS_100))["replay"] == needed


def test_a_job_too_large_to_simulate_says_so(spares):
    found = spares("--nodes", 1_000_000, "--mttf", "292h", "--mttr", "2.2h")
    assert (list(counts(found)), "too many failures" in found["warnings"][0]) == (
        ["independent"],
        True,
    )


def test_a_jobs_mttf_is_metas(spares):
    """6.5 failures in 1,000 node-days give 1.8 h on 16,384 GPUs."""
    sizes = spares("--mttf", "153.85d", "--availability", "0.99", "--duration", "1h")["job_sizes"]
    assert row(sizes, nodes=2048)["mttf_hours"] == pytest.approx(1.8, abs=0.01)


def test_effective_time_is_metas_where_failures_are_rare():
    assert estimates.effective_time(1.8, 5 / 60, 0, 5 / 60) == pytest.approx(0.93, abs=0.005)


@pytest.mark.parametrize("mttf", [0.2, 2, 500])
def test_no_checkpoint_interval_beats_the_best(mttf):
    def effective(interval):
        return estimates.effective_time(mttf, interval, 1 / 60, 5 / 60)

    best = estimates.checkpoint_interval(mttf, 1 / 60)
    assert effective(best) > max(effective(best * 0.95), effective(best * 1.05))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--nodes 8", "give --availability, or --mttf and --mttr, or --outages"),
        ("--mttf 9h", "give --availability"),
        ("--availability 99.3", "--availability: it must be above 0 and at most 1"),
        ("--availability 0", "--availability: it must be above 0"),
        ("--availability 0.9 --target 100%", "--target: it must be above 0 and below 1"),
        ("--mttf 0 --mttr 1h", "--mttf: it must be longer than zero"),
        ("--mttf 292 --mttr 1h", "--mttf: '292' is not a duration"),
        ("--mttf 9h --mttr 1h --availability 0.9", "give only two"),
        ("--mttf 9h --mttr 1h --checkpoint 0", "--checkpoint: it must be longer"),
        ("--availability 0.993%", "under 1% of the time"),
        ("--outages o.csv", "the outages span no time"),
    ],
)
def test_refusals(nodeward, write, flags, message):
    write("o.csv", outages())
    assert message in nodeward("spares", *flags.split()).error
