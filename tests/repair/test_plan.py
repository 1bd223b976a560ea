import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.lines import BANNER, asks, at, xid
from tests.objects import GPU, INDEXED, budget, node, pod

NOW, IDLE, REPLACE = [xid(79)], [xid(63)], [xid(64), BANNER, xid(64)]


@pytest.fixture
def plan(nodeward, write):
    def of(cluster, faults, *flags):
        lines = [
            at(600 * n, text, host)
            for host, texts in faults.items()
            for n, text in enumerate(texts)
        ]
        command = (
            "plan",
            write("fleet.log", lines or [at(0, "eth0: link up", "n0")]),
            "--cluster",
            write("c.json", cluster),
            *flags,
        )
        result = nodeward(*command, "-o", "json")
        assert nodeward(*command).status == result.status == bool(result.json["repairs"])
        assert all((r["status"] == "held") == (r["wave"] is None) for r in result.json["repairs"])
        return result.json

    return of


def waves(result):
    return {repair["node"]: repair["wave"] for repair in result["repairs"]}


MANY = ("--max-unavailable", "9")


def test_one_repair_for_each_node_with_its_strongest_action(plan):
    faults = {
        "a": [xid(63), xid(79, bus="4c"), xid(13, bus="5d")],
        "b": [xid(31), xid(999)],
        "c": IDLE,
    }
    repairs = plan([*map(node, "abc")], faults)["repairs"]
    assert [(r["node"], r["action"], r["urgency"], len(r["gpus"])) for r in repairs] == [
        ("a", "reboot_node", "now", 2),
        ("c", "reset_gpu", "when_idle", 1),
    ]


def test_displaced_pods_never_land_on_a_node_that_needs_repair(plan):
    cluster = [
        node("a"),
        node("b"),
        pod("web-1", "a", 4, tolerations=[{"operator": "Exists"}]),
        pod("bare", "b", owner=None),
    ]
    assert waves(plan(cluster, {"a": NOW, "b": IDLE}, *MANY)) == {"a": None, "b": None}


FULL = [*map(node, "abc"), pod("web-1", "a", 6), pod("web-2", "b", 6)]


def test_a_later_wave_uses_the_room_that_an_earlier_one_returns(plan):
    result = plan(FULL, {"a": NOW, "b": NOW}, *MANY)
    assert waves(result) == {"a": 1, "b": 2}
    assert result["repairs"][1]["notes"] == [
        "Its pods move once a is back, and use the room there."
    ]


def test_a_node_that_waits_for_hardware_or_is_cordoned_by_another_returns_no_room(plan):
    assert waves(plan(FULL, {"a": REPLACE, "b": IDLE}, *MANY)) == {"a": 1, "b": None}
    assert waves(plan([*FULL, node("a", unschedulable=True)], {"a": NOW, "b": IDLE}, *MANY)) == {
        "a": 1,
        "b": None,
    }


def test_the_queue_takes_returned_room_first(plan):
    assert waves(plan([*FULL, pod("queued-1", gpus=3)], {"a": NOW}, *MANY)) == {"a": None}
    cluster = [*FULL, pod("other-1", "c", 1), pod("queued-1", gpus=8)]
    assert waves(plan(cluster, {"a": NOW, "b": NOW}, *MANY)) == {"a": 1, "b": None}


def test_a_returned_node_has_all_its_gpus_again(plan):
    cluster = [node("a", allocatable={GPU: "7"}), node("b"), pod("web-1", "b", 8)]
    assert waves(plan(cluster, {"a": NOW, "b": IDLE})) == {"a": 1, "b": 2}


@pytest.mark.parametrize(("allowed", "expected"), [(0, [None, None]), (1, [1, 2]), (2, [1, 1])])
def test_two_drains_of_a_wave_do_not_share_a_disruption(plan, allowed, expected):
    cluster = [
        *map(node, "abc"),
        pod("web-1", "a"),
        pod("web-2", "b"),
        budget("web", maxUnavailable=allowed),
    ]
    result = plan(
        cluster, {"a": NOW, "b": NOW}, *MANY, "--allow", "pending,preemption,loss,gang,unknown"
    )
    assert list(waves(result).values()) == expected


