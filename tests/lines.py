"""Synthetic kernel log lines."""

from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 1, 12, tzinfo=UTC)
HOUR, DAY = 3600, 86400
BANNER = "Linux version 6.8.0-51-generic (builder@example) #52"
FATAL_LINK = "NETIR_LINK_EVT  Fatal   XC0 i0 Link 01 (0x021425c6 0x00000000)"
SOFT_LINK = "RLW_RXPIPE Nonfatal XC0 i0 Link 13 (0x0409a0c2 0x00000008)"


def time(seconds):
    return START + timedelta(seconds=seconds)


def at(seconds, message, host="gpu-1"):
    return f"{time(seconds).isoformat()} {host} kernel: {message}"


def up(seconds, message):
    return f"[{seconds:12.6f}] {message}"


def xid(code, text="Ch 00000008", bus="3b"):
    return f"NVRM: Xid (PCI:0000:{bus}:00): {code}, {text}"


def sxid(code, severity):
    return f"nvidia-nvswitch0: SXid (PCI:0000:05:00.0): {code}, {severity}, Link 3 interrupt"


def asks(value, bus="3b"):
    return xid(154, f"GPU recovery action changed from 0x0 (None) to 0x{value} (Something)", bus)


def uuid(number):
    return f"GPU-{number:08x}-aaaa-bbbb-cccc-{number:012x}"


def card(number, bus="3b"):
    return f"NVRM: GPU at PCI:0000:{bus}:00: {uuid(number)}"


def in_turn(*messages, gap=1):
    return [at(number * gap, message) for number, message in enumerate(messages)]
