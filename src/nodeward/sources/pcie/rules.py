"""Whose fault a PCIe error is, and what it calls for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from nodeward.logs import Burst
from nodeward.protocol.actions import INSPECT, NOTHING, REBOOT, Device, Need, strongest
from nodeward.sources.base import Policy
from nodeward.sources.model import Component, Fault, Finding, sentence, slot_of
from nodeward.sources.pcie.log_lines import AerKind, Detail

_PORT_DRIVERS, _GPU_DRIVERS = ("pcieport", "dpc"), ("nvidia", "nouveau", "amdgpu")
_NO_DRIVER = "pci"
_RECOVERY_SECONDS = 60
"""The kernel waits this long for a device to come back after a reset."""
LABELS: dict[str, str] = {
    AerKind.FATAL: "AER fatal",
    AerKind.NONFATAL: "AER non-fatal",
    AerKind.UNRECOVERED: "AER unrecovered",
    AerKind.RECOVERED: "AER recovered",
}


def meaning(kind: str, detail: Detail) -> tuple[Need, str]:
    if kind == AerKind.FATAL:
        return INSPECT, "fatal PCIe error"
    if kind == AerKind.NONFATAL:
        return INSPECT, "uncorrected PCIe error, not fatal"
    if kind == AerKind.RECOVERED:
        return NOTHING, "the kernel recovered it from a PCIe error"
    if detail.error == AerKind.FATAL:
        return REBOOT, "fatal PCIe error, from which the kernel could not recover it"
    # A driver with no handler fails every recovery, also from an error that left the link up.
    return INSPECT, "the kernel's recovery from a PCIe error failed"


def locate(bursts: Sequence[Burst]) -> Iterator[tuple[Burst, Device, str | None]]:
    """Give a port's errors to the devices below it, as far as its failed recoveries name them."""
    details = [(burst, burst.pci or "", Detail.parse(burst.detail)) for burst in bursts]
    ports = {pci for _, pci, detail in details if detail.driver in _PORT_DRIVERS}
    gpus = {slot_of(pci) for _, pci, detail in details if detail.driver in _GPU_DRIVERS}
    below: dict[str, set[str]] = defaultdict(set)
    for _, pci, detail in details:
        if detail.reporter in ports and pci not in ports:
            below[detail.reporter].add(pci)
    for burst, reported_at, _ in details:
        owners = below.get(reported_at, {reported_at})
        # A GPU's sound and USB functions are parts of the GPU.
        for pci in sorted({slot_of(pci) if slot_of(pci) in gpus else pci for pci in owners}):
            yield burst, Device.GPU if pci in gpus else Device.PCI, pci


def findings(component: Component, policy: Policy) -> list[Finding]:
    if not (standing := [fault for fault in component.faults if not fault.cure]):
        return []
    outcomes = [f.burst for f in standing if Detail.parse(f.burst.detail).error == AerKind.FATAL]
    last_outcome = max(map(_end, outcomes), default=None)
    drivers = {Detail.parse(fault.burst.detail).driver for fault in standing} - {""}
    unused = bool(drivers) and drivers <= {_NO_DRIVER, *_PORT_DRIVERS}

    def weighed(fault: Fault) -> Fault:
        if (fault.burst.kind, None) in policy.needs:
            return fault
        if component.device is not Device.GPU:
            # Nothing uses a device with no driver, and a bare port may have had its drive pulled.
            return fault._replace(need=INSPECT) if unused and fault.need == REBOOT else fault
        burst = fault.burst
        no_outcome = last_outcome is None or last_outcome < _end(burst)
        overdue = burst.file_date - burst.last.at > _RECOVERY_SECONDS
        answered = burst.last.dated and component.answered > burst.last.at
        if burst.kind == AerKind.FATAL and no_outcome and overdue and not answered:
            return fault._replace(need=REBOOT, text="fatal PCIe error, and no sign of a recovery")
        return fault

    faults = list(map(weighed, standing))
    worst = max(faults, key=lambda fault: fault.need.weight)
    need = strongest([fault.need for fault in faults])
    lost = any(burst.kind == AerKind.UNRECOVERED for burst in outcomes)
    return [Finding(need, sentence(worst.text, faults), faults, stops_work=lost and need == REBOOT)]


def _end(burst: Burst) -> tuple[bool, float, int]:
    """Order bursts by their ends. `dmesg -H` dates only a minute's first line, so that is first."""
    return not burst.last.dated, burst.last.at, burst.last_line
