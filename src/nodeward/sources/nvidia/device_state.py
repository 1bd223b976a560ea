"""A GPU's own account of its state, which confirms or overrides what its log implies."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeward.health.cards import Card
from nodeward.health.policy import Policy
from nodeward.health.records import DeviceReading
from nodeward.logs import Kind
from nodeward.protocol.actions import INSPECT, NOTHING, REBOOT, REPLACE, RESET_WHEN_IDLE, Need
from nodeward.sources.nvidia import catalog, faults
from nodeward.sources.nvidia.faults import Finding
from nodeward.words import counted

_COLLECTING_SECONDS = 600


class Report(NamedTuple):
    reading: DeviceReading
    need: Need
    text: str


def _last_to_say(card: Card, field: str) -> DeviceReading | None:
    return next((r for r in reversed(card.readings) if getattr(r, field) is not None), None)


def _is_after(reading: DeviceReading, finding: Finding) -> bool:
    """A fault without a date may be as recent as its file. Files collected together are of an age."""
    burst = finding.burst
    return reading.time.timestamp() > (
        burst.last.at if burst.last.dated else burst.file_date - _COLLECTING_SECONDS
    )


def reports(card: Card, policy: Policy) -> Iterator[Report]:
    """What the device says that it needs."""
    for field, text in [
        ("remap_failed", "the GPU's own flag says that a row remap failed"),
        ("sram_threshold_exceeded", "the GPU reports that its SRAM error threshold is exceeded"),
    ]:
        if (reading := _last_to_say(card, field)) and getattr(reading, field):
            yield Report(reading, REPLACE, text)
    for field in ("lost", "remap_pending", "recovery", "uncorrectable_since_load", "last_xid"):
        reading = _last_to_say(card, field)
        # The flags above outlast a boot. These do not.
        if (
            reading
            and (value := getattr(reading, field))
            and reading.time.timestamp() >= card.serviced
        ):
            yield Report(reading, *_passing_state(field, value, policy))


def _passing_state(field: str, value: int, policy: Policy) -> tuple[Need, str]:
    if field == "lost":
        return REBOOT, "nvidia-smi cannot reach the GPU"
    if field == "remap_pending":
        need = policy.needs.get((Kind.XID, catalog.ROW_REMAP), RESET_WHEN_IDLE)
        return need, "the GPU reports that a row remap or page retirement waits for a reset"
    if field == "recovery":
        return faults.meaning(Kind.XID, catalog.RECOVERY_CHANGED, str(value), policy)
    if field == "uncorrectable_since_load":
        errors = counted(value, "uncorrectable ECC error")
        return INSPECT, f"the GPU counts {errors} since the driver loaded"
    need, text = faults.meaning(Kind.XID, value, "", policy)
    return (
        INSPECT if need.action.needs_attention else NOTHING,
        f"DCGM last saw Xid {value} ({text}), which it goes on showing after a repair",
    )


def overrule(card: Card, active: Sequence[Finding]) -> tuple[list[Finding], list[Report]]:
    """The findings that still stand, and for the others, the readings that show why not."""
    remaps = [finding for finding in active if finding.is_xid(catalog.ROW_REMAP)]
    stand, why = [], {}
    for finding in active:
        if finding.need != NOTHING and (report := _contradiction(card, finding, remaps)):
            why[report.text] = report
        else:
            stand.append(finding)
    return stand, list(why.values())


def _contradiction(card: Card, finding: Finding, remaps: list[Finding]) -> Report | None:
    def later(field: str, than: Finding) -> DeviceReading | None:
        reading = _last_to_say(card, field)
        return (
            reading
            if reading and not getattr(reading, field) and _is_after(reading, than)
            else None
        )

    burst = finding.burst
    # A remap takes a reset, and that cures the memory errors which led to it.
    counts = _last_to_say(card, "uncorrectable_since_load")
    if (counts and counts.uncorrectable_since_load) or finding.is_xid(catalog.REMAP_FAILED):
        remaps = []  # a reset clears that count, and a failed remap leaves nothing pending
    in_memory = catalog.look_up(burst.kind, burst.code).component == "memory"
    led_to_remap = remaps and burst.last.at <= remaps[-1].burst.last.at + 60
    is_request = finding.is_xid(catalog.RECOVERY_CHANGED)
    if (
        (in_memory or is_request)
        and led_to_remap
        and (reading := later("remap_pending", remaps[-1]))
    ):
        return Report(reading, NOTHING, "no remap is pending any more, so the GPU has been reset")
    if is_request and (reading := later("recovery", finding)):
        return Report(reading, NOTHING, "the driver no longer asks for a recovery")
    # An exporter goes on serving a lost GPU's last values, so only nvidia-smi's word counts.
    unreachable = burst.code is None or finding.is_xid(catalog.OFF_THE_BUS)
    if (
        unreachable
        and (reading := later("lost", finding))
        and reading.self_dated
        and burst.last.dated
    ):
        return Report(reading, NOTHING, "the GPU has answered nvidia-smi since")
    return None


def denies_remap_failure(card: Card, finding: Finding) -> Report | None:
    """The driver uses Xid 64 for more than a worn-out GPU, so the flag has the last word."""
    reading = _last_to_say(card, "remap_failed")
    if reading and not reading.remap_failed and _is_after(reading, finding):
        return Report(reading, NOTHING, "the GPU's own flag for a failed remap is not set")
    return None
