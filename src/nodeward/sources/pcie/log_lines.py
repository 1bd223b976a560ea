"""The kernel's AER messages, as `drivers/pci/pcie/aer.c` and `err.c` word them.

Each starts with the driver and the address of the device that it is about. Corrected errors are
left out: the link has mended them.
"""

import re
from enum import StrEnum

from nodeward.logs.grammar import Grammar, Notes, Subject

_ADDRESS = r"([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])"
_SEVERITY = r"Uncorrect(?:ed|able) \((Non-)?Fatal\)"
_DEVICE = re.compile(rf"([\w-]{{1,40}}) {_ADDRESS}: (?:AER: )?", re.A)
_ERROR = re.compile(rf"PCIe Bus Error: severity={_SEVERITY}")
_RECEIVED = re.compile(
    rf"(?:Multiple )?{_SEVERITY} error (?:received:|message received from) {_ADDRESS}"
)
_FAILED = re.compile(r"[Cc]an't recover \(no error_detected callback\)|[Dd]evice recovery failed")
_RECOVERED = re.compile(r"[Dd]evice recovery successful")


class AerKind(StrEnum):
    FATAL = "aer_fatal"
    NONFATAL = "aer_nonfatal"
    UNRECOVERED = "aer_unrecovered"
    RECOVERED = "aer_recovered"


class AerGrammar(Grammar):
    """An event's detail is the device's driver, if the line says."""

    kinds = tuple(AerKind)
    needles = (b"Fatal)", b"t recover (no", b"evice recovery ")

    def parse(self, message: str, notes: Notes) -> Subject | None:
        if not (device := _DEVICE.match(message)):
            return None
        (driver, address), text = device.groups(), message[device.end() :]
        if error := _ERROR.match(text):
            return Subject(AerKind.NONFATAL if error[1] else AerKind.FATAL, None, address, driver)
        if error := _RECEIVED.match(text):  # the root port names the device that reported it
            kind = AerKind.NONFATAL if error[1] else AerKind.FATAL
            return Subject(kind, None, error[2], driver if error[2] == address else "")
        if _FAILED.match(text):
            return Subject(AerKind.UNRECOVERED, None, address, driver)
        return Subject(AerKind.RECOVERED, None, address, driver) if _RECOVERED.match(text) else None
