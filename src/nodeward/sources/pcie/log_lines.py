"""The kernel's messages about uncorrected PCIe errors, as `drivers/pci/pcie` words them.

The kernel logs the error, then each device below the port whose driver cannot recover, and last the
outcome, on the port. Only the first line says how severe it was, so it is noted for the others.
Corrected errors are left out: the link has mended them.
"""

import re
from enum import StrEnum
from typing import NamedTuple

from nodeward.logs.grammar import Grammar, Notes, Subject

_ADDRESS = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
_SEVERITY = r"Uncorrect(?:ed|able) \((?P<mild>Non-)?Fatal\)"
_DEVICE = re.compile(rf"([\w-]{{1,40}}) ({_ADDRESS}): (?:AER: )?", re.A)
_ERRORS = (
    re.compile(rf"PCIe Bus Error: severity={_SEVERITY}"),
    re.compile(
        rf"(?:Multiple )?{_SEVERITY} error (?:message )?received(?::| from) (?P<on>{_ADDRESS})"
    ),
    # Downstream Port Containment takes the link down, whatever the error was.
    re.compile(rf"DPC:? containment event(?:.* received from (?P<on>{_ADDRESS}))?"),
)
_NO_HANDLER = re.compile(r"[Cc]an't recover \(no error_detected|device has no AER-aware driver")
_OUTCOME = re.compile(r"[Dd]evice recovery (failed|successful)")
_NO_SOURCE, _MOST_OPEN = "0000:00:00.0", 8


class AerKind(StrEnum):
    FATAL = "aer_fatal"
    NONFATAL = "aer_nonfatal"
    UNRECOVERED = "aer_unrecovered"
    RECOVERED = "aer_recovered"


class Detail(NamedTuple):
    """What an event's line, and the error before it, add to its kind. Empty stands for unknown."""

    driver: str = ""
    error: str = ""
    """The kind of the error that was being recovered from."""
    reporter: str = ""
    """The address at which that was logged."""

    @classmethod
    def parse(cls, text: str) -> "Detail":
        return cls(*text.split(",")[:3])

    def __str__(self) -> str:
        return ",".join(self)


class AerGrammar(Grammar):
    kinds = tuple(AerKind)
    needles = (b"Fatal)", b"containment event", b"t recover (no", b"AER-aware", b"evice recovery ")

    def parse(self, message: str, notes: Notes) -> Subject | None:
        if not (device := _DEVICE.match(message)):
            return None
        (driver, address), text = device.groups(), message[device.end() :]
        # The errors whose outcome has not been logged yet, by address, the latest last.
        errors: dict[str, AerKind] = notes.get("aer") or {}
        if error := next(filter(None, (pattern.match(text) for pattern in _ERRORS)), None):
            on = error.groupdict().get("on")
            on = on if on and on != _NO_SOURCE else address
            kind = AerKind.NONFATAL if error.groupdict().get("mild") else AerKind.FATAL
            errors[on] = AerKind.FATAL if errors.pop(on, None) is AerKind.FATAL else kind
            notes.put("aer", dict(list(errors.items())[-_MOST_OPEN:]))
            return Subject(kind, None, on, str(Detail(driver if on == address else "")))
        if _NO_HANDLER.match(text):
            above = [on for on in reversed(errors) if _is_at_or_below(address, on)]
            reporter = max(above, key=_bus, default="")
            detail = Detail(driver, errors.get(reporter, ""), reporter)
            return Subject(AerKind.UNRECOVERED, None, address, str(detail))
        if outcome := _OUTCOME.match(text):
            below = [on for on in reversed(errors) if _is_at_or_below(on, address)]
            on = min(below, key=_bus, default=address)
            detail = Detail(driver if on == address else "", errors.pop(on, ""), on)
            kind = AerKind.UNRECOVERED if outcome[1] == "failed" else AerKind.RECOVERED
            return Subject(kind, None, on, str(detail))
        return None


def slot_of(address: str) -> str:
    return address.partition(".")[0]


def _bus(address: str) -> str:
    return address.split(":")[1]


def _is_at_or_below(device: str, port: str) -> bool:
    """Say whether a device can be: a bus below a port has a higher number, in the same domain."""
    same_domain = device.partition(":")[0] == port.partition(":")[0]
    return slot_of(device) == slot_of(port) or (same_domain and _bus(device) > _bus(port))
