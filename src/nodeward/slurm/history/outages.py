"""Outages from `sacctmgr show event`, `sinfo -R` or slurmctld.log, which alone has the time to drain."""

import re
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, tzinfo

import polars as pl
from msgspec.structs import replace

from nodeward import times
from nodeward.errors import InputError
from nodeward.reliability.inputs import OutageRecord
from nodeward.slurm.history import text_table
from nodeward.slurm.history.text_table import LINE
from nodeward.slurm.parse import command_lines, formats, hostlist, sinfo, values
from nodeward.slurm.parse.snapshot import history_in
from nodeward.words import some_of

_COLUMNS = ["nodename", "timestart", "timeend", "reason", "state"]
_NO_OUTAGE = ("Powered down", "FUTURE", "Set to State=FUTURE")
"""The reasons that Slurm gives for nodes switched off to save power, or yet to be bought."""
_ADVICE = f"save the output of `{command_lines.EVENTS}`"


def parse_outages(
    name: str, data: bytes, zone: tzinfo | None, warn: Callable[[str], None]
) -> list[OutageRecord] | None:
    """Parse sacctmgr's events, a snapshot's, sinfo's or slurmctld.log. Return None for other data."""
    data = history_in(name, data, "sacctmgr")
    if formats.lists(data, "sinfo") or b'"burstbuffer_network_address"' in data[: 1 << 14]:
        raise InputError(name, f"this lists nodes, and not their outages; {_ADVICE}")
    if reasons := sinfo.find_table(name, data):
        return _open_outages(reasons, zone, warn)
    if not (header := text_table.find_header(data, "nodename", "timestart")):
        return _parse_log(name, formats.as_printed(data), zone)
    if "timeend" not in header.titles:
        raise InputError(name, f"it has no TimeEnd; {_ADVICE}")
    table = pl.concat(text_table.read_columns(name, data, header, _COLUMNS)).sort(LINE)
    outages, fixed = [], header.delimiter is None
    for row in table.iter_rows(named=True):
        node, reason = row["nodename"].strip(), row.get("reason", "").strip()
        if not node or reason.startswith(_NO_OUTAGE):
            continue
        try:
            if node.endswith("+"):
                raise ValueError(f"sacctmgr cut {node!r} short; {_ADVICE}")
            start, end = (values.moment(row[key].strip(), zone) for key in ("timestart", "timeend"))
            if not start:
                raise ValueError("the event has no start")
        except ValueError as error:
            raise InputError(name, str(error), f"line {row[LINE]}") from None
        # An end before the start is in the hour that repeats when the clocks go back.
        outages.append(OutageRecord(node, start, end and max(start, end), reason))
    if fixed and any(outage.reason.endswith("+") for outage in outages):
        warn(f"{name}: sacctmgr cut reasons short; {_ADVICE}")
    return outages


def _open_outages(
    table: sinfo.Table, zone: tzinfo | None, warn: Callable[[str], None]
) -> list[OutageRecord]:
    """Read the nodes that are out now, each since its reason was set."""
    outages: dict[str, OutageRecord] = {}
    for row in table.rows(["REASON", "TIMESTAMP"], _ADVICE):
        reason, stamp = row.cells["REASON"], row.cells["TIMESTAMP"]
        if reason.startswith(_NO_OUTAGE) or (reason == "none" and stamp in values.NO_TIME):
            continue
        try:
            start = values.moment(stamp, zone)
        except ValueError as error:
            raise InputError(table.file, str(error), f"line {row.line}") from None
        if start:
            outages |= {node: OutageRecord(node, start, None, reason) for node in row.nodes}
        else:
            warn(f"{table.file}: line {row.line} does not say since when, and is left out")
    warn(
        f"{table.file}: sinfo shows only the nodes that are out now ({some_of([*outages]) or 'none'}), "
        f"so by itself it overstates availability; for the outages that have ended, {_ADVICE}"
    )
    return list(outages.values())


_STAMP = rb"\[?(?P<time>\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)?)\]? "
_SIGNS = re.compile(rb"^" + _STAMP + rb".*(?:slurmctld|_slurm_rpc_|sched[:/]|_node:|JobId=)", re.M)
_MESSAGES = {
    "reason": r"update_node: node (\S+) reason set to: (.*)",
    "state": r"(?:update_node|drain_nodes): node (\S+) state set to (\w+)",
    "invalid": r"error: Setting node (\S+) state to \w+ with reason: ?(.*)",
    "silent": r"error: Nodes (\S+) not responding, setting DOWN()",
    "crashed": r"(?:\w+: )?Node (\S+) unexpectedly rebooted(?:.* last response=(\d+))?",
    "reboot": r"reboot request queued for nodes (\S+)()",
    "returned": r"(?:\w+: )?[Nn]ode (\S+) returned to service()",
    "started": r"(?:sched|backfill)\S* .*?JobId=(\S+) (?:NodeList=|in \S+ on )(\S+)",
    "ended": r"(?:_job_complete:|Killing|Requeuing|Time limit exhausted for"
    r"|_slurm_rpc_kill_job: REQUEST_KILL_JOB) JobId=(\S+)()",
}
_LINE = re.compile(
    rb"^%b(?:\S+ slurmctld\[\d+\]: (?:slurmctld: )?)?(?:%b)"
    % (_STAMP, "|".join(f"(?P<{kind}>{text})" for kind, text in _MESSAGES.items()).encode()),
    re.M,
)
_OUT = ("DRAIN", "DOWN", "FAIL", "INVAL", "REBOOT")
_EMPTY = ("DRAINED", "DOWN", "FAIL")


