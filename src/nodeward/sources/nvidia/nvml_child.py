"""Asks NVML and prints JSON. It runs as a script, in a process that ends at once.

A call into a hung driver never returns, and a process that keeps NVML open blocks a reset.
With `inforom` it also validates each infoROM. With `persistence 0|1 UUID...` it sets persistence mode instead.
$NODEWARD_NVML names the library, so that a container can start without a driver.
"""

import contextlib
import ctypes
import json
import os
import sys
from collections.abc import Callable
from typing import Any

import pynvml as nvml

_GONE = (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_UNKNOWN)
_FABRIC_STATES = {1: "Not Started", 2: "In Progress"}
_FABRIC_HEALTHS = {2: "Unhealthy", 3: "Limited Capacity"}
_FABRIC_COMPLETED = 3


class _Gpu:
    """A call that this model or driver lacks gives None."""

    def __init__(self, handle: object) -> None:
        self._handle = handle
        self._errors: dict[Callable[..., Any], int] = {}

    def _ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return function(self._handle, *arguments)
        except nvml.NVMLError as error:
            self._errors[function] = error.value
            return None

    def describe(self, *, inforom: bool) -> dict[str, Any]:
        ask = self._ask
        pci, rows = ask(nvml.nvmlDeviceGetPciInfo), ask(nvml.nvmlDeviceGetRemappedRows)
        pending = rows[2] if rows else ask(nvml.nvmlDeviceGetRetiredPagesPendingStatus)
        sram = nvml.c_nvmlEccSramErrorStatus_v1_t()
        has_sram = ask(nvml.nvmlDeviceGetSramEccErrorStatus, ctypes.byref(sram)) is not None
        processes = [
            *(ask(nvml.nvmlDeviceGetComputeRunningProcesses_v3) or ()),
            *(ask(nvml.nvmlDeviceGetGraphicsRunningProcesses_v3) or ()),
        ]
        volatile = nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC
        facts = {
            "pci": pci and _address(pci),
            "uuid": ask(nvml.nvmlDeviceGetUUID),
            "serial": ask(nvml.nvmlDeviceGetSerial),
            "model": ask(nvml.nvmlDeviceGetName),
            "driver_version": _driver_version(),
            "vbios": ask(nvml.nvmlDeviceGetVbiosVersion),
            "minor": ask(nvml.nvmlDeviceGetMinorNumber),
            "architecture": ask(nvml.nvmlDeviceGetArchitecture),
            "persistent": bool(ask(nvml.nvmlDeviceGetPersistenceMode)),
            "remap_pending": None if pending is None else bool(pending),
            "remap_failed": bool(rows[3]) if rows else None,
            "remapped_rows": rows[0] + rows[1] if rows else None,
            "sram_threshold_exceeded": bool(sram.bThresholdExceeded) if has_sram else None,
            "uncorrectable_since_load": ask(nvml.nvmlDeviceGetTotalEccErrors, *volatile),
            "recovery": self._recovery(),
            "processes": sorted({process.pid for process in processes}),
            **self._links(),
            "mig": bool((ask(nvml.nvmlDeviceGetMigMode) or [0])[0]),
            "slices": self._slices(),
            "fabric": self._fabric(),
            "slowdown": ask(nvml.nvmlDeviceGetCurrentClocksThrottleReasons),
            "inforom_corrupt": self._inforom_corrupt() if inforom else None,
            "unreadable": self._unreadable(),
        }
        needs_reset = nvml.NVML_ERROR_RESET_REQUIRED in self._errors.values()
        return facts | {
            "recovery": facts["recovery"] or 1 if needs_reset else facts["recovery"],
            "failed": needs_reset or bool(facts["unreadable"]),
            "lost": nvml.NVML_ERROR_GPU_IS_LOST in self._errors.values(),
        }

    def _unreadable(self) -> list[str]:
        """Name the values that every sound GPU gives or says it lacks, and this one fails at."""
        self._ask(nvml.nvmlDeviceGetPerformanceState)
        plain = {
            "performance state": nvml.nvmlDeviceGetPerformanceState,
            "clocks": nvml.nvmlDeviceGetCurrentClocksThrottleReasons,
            "ECC errors": nvml.nvmlDeviceGetTotalEccErrors,
            "remapped rows": nvml.nvmlDeviceGetRemappedRows,
            "MIG mode": nvml.nvmlDeviceGetMigMode,
        }
        return [
            name
            for name, call in plain.items()
            if self._errors.get(call) == nvml.NVML_ERROR_UNKNOWN
        ]

    def _slices(self) -> int:
        """Count its MIG instances."""
        places = range(self._ask(nvml.nvmlDeviceGetMaxMigDeviceCount) or 0)
        return sum(
            self._ask(nvml.nvmlDeviceGetMigDeviceHandleByIndex, at) is not None for at in places
        )

    def _inforom_corrupt(self) -> bool | None:
        self._ask(nvml.nvmlDeviceValidateInforom)
        error = self._errors.get(nvml.nvmlDeviceValidateInforom)
        return {None: False, nvml.NVML_ERROR_CORRUPTED_INFOROM: True}.get(error)

    def _fabric(self) -> str | None:
        """Say what keeps the GPU from the fabric, by the newest call that the driver has."""
        for call, info in (
            (nvml.nvmlDeviceGetGpuFabricInfoV, nvml.c_nvmlGpuFabricInfo_v3_t()),
            (nvml.nvmlDeviceGetGpuFabricInfoV, nvml.c_nvmlGpuFabricInfoV_t()),
            (nvml.nvmlDeviceGetGpuFabricInfo, nvml.c_nvmlGpuFabricInfo_t()),
        ):
            if self._ask(call, ctypes.byref(info)) is None:
                continue
            if info.state != _FABRIC_COMPLETED:
                state = _FABRIC_STATES.get(info.state)
                return state and f"its state is {state}"
            if info.status != nvml.NVML_SUCCESS:
                return f"its status is NVML's error {info.status}"
            health = _FABRIC_HEALTHS.get(getattr(info, "healthSummary", 0))
            return f"its health is {health}" if health else ""
        return None

    def _recovery(self) -> int | None:
        field = nvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION
        values = self._ask(nvml.nvmlDeviceGetFieldValues, [field])
        known = values and values[0].nvmlReturn == nvml.NVML_SUCCESS
        return int(values[0].value.uiVal) if known else None

    def _links(self) -> dict[str, Any]:
        """Find the NVLinks' other ends. One that is down counts, as the fault may be why."""
        peers, switched, states = set(), False, []
        for link in range(nvml.NVML_NVLINK_MAX_LINKS):
            if (state := self._ask(nvml.nvmlDeviceGetNvLinkState, link)) is not None:
                states.append(bool(state))
            kind = self._ask(nvml.nvmlDeviceGetNvLinkRemoteDeviceType, link)
            if kind == nvml.NVML_NVLINK_DEVICE_TYPE_SWITCH:
                switched = True
            elif remote := self._ask(nvml.nvmlDeviceGetNvLinkRemotePciInfo, link):
                peers.add(_address(remote))
        counts = {"links_up": states.count(True), "links_down": states.count(False)}
        return {"peers": sorted(peers), "switched": switched, **(counts if states else {})}


