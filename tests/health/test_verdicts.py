import pytest

from tests.lines import (
    BANNER,
    DAY,
    FATAL_LINK,
    HOUR,
    SOFT_LINK,
    asks,
    at,
    card,
    in_turn,
    sxid,
    time,
    up,
    uuid,
    xid,
)

NONE, RESTART, INSPECT = ("none", None), ("restart_job", "now"), ("inspect", "when_idle")
RESET, RESET_LATER = ("reset_gpu", "now"), ("reset_gpu", "when_idle")
REBOOT, REPLACE = ("reboot_node", "now"), ("replace_gpu", "now")


def need(result):
    (gpu,) = result["gpus"]
    return gpu["action"], gpu["urgency"]


def needs(result):
    return {gpu["pci"] and gpu["pci"][5:7]: gpu["action"] for gpu in result["gpus"]}


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([43], NONE),
        ([45], NONE),
        ([13], RESTART),
        ([31, 43], RESTART),
        ([94], RESTART),
        ([63], RESET_LATER),
        ([48, 63, 94], RESET_LATER),
        ([94, 48], RESET_LATER),
        ([48, 63], RESET),
        ([48, 94, 95], RESET),
        ([64], RESET),
        ([64, 64], RESET),
        ([xid(64, "Attempting to remap a row that is already pending remapping")], RESET_LATER),
        ([119], RESET),
        ([120], RESET),
        ([xid(74, "NVLink: fatal error detected on link 1")], RESET),
        ([xid(74, "NVLink: non-fatal error detected on link 1")], NONE),
        ([xid(149, FATAL_LINK)], RESET),
        ([xid(145, SOFT_LINK)], NONE),
        ([79], REBOOT),
        (["NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus."], REBOOT),
        (["NVRM: GPU 0000:3b:00.0: RmInitAdapter failed! (0x22:0x56:894)"], REBOOT),
        ([sxid(12020, "Fatal")], REBOOT),
        ([sxid(20034, "Fatal")], RESET),
        ([sxid(22013, "Non-fatal")], NONE),
        ([asks(4)], RESET_LATER),
        ([asks(4), asks(1)], RESET),
        ([asks(1), asks(0)], NONE),
        ([asks(2)], REBOOT),
        ([79, asks(1)], REBOOT),
        ([999], INSPECT),
        ([sxid(99999, "Fatal")], INSPECT),
        ([79, BANNER], NONE),
        ([79, BANNER, 13], RESTART),
        ([64, BANNER], NONE),
        ([64, BANNER, 64], REPLACE),
        ([64, BANNER, 64, BANNER], REPLACE),
        ([119, BANNER, 119], RESET),
        ([95, BANNER, 95, BANNER, 95], REPLACE),
        ([119, BANNER, 119, BANNER, 119], RESET),
        ([119, BANNER, 79, BANNER, 119], RESET),
        ([119, BANNER, BANNER, 119], RESET),
        ([31, BANNER, 31, BANNER, 31], RESTART),
    ],
)
@pytest.mark.parametrize("clock", ["calendar", "uptime"])
def test_histories(scan, history, expected, clock):
    messages = [xid(step) if isinstance(step, int) else step for step in history]
    lines, uptime = [], 100
    for message in messages:
        uptime = 0 if message == BANNER else uptime + 10
        lines.append(up(uptime, message))
    assert need(scan(in_turn(*messages, gap=10) if clock == "calendar" else lines)) == expected


def test_an_unrelated_contained_error_does_not_contain_a_later_one(scan):
    assert need(scan(in_turn(xid(94), xid(48), gap=HOUR))) == RESET


def test_recurrence_counts_only_repairs_within_seven_days(scan):
    history = [xid(79), BANNER] * 2 + [xid(79)]
    assert need(scan(in_turn(*history, gap=2 * DAY))) == REPLACE
    assert need(scan(in_turn(*history, gap=3 * DAY))) == REBOOT


@pytest.mark.parametrize(
    ("count", "gap", "expected"),
    [(4, 600, NONE), (5, 600, INSPECT), (9, DAY, NONE), (60, 1, INSPECT), (60, 0.01, NONE)],
)
def test_link_errors_that_keep_coming(scan, count, gap, expected):
    assert need(scan(in_turn(*[xid(145, SOFT_LINK)] * count, gap=gap))) == expected