COSTS = {
    "pending": [pod("web-1", "a", 4), pod("x-1", "b", 8)],
    "preemption": [pod("web-1", "a", 4, priority=9), pod("x-1", "b", 8)],
    "loss": [pod("bare", "a", owner=None)],
    "gang": [pod(f"t-{n}", n, 2, owner="Job", labels=INDEXED) for n in "ab"],
    "unknown": [pod("web-1", "a", schedulerName="yunikorn")],
}


@pytest.mark.parametrize("word", COSTS)
def test_each_cost_holds_a_repair_until_its_own_word_allows_it(plan, word):
    cluster = [node("a"), node("b"), *COSTS[word]]
    held = plan(cluster, {"a": NOW}, "--allow", ",".join(set(COSTS) - {word}))
    assert [hold["cost"] for hold in held["repairs"][0]["holds"]] == [word]
    assert held["releases"] == [{"allow": [word], "repairs": 1}]
    assert waves(plan(cluster, {"a": NOW}, "--allow", word)) == {"a": 1}


GANG = [*map(node, "abc"), *(pod(f"t-{n}", n, 8, owner="Job", labels=INDEXED) for n in "abc")]


@pytest.mark.parametrize(
    ("cluster", "faults", "expected"),
    [
        (GANG, {"a": NOW}, {"a": 1}),
        (GANG, {"a": NOW, "b": IDLE}, {"a": 1, "b": 1}),
        (GANG, {"a": IDLE}, {"a": None}),
        (GANG, {"a": [asks(2), asks(2, "4c")]}, {"a": None}),
        ([node("a"), pod("bare", "a", 8, owner=None)], {"a": NOW}, {"a": 1}),
        ([node("a"), pod("bare", "a", 7, owner=None)], {"a": NOW}, {"a": None}),
        ([node("a"), pod("bare", "a", 7, owner=None)], {"a": [*NOW, xid(79, bus="4c")]}, {"a": 1}),
        ([node("a"), pod("dead-1", "a", 8), pod("bare", "a", owner=None)], {"a": NOW}, {"a": None}),
        (
            [node("a"), pod("dead-1", "a", 8), budget("dead", minAvailable=1)],
            {"a": NOW},
            {"a": None},
        ),
    ],
)
def test_only_work_that_is_certainly_dead_does_not_hold(plan, cluster, faults, expected):
    assert waves(plan(cluster, faults, *MANY)) == expected


@pytest.mark.parametrize(
    ("day", "ready", "wave"), [("02-28", True, 1), ("03-02", True, None), ("03-02", False, 1)]
)
def test_a_pod_that_started_after_the_fault_and_is_ready_is_not_dead(plan, day, ready, wave):
    holder = pod("bare", "a", 8, owner=None, ready=ready)
    holder["status"]["startTime"] = f"2026-{day}T00:00:00Z"
    assert waves(plan([node("a"), holder], {"a": NOW})) == {"a": wave}


def test_a_dead_pods_replacement_may_not_preempt_live_work(plan):
    cluster = [
        node("a"),
        node("b"),
        pod("dead-1", "a", 8, priority=9),
        pod("bare", "b", 8, owner=None),
    ]
    (repair,) = plan(cluster, {"a": NOW})["repairs"]
    assert (repair["status"], repair["reason"].endswith("Nothing replaces ml/bare.")) == (
        "held",
        True,
    )


@pytest.mark.parametrize(
    ("flags", "first"),
    [
        ((), 2),
        (("--max-unavailable", "1%"), 1),
        (("--max-unavailable", "0.1"), 4),
        (("--max-unavailable", "3"), 3),
    ],
)
def test_the_cap_counts_gpu_nodes_and_urgent_repairs_go_first(plan, flags, first):
    cluster = [node(f"n{n:02}", gpus=8 * (n < 45)) for n in range(100)]
    result = waves(plan(cluster, {f"n{n:02}": NOW if n >= 3 else IDLE for n in range(8)}, *flags))
    assert [name for name, wave in result.items() if wave == 1] == [
        f"n{n:02}" for n in range(3, 3 + first)
    ]
    assert None not in result.values()


