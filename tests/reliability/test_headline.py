"""What a reader takes from the top of the report, in the terminal and on the page alike."""

import html
import re

import pytest

from tests.lines import BANNER, DAY, HOUR, at
from tests.reliability.records import DAYS_100, INVENTORY, error, outages


@pytest.fixture(params=["table", "html"])
def shown(request, nodeward, write):
    """The report's words, without markup."""

    def of(lines, *flags, inventory=INVENTORY, **records):
        for name, rows in {"inventory": inventory, **records}.items():
            flags += f"--{name}", write(f"{name}.csv", rows)
        log = write("k.log", sorted(lines))
        text = nodeward("report", log, *flags, *DAYS_100, "-o", request.param).out
        if request.param == "html":
            text = html.unescape(re.sub(r"<[^>]+>", " ", text.partition("<main")[2]))
        return " ".join(text.split())

    return of


def errors(count, code, node):
    return [error(n * 99 * DAY // count + code * 100, code, node) for n in range(count)]


def test_the_overall_comparison_comes_before_a_group_that_goes_the_other_way(shown):
    text = shown(errors(120, 31, "gpu-1") + errors(20, 63, "gpu-3") + errors(1, 63, "gpu-2"))
    overall = text.index("Overall, A100 GPUs have errors 12.1 times as often as H100 GPUs.")
    memory = text.index("the other way: H100 GPUs have uncorrectable memory errors 10 times")
    assert overall < memory < text.index("The fleet logged 141 GPU errors")


def test_an_order_that_rests_on_one_gpu_says_so_at_once(shown):
    text = shown(errors(200, 31, "gpu-3") + errors(20, 31, "gpu-1") + errors(20, 63, "gpu-2"))
    assert re.search(
        r"Overall, H100 .*? A100 GPUs\. Without one GPU, \S+ of gpu-3, it is the other", text
    )


def test_a_group_that_agrees_is_no_exception(shown):
    text = shown(errors(30, 63, "gpu-1") + errors(2, 63, "gpu-3"))
    assert "Overall, A100 GPUs have errors 30 times as often" in text
    assert "goes the other way" not in text


def test_no_overall_difference_is_said_before_one_in_memory(shown):
    text = shown(errors(10, 31, "gpu-1") + errors(20, 63, "gpu-3"))
    assert text.index("Overall, the counts do not show whether") < text.index(
        "H100 GPUs have uncorrectable"
    )


def test_larger_nodes_do_not_seem_to_contradict_the_comparison(shown):
    text = shown(errors(150, 31, "gpu-1") + errors(180, 31, "gpu-3"))
    assert "Overall, A100 GPUs have errors 1.7 times as often" in text
    assert "Per node it is the other way round, because H100 nodes have more GPUs." in text


def test_of_three_models_a_pair_is_compared_overall_before_it_is_in_memory(shown):
    lines = errors(300, 31, "gpu-5") + errors(60, 31, "gpu-1") + errors(30, 63, "gpu-3")
    lines += errors(8, 63, "gpu-5")
    text = shown(lines, inventory=[*INVENTORY, "gpu-5,8,L40,48"])
    assert "From most errors per GPU to fewest, the models are L40, A100 and H100." in text
    overall = text.index("Overall, A100 GPUs have errors 4 times as often as H100 GPUs")
    assert overall < text.index("H100 GPUs have uncorrectable memory errors more often than A100")


def test_time_to_repair_is_one_thing_with_a_mean_and_a_median(shown):
    spans = [(1, 2), (11, 13), (21, 30)]  # in hours; each took half an hour to drain
    rows = [("gpu-1", s * HOUR, e * HOUR, s * HOUR - 60, (s + 0.5) * HOUR) for s, e in spans]
    text = shown(errors(3, 31, "gpu-1"), outages=outages(*rows))
    assert "from leaving service to returning, has a mean of 4 h and a median of 2 h." in text
    assert "Fixing the node takes a mean of 3.5 h and a median of 1.5 h." in text
    assert "Mean time to repair (MTTR) 4 h 4 h – Median time to repair 2 h" in text
    assert not re.search(r"3\.5 h to repair|To repair 3", text)


def test_a_median_that_open_outages_hide_is_said_to_be_unknown(shown):
    rows = [("gpu-1", 0, HOUR), ("gpu-2", 99 * DAY, None), ("gpu-3", 99 * DAY, None)]
    text = shown(errors(3, 31, "gpu-1"), outages=outages(*rows))
    assert "has a mean of 49 h and no median yet" in text


def test_a_given_repair_time_is_called_a_mean(shown):
    assert "a mean time to repair of 2.2 h" in shown(errors(3, 31, "gpu-1"), "--mttr", "2.2h")


def test_hosts_that_match_no_node_are_named_before_any_figure(shown, write):
    for number in range(30):  # each gets a warning of its own
        write(f"others/{number}.bin", bytes(range(256)))
    text = shown(errors(3, 31, "gpu-1") + errors(5, 31, "stray"), "others")
    opening = text[: text.index("Overall,")]
    assert "left out 1 host that matches no node of the inventory, or several: stray" in opening
    assert "no logs for 3 nodes of 4" in opening


def test_the_json_names_every_host_that_matches_no_node(report):
    found = report([error(n, 31, f"stray-{n}") for n in range(30)])
    assert len(found["unmatched_hosts"]) == 30
    assert "and 20 more; -o json has them all" in found["warnings"][0]


def test_every_gpu_to_replace_is_named(shown):
    lines = [error((3 * n + day) * DAY, 64, f"n{n}") for n in range(25) for day in (0, 1)]
    lines += [at(3 * n * DAY + HOUR, BANNER, f"n{n}") for n in range(25)]
    text = shown(lines, inventory=["node,gpus", "n[0-24],8"])
    finding = text[text.index("Replace 25 GPUs.") :].partition("uncorrectable")[0]
    assert all(f"n{n} 0000:3b:00" in finding for n in range(25))
