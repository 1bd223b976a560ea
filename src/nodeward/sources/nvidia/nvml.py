"""NVML, at arm's length: see `nvml_child`."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from nodeward.sources.base import Probe
from nodeward.sources.nvidia.readings import GpuReading, NvmlSnapshot
from nodeward.sources.proc import Proc

_CHILD = [sys.executable, "-P", str(Path(__file__).with_name("nvml_child.py"))]
_FABRIC_MANAGER, _PERSISTENCE = "nv-fabricmanage", "nvidia-persiste"
"""The driver's daemons. The kernel cuts a name at 15 characters."""


class Nvml(Probe):
    def __init__(self, proc: Proc, timeout: float) -> None:
        self._proc, self._timeout = proc, timeout
        self._hung: subprocess.Popen[bytes] | None = None
        self._last = NvmlSnapshot()

    def read(self) -> NvmlSnapshot:
        snapshot = self._run()
        if any(gpu.switched for gpu in snapshot.readings):
            running = self._proc.runs(_FABRIC_MANAGER)
            snapshot = msgspec.structs.replace(snapshot, fabric_manager=running)
        self._last = snapshot
        return snapshot

    def persistent(self, gpus: Sequence[str]) -> list[str]:
        return [gpu.uuid for gpu in _chosen(self._last, gpus) if gpu.persistent and gpu.uuid]

    def set_persistence(self, uuids: Sequence[str], on: bool) -> str | None:
        return self._run("persistence", str(int(on)), *uuids).error

    def users(self, gpus: Sequence[str]) -> set[int]:
        """Ask /proc too, as NVML lists no monitors. nvidia-smi has the driver's daemons let go."""
        chosen, proc = _chosen(self._run(), gpus), self._proc
        holding = proc.holding(f"/dev/nvidia{gpu.minor}" for gpu in chosen if gpu.minor is not None)
        pids = {pid for pid in holding if proc.name_of(pid) not in (_FABRIC_MANAGER, _PERSISTENCE)}
        return pids.union(*(gpu.processes for gpu in chosen))

    def _run(self, *arguments: str) -> NvmlSnapshot:
        no_answer = NvmlSnapshot(error=f"no answer in {self._timeout:g} s", hung=True)
        # A process that sleeps in the driver cannot be killed, and such must not pile up.
        if self._hung and self._hung.poll() is None:
            return no_answer
        try:
            child = subprocess.Popen(
                [*_CHILD, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            return NvmlSnapshot(error=str(error))
        try:
            said, complaint = child.communicate(timeout=self._timeout)
        except subprocess.TimeoutExpired:
            child.kill()
            self._hung = child
            return no_answer
        try:
            return msgspec.json.decode(said.splitlines()[-1], type=NvmlSnapshot)
        except (msgspec.DecodeError, IndexError):
            last = complaint.decode(errors="replace").strip().rpartition("\n")[2][:200]
            return NvmlSnapshot(
                error=f"its reader ended with status {child.returncode}. {last}".strip()
            )


def _chosen(snapshot: NvmlSnapshot, gpus: Sequence[str]) -> list[GpuReading]:
    return [gpu for gpu in snapshot.readings if not gpus or gpu.pci in gpus]
