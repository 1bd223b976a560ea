"""Where a file is cut, which reader reads it, file order and duplicates never change a result."""

from datetime import UTC

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeward.logs import ReadOptions, read_logs
from nodeward.logs.io import workers
from nodeward.logs.parse import pieces, runs
from nodeward.sources import GRAMMARS
from tests.lines import BANNER, FATAL_LINK, SOFT_LINK, asks, card, sxid, time, xid

MESSAGES = [
    *(
        xid(code, f"pid={pid}, name=a, Ch 1", bus)
        for code in (31, 79)
        for pid in (1, 22)
        for bus in ("1b", "3b")
    ),
    xid(149, FATAL_LINK),
    xid(149, SOFT_LINK),
    asks(1),
    sxid(20034, "Fatal"),
    card(1),
    BANNER,
    "NVRM: GPU Board Serial Number: 165",
    "NVRM: The NVIDIA GPU 0000:b3:00.0",
    "NVRM: fallen off the bus and is not responding to commands.",
    "Memory cgroup stats for /kubepods/podacfa3d53-2068-4b61-a754-fa21968b4201: cache:1KB",
    "Killed process 42 (a) total-vm:1kB",
    f"audit: {xid(95)}",
    "eth0: link up",
]
ENVELOPES = [
    "{time:%Y-%m-%dT%H:%M:%S.%f}+01:00 {host} kernel: [{uptime:12.6f}] {text}",
    "{time:%b %e %H:%M:%S} {host} kernel: {text}\r",
    "{host}: [{time:%a %b %e %H:%M:%S %Y}] {text}",
    "[{uptime:12.6f}] {text}",
    "4,7,{micros},-;{text}",
    "{text}",
]


@st.composite
def logs(draw):
    envelopes = draw(st.lists(st.sampled_from(ENVELOPES), min_size=1, max_size=2))
    steps = st.tuples(
        st.sampled_from([0, 0.3, 1, 4, 6, 4000]),
        st.sampled_from(["n1", "n1", "n20"]),
        st.sampled_from(envelopes),
        st.sampled_from([*MESSAGES, None]),
    )
    lines, now, booted = [], 0, -100
    for gap, host, envelope, text in draw(st.lists(steps, min_size=1, max_size=40)):
        now += gap + 300 * (text in (BANNER, None))
        booted = now if text in (BANNER, None) else booted
        uptime = now - booted
        fields = {"time": time(now), "host": host, "uptime": uptime, "micros": int(uptime * 1e6)}
        lines.append(envelope.format(text=text, **fields) if text else "-- Reboot --")
    return lines


def read(tmp_path, *names, **options):
    history = read_logs(
        [str(tmp_path / name) for name in names],
        ReadOptions(grammars=GRAMMARS, zone=UTC, host="n1", events=True, **options),
    )
    return msgspec.structs.replace(history, coverage=[], warnings=[])  # both rest on samples


def gist(history):
    return sorted(
        (
            b.host,
            b.kind,
            b.code or 0,
            b.pci or "",
            b.detail,
            b.count,
            b.first.at,
            b.last.at,
            b.last.boots_since > 0,
        )
        for b in history.bursts
    )


@pytest.fixture
def _one_core(monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 1)


@pytest.mark.usefixtures("_one_core")
@given(logs(), st.integers(1, 600), st.integers(50, 900))
def test_block_and_worker_boundaries(tmp_path, write, lines, block, piece):
    write("a.log", lines, time(10**6))
    assert read(tmp_path, "a.log", block_bytes=block, piece_bytes=piece) == read(tmp_path, "a.log")


@settings(max_examples=150)
@given(logs())
def test_reading_as_arrays_agrees_with_reading_by_line(tmp_path, write, lines):
    write("a.log", lines, time(10**6))
    by_line = read(tmp_path, "a.log")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "_STORM_AFTER_BYTES", 0)
        patch.setattr(pieces, "_BATCH_ROWS", 4)
        patch.setattr(runs, "_BULK_ROWS", 2)
        assert read(tmp_path, "a.log", block_bytes=400) == by_line


@given(logs(), logs())
def test_file_order(tmp_path, write, one, other):
    write("a.log", one, time(10**6))
    write("b.log", other, time(10**6))
    assert read(tmp_path, "a.log", "b.log") == read(tmp_path, "b.log", "a.log", "b.log")


@settings(max_examples=150)
@given(logs())
def test_a_duplicated_file(tmp_path, write, lines):
    write("a.log", lines, time(10**6))
    write("b.log", lines, time(10**6))
    assert gist(read(tmp_path, "a.log", "b.log")) == gist(read(tmp_path, "a.log"))


@given(logs())
def test_an_event_file_stands_in_for_its_log(tmp_path, write, lines):
    write("a.log", lines, time(10**6))
    original = read(tmp_path, "a.log", save=str(tmp_path / "a.parquet"))
    assert gist(read(tmp_path, "a.parquet")) == gist(original)
    assert read(tmp_path, "a.parquet").events == original.events


def test_real_worker_processes_and_a_storm(tmp_path, write):
    """NVSentinel #1120: one incident with a count."""
    write(
        "a.log",
        [f"[{100 + n / 1000:.6f}] {xid(95, f'pid={n}, Uncontained')}" for n in range(60_000)],
    )
    options = ReadOptions(grammars=GRAMMARS, piece_bytes=1 << 20)
    (burst,) = read_logs([str(tmp_path / "a.log")], options).bursts
    assert (burst.count, burst.origin.line, burst.last_line, burst.last.uptime) == (
        60_000,
        1,
        60_000,
        159.999,
    )
