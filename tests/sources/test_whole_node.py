"""What holds across the sources: what was checked, a fleet's faults, `explain`, and real inputs."""

import json
from pathlib import Path

import pytest

from nodeward.logs import ReadOptions
from nodeward.sources import GRAMMARS, KINDS, SOURCES
from tests.lines import BANNER, HOUR, at, in_turn, up, xid
from tests.objects import node
from tests.sources.outputs import FELL, UP, ibstat

DEAD_DRIVE = "nvme nvme2: Disabling device after reset failure: -19"
FIELD_CASES = {
    "aer-fatal-no-xid": {"0000:02:00": "reboot_node"},
    "amdgpu-mi300x-uncorrectable": {"0000:65:00": "reset_gpu"},
    "api-mismatch-journal": {"driver": "reboot_node"},
    "bug-report-embedded-state": {"0000:c1:00": "reset_gpu"},
    "clock-stepped-back": {"0000:3b:00": "reboot_node"},
    "cloudwatch-hyperpod-json": {"0000:a8:00": "reset_gpu"},
    "edac-ce-storm": {"CPU_SrcID#0_Ha#0_Chan#1_DIMM#0": "inspect"},
    "fabricmanager-fatal": {"0000:85:00": "reset_gpu"},
    "hbm-degrading-after-reboot": {"0000:9d:00": "replace_gpu"},
    "infiniband-silent": {
        "0000:3c:00": "inspect",
        "0000:3a:00": "inspect",
        "nvme2": "service_node",
        "CPU_SrcID#0_MC#0_Chan#0_DIMM#0": "service_node",
    },
    "mlx5-health-compromised": {"0000:3b:00": "inspect"},
    "nvlink-all-inactive": {"index 1": "reboot_node"},
    "oom-group-kill": {},
    "pdsh-partly-failed": {},
    "smi-csv-recovery-action": {"index 2": "reset_gpu"},
    "smi-q-fabric-in-progress": {"fabric": "inspect"},
    "smi-q-power-brake": {"0000:1c:00": "inspect"},
    "smi-q-unknown-error": {"0000:00:1e": "reset_gpu"},
    "smi-q-unknown-error-cures-xid79": {"0000:00:1e": "reboot_node"},
    "smi-table-all-err": {"0000:17:00": "reset_gpu"},
    "xid119-driver-bug-fleet": {"0000:00:1e": "reset_gpu"},
    "xid31-one-gpu-many-programs": {"0000:4e:00": "inspect"},
}


@pytest.mark.parametrize("name", FIELD_CASES)
def test_the_field_cases(nodeward, shared, monkeypatch, name):
    monkeypatch.chdir(folder := shared / "field-cases" / name)
    result = nodeward(*json.loads((folder / "case.json").read_text())["args"], "-o", "json")
    needs = {c["pci"] or c["part"] or c["device"]: c["action"] for c in result.json["components"]}
    assert (needs, result.status) == (FIELD_CASES[name], bool(needs))


def test_a_healthy_servers_boot_raises_nothing(nodeward, shared):
    logs = [path for path in (shared / "datasets/kernel-logs").iterdir() if "healthy" in path.name]
    result = nodeward("scan", *logs, "-o", "json")
    assert (result.status, result.json["components"], result.json["incidents"]) == (0, [], [])


def test_the_needles_are_few_enough_to_be_searched_for_at_once():
    """The search library uses SIMD for at most 64, and is several times slower beyond."""
    assert len(ReadOptions(grammars=GRAMMARS).grammar().needles) <= 64


def test_it_says_which_hosts_and_sources_were_checked(nodeward, write):
    pdsh = [
        "gpu-1: [Sun Mar  1 12:00:00 2026] eth0: link up",
        "gpu-2: dmesg: read kernel buffer failed: Operation not permitted",
        "gpu-3: ssh: connect to host gpu-3 port 22: No route to host",
        "clush: gpu-[4-5] (2): exited with exit code 255",
    ]
    command = "scan", write("all.log", pdsh), write("gpu-6/ibstat.txt", ibstat(UP))
    result = nodeward(*command, "-o", "json").json
    assert result["not_checked"] == ["gpu-2", "gpu-3", "gpu-4", "gpu-5"]
    assert [(c["host"], "host" in c["logs"], c["state"]) for c in result["checked"]] == [
        ("gpu-1", True, []),
        ("gpu-6", False, ["network"]),
    ]
    text = nodeward(*command).out
    assert "4 hosts could not be checked" in text.splitlines()[0]
    assert "No route to host" in text
    assert "nvidia-smi -q" in text


