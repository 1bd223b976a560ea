"""A GPU is a card in every command, however it is offered."""

import pytest

from nodeward.inputs.inventory import read_inventory
from nodeward.scheduler.gpus import gpus_asked_by
from nodeward.views.fleet.kubernetes import _node
from tests.claims import (
    claim_template,
    device,
    device_class,
    device_slice,
    gpu,
    gpu_node,
    holder,
    resource_claim,
    sharing,
    wish,
)
from tests.lines import at, uuid, xid
from tests.objects import GPU, INDEXED, node, pod
from tests.scheduler.states import state_of


def offering(resources, **labels):
    made = node("a", gpus=0, labels={f"nvidia.com/gpu.{key}": text for key, text in labels.items()})
    for side in ("capacity", "allocatable"):
        made["status"][side] |= {f"nvidia.com/{name}": str(n) for name, n in resources.items()}
    return [made]


SLICES = [device(f"mig-{n}", {"parentUUID": uuid(n // 7)}) for n in range(14)]


@pytest.mark.parametrize(
    ("objects", "cards"),
    [
        (offering({"gpu": 8}), 8),
        (offering({"gpu": 32}, replicas="4"), 8),
        (offering({"gpu.shared": 32}, count="8"), 8),
        (offering({"mig-1g.10gb": 56, "gpu": 0}, count="0"), 8),
        (offering({"mig-1g.10gb": 32}, memory="40960"), 8),
        (offering({"mig-3g.40gb": 16}), 8),
        (offering({"mig-1g.6gb": 8}), 2),
        (offering({"mig-1g.10gb": 16, "mig-2g.20gb": 8, "mig-3g.40gb": 8}), 8),
        (offering({"mig-1g.10gb": 28, "mig-3g.40gb": 8}), 8),
        (offering({"mig-1g.10gb": 6, "gpu": 6}, count="8"), 8),
        (offering({"gpu": 28}, product="A100-SXM4-40GB-MIG-1g.5gb", count="28"), 4),
        (offering({"gpu": 28}, product="A100-SXM4-40GB-MIG-1g.10gb", count="28"), 7),
        (gpu_node("a", 8), 8),
        (gpu_node("a", [*SLICES, gpu(5)]), 3),
        ([*gpu_node("a"), device_slice("a", [device("nic-0")], "nic.example.com")], 2),
    ],
)
def test_every_command_counts_the_same_cards(nodeward, write, objects, cards):
    dump = write("c.json", [*objects, node("cpu", gpus=0)])
    assert (
        nodeward("nodes", "--cluster", dump, "-o", "json").json["nodes"][0]["gpus"]["total"]
        == cards
    )
    assert f"0 of {cards} GPUs requested" in nodeward("nodes", "--cluster", dump).out
    assert nodeward("whatif", "--cluster", dump, "--lose-gpu", "a:99").error.endswith(
        f"has {cards}"
    )
    assert read_inventory([dump], None)[0].gpus == cards
    assert _node(state_of(*objects), 0, [], {}).gpus == cards
    log = write("kern.log", [at(0, xid(79), "a")])
    assert nodeward("plan", log, "--cluster", dump, "-o", "json").json["gpu_nodes"] == 1


def test_claimed_and_tainted_cards_are_shown(nodeward, write):
    cards = [*SLICES, gpu(5), gpu(6, taints=[{"key": "xid", "effect": "NoSchedule"}])]
    dump = write("c.json", [*gpu_node("a", cards), *holder("web-1", "a", "mig-0", "mig-1")])
    text = " ".join(nodeward("nodes", "--cluster", dump).out.split())
    assert "1 of 3 GPUs requested. 1 GPU withdrawn by a device taint." in text
    assert "1/3 claimed 1 withdrawn" in text
    assert "gpu.nvidia.com" in nodeward("nodes", "a", "--cluster", dump).out


def test_a_card_that_a_device_plugin_offers_too_can_be_claimed(nodeward, write):
    dump = write("c.json", [node("a", 2), gpu_node("a")[1], *holder("web-1", "a", 0)])
    assert "1 of 2 GPUs requested" in nodeward("nodes", "--cluster", dump).out


@pytest.mark.parametrize(
    ("lacking", "says"),
    [
        ("ResourceClaim", "GPUs in use on a may not"),
        ("ResourceSlice", "GPUs of a are not"),
        ("", ""),
    ],
)
def test_counts_from_a_partial_dump_come_with_a_warning(nodeward, write, lacking, says):
    objects = [*gpu_node("a"), *gpu_node("b"), *holder("web-1", "a", 0)]
    dump = write("c.json", [each for each in objects if each["kind"] != lacking])
    warnings = nodeward("nodes", "--cluster", dump, "-o", "json").json["warnings"]
    assert [says in warning for warning in warnings] == ([True] if lacking else [])


def member(number, on, limits=None, **spec):
    made = pod(f"job-{number}", on, owner="Job", **spec)
    made["metadata"]["annotations"] = INDEXED
    made["spec"]["containers"][0]["resources"]["limits"] = limits or {}
    return made


@pytest.mark.parametrize(
    ("objects", "asks"),
    [
        (offering({"mig-1g.10gb": 14}), {"limits": {"nvidia.com/mig-1g.10gb": 1}}),
        (
            [*gpu_node("a"), resource_claim("one", "a", ["gpu-0"])],
            {"resourceClaims": sharing("one")},
        ),
    ],
    ids=["slices", "one claim"],
)
def test_a_card_that_a_gang_shares_stands_idle_once(nodeward, write, objects, asks):
    gang = [*(member(number, "a", **asks) for number in range(4)), member(4, "b", {GPU: 1})]
    dump = write("c.json", [*objects, node("b"), *gang])
    (stalled,) = nodeward("whatif", "--drain", "b", "--cluster", dump, "-o", "json").json["stalled"]
    assert stalled["idle_gpus"] == 1


def test_an_inventory_takes_the_model_from_the_slices(write, tmp_path):
    card = gpu(
        0, {"productName": "NVIDIA H100 80GB HBM3"}, capacity={"memory": {"value": "81559Mi"}}
    )
    (found,) = read_inventory([str(tmp_path / write("c.json", gpu_node("a", [card])))], None)
    assert (found.gpus, found.model, found.memory_gb) == (1, "NVIDIA-H100-80GB-HBM3", 80)


def test_the_audit_sees_claimed_gpus(nodeward, write):
    objects = [
        device_class(),
        claim_template(wish(2)),
        *gpu_node("a", 4),
        *holder("web-1", "a", 0, 1, cpu="20"),
    ]
    state = state_of(*objects)
    assert gpus_asked_by(state.on(0)[0].pod, 3, state) == 6
    dump = write("c.json", [*objects, pod("guest-1", "a", cpu="40")])
    text = " ".join(nodeward("audit", "--cluster", dump, "-o", "json").out.split())
    assert "pods without GPUs (ml/guest-1)" in text
    assert "2 free GPUs" in text
