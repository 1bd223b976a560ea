"""What /proc says about this machine."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from nodeward import files
from nodeward.errors import InputError

_FABRIC_MANAGER, _PERSISTENCE = "nv-fabricmanage", "nvidia-persiste"
"""The kernel cuts a name at 15 characters."""


class Proc:
    def __init__(self, root: str = "/proc") -> None:
        self._root = Path(root)

    def boot_id(self) -> str:
        path = self._root / "sys/kernel/random/boot_id"
        try:
            return path.read_text().strip()
        except OSError as error:
            raise InputError(str(path), files.os_cause(error)) from None

    def _processes(self) -> Iterator[Path]:
        return (path for path in self._root.iterdir() if path.name.isdecimal())

    def name_of(self, pid: int | str) -> str:
        try:
            return (self._root / str(pid) / "comm").read_text(errors="replace").strip()
        except OSError:  # it has ended
            return ""

    def runs_fabric_manager(self) -> bool:
        return any(self.name_of(path.name) == _FABRIC_MANAGER for path in self._processes())

    def holding(self, minors: Iterable[int]) -> set[int]:
        """The processes that have one of these GPUs open. NVML does not list monitors.

        The driver's own two daemons are left out, as nvidia-smi has them let go.
        """
        devices, found = tuple(f"/dev/nvidia{minor}" for minor in minors), set()
        for process in self._processes():
            with contextlib.suppress(OSError):
                if any(_target(link).endswith(devices) for link in (process / "fd").iterdir()):
                    found.add(int(process.name))
        return {pid for pid in found if self.name_of(pid) not in (_FABRIC_MANAGER, _PERSISTENCE)}


def _target(link: Path) -> str:
    try:
        return str(link.readlink())
    except OSError:
        return ""
