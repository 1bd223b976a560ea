"""gres.conf, which decides which GPU each of Slurm's indices stands for."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from nodeward.slurm.parse import hostlist

_FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf")
_SIGN = re.compile(r".*\bName=gpu\b|\s*(?:NodeName=\S+\s+)?AutoDetect=", re.I)


class GpuOrder(NamedTuple):
    by_pci: bool
    minors: tuple[int, ...] = ()
    """The N of each /dev/nvidiaN, where the order is not by PCI address."""

    def addresses(self, minor_of: Mapping[str, int | None]) -> tuple[str, ...]:
        """List PCI addresses by Slurm's index, given all of a node's GPUs. Empty if in doubt."""
        if self.by_pci:
            return tuple(sorted(minor_of))
        address_of = {minor: pci for pci, minor in minor_of.items()}
        known = all(minor in address_of for minor in self.minors)
        return tuple(address_of[minor] for minor in self.minors) if known else ()


def looks_like_conf(text: str) -> bool:
    return any(map(_SIGN.match, _settings(text)))


def _settings(text: str) -> list[str]:
    """Split the file into lines without comments, and join those that a backslash continues."""
    lines = (line.partition("#")[0].rstrip() for line in re.split(r"\r\n?|\n", text))
    return "\n".join(lines).replace("\\\n", " ").split("\n")


def installed_conf() -> str:
    """Read the gres.conf beside slurm.conf, or return nothing if this machine has none."""
    named = os.environ.get("SLURM_CONF")
    for folder in [Path(named).parent] if named else map(Path, _FOLDERS):
        try:
            return (folder / "gres.conf").read_text(errors="replace")
        except OSError:
            continue
    return ""


class GresConf:
    def __init__(self, text: str) -> None:
        self._lines: list[tuple[set[str] | None, dict[str, str]]] = []
        for line in _settings(text):
            line = re.sub(r"^\s*include\s+", "include=", line, flags=re.I)
            field = {key.lower(): value for key, value in re.findall(r'(\w+)="?([^\s"]*)', line)}
            try:
                nodes = set(hostlist.expand(field["nodename"])) if "nodename" in field else None
            except ValueError:
                nodes, field = None, {"include": ""}
            self._lines.append((nodes, field))

    def order_on(self, node: str) -> GpuOrder | None:
        """Return a node's order of GPUs, or None where the file is silent or not understood."""
        lines = [field for nodes, field in self._lines if nodes is None or node in nodes]
        gpus = [field for field in lines if field.get("name", "").lower() == "gpu"]
        if any("include" in field or "multiplefiles" in field for field in lines):
            return None
        # A setting for this node beats the one for all.
        settings = sorted((f for f in lines if "autodetect" in f), key=lambda f: "nodename" in f)
        if settings and (detect := settings[-1]["autodetect"].lower()) != "off":
            return GpuOrder(by_pci=True) if detect == "nvml" else None
        if not gpus or any("links" in field for field in gpus):
            return None
        minors = []
        for field in gpus:
            if not (match := re.search(r"/nvidia(?:(\d+)|\[([\d,-]+)\])$", field.get("file", ""))):
                return None
            minors += hostlist.numbers(match[1] or match[2])
        # Slurm's versions differ on files that are not listed in rising order.
        return GpuOrder(False, tuple(minors)) if minors == sorted(minors) else None