@pytest.mark.parametrize("command", [["scan"], ["plan", "--cluster", "cluster.json"]])
def test_if_no_host_was_reached_the_status_is_2(nodeward, write, command):
    write("cluster.json", [node("gpu-2")])
    log = write("all.log", ["gpu-2: ssh: connect to host gpu-2 port 22: No route to host"])
    assert nodeward(*command, log).error == "nothing could be checked: gpu-2: No route to host"


def test_an_unreached_host_is_not_also_asked_for_under_its_nodes_name(nodeward, write):
    write("cluster.json", [node("gpu-1"), node("gpu-2"), node("gpu-3")])
    refusal = "gpu-2.example.org: ssh: connect to host gpu-2.example.org port 22: No route to host"
    log = write("all.log", [f"gpu-1: [    1.000000] {BANNER}", refusal])
    text = " ".join(nodeward("plan", "--cluster", "cluster.json", log).out.split())
    assert "could not be checked: gpu-2.example.org (No route to host)." in text
    assert "No log was given for 1 GPU node: gpu-3." in text


@pytest.mark.parametrize(("gap", "action"), [(20, "inspect"), (HOUR, "service_node")])
def test_the_same_fault_on_many_hosts_at_once_is_blamed_on_no_part(nodeward, write, gap, action):
    down = "mlx5_core 0000:5e:00.0 ibp94s0: Link down"
    lines = [
        at(n * gap + s, text, f"gpu-{n}") for n in range(3) for s, text in [(0, down), (900, "x")]
    ]
    log = write("all.log", sorted(lines))
    result = nodeward("scan", log, "-o", "json").json
    assert {component["action"] for component in result["components"]} == {action}
    assert ["3 hosts" in note for note in result["notes"]] == [True] * (action == "inspect")


@pytest.mark.parametrize(("hosts", "action"), [(2, "replace_gpu"), (3, "reboot_node")])
def test_no_card_is_replaced_for_what_struck_the_fleet(nodeward, write, hosts, action):
    history = [xid(79), BANNER, xid(79), BANNER, xid(79)]
    lines = [at(n * HOUR, text, f"gpu-{h}") for n, text in enumerate(history) for h in range(hosts)]
    result = nodeward("scan", write("all.log", lines), "-o", "json").json
    assert {gpu["action"] for gpu in result["gpus"]} == {action}


def test_a_recurring_gsp_fault_is_said_to_be_the_drivers(scan):
    (gpu,) = scan(in_turn(xid(119), BANNER, xid(120), BANNER, xid(119), BANNER, xid(119)))["gpus"]
    assert (gpu["action"], "points at the driver" in gpu["reasons"][1]) == ("reset_gpu", True)


def test_a_source_that_is_off_finds_and_claims_nothing(found, write):
    policy = write("p.toml", '[sources]\nhost = "off"')
    assert found("--config", policy, kern_log=in_turn(DEAD_DRIVE)) == {}
    assert "host" not in found.result["checked"][0]["logs"]


def test_service_is_planned_and_a_saved_scan_gives_the_same(nodeward, write, tmp_path):
    log, saved = write("kern.log", in_turn(DEAD_DRIVE)), tmp_path / "events.parquet"
    plan = "plan", log, "--cluster", write("cluster.json", [node("gpu-1")])
    (repair,) = nodeward(*plan, "-o", "json").json["repairs"]
    assert (repair["action"], repair["wave"]) == ("service_node", 1)
    assert "disk nvme2" in nodeward(*plan).out
    assert "service node" in nodeward(*plan, "-o", "html").out
    first = nodeward("scan", log, "--save", saved, "-o", "json").json
    again = nodeward("scan", saved, "-o", "json").json
    assert (again["components"], again["checked"]) == (first["components"], first["checked"])


def test_only_the_node_conditions_that_the_site_chose_are_planned(nodeward, write):
    def with_condition(name, kind, status):
        host = node(name)
        host["status"]["conditions"] = [{"type": kind, "status": status, "reason": "Because"}]
        return host

    nodes = [
        with_condition("gpu-1", "KernelDeadlock", "True"),
        with_condition("gpu-2", "KernelDeadlock", "False"),
        with_condition("gpu-3", "AcceleratedHardwareReady", "False"),
        with_condition("gpu-4", "NTPProblem", "True"),
    ]
    policy = '[conditions]\nKernelDeadlock = "reboot_node"\n"AcceleratedHardwareReady=False" = "service_node"'
    plan = (
        "plan",
        write("kern.log", in_turn("sound")),
        "--cluster",
        write("c.json", nodes),
        "-o",
        "json",
    )
    result = nodeward(*plan, "--config", write("p.toml", policy)).json
    assert {r["node"]: r["action"] for r in result["repairs"]} == {
        "gpu-1": "reboot_node",
        "gpu-3": "service_node",
    }
    assert nodeward(*plan).json["repairs"] == []


