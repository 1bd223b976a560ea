"""Whose fault a PCIe error is, and what it calls for.

After an uncorrected error the kernel asks the driver of each device below the port to recover, and
resets the link if the error was fatal. It then logs the outcome on the port.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nodeward.logs import Burst
from nodeward.logs.folding import fold
from nodeward.protocol.actions import INSPECT, NOTHING, REBOOT, Device, Need, strongest
from nodeward.sources.base import Policy
from nodeward.sources.model import Component, Fault, Finding, sentence
from nodeward.sources.pcie.log_lines import AerKind

_PORT_DRIVER, _GPU_DRIVERS = "pcieport", ("nvidia", "nouveau", "amdgpu")
_RECOVERY_SECONDS = 60
"""The kernel waits this long for a device to come back after a reset."""


class Meaning(NamedTuple):
    need: Need
    label: str
    text: str


MEANINGS = {
    AerKind.FATAL: Meaning(REBOOT, "AER fatal", "fatal PCIe error"),
    AerKind.NONFATAL: Meaning(INSPECT, "AER non-fatal", "uncorrected PCIe error, not fatal"),
    AerKind.UNRECOVERED: Meaning(REBOOT, "AER unrecovered", "the kernel could not recover it"),
    AerKind.RECOVERED: Meaning(NOTHING, "AER recovered", "the kernel recovered it"),
}


def locate(bursts: Sequence[Burst]) -> Iterator[tuple[Burst, Device, str | None]]:
    """Give a port's lines to the devices below it that the same recovery names, if it names any."""
    ports = {burst.pci for burst in bursts if burst.detail == _PORT_DRIVER}
    gpus = {_slot(burst.pci) for burst in bursts if burst.detail in _GPU_DRIVERS}
    for recovery in _recoveries(bursts):
        devices = [burst for burst in recovery if burst.pci not in ports]
        failed = {burst.pci for burst in devices if burst.kind == AerKind.UNRECOVERED}
        for burst in recovery:
            is_outcome = burst.kind in (AerKind.UNRECOVERED, AerKind.RECOVERED)
            named = {other.pci for other in devices} if is_outcome else failed
            below = [pci for pci in named if burst.pci in ports and _is_below(pci, burst.pci)]
            # A GPU's sound and USB functions are parts of the GPU.
            owners = {
                _slot(pci) if _slot(pci) in gpus else pci or "" for pci in below or [burst.pci]
            }
            for pci in sorted(owners):
                yield burst, Device.GPU if pci in gpus else Device.PCI, pci


def _recoveries(bursts: Sequence[Burst]) -> Iterator[list[Burst]]:
    by_boot: dict[tuple[bool, int], list[Burst]] = defaultdict(list)
    for burst in sorted(bursts, key=lambda burst: burst.first.at):
        by_boot[burst.first.dated, burst.first.boots_since].append(burst)
    for same_boot in by_boot.values():
        yield from fold(same_boot, lambda burst: (burst.first.at, burst.last.at), _RECOVERY_SECONDS)


def _slot(pci: str | None) -> str:
    return (pci or "").partition(".")[0]


def _is_below(device: str | None, port: str | None) -> bool:
    """Say whether a device can be below a port: on a higher bus of the same domain."""
    (domain, bus, _), (port_domain, port_bus, _) = _slot(device).split(":"), _slot(port).split(":")
    return domain == port_domain and bus > port_bus


def findings(component: Component, policy: Policy) -> list[Finding]:
    """Judge each recovery by its worst error and its outcome, and tell of the worst one."""
    standing = {fault.burst: fault for fault in component.faults if not fault.cure}
    judged = [
        _judge([standing[burst] for burst in recovery], component.device, policy)
        for recovery in _recoveries(list(standing))
    ]
    if not judged:
        return []
    worst, faults = max(judged, key=lambda f: f.need.weight), [f for j in judged for f in j.faults]
    need, stops_work = strongest([j.need for j in judged]), any(j.stops_work for j in judged)
    return [Finding(need, worst.reason, faults, stops_work=stops_work)]


def _judge(faults: Sequence[Fault], device: Device, policy: Policy) -> Finding:
    """Judge one recovery. A reboot is for a device that is lost, or for a GPU that may be."""
    kinds = {fault.burst.kind for fault in faults}
    last = max(faults, key=lambda fault: (fault.burst.last.at, fault.burst.last_line))
    # A driver with no handler fails every recovery, also of an error that left the link up.
    harmless = AerKind.NONFATAL in kinds and AerKind.FATAL not in kinds
    recovered = last.burst.kind == AerKind.RECOVERED
    lost = not (harmless or recovered) and (AerKind.UNRECOVERED in kinds or device is Device.GPU)
    weighed = [
        fault._replace(need=INSPECT)
        if fault.need == REBOOT and not lost and (fault.burst.kind, None) not in policy.needs
        else fault
        for fault in faults
    ]
    error = AerKind.FATAL if AerKind.FATAL in kinds else AerKind.NONFATAL
    text = MEANINGS[error].text if error in kinds else "PCIe error"
    if recovered or AerKind.UNRECOVERED in kinds:
        text += f"; {MEANINGS[AerKind.RECOVERED if recovered else AerKind.UNRECOVERED].text}"
    else:
        text += "; the log does not say whether the kernel recovered it"
    need = strongest([fault.need for fault in weighed])
    stops_work = AerKind.FATAL in kinds and AerKind.UNRECOVERED in kinds and not recovered
    return Finding(need, sentence(text, faults), weighed, stops_work=stops_work)
