"""NVML, at arm's length: see `nvml_child`."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nodeward.sources.base import Machine, Probe
from nodeward.sources.nvidia import installation
from nodeward.sources.nvidia.driver import PROGRAMS
from nodeward.sources.nvidia.readings import DriverReading, GpuReading, NvmlSnapshot
from nodeward.sources.sysfs import entries

_CHILD = [sys.executable, "-P", str(Path(__file__).with_name("nvml_child.py"))]
_FABRIC_MANAGER, _PERSISTENCE = "nv-fabricmanage", "nvidia-persiste"
"""The driver's daemons. The kernel cuts a name at 15 characters."""

_INFOROM_EVERY = 3600
"""Checking it reads the card's flash memory."""
_LONGEST_WAIT, _DYING = 180, 1


class Nvml(Probe):
    def __init__(self, machine: Machine) -> None:
        self._proc, self._timeout, self._patient = machine.proc, machine.timeout, machine.patient
        self._late: subprocess.Popen[bytes] | None = None
        self._late_since = 0.0
        self._last = NvmlSnapshot()
        self._minors: dict[str, int] = {}
        self._corrupt: dict[str | None, bool | None] = {}
        self._validated_at = float("-inf")

    def read(self) -> NvmlSnapshot:
        validate = self._patient and time.monotonic() - self._validated_at > _INFOROM_EVERY
        snapshot = self._run("inforom") if validate else self._run()
        if validate and not snapshot.error:
            self._corrupt = {gpu.uuid: gpu.inforom_corrupt for gpu in snapshot.readings}
            self._validated_at = time.monotonic()
        self._minors |= _minors_of(snapshot.readings)
        switched = any(gpu.switched for gpu in snapshot.readings)
        programs = self._proc.programs()
        running = switched and any(name == _FABRIC_MANAGER for name, _ in programs)
        driver = DriverReading(
            failure=snapshot.error or "",
            stuck=tuple(
                sorted({name for name, asleep in programs if asleep and name.startswith(PROGRAMS)})
            ),
            lacks_fabric_manager=not running if switched and self._owns_switches() else None,
        )
        gpus = [replace(g, inforom_corrupt=self._corrupt.get(g.uuid)) for g in snapshot.readings]
        self._last = replace(snapshot, readings=tuple(gpus), fabric_manager=running, driver=driver)
        return self._last

    def _owns_switches(self) -> bool:
        """Say whether Fabric Manager is this machine's to run, and not a hypervisor's or a rack's."""
        return bool(entries(self._proc.root / "driver/nvidia-nvswitch/devices"))

    def persistent(self, gpus: Sequence[str]) -> list[str]:
        return [gpu.uuid for gpu in _chosen(self._last, gpus) if gpu.persistent and gpu.uuid]

    def set_persistence(self, uuids: Sequence[str], on: bool) -> str | None:
        return self._run("persistence", str(int(on)), *uuids).error

    def users(self, gpus: Sequence[str]) -> set[int]:
        """Ask /proc too, as NVML lists no monitors. nvidia-smi has the driver's daemons let go.

        Where NVML gives no device file now and gave none before, any GPU's holder counts.
        """
        chosen, proc = _chosen(self._run(), gpus), self._proc
        known = self._minors | _minors_of(chosen)
        minors = [known.get(pci) for pci in gpus]
        files = r"\d+" if not minors or None in minors else "|".join(map(str, minors))
        holding = proc.holding(f"/dev/nvidia(?:{files})")
        pids = {pid for pid in holding if proc.name_of(pid) not in (_FABRIC_MANAGER, _PERSISTENCE)}
        return pids.union(*(gpu.processes for gpu in chosen))

    def _run(self, *arguments: str) -> NvmlSnapshot:
        # A process that sleeps in the driver cannot be killed, and such must not pile up.
        if late := self._late:
            if time.monotonic() - self._late_since > _LONGEST_WAIT:
                self.close()  # it may be only this one that is stuck
            if late.poll() is None:
                return self._no_answer(hung=True)
            late.communicate()
            self._late = None
            if late.returncode == 0:  # it was only slow, as when each GPU must be started first
                self._timeout = max(self._timeout, min(2 * self._timeout, _LONGEST_WAIT))
                return NvmlSnapshot(error="it answered too late")
        driver = installation.find()
        try:
            child = subprocess.Popen(
                [*_CHILD, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=os.environ | {"NODEWARD_NVML": str(driver.library) if driver else ""},
            )
        except OSError as error:
            return NvmlSnapshot(error=str(error))
        try:
            said, complaint = child.communicate(timeout=self._timeout)
        except subprocess.TimeoutExpired:
            self._late, self._late_since = child, time.monotonic()
            if self._patient and "persistence" not in arguments:
                return self._no_answer(hung=True)
            self.close()
            return self._no_answer(hung=child.poll() is None)
        try:
            return msgspec.json.decode(said.splitlines()[-1], type=NvmlSnapshot)
        except (msgspec.DecodeError, IndexError):
            last = complaint.decode(errors="replace").strip().rpartition("\n")[2][:200]
            return NvmlSnapshot(
                error=f"its reader ended with status {child.returncode}. {last}".strip()
            )

    def _no_answer(self, *, hung: bool) -> NvmlSnapshot:
        return NvmlSnapshot(error=f"no answer in {self._timeout:g} s", hung=hung)

    def close(self) -> None:
        if self._late:
            self._late.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._late.wait(_DYING)


def _chosen(snapshot: NvmlSnapshot, gpus: Sequence[str]) -> list[GpuReading]:
    return [gpu for gpu in snapshot.readings if not gpus or gpu.pci in gpus]


def _minors_of(gpus: Sequence[GpuReading]) -> dict[str, int]:
    return {gpu.pci: gpu.minor for gpu in gpus if gpu.pci and gpu.minor is not None}