@pytest.mark.parametrize(
    ("policy", "error"),
    [
        ('[sources]\nnetwrk = "drain"', "did you mean network"),
        ("[sources]\nnetwork = true", "expected one of off, report, drain"),
        ('[conditions]\nX = "reset_gpu"', "names no GPU"),
        ('[conditions]\n"X=Maybe" = "inspect"', "TYPE=False"),
        ('[conditions]\nGPURepairNeeded = "inspect"', "the agent sets"),
        ('ignore = "mlx5_0"', "expected a list"),
    ],
)
def test_a_slip_in_the_policy_is_named(nodeward, write, policy, error):
    assert error in nodeward("config", "--config", write("p.toml", policy)).error


@pytest.mark.parametrize("name", KINDS)
def test_explain_knows_every_kind_and_has_steps_for_each_that_needs_any(nodeward, name):
    result = nodeward("explain", name, "-o", "json").json
    assert (result["kind"], bool(result["next_steps"])) == (name, result["action"] != "none")
    assert "{" not in nodeward("explain", name).out


def test_explain_reads_a_pasted_line(nodeward):
    result = nodeward("explain", at(0, DEAD_DRIVE), "-o", "json").json
    assert (result["action"], "/dev/nvme2" in result["next_steps"][1]) == ("service_node", True)


def test_the_report_counts_faults_by_component(nodeward, write):
    lines = [
        *(at(0, xid(79)), at(1, xid(74, "fatal error", "4c")), at(9, xid(13, bus="5d"))),
        *(at(HOUR, DEAD_DRIVE), at(3 * HOUR, DEAD_DRIVE), at(4 * HOUR, DEAD_DRIVE, "gpu-2")),
    ]
    command = "report", write("all.log", lines)
    counts = [
        (f["device"], f["faults"], f["nodes"])
        for f in nodeward(*command, "-o", "json").json["faults"]
    ]
    assert counts == [("disk", 3, 2), ("gpu", 1, 1)]
    assert all(
        "Faults by component" in nodeward(*command, *form).out for form in ([], ["-o", "html"])
    )


def test_the_manual_has_every_kind_and_threshold():
    pages = Path(__file__).parents[2] / "docs"
    text = (pages / "faults.md").read_text() + (pages / "configuration.md").read_text()
    names = [*KINDS, *(each.name for source in SOURCES for each in source.all_thresholds())]
    assert [name for name in names if f"`{name}`" not in text and f"\n{name} = " not in text] == []


def test_a_log_with_three_kinds_of_fault_and_no_xid_is_no_all_clear(found):
    messages = [
        "amdgpu 0000:65:00.0: amdgpu: GPU reset(2) failed",
        "pcieport 0000:80:01.0: AER: Uncorrected (Fatal) error received: 0000:81:00.0",
        "mlx5_core 0000:3c:00.0: poll_health:8:(pid 0): device's health compromised - reached miss count",
    ]
    assert list(found(other_log=in_turn(*messages)).values()) == [
        "reboot_node",
        "inspect",
        "inspect",
    ]


def test_a_host_that_gave_no_kernel_line_is_not_checked_whatever_it_said(nodeward, write):
    relayed = [
        "gpu-1: [Sun Mar  1 12:00:00 2026] eth0: link up",
        "gpu-2: Access denied by pam_slurm_adopt",
    ]
    central = [at(0, "eth0: link up", "gpu-3"), at(1, "x", "gpu-4").replace("kernel", "sshd[1]")]
    files = (
        write("pdsh.txt", relayed),
        write("syslog", central),
        write("gpu-5.log", ["zsh: killed"]),
    )
    result = nodeward("scan", *files, "-o", "json").json
    assert result["not_checked"] == ["gpu-2", "gpu-4", "gpu-5"]
    assert [each["host"] for each in result["checked"]] == ["gpu-1", "gpu-3"]


