"""Finds NVIDIA's driver where each system keeps it, and says how to run its nvidia-smi from here."""

import os
from pathlib import Path
from typing import NamedTuple

from nodeward import roots

_TRIPLET = f"{os.uname().machine}-linux-gnu"
_LIBRARY = "libnvidia-ml.so.1"
_LIBRARY_FOLDERS = (
    f"usr/lib/{_TRIPLET}",  # Debian and Ubuntu
    "usr/lib64",  # Red Hat and Amazon Linux
    "lib64",  # GKE
    "usr/lib",
    "usr/lib/nvidia/tesla",  # Bottlerocket
    "usr/local/lib",  # Talos
    "usr/local/glibc/lib",
    "lib",
    ".",
)
_PROGRAM_FOLDERS = (
    "usr/bin",
    "bin",
    "usr/local/bin",
    "usr/libexec/nvidia/tesla/bin",
    "usr/sbin",
    ".",
)
_USUAL_ROOTS = ("run/nvidia/driver", ".", "home/kubernetes/bin/nvidia")
"""The GPU Operator's driver container, the host itself, and GKE's folder."""


class Installation(NamedTuple):
    folder: Path
    """The driver's root, as seen from here."""
    library: Path
    smi: tuple[str, ...]
    """The words that run nvidia-smi. Empty if it is not there."""


def searched() -> list[Path]:
    """List the folders in which a driver is sought, in order."""
    given = os.environ.get("NODEWARD_DRIVER_ROOTS", "")
    return [Path(each) for each in given.split(":") if each] or [
        roots.host() / usual for usual in _USUAL_ROOTS
    ]


def find() -> Installation | None:
    """Look afresh, as a driver's container can start after the agent."""
    host = roots.host()
    for folder in searched():
        # A container's root has its own loader and links. A mere folder has the host's.
        is_part = folder.is_relative_to(host) and not roots.resolve(folder, "etc")
        root, start = (host, f"/{folder.relative_to(host)}") if is_part else (folder, "")
        if library := _first(root, start, _LIBRARY_FOLDERS, _LIBRARY):
            smi = _first(root, start, _PROGRAM_FOLDERS, "nvidia-smi")
            words = _command(root, smi[0], library[0]) if smi else ()
            return Installation(folder, library[1], words)
    return None


def _first(root: Path, start: str, folders: tuple[str, ...], name: str) -> tuple[Path, Path] | None:
    """Find a file, and return its path within the root and its path from here."""
    for folder in folders:
        inside = Path(f"{start}/{folder}/{name}")
        if outside := roots.resolve(root, str(inside)):
            return inside, outside
    return None


def _command(root: Path, program: Path, library: Path) -> tuple[str, ...]:
    is_usual = str(library.parent).removeprefix("/") in _LIBRARY_FOLDERS[:4]
    variables = () if is_usual else ("env", f"LD_LIBRARY_PATH={library.parent}")
    entry = () if root == Path("/") else ("chroot", str(root))
    return *variables, *entry, str(program)