@pytest.mark.parametrize(
    ("nodes", "hosts", "repaired", "unmatched"),
    [
        (["gpu-1.example.com"], ["GPU-1"], ["gpu-1.example.com"], []),
        (["gpu-1"], ["gpu-1.dc.example.com", "gpu-9"], ["gpu-1"], ["gpu-9"]),
        (["gpu-1.a.org", "gpu-1.b.org"], ["gpu-1"], [], ["gpu-1"]),
        (["gpu-1.a.org", "gpu-1.b.org"], ["gpu-1.b.org"], ["gpu-1.b.org"], []),
        (["gpu-1"], ["gpu-1.a.org", "gpu-1.b.org"], [], ["gpu-1.a.org", "gpu-1.b.org"]),
        (["10.0.0.1"], ["10.9.9.9"], [], ["10.9.9.9"]),
    ],
)
def test_hosts_match_nodes_unless_that_is_ambiguous(plan, nodes, hosts, repaired, unmatched):
    result = plan([*map(node, nodes)], dict.fromkeys(hosts, NOW))
    assert (list(waves(result)), result["unmatched_hosts"]) == (repaired, unmatched)
    assert [gpu["host"] for gpu in result["unmatched_gpus"]] == unmatched
    assert sum("this plan leaves out" in warning for warning in result["warnings"]) == len(
        unmatched
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--allow", "gangs"], "did you mean gang?"),
        (["--allow", "budget"], "cannot be overridden"),
        (["--max-unavailable", "0"], "count of 1 or more"),
        (["--max-unavailable", "150%"], "share such as"),
    ],
)
def test_bad_flags(nodeward, flags, message):
    assert message in nodeward("plan", "x.log", "--cluster", "c.json", *flags).error


@given(
    st.lists(
        st.tuples(
            st.lists(st.integers(1, 4), max_size=3), st.sampled_from([None, NOW, IDLE, REPLACE])
        ),
        min_size=2,
        max_size=7,
    ),
    st.integers(1, 3),
    st.integers(1, 3),
)
def test_replaying_a_plan_never_overfills_a_node_or_overspends_a_budget(plan, fleet, cap, allowed):
    sizes = {
        f"web-{n}x{i}": (f"n{n}", size)
        for n, (held, _) in enumerate(fleet)
        for i, size in enumerate(held)
    }
    faults = {f"n{n}": fault for n, (_, fault) in enumerate(fleet) if fault}
    cluster = [node(f"n{n}", gpus=13) for n in range(len(fleet))] + [
        pod(name, *place) for name, place in sizes.items()
    ]
    repairs = plan(
        [*cluster, budget("web", maxUnavailable=allowed)], faults, "--max-unavailable", cap
    )["repairs"]
    sick = set(faults)
    assert {repair["node"] for repair in repairs} == sick
    for number in sorted({repair["wave"] for repair in repairs} - {None}):
        wave = [repair for repair in repairs if repair["wave"] == number]
        assert len(wave) <= cap
        assert sum(bool(repair["impact"]["moved"]) for repair in wave) <= allowed
        for move in (move for repair in wave for move in repair["impact"]["moved"]):
            assert move["to"] not in sick
            name = move["pod"].removeprefix("ml/")
            sizes[name] = move["to"], sizes[name][1]
            assert sum(size for on, size in sizes.values() if on == move["to"]) <= 13
        assert {on for on, _ in sizes.values()}.isdisjoint(repair["node"] for repair in wave)
        sick -= {repair["node"] for repair in wave if repair["action"] != "replace_gpu"}


@pytest.mark.parametrize(("number", "status"), [(1, "held"), (2, "ready"), (3, "ready")])
def test_a_real_log_on_each_node_of_a_real_cluster(nodeward, shared, number, status):
    data, name = shared / "datasets", f"troubleshoot-demo-00{number}"
    flags = ("--host", name, "--cluster", data / "k8s-dump/nodes-pods.json", "-o", "json")
    (repair,) = nodeward("plan", data / "kernel-logs/xid119-dmesg-ctime.log", *flags).json[
        "repairs"
    ]
    assert (repair["node"], repair["action"], repair["urgency"], repair["status"]) == (
        name,
        "reset_gpu",
        "now",
        status,
    )
    healthy = nodeward("plan", data / "kernel-logs/healthy-boot-dmesg-ctime.log", *flags)
    assert (healthy.status, healthy.json["repairs"], healthy.err) == (0, [], "")
