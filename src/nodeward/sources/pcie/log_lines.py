"""The kernel's messages about uncorrected PCIe errors, as `drivers/pci/pcie` words them.

The kernel logs the error, then each device below the port whose driver cannot recover, and last the
outcome, on the port. Only the first line says how severe it was, so it is noted for the others.
Corrected errors are left out: the link has mended them.
"""

import re
from enum import StrEnum
from typing import NamedTuple

from nodeward.logs.grammar import Grammar, Notes, Subject
from nodeward.sources.model import slot_of

# These are compiled when first used, which most scans are spared.
_ADDRESS = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
_SEVERITY = r"Uncorrect(?:ed|able) \((?P<mild>Non-)?Fatal\)"
_DEVICE = rf"([\w-]{{1,40}}) ({_ADDRESS})(?::pcie\d+)?: (?:AER: )?"
_BUS_ERROR = rf"PCIe Bus Error: severity={_SEVERITY}"
_ERRORS = (
    _BUS_ERROR,
    rf"(?:Multiple )?{_SEVERITY} error (?:message )?received(?::| from) (?P<on>{_ADDRESS})",
    # Downstream Port Containment takes the link down, whatever the error was.
    rf"DPC:? containment event(?:.* received from (?P<on>{_ADDRESS}))?",
)
_NO_HANDLER = r"[Cc]an't recover \(no error_detected|device has no AER-aware driver"
_OUTCOME = r"[Dd]evice recovery (failed|successful)"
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


class _OpenError(NamedTuple):
    """An error whose outcome has not been logged yet."""

    kind: AerKind
    port: str
    """The one that announced it, if any did."""
    announced: bool = False
    """Whether that is all that has been logged of it."""


class AerGrammar(Grammar):
    kinds = tuple(AerKind)
    # Each starts with letters that are rare in logs, or the search takes twice as long.
    needles = (
        *(b"Fatal)", b"DPC: cont", b"DPC cont"),
        *(b"(no error_", b"AER-aware", b"very failed", b"very success"),
    )

    def parse(self, message: str, notes: Notes) -> Subject | None:
        if not (device := re.match(_DEVICE, message, re.A)):
            return None
        (driver, address), text = device.groups(), message[device.end() :]
        if error := next(filter(None, (re.match(pattern, text) for pattern in _ERRORS)), None):
            return _note_error(error, driver, address, notes)
        errors: dict[str, _OpenError] = notes.get("aer") or {}
        if re.match(_NO_HANDLER, text):
            above = [on for on in reversed(errors) if _covers(on, address)]
            reporter = max(above, key=_bus, default="")
            detail = Detail(driver, errors[reporter].kind if reporter else "", reporter)
            return Subject(AerKind.UNRECOVERED, None, address, str(detail))
        if outcome := re.match(_OUTCOME, text):
            own = [on for on in reversed(errors) if _ends_at(address, on, errors[on])]
            on = min(own, key=_bus, default=address)
            detail = Detail(driver if on == address else "", errors.pop(on).kind if own else "", on)
            kind = AerKind.UNRECOVERED if outcome[1] == "failed" else AerKind.RECOVERED
            return Subject(kind, None, on, str(detail))
        return None


def _note_error(error: re.Match[str], driver: str, address: str, notes: Notes) -> Subject:
    errors: dict[str, _OpenError] = notes.get("aer") or {}  # by address, the latest last
    source, mild = error.groupdict().get("on"), error.groupdict().get("mild")
    on = source if source and source != _NO_SOURCE else address
    kind, earlier = AerKind.NONFATAL if mild else AerKind.FATAL, errors.pop(on, None)
    if error.re.pattern != _BUS_ERROR:
        errors[on] = _OpenError(kind, address, announced=True)
    elif earlier and earlier.announced:  # this line spells that error out
        errors[on] = _OpenError(earlier.kind if mild else kind, earlier.port)
    else:
        errors[on] = _OpenError(kind, "")
    notes.put("aer", dict(list(errors.items())[-_MOST_OPEN:]))
    return Subject(kind, None, on, str(Detail(driver if on == address else "")))


def _bus(address: str) -> str:
    return address.split(":")[1]


def _is_below(device: str, port: str) -> bool:
    """Say whether a device can be: a bus below a port has a higher number, in the same domain."""
    return device.partition(":")[0] == port.partition(":")[0] and _bus(device) > _bus(port)


def _covers(reporter: str, device: str) -> bool:
    """Say whether the recovery from an error at `reporter` can involve a device."""
    return slot_of(reporter) == slot_of(device) or _is_below(device, reporter)


def _ends_at(port: str, reporter: str, error: _OpenError) -> bool:
    """Say whether an outcome that a port logs can be that of an error."""
    same_tree = error.port in ("", port) or _is_below(port, error.port)
    return reporter == port or (same_tree and _is_below(reporter, port))