def _driver_version() -> str | None:
    try:
        return str(nvml.nvmlSystemGetDriverVersion())
    except nvml.NVMLError:
        return None


def _address(pci: Any) -> str:
    return f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}"


def _survey(*, inforom: bool) -> dict[str, Any]:
    gpus = []
    for index in range(nvml.nvmlDeviceGetCount()):
        try:
            gpus.append(_Gpu(nvml.nvmlDeviceGetHandleByIndex(index)).describe(inforom=inforom))
        except nvml.NVMLError as error:
            gpus.append(
                {"lost": True} if error.value in _GONE else {"failed": True, "partial": True}
            )
    return {"gpus": gpus}


def main(arguments: list[str]) -> dict[str, Any]:
    if library := os.environ.get("NODEWARD_NVML"):
        with contextlib.suppress(OSError):  # the loader may know of another
            nvml.nvmlLib = ctypes.CDLL(library)
    try:
        nvml.nvmlInitWithFlags(nvml.NVML_INIT_FLAG_NO_GPUS)  # or one lost GPU can hide the rest
        if arguments[:1] != ["persistence"]:
            return _survey(inforom="inforom" in arguments)
        for uuid in arguments[2:]:
            handle = nvml.nvmlDeviceGetHandleByUUID(uuid)
            nvml.nvmlDeviceSetPersistenceMode(handle, int(arguments[1]))
    except nvml.NVMLError as error:
        return {"error": str(error)}
    return {}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1:])))
