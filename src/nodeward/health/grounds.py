"""The grounds of a verdict, in plain words."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from nodeward.health.cards import Card
from nodeward.logs import Kind
from nodeward.sources.nvidia import catalog
from nodeward.sources.nvidia.device_state import Report
from nodeward.sources.nvidia.faults import Finding


class Evidence(Struct, frozen=True, gc=False):
    """All standing events of one meaning, or one statement of the device (`kind` is None)."""

    kind: Kind | None
    code: int | None
    text: str
    count: int
    first: datetime | None
    last: datetime | None
    uptime: float | None
    file: str
    line: int | None


class Grounds(NamedTuple):
    card: Card
    all: Sequence[Finding]
    active: Sequence[Finding]
    patterns: Sequence[Finding]
    """What only several faults together show."""
    reports: Sequence[Report]
    bystander: bool

    def reasons(self) -> list[str]:
        weighed = [(p.need, f"{p.text} ({_chain([p])})") for p in self.patterns]
        if self.active:
            deciding = max(self.active, key=lambda finding: finding.need.weight)
            weighed.append((deciding.need, f"{self._story(deciding)} ({_chain(self.active)})"))
        weighed += [(report.need, report.text) for report in self.reports]
        reasons = [text for _, text in sorted(weighed, key=lambda w: w[0].weight, reverse=True)]
        if self.bystander:
            reasons.append("the driver asks for a reboot on every GPU, but this one shows no fault")
        if cures := [finding.cure for finding in self.all if finding.cure]:
            cure = "recorded repair" if cures[-1].recorded else "boot"
            chain = _chain([finding for finding in self.all if finding.cure == cures[-1]])
            reasons.append(
                f"a {cure} followed its {'earlier ' * bool(self.active)}faults ({chain})"
            )
        if self.card.new:
            reasons.append("the card that had faults in this slot has been replaced")
        nothing = "its state shows no fault" if self.card.readings else "no fault in the logs"
        return [sentence(reason) for reason in reasons or [nothing]]

    def _story(self, deciding: Finding) -> str:
        """With the cause of a request, or the remap that follows a memory error."""
        own = [f for f in self.active if not f.is_xid(catalog.RECOVERY_CHANGED)]
        if own and deciding.is_xid(catalog.RECOVERY_CHANGED):
            return f"{max(own, key=lambda finding: finding.need.weight).text}; {deciding.text}"
        remap = next((f for f in own if f.is_xid(catalog.ROW_REMAP)), None)
        if remap and deciding.is_xid(catalog.DOUBLE_BIT):
            return f"{deciding.text}; {remap.text}"
        return deciding.text

    def evidence(self) -> list[Evidence]:
        alike: dict[tuple[Kind, int | None, str], list[Finding]] = defaultdict(list)
        for finding in [*(pattern for pattern in self.patterns if pattern.cure), *self.active]:
            alike[finding.burst.kind, finding.burst.code, finding.text].append(finding)
        logged = [
            Evidence(
                *meaning,
                count=sum(finding.burst.count for finding in same),
                first=same[0].burst.first.time,
                last=same[-1].burst.last.time,
                uptime=same[0].burst.first.uptime,
                file=same[0].burst.origin.file,
                line=same[0].burst.origin.line,
            )
            for meaning, same in alike.items()
        ]
        return logged + [
            Evidence(None, None, text, 1, reading.time, reading.time, None, reading.file, None)
            for reading, _, text in self.reports
        ]


def _chain(findings: Sequence[Finding]) -> str:
    """`Xid 48 → 63 → 94`"""
    labels = list(dict.fromkeys(catalog.label(f.burst.kind, f.burst.code) for f in findings))
    return " → ".join([labels[0], *(label.removeprefix("Xid ") for label in labels[1:])])


def sentence(text: str) -> str:
    return text if text.startswith("nvidia-smi") else text[0].upper() + text[1:]
