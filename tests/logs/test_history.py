import json

import pytest

from tests.lines import BANNER, HOUR, at, card, time, up, xid

LOST = xid(79)


def counts(result):
    return [(i["code"], i["count"], i["boots_since"]) for i in result["incidents"]]


@pytest.fixture
def scan_all(nodeward, write):
    """Several files of one host, written in the order given."""

    def of(*logs):
        names = [
            write(f"gpu-1/{n}.log", lines, time(HOUR * (9 + n))) for n, lines in enumerate(logs)
        ]
        return nodeward("scan", *names, "--host", "gpu-1", "--timezone", "UTC", "-o", "json").json

    return of


def test_the_window_slides(scan):
    lines = [at(seconds, xid(31, f"Ch {seconds}")) for seconds in (0, 5, 10, 15.1)]
    assert counts(scan(lines)) == [(31, 3, 0), (31, 1, 0)]
    assert counts(scan(lines, "--window", "6s")) == [(31, 4, 0)]


def test_real_captures_merge_as_counted_by_other_means(nodeward, shared):
    def incidents(name, *flags):
        return nodeward("scan", shared / "datasets/kernel-logs" / name, *flags, "-o", "json").json[
            "incidents"
        ]

    assert len(incidents("xid119-dmesg-ctime.log")) == 5
    assert len(incidents("xid119-dmesg-ctime.log", "--window", "10s")) == 3
    assert [i["count"] for i in incidents("xid13-43-dmesg-iso.log")] == [16, 1]


def test_repeats_are_counted(scan):
    assert counts(scan([at(0, xid(109)), at(3, f"message repeated 4 times: [ {xid(109)}]")])) == [
        (109, 5, 0)
    ]


def test_since_and_until_cut_an_incident_and_hide_later_boots(scan):
    lines = [*(at(n, xid(95)) for n in range(10)), at(600, BANNER)]
    result = scan(lines, "--since", time(2).isoformat(), "--until", time(6).isoformat())
    assert counts(result) == [(95, 5, 0)]


def entry(seconds, boot):
    fields = {"_TRANSPORT": "kernel", "_BOOT_ID": boot, "MESSAGE": xid(13 if seconds else 79)}
    return json.dumps(fields | {"__REALTIME_TIMESTAMP": str(int(time(seconds).timestamp() * 1e6))})


@pytest.mark.parametrize(
    "lines",
    [
        [at(0, LOST), at(600, BANNER)],
        [up(500, LOST), up(0, BANNER)],
        [LOST, BANNER],
        [up(500, LOST), up(20, xid(13))],
        [at(0, up(500, LOST)), at(600, up(20, xid(13)))],
        [at(0, LOST), "-- Boot 3f2a9c0e11aa4b7c --", at(600, "Command line: ro")],
        [at(0, LOST), "-- Reboot --"],
        [up(500, LOST), "-- Reboot --", up(900, xid(13))],
        [entry(0, "a"), entry(600, "b")],
    ],
)
def test_signs_of_a_boot(scan, lines):
    assert (79, 1, 1) in counts(scan(lines))


@pytest.mark.parametrize(
    "lines",
    [
        [at(0, LOST), at(600, BANNER, host="gpu-2")],
        [at(0, LOST), f"{time(600).isoformat()} gpu-1 app[1]: {BANNER}"],
        [up(500, LOST), up(499.9, xid(13))],
        [at(0, LOST), "-- Boot 3f2a9c0e11aa4b7c --", at(-600, "the journal in reverse")],
        [at(0, BANNER), at(0, LOST)],
        [at(-9, up(91, xid(13))), at(0, up(100, LOST))] * 2,
        [up(91, xid(13)), up(100, LOST)] * 2,
        [at(0, up(100, LOST)), "dmesg:", up(0, BANNER), up(100, LOST)],
    ],
)
def test_what_is_no_boot_and_no_second_fault(scan, lines):
    assert [entry for entry in counts(scan(lines)) if entry[0] == 79] == [(79, 1, 0)]


def test_a_boot_between_rotated_files(scan_all):
    assert (79, 1, 1) in counts(scan_all([at(0, up(500, LOST))], [at(600, up(20, xid(13)))]))


STORM = [at(n / 2, xid(31, f"Ch {n % 3}")) for n in range(20)]


@pytest.mark.parametrize(
    "logs",
    [
        (STORM, STORM),
        (STORM[:12], STORM[7:]),
        (STORM[:11], STORM[11:]),
        (STORM, STORM[5:6], STORM[:9]),
    ],
)
def test_a_record_in_several_files_counts_once(scan_all, logs):
    assert counts(scan_all(*logs)) == [(31, 20, 0)]


def test_copies_may_differ_in_envelope_and_precision(scan_all):
    syslog = [f"Mar  1 12:00:00 gpu-1 kernel: [  100.250000] {LOST}"] * 2
    assert counts(scan_all([at(0.25, LOST)] * 2, syslog)) == [(79, 2, 0)]


def test_overlapping_dumps_are_one_boot(scan_all):
    first = [up(0, BANNER), up(100, LOST)]
    result = scan_all(first, [*first, up(900, xid(13))])
    assert (counts(result), result["warnings"]) == ([(79, 1, 0), (13, 1, 0)], [])


def test_a_dump_takes_its_dates_from_a_log_that_shares_a_record(scan_all):
    result = scan_all([at(0, up(100, xid(13)))], [up(100, xid(13)), up(160, LOST)])
    assert [(i["code"], i["count"], i["first"]) for i in result["incidents"]] == [
        (13, 1, "2026-03-01T12:00:00Z"),
        (79, 1, "2026-03-01T12:01:00Z"),
    ]


def test_undated_boots_go_by_the_files_dates_and_say_so(scan_all):
    result = scan_all([up(0, BANNER), up(100, LOST)], [up(0, BANNER), up(9, card(1))])
    assert counts(result) == [(79, 1, 1)]
    assert "order of their files' dates" in result["warnings"][0]


def test_separate_excerpts_do_not_imply_a_boot(scan_all):
    assert (79, 1, 0) in counts(scan_all([up(500, LOST)], [up(20, xid(13))]))
