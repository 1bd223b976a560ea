"""The kernel messages that matter. Each grammar is anchored at the start of the message."""

import functools
import re
from typing import NamedTuple

from nodeward.logs.events import Kind

NEEDLES = (
    b"NVRM",
    b"SXid",
    b"Killed process",
    b"oom-kill:",
    b"Memory cgroup stats for",
    b"or sacrifice child",
    b"Linux version ",
    b"-- Boot ",
    b"-- Reboot",
)
"""No line without one of these can matter."""

XID_START = b"NVRM: Xid ("
BOOT, UUID, SERIAL = "boot", "uuid", "serial"
"""Subjects that are no events, but travel with them."""
MARK = "mark"
"""The detail of a boot that a journal marked, as against one that the kernel announced."""

_ADDRESS = r"((?:[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}|[0-9a-fA-F]{4}):[0-9a-fA-F]{2})(?:\.[0-7])?"
_XID = re.compile(
    rf"NVRM: Xid \((?:PCI:)?{_ADDRESS}(?: GPU-[^)]*)?\): *(\d{{1,6}})(?=[, ]|$)", re.A
)
_SXID = re.compile(
    rf"nvidia-nvswitch\d+: SXid \((?:PCI:)?{_ADDRESS}\): (\d{{1,6}}), (?!Severity |Data \{{)"
    r"(Fatal|Non-?fatal)?",
    re.A,
)
_OFF_BUS = re.compile(rf"NVRM: GPU (?:at )?(?:PCI:)?{_ADDRESS}(?:: GPU)? has fallen off the bus")
_INIT_FAILED = re.compile(rf"NVRM: (?:GPU {_ADDRESS}: )?RmInitAdapter failed!")
_PROCESS = re.compile(r"[^,]*, +pid=(\d{1,10}|'[^']*')(?:, +name=(.*?))?(?:, |,?$)", re.A)
_NVLINK5 = re.compile(r"(\w+) +(Fatal|Nonfatal) +XC\d +i\d +Link")
_RECOVERY = re.compile(r"recovery action changed from .* to 0x([0-9a-fA-F]{1,2})\b")
_NVLINK_FATAL = re.compile(r"(?<!non-)(?<!non)(?<!non )fatal error", re.I)
_NVLINK_RECOVERED = re.compile(r"non[- ]?fatal|retransmi|replay", re.I)

KILLED = re.compile(
    r"(Memory cgroup out of memory: |Out of memory(?: \(\w+\))?: )?"
    r"Killed process (\d{1,10})(?:, UID \d+,)? \((.*?)\)(?:,? total-vm:|,? UID |$)",
    re.A,
)
GPU_NAMED = re.compile(rf"NVRM: The NVIDIA GPU {_ADDRESS}")
NOT_RESPONDING = "NVRM: fallen off the bus and is not responding"
IDENTITY = re.compile(rf"NVRM: GPU at (?:PCI:)?{_ADDRESS}: (GPU-[0-9a-fA-F-]{{36}})")
SERIAL_NUMBER = re.compile(
    rf"NVRM: GPU (?:Board Serial Number:|{_ADDRESS}: GPU serial number is) (\w*[1-9A-Za-z]\w*)"
)
BANNER = re.compile(r"Linux version \d+\.\d+")
BOOT_MARK = re.compile(r"(?:([\w.-]+): )?-- (?:Boot [0-9a-f]+|Reboot) --\s*$")

DETAILED_XIDS = frozenset([64, 74, *range(144, 151), 154])
"""The codes for which `detail_of` reads the text."""


class Subject(NamedTuple):
    """What a message is about."""

    kind: str
    code: int | None = None
    pci: str | None = None
    detail: str = ""


@functools.lru_cache(maxsize=4096)
def parse_pci(text: str) -> str:
    """`0000:3b:00` from any spelling of it, such as `00000000:3B:00.0` or `3b:00.0`."""
    match = re.fullmatch(r"(?:PCI:)?(?:(\w{1,8}):)?(\w{1,4}):(\w\w)(?:\.[0-7])?", text.strip())
    try:
        domain, bus, device = (int(part or "0", 16) for part in (match.groups() if match else ()))
    except ValueError:
        raise ValueError(f"{text!r} is not a PCI address such as 0000:3b:00") from None
    return f"{domain:04x}:{bus:02x}:{device:02x}"


def parse_fault(message: str) -> Subject | None:
    """The GPU or switch fault that one message reports."""
    if match := _XID.match(message):
        code = int(match[2])
        return Subject(Kind.XID, code, parse_pci(match[1]), detail_of(code, message))
    if match := _SXID.match(message):
        severity = (match[3] or "").lower().replace("-", "")
        return Subject(Kind.SXID, int(match[2]), parse_pci(match[1]), severity)
    if match := _OFF_BUS.match(message):
        return Subject(Kind.OFF_BUS, None, parse_pci(match[1]))
    if match := _INIT_FAILED.match(message):
        return Subject(Kind.INIT_FAILED, None, match[1] and parse_pci(match[1]))
    return None


def detail_of(code: int, message: str) -> str:
    """The part of an Xid's text that changes what it means.

    Each pattern that can soften a verdict is longer than the 15 characters of a process name,
    or is only tried on what follows the name.
    """
    if code == 64:
        return "pending" if "is already pending" in message else ""
    if code == 74:
        process = _PROCESS.match(message)
        text = message[process.end() :] if process else message
        if _NVLINK_FATAL.search(text):
            return "fatal"
        return "nonfatal" if _NVLINK_RECOVERED.search(text) else ""
    if code == 154:
        return str(int(match[1], 16)) if (match := _RECOVERY.search(message)) else ""
    if code in DETAILED_XIDS and (match := _NVLINK5.search(message)):
        return f"{match[2].lower()} {match[1]}"
    return ""


def process_of(kind: str, message: str) -> tuple[int | None, str | None]:
    """The pid and name in a message: who touched the GPU, or who was killed."""
    if kind == Kind.OOM_KILL and (match := KILLED.match(message)):
        return int(match[2]), match[3]
    if kind == Kind.XID and (match := _PROCESS.match(message)):
        pid, name = match.groups()
        return int(pid) if pid.isdigit() else None, None if name in ("", "<unknown>") else name
    return None, None


def is_cut_at_code(message: str) -> bool:
    """Whether a line may have lost digits: `7` could be the start of `79`."""
    match = _XID.fullmatch(message)
    return match is not None and "PCI:" in message  # only older drivers end a line there
