import random

from tests.lines import BANNER, DAY, HOUR, at, card, uuid
from tests.reliability.records import error, nodes, row


def by_chance(count):
    draw = random.Random(1)
    return [(draw.randrange(100 * DAY), f"gpu-{draw.randint(1, 200)}") for _ in range(count)]


EVENLY = [(n * 6 * HOUR, f"gpu-{n % 200 + 1}") for n in range(400)]


def of(report, failures):
    lines = [error(second, 79, node) for second, node in sorted(failures)]
    return report(lines, inventory=nodes(200))


def test_chance_makes_no_lemons_no_bursts_and_no_ageing(report):
    found = of(report, by_chance(1000))
    (pattern,) = found["patterns"]
    low, high = pattern["weibull"]["shape_ci95"]
    assert (found["lemons"], low < 1 < high) == ([], True)
    assert abs(pattern["gap_variation"] - 1) < 0.1
    assert abs(pattern["daily_dispersion"] - 1) < 0.3


def test_a_lemon_is_found_and_goes_on_failing(report):
    found = of(report, EVENLY + [(day * DAY, "gpu-7") for day in range(0, 100, 4)])
    assert [lemon["node"] for lemon in found["lemons"]] == ["gpu-7"]
    (holdout,) = found["holdouts"]
    assert holdout["against_others"]["ci95"][0] > 4


def test_one_bad_day_is_one_failure(report):
    storm = [(second, "gpu-7") for second in range(0, 9 * HOUR, 60)]
    assert of(report, EVENLY + storm)["lemons"] == []


def test_a_model_that_fails_more_is_not_a_crate_of_lemons(report):
    inventory = [*nodes(200), "old-[1-4],4,V100,32"]
    lines = [error(day * DAY, 79, f"old-{day % 4 + 1}") for day in range(100)]
    assert report(lines, inventory=inventory)["lemons"] == []


def test_failures_that_come_together_are_bursty(report):
    failures = [(day * DAY + n, f"gpu-{n + day}") for day in (9, 40, 77) for n in range(30)]
    (pattern,) = of(report, failures)["patterns"]
    assert min(pattern["gap_variation"], pattern["daily_dispersion"]) > 5


def test_gpus_to_replace_and_to_watch_come_with_their_evidence(report):
    worn = [at(0, card(1)), error(0, 64), at(HOUR, BANNER), error(DAY, 64)]
    remapping = [error(day * DAY, 63, "gpu-2") for day in (2, 3, 4)]
    replace, watch = report([*worn, *remapping, error(5 * DAY, 63, "gpu-3")])["worn_gpus"]
    assert (replace["node"], replace["uuid"], replace["replace"]) == ("gpu-1", uuid(1), True)
    assert row(replace["errors"], code=64, count=2)["line"] == 4
    assert (watch["node"], watch["replace"], watch["wear"]["remaps"]) == ("gpu-2", False, 3)
