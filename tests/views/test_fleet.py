import json
import re
from html import unescape

import pytest

from nodeward.views.fleet.page import groupings
from tests.lines import BANNER, at, xid
from tests.objects import GPU, ZONE, node, pod
from tests.slurm import output as scontrol


class Shown:
    def __init__(self, page):
        data = re.search(r'type="application/json">(.*?)</script>', page, re.S)[1]
        self.nodes = {node["name"]: node for node in json.loads(data)["nodes"]}
        calls = re.search(r'<section id="now".*?</section>', page, re.S)[0]
        self.calls = [
            " ".join(unescape(re.sub("<.*?>", "", item)).split())
            for item in re.findall("<li>(.*?)</li>", calls, re.S)
        ]


@pytest.fixture
def plan(nodeward, write):
    def page(lines, cluster):
        saved = write("cluster", cluster)
        result = nodeward("plan", write("a.log", lines), "--cluster", saved, "-o", "html")
        assert result.status in (0, 1), result.err
        return Shown(result.out)

    return page


def test_a_node_has_a_cell_for_each_gpu_and_its_pods_their_fates(plan):
    cluster = [
        node("gpu-1"),
        node("gpu-2", allocatable={GPU: "6"}),
        node("cpu-1", gpus=0),
        pod("small-0", "gpu-1", gpus=1),
        pod("big-0", "gpu-1", gpus=6),
        pod("other-0", "gpu-2", gpus=2),
    ]
    shown = plan([at(0, xid(79)), at(0, xid(63, bus="4c"))], cluster)
    assert {name: node["cells"] for name, node in shown.nodes.items()} == {
        "gpu-1": "nwbbbbbb",
        "gpu-2": "bbffffcc",
    }
    fates = [(name, fate["text"]) for name, _, fate, *_ in shown.nodes["gpu-1"]["work"]]
    assert fates == [("ml/big-0", "Pending"), ("ml/small-0", "moves to gpu-2")]
    assert [event["what"] for event in shown.nodes["gpu-1"]["events"]] == ["Xid 79", "Xid 63"]
    assert shown.calls[0] == "first Cordon gpu-1. No drain can begin yet."
    assert shown.calls[1].startswith("held gpu-1: reboot node, now. Draining would leave ml/big-0")


def test_a_node_without_a_log_is_not_called_healthy(plan):
    shown = plan([at(0, BANNER)], [node("gpu-1"), node("gpu-2")])
    assert ["unchecked" in node for node in shown.nodes.values()] == [False, True]
    assert shown.calls == []


def test_what_the_plan_leaves_out_still_calls_for_a_person(plan):
    shown = plan([at(0, xid(999)), at(0, xid(79), "stray")], [node("gpu-1")])
    assert [call.split()[:2] for call in shown.calls] == [
        ["unmatched", "stray,"],
        ["inspect", "gpu-1:"],
    ]


def test_slices_of_a_card_share_its_cell(plan):
    sliced = node("gpu-1", gpus=16, labels={"nvidia.com/gpu.count": "4"})
    assert (
        plan([at(0, BANNER)], [sliced, pod("a-0", "gpu-1", gpus=5)]).nodes["gpu-1"]["cells"]
        == "bbff"
    )


def test_a_slurm_node_shows_its_jobs(plan):
    saved = scontrol.node("gpu-1", "MIXED") + scontrol.node("gpu-2", "IDLE+DRAIN", reason="fan")
    shown = plan([at(0, xid(119))], saved + scontrol.job(7, {"gpu-1": [0, 1]}))
    assert [node["cells"] for node in shown.nodes.values()] == ["nbbf", "cccc"]
    ((name, gpus, _, detail),) = shown.nodes["gpu-1"]["work"]
    assert (name, gpus) == ("7 train (ann)", 2)
    assert detail == "It may hold the sick GPU. Requeueing it costs 4.0 GPU-hours."
    assert shown.nodes["gpu-2"]["remarks"] == ["idle+drain: fan"]


def test_the_map_is_grouped_by_rack_before_zone_and_never_by_a_useless_label():
    labels = {
        f"n{n}": {
            ZONE: str(n % 2),
            "example.com/rack": f"r{9 + n // 2}",
            "host": str(n),
            "os": "linux",
        }
        for n in range(4)
    }
    rack, zone = groupings(list(labels), labels)
    assert (rack.groups, zone.label) == ([("r9", [0, 1]), ("r10", [2, 3])], ZONE)


def test_maintenance_waits_for_no_node_of_a_later_wave(nodeward, write):
    cluster = [
        node("gpu-1"),
        node("gpu-2"),
        pod("a-0", "gpu-1", gpus=1),
        pod("b-0", "gpu-2", gpus=2),
    ]
    shown = Shown(
        nodeward("plan", "--maintain", "all", "--cluster", write("c", cluster), "-o", "html").out
    )
    fates = [each["work"][0][2]["text"] for each in shown.nodes.values()]
    assert fates == ["moves to gpu-2", "moves to gpu-1, once it is back"]