def test_under_headings_one_hosts_boot_cures_no_others_fault(nodeward, write):
    outputs = {
        "gpu-1": "[Sun Mar  1 12:00:00 2026] " + xid(79),
        "gpu-[2-3] (2)": "dmesg: read kernel buffer failed: Operation not permitted",
        "gpu-4": "[Sun Mar  1 13:00:00 2026] " + BANNER,
    }
    lines = [f"{'-' * 15}\n{hosts}\n{'-' * 15}\n{text}" for hosts, text in outputs.items()]
    result = nodeward("scan", write("clush.txt", lines), "-o", "json").json
    assert [(gpu["host"], gpu["action"]) for gpu in result["gpus"]] == [("gpu-1", "reboot_node")]
    assert result["not_checked"] == ["gpu-2", "gpu-3"]


def test_drives_that_die_at_once_are_each_serviced(nodeward, write):
    log = write("all.log", [at(n, DEAD_DRIVE, f"gpu-{n}") for n in range(3)])
    result = nodeward("scan", log, "-o", "json").json
    assert ({c["action"] for c in result["components"]}, result["notes"]) == ({"service_node"}, [])


def relayed(**texts):
    return [f"{host}: {line}" for host, text in texts.items() for line in text.splitlines()]


def test_the_same_port_down_on_many_hosts_points_at_the_switch(nodeward, write):
    ports = ibstat(UP, FELL)
    result = nodeward(
        "scan", write("all.txt", relayed(n1=ports, n2=ports, n3=ports)), "-o", "json"
    ).json
    assert ({c["action"] for c in result["components"]}, len(result["notes"])) == ({"inspect"}, 1)


@pytest.mark.parametrize(("count", "hosts"), [(7, ["n3"]), (8, []), (4, [])])
def test_a_host_with_a_gpu_fewer_than_like_hosts_needs_a_look(nodeward, write, count, hosts):
    def gpus(count):
        return "index, pstate\n" + "".join(f"{index}, P0\n" for index in range(count))

    path = write("all.txt", relayed(n1=gpus(8), n2=gpus(8), n3=gpus(count)))
    assert [c["host"] for c in nodeward("scan", path, "-o", "json").json["components"]] == hosts


@pytest.mark.parametrize(
    "heading",
    [
        "[ops@login1 ~]$ ssh -i key.pem -p 22 root@{} dmesg",
        "(base) \x1b[32mroot@{}\x1b[0m:~# dmesg",
        "=== {} ===",
        "{} | CHANGED | rc=0 >>",
    ],
)
def test_the_headings_that_people_paste_part_the_hosts(nodeward, write, heading):
    lines = [heading.format("gpu-4"), up(9, xid(79)), heading.format("gpu-5"), up(0, BANNER)]
    result = nodeward("scan", write("ticket.txt", lines), "-o", "json").json
    assert [(gpu["host"], gpu["action"]) for gpu in result["gpus"]] == [("gpu-4", "reboot_node")]
    assert result["not_checked"] == []


@pytest.mark.parametrize(
    ("lines", "hosts"),
    [
        (["-" * 15, "gpu-[1-2] (2)", "-" * 15], ["gpu-1", "gpu-2"]),
        (["$ ssh gpu-5 uptime", "up 3 days", "$ cat saved"], ["gpu-4"]),
        (["== mlx5_0 ==", up(1, "x"), "== mlx5_1 =="], ["gpu-4"]),
        (["==> before <==", up(1, "x"), "==> after <=="], ["gpu-4"]),
    ],
)
def test_whose_a_line_under_a_heading_is(nodeward, write, lines, hosts):
    result = nodeward("scan", write("gpu-4.txt", [*lines, up(9, xid(79))]), "-o", "json").json
    assert [gpu["host"] for gpu in result["gpus"]] == hosts


def test_an_old_log_does_not_hide_that_its_host_was_not_reached(nodeward, write):
    failure = write("pdsh.txt", ["gpu-1: ssh: connect to host gpu-1 port 22: No route to host"])
    result = nodeward("scan", write("old.log", in_turn("x")), failure, "-o", "json").json
    assert result["not_checked"] == ["gpu-1"]


def test_a_gpu_whose_firmware_does_not_start_is_not_replaced(scan):
    boot = [BANNER, xid(119), "NVRM: GPU 0000:3b:00.0: RmInitAdapter failed! (0x62:0x65:1)"]
    assert [gpu["action"] for gpu in scan(in_turn(*boot * 3))["gpus"]] == ["reboot_node"]