def _parse_log(name: str, data: bytes, zone: tzinfo | None) -> list[OutageRecord] | None:
    """Parse slurmctld.log. Return None for other data."""
    if not _SIGNS.search(data[: 1 << 20]) and not _LINE.search(data[: 1 << 20]):
        return None
    replay = _LogReplay(zone)
    for match in _LINE.finditer(data):
        place = match.lastindex or 0
        subject, detail = ((match[place + n] or b"").decode(errors="replace") for n in (1, 2))
        try:
            replay.note(match.lastgroup or "", match["time"].decode(), subject, detail.strip())
        except ValueError as error:
            line = data.count(b"\n", 0, match.start()) + 1
            raise InputError(name, str(error), f"line {line}") from None
    return replay.outages()


class _LogReplay:
    """Follows the states of nodes and jobs through slurmctld.log, to find the outages."""

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone, self._stamp = zone, ""
        self._over: list[OutageRecord] = []
        self._out: dict[str, OutageRecord] = {}
        """Each node's current outage. Slurm logs `returned to service` even if it stays drained."""
        self._reasons: dict[str, str] = {}
        self._nodes: dict[str, list[str]] = {}
        self._jobs: dict[str, set[str]] = defaultdict(set)
        self._running = 0

    def outages(self) -> list[OutageRecord]:
        return sorted([*self._over, *self._out.values()], key=lambda out: (out.node, out.start))

    @property
    def _now(self) -> datetime:
        return times.parse_time(self._stamp, self._zone)

    def note(self, kind: str, stamp: str, subject: str, detail: str) -> None:
        self._stamp = stamp
        if kind == "started":
            self._start(subject, hostlist.expand(detail))
        elif kind == "ended":
            self._end(subject)
        else:
            for node in hostlist.expand(subject):
                self._change(kind, node, detail)

    def _change(self, kind: str, node: str, detail: str) -> None:
        out = self._out.get(node)
        if kind == "reason":
            self._reasons[node] = detail
        elif kind == "state" and detail.startswith(_OUT):
            self._open(node, self._reasons.pop(node, ""), empty=detail in _EMPTY)
        elif kind == "state" and out:
            self._over.append(replace(self._out.pop(node), end=self._now))
        elif kind == "returned" and out:
            self._out[node] = replace(out, end=out.end or self._now)
        elif kind == "reboot":
            self._open(node, "Reboot requested", empty=False)
        elif kind == "invalid":
            self._open(node, detail, empty=False)
        elif kind in ("silent", "crashed"):
            reason = "Not responding" if kind == "silent" else "Node unexpectedly rebooted"
            out = self._open(node, reason, empty=True)
            last_response = values.moment(detail, self._zone)
            if last_response and last_response <= out.start and not out.fault:
                self._out[node] = replace(out, fault=last_response)

    def _open(self, node: str, reason: str, *, empty: bool) -> OutageRecord:
        if (out := self._out.get(node)) and out.end:
            self._over.append(out)
        if not out or out.end:
            out = OutageRecord(node, self._now, None, reason)
        self._out[node] = replace(out, drained=self._now) if empty and not out.drained else out
        return self._out[node]

    def _start(self, job: str, nodes: list[str]) -> None:
        self._running += len(nodes) - len(self._nodes.get(job, ()))
        if self._running > hostlist.MAX_RUNNING:
            raise ValueError(hostlist.TOO_MANY_RUNNING)
        self._nodes[job] = nodes
        for node in nodes:
            self._jobs[node].add(job)
            # A node that takes work is back. One that only waits for a reboot never left.
            if (out := self._out.pop(node, None)) and (out.end or out.reason != "Reboot requested"):
                self._over.append(replace(out, end=out.end or self._now))

    def _end(self, job: str) -> None:
        self._running -= len(nodes := self._nodes.pop(job, []))
        for node in nodes:
            self._jobs[node].discard(job)
            if not self._jobs[node] and (out := self._out.get(node)) and not out.drained:
                self._out[node] = replace(out, drained=out.end or self._now)
