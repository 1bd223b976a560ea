import pytest

from tests.lines import BANNER, HOUR, card, in_turn, time, up, uuid, xid


def query(seconds, pending="No", failed="No", sram="No"):
    return f"""
==============NVSMI LOG==============

Timestamp                                 : {time(seconds):%a %b %e %H:%M:%S %Y}
GPU 00000000:3B:00.0
    Product Name                          : NVIDIA H100 80GB HBM3
    ECC Mode
        Pending                           : Enabled
    ECC Errors
        Aggregate
            SRAM Threshold Exceeded       : {sram}
    Remapped Rows
        Correctable Error                 : 1
        Uncorrectable Error               : 2
        Pending                           : {pending}
        Remapping Failure Occurred        : {failed}
"""


def rows(pending, failed):
    return (
        f"gpu_uuid, remapped_rows.pending, remapped_rows.failure\n{uuid(1)}, {pending}, {failed}\n"
    )


def metric(name, value):
    return f'DCGM_FI_DEV_{name}{{gpu="0",UUID="{uuid(1)}",Hostname="GPU-1.example.com"}} {value}\n'


XML = """<?xml version="1.0" ?>
<nvidia_smi_log><gpu id="00000000:3B:00.0">
<gpu_reset_status><reset_required>Yes</reset_required></gpu_reset_status></gpu></nvidia_smi_log>"""
CHAIN = [xid(48), xid(63)]


@pytest.mark.parametrize(
    ("messages", "state", "action"),
    [
        (CHAIN, query(HOUR, pending="Yes"), "reset_gpu"),
        (CHAIN, query(HOUR), "none"),
        (CHAIN, query(-HOUR), "reset_gpu"),
        (CHAIN, rows("No", "No"), "none"),
        (CHAIN, metric("ROW_REMAP_PENDING", 0) + metric("ECC_DBE_VOL_TOTAL", 2), "reset_gpu"),
        ([xid(63), xid(64)], rows("No", "No"), "reset_gpu"),
        ([xid(119)], query(HOUR), "reset_gpu"),
        ([xid(79)], query(HOUR), "none"),
        ([xid(79)], metric("ROW_REMAP_FAILURE", 0), "reboot_node"),
        ([BANNER], query(-HOUR, pending="Yes"), "none"),
        ([BANNER], query(-HOUR, failed="Yes"), "replace_gpu"),
        ([], query(HOUR, sram="Yes"), "replace_gpu"),
        ([], rows(0, 1), "replace_gpu"),
        ([xid(64), BANNER, xid(64)], query(HOUR), "reset_gpu"),
        ([], metric("ROW_REMAP_PENDING", 1), "reset_gpu"),
        ([], metric("XID_ERRORS", 79), "inspect"),
        ([], XML, "reset_gpu"),
        (
            [],
            "Unable to determine the device handle for GPU3: 0000:3B:00.0: Unknown Error\n",
            "reboot_node",
        ),
    ],
)
def test_device_state_confirms_or_overrides_the_log(scan, write, messages, state, action):
    name = write("gpu-1/nvidia-smi.txt", state, time(HOUR))
    (gpu,) = scan(in_turn(card(1), *messages, gap=10), name)["gpus"]
    assert (gpu["host"], gpu["pci"], gpu["action"]) == ("gpu-1", "0000:3b:00", action)


def test_another_hosts_state_clears_nothing(scan, write):
    gpus = scan(in_turn(*CHAIN), write("gpu-2/nvidia-smi.txt", query(HOUR)))["gpus"]
    assert [(gpu["host"], gpu["action"]) for gpu in gpus] == [
        ("gpu-1", "reset_gpu"),
        ("gpu-2", "none"),
    ]


def test_the_model_and_the_rows_reach_the_verdict(scan, write):
    (gpu,) = scan(in_turn(*CHAIN), write("gpu-1.smi.txt", query(HOUR, pending="Yes")))["gpus"]
    assert gpu["wear"]["remaps"] == 3
    assert "It can be reset alone" in gpu["next_steps"][1]


def test_damaged_state_is_an_error(nodeward, write):
    assert "state.xml: not valid XML" in nodeward("scan", write("state.xml", XML[:-20])).error


@pytest.mark.parametrize(
    ("name", "actions"),
    [
        ("dcgm-l40s-healthy.prom", ["none"]),
        ("dcgm-xid-injected.prom", ["inspect"]),
        ("lost-gpu-old-driver.txt", ["reboot_node"]),
        ("lost-gpu-query.txt", ["reboot_node"]),
        ("q-a100-remap-pending-correctable.txt", ["reset_gpu"]),
        ("q-remap-pending-ecc-unreadable.txt", ["reset_gpu"]),
        ("q-sram-uncorrectable-fragment.txt", ["inspect"]),
        ("qx-a100-mig-rows-unavailable.xml", ["none"]),
        ("qx-a10g-healthy.xml", ["none"]),
        ("remapped-rows-after-reset.csv", ["none"] * 4),
    ],
)
def test_real_samples(nodeward, shared, name, actions):
    result = nodeward("scan", shared / "gpu-logs/device-state" / name, "-o", "json").json
    assert [gpu["action"] for gpu in result["gpus"]] == actions


@pytest.mark.parametrize(("seconds", "action"), [(-60, "none"), (-HOUR, "reset_gpu")])
def test_state_older_than_an_undated_log_cures_nothing(scan, write, seconds, action):
    (gpu,) = scan([up(5, xid(63))], write("gpu-1.smi.txt", query(seconds)), date=time(0))["gpus"]
    assert gpu["action"] == action


@pytest.mark.parametrize(
    ("asked", "action"),
    [("None", "none"), ("[Insufficient Permissions]", "none"), ("Recover IMEX Domain", "inspect")],
)
def test_a_recovery_action_that_is_not_known_needs_a_look(scan, write, asked, action):
    state = query(0) + f"    GPU Recovery Action                   : {asked}\n"
    (gpu,) = scan([up(5, BANNER)], write("gpu-1.smi.txt", state), date=time(-HOUR))["gpus"]
    assert gpu["action"] == action