def test_a_request_to_reboot_does_not_blame_healthy_gpus(scan):
    requests = [asks(2, bus) for bus in ("1b", "3b", "4c")]
    assert needs(scan(in_turn(xid(119), *requests))) == {
        "3b": "reboot_node",
        "1b": "none",
        "4c": "none",
    }
    assert needs(scan(in_turn(xid(119), requests[0]))) == {"3b": "reboot_node", "1b": "none"}
    assert needs(scan(in_turn(*requests))) == {
        None: "reboot_node",
        "1b": "none",
        "3b": "none",
        "4c": "none",
    }


WORN = [card(1), xid(64), BANNER, card(1), xid(64), BANNER]


def test_a_replaced_card_starts_clean(scan):
    (gpu,) = scan(in_turn(*WORN, card(2), xid(13), gap=HOUR))["gpus"]
    assert (gpu["uuid"], gpu["action"], any(gpu["wear"].values())) == (
        uuid(2),
        "restart_job",
        False,
    )


def test_a_card_takes_its_wear_to_another_slot(scan):
    result = scan(in_turn(*WORN, card(1, "4c"), xid(13, bus="4c"), gap=HOUR))
    assert needs(result) == {"4c": "replace_gpu", "3b": "none"}


def test_one_uuid_on_two_hosts_hides_neither_fault(scan):
    lines = [at(n * HOUR, text, f"n{n}") for n in range(2) for text in (card(1), xid(79))]
    assert [gpu["action"] for gpu in scan(lines)["gpus"]] == ["reboot_node"] * 2


def test_the_verdict_shows_its_chain_wear_and_next_steps(scan):
    serial = "NVRM: GPU Board Serial Number: 1650"
    (gpu,) = scan(in_turn(xid(63), BANNER, card(1), serial, xid(48), xid(63), xid(94), gap=10))[
        "gpus"
    ]
    assert gpu["reasons"][0].endswith("(Xid 48 → 63 → 94)")
    assert [(e["code"], e["file"], e["line"]) for e in gpu["evidence"]] == [
        (48, "gpu-1.log", 5),
        (63, "gpu-1.log", 6),
        (94, "gpu-1.log", 7),
    ]
    assert (gpu["serial"], gpu["wear"]) == (
        "1650",
        {"remaps": 2, "remap_failures": 0, "repairs": 1},
    )
    assert "together" in gpu["next_steps"][1]
    assert "nvidia-smi --gpu-reset -i 0000:3b:00.0" in gpu["next_steps"][2]


@pytest.mark.parametrize(
    ("flag", "where", "seconds", "expected"),
    [
        ("--repaired", "GPU-1", 7300, NONE),
        ("--repaired", "gpu-1:0000:3B:00.0", 7300, NONE),
        ("--repaired", "gpu-1:0000:4c:00", 7300, RESET),
        ("--repaired", "gpu-1", 60, REPLACE),
        ("--replaced", "gpu-1", 60, RESET),
    ],
)
def test_recorded_repairs(scan, flag, where, seconds, expected):
    lines = in_turn(xid(64), xid(64), gap=2 * HOUR)
    assert need(scan(lines, flag, f"{where}@{time(seconds).isoformat()}")) == expected


@pytest.mark.parametrize(
    "content",
    [
        "# done\ngpu-1:0000:3b:00@2026-03-02\n",
        "Node;Date;GPU;Action\ngpu-1;2026-03-02 10:00;3b:00.0;reset\n",
    ],
)
def test_a_file_of_repairs(scan, write, content):
    assert need(scan([at(0, xid(95))], "--repaired", write("repairs.txt", content))) == NONE


def test_a_repair_that_matches_nothing_is_pointed_out(scan):
    assert "did you mean gpu-1?" in scan([at(0, xid(95))], "--repaired", "gpu1@now")["warnings"][0]


def test_an_undated_fault_is_cured_only_by_a_repair_after_its_file_was_written(scan):
    lines, repaired = [up(5, xid(95))], ("--repaired", f"gpu-1@{time(0).isoformat()}")
    assert need(scan(lines, *repaired, date=time(-1))) == NONE
    assert need(scan(lines, *repaired, date=time(1))) == RESET


def test_one_notice_of_containment_covers_one_error(scan):
    assert need(scan([at(0, xid(48)), at(0, xid(94)), at(50, xid(48))])) == RESET


def test_a_repair_in_the_future_is_pointed_out(scan):
    assert (
        "in the future" in scan([at(0, xid(95))], "--repaired", "gpu-1@2999-01-01")["warnings"][0]
    )
