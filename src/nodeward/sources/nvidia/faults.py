"""What each fault calls for, given the others around it."""

import bisect
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeward.health.cards import Cure, Fault
from nodeward.health.policy import Policy
from nodeward.logs import Burst, Kind
from nodeward.protocol.actions import INSPECT, NOTHING, RESET_NOW, RESET_WHEN_IDLE, Action, Need
from nodeward.sources.nvidia import catalog

_OCCASION_SECONDS = 10
"""A burst of link errors that goes on counts as another occasion this often."""


class Finding(NamedTuple):
    """A fault and what it alone calls for."""

    burst: Burst
    cure: Cure | None
    need: Need
    text: str

    def is_xid(self, *codes: int) -> bool:
        return self.burst.kind is Kind.XID and self.burst.code in codes


def meaning(kind: Kind, code: int | None, detail: str, policy: Policy) -> tuple[Need, str]:
    """Of one line by itself."""
    entry = catalog.look_up(kind, code)
    need, text = entry.need, entry.name
    if kind is Kind.SXID and entry.known and need.action is not Action.REBOOT_NODE:
        need = {"fatal": RESET_NOW, "nonfatal": NOTHING}.get(detail, need)
    elif kind is Kind.XID and detail:
        need, text = _detailed(code or 0, detail, entry.name)
    return policy.needs.get((kind, code), need), text


def _detailed(code: int, detail: str, name: str) -> tuple[Need, str]:
    if code == catalog.RECOVERY_CHANGED:
        need, wish = catalog.RECOVERIES.get(int(detail), (INSPECT, f"unknown recovery {detail}"))
        return need, f"the driver asks for {wish}"
    if code == catalog.REMAP_FAILED:
        return RESET_WHEN_IDLE, "another error in a row whose remap waits for a reset"
    severity, _, unit = detail.partition(" ")
    where = f" in {unit}" if unit else ""
    if severity == "fatal":
        return RESET_NOW, f"fatal NVLink error{where}"
    return (
        (NOTHING, f"non-fatal NVLink error{where}") if severity == "nonfatal" else (INSPECT, name)
    )


def judge(faults: Sequence[Fault], policy: Policy) -> list[Finding]:
    """In the order in which they began."""
    ordered = sorted(faults, key=lambda f: (f.burst.first.dated, f.burst.first.at, f.burst.origin))
    contained = _contained(ordered, policy)
    findings = []
    for burst, cure in ordered:
        need, text = meaning(burst.kind, burst.code, burst.detail, policy)
        finding = Finding(burst, cure, need, text)
        if burst in contained and (Kind.XID, catalog.DOUBLE_BIT) not in policy.needs:
            finding = finding._replace(
                need=RESET_WHEN_IDLE, text="uncorrectable memory error, contained"
            )
        findings.append(finding)
    return findings


def _contained(faults: Sequence[Fault], policy: Policy) -> set[Burst]:
    """The double-bit errors with an Xid 94 of their own: each speaks only for the nearest."""
    errors, notices = (
        [fault for fault in faults if (fault.burst.kind, fault.burst.code) == (Kind.XID, code)]
        for code in (catalog.DOUBLE_BIT, catalog.CONTAINED)
    )
    window, contained = policy.thresholds.containment_window.total_seconds(), set()
    for notice, cure in notices if errors else ():
        gaps = {error.burst: _gap(error.burst, notice) for error in errors if error.cure == cure}
        nearest = min(gaps.values(), default=0)
        contained |= {burst for burst, gap in gaps.items() if gap == nearest <= window}
    return contained


def _gap(one: Burst, other: Burst) -> float:
    if one.first.dated != other.first.dated:  # `dmesg -e` dates only some lines
        return 0 if one.origin.file == other.origin.file else math.inf
    return max(0, one.first.at - other.last.at, other.first.at - one.last.at)


def standing(findings: Sequence[Finding]) -> list[Finding]:
    """Those that no repair has cured. Of the driver's requests, only the last one holds."""
    active = [finding for finding in findings if finding.cure is None]
    requests = [finding for finding in active if finding.is_xid(catalog.RECOVERY_CHANGED)]
    last = max(requests, key=lambda f: (f.burst.last.at, f.burst.last_line), default=None)
    return [f for f in active if f is last or not f.is_xid(catalog.RECOVERY_CHANGED)]


def stops_work(finding: Finding) -> bool:
    """Whether nothing can still be running on the GPU. A site's policy does not make that so."""
    burst = finding.burst
    if burst.kind is Kind.INIT_FAILED:  # it may have passed: the driver logs no success
        return False
    usual, _ = meaning(burst.kind, burst.code, burst.detail, Policy())
    return finding.need.is_urgent_repair and usual.is_urgent_repair


def persistent_link_errors(active: Sequence[Finding], policy: Policy) -> Finding | None:
    """Errors that the link recovers from do no harm, but a link that keeps having them is failing."""
    links = [
        finding
        for finding in active
        if finding.need == NOTHING
        and (finding.burst.kind is Kind.SXID or finding.is_xid(*catalog.NVLINK_XIDS))
        and (finding.burst.kind, finding.burst.code) not in policy.needs
    ]
    limit, period = policy.thresholds.link_errors, policy.thresholds.link_error_period
    moments = sorted({at for finding in links for at in _occasions(finding.burst, limit)})
    for index, at in enumerate(moments):
        if bisect.bisect_right(moments, at + period.total_seconds()) - index >= limit:
            total = sum(finding.burst.count for finding in links)
            return links[-1]._replace(
                need=INSPECT, text=f"link errors keep coming: {total:,} so far"
            )
    return None


def _occasions(burst: Burst, most: int) -> Iterator[float]:
    count = min(most, 1 + int((burst.last.at - burst.first.at) / _OCCASION_SECONDS))
    return (round(burst.first.at) + _OCCASION_SECONDS * step for step in range(count))
