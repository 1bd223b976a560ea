"""Outages by slurmctld.log, which alone has the time of a drain command."""

import re
from collections import defaultdict
from datetime import datetime, tzinfo

from msgspec.structs import replace

from nodeward import times
from nodeward.errors import InputError
from nodeward.reliability.inputs import Outage
from nodeward.slurm.parse import hostlist, values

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


def parse_log(name: str, data: bytes, zone: tzinfo | None) -> list[Outage] | None:
    """None if this is something else."""
    if not _SIGNS.search(data[: 1 << 20]) and not _LINE.search(data[: 1 << 20]):
        return None
    fleet = _Fleet(zone)
    for match in _LINE.finditer(data):
        place = match.lastindex or 0
        subject, detail = ((match[place + n] or b"").decode(errors="replace") for n in (1, 2))
        try:
            fleet.note(match.lastgroup or "", match["time"].decode(), subject, detail.strip())
        except ValueError as error:
            line = data.count(b"\n", 0, match.start()) + 1
            raise InputError(name, str(error), f"line {line}") from None
    return fleet.outages()


class _Fleet:
    def __init__(self, zone: tzinfo | None) -> None:
        self._zone, self._stamp = zone, ""
        self._over: list[Outage] = []
        self._out: dict[str, Outage] = {}
        """One with an end has `returned to service`, which Slurm logs even if it stays drained."""
        self._reasons: dict[str, str] = {}
        self._nodes: dict[str, list[str]] = {}
        self._jobs: dict[str, set[str]] = defaultdict(set)

    def outages(self) -> list[Outage]:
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

    def _open(self, node: str, reason: str, *, empty: bool) -> Outage:
        if (out := self._out.get(node)) and out.end:
            self._over.append(out)
        if not out or out.end:
            out = Outage(node, self._now, None, reason)
        self._out[node] = replace(out, drained=self._now) if empty and not out.drained else out
        return self._out[node]

    def _start(self, job: str, nodes: list[str]) -> None:
        self._nodes[job] = nodes
        for node in nodes:
            self._jobs[node].add(job)
            # A node that takes work is back. One that only waits for a reboot never left.
            if (out := self._out.pop(node, None)) and (out.end or out.reason != "Reboot requested"):
                self._over.append(replace(out, end=out.end or self._now))

    def _end(self, job: str) -> None:
        for node in self._nodes.pop(job, ()):
            self._jobs[node].discard(job)
            if not self._jobs[node] and (out := self._out.get(node)) and not out.drained:
                self._out[node] = replace(out, drained=out.end or self._now)
