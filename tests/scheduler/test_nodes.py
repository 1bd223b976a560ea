from tests.objects import GPU, node, pod


def test_withdrawn_and_stranded_gpus(nodeward, write):
    cluster = [
        node("a", allocatable={GPU: "7"}),
        node("b"),
        pod("hog-1", "b", gpus=2, cpu="63500m"),
    ]
    command = ("nodes", "--cluster", write("c.json", cluster))
    a, b = nodeward(*command, "-o", "json").json["nodes"]
    assert (a["withdrawn"], a["stranded"], b["withdrawn"], b["stranded"]) == (
        {GPU: 1},
        {},
        {},
        {GPU: 6},
    )
    assert (
        "1 GPU withdrawn by the device plugin as unhealthy. 6 GPUs stranded"
        in nodeward(*command).out
    )
    assert "restart the plugin" in nodeward(*command, "a").out


def test_one_node_lists_its_pods_in_eviction_order(nodeward, write):
    idle = pod("idle", "a", priority=5)
    del idle["spec"]["containers"][0]["resources"]
    cluster = [
        node("a"),
        pod("critical", "a", priority=2 * 10**9),
        pod("web", "a", priority=9),
        pod("low", "a"),
        idle,
    ]
    (entry,) = nodeward("nodes", "a", "--cluster", write("c.json", cluster), "-o", "json").json[
        "nodes"
    ]
    assert [p["pod"] for p in entry["eviction_order"]] == [
        "ml/idle",
        "ml/low",
        "ml/web",
        "ml/critical",
    ]


def test_a_real_cluster_has_its_known_totals(nodeward, shared):
    nodes = nodeward("nodes", "--cluster", shared / "datasets/k8s-dump", "-o", "json").json["nodes"]
    figures = [(n["pods"], n["requests"]["cpu"], n["requests"]["memory"] >> 20) for n in nodes]
    assert figures == [(35, 2540, 1216), (11, 2090, 1040), (11, 2090, 1040)]
