"""Asks NVML and prints JSON. It runs as a script, in a process that ends at once.

A call into a hung driver never returns, and a process that keeps NVML open blocks a reset.
With `persistence 0|1 UUID...` it sets persistence mode instead.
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


class _Gpu:
    """A call that this model or driver lacks gives None."""

    def __init__(self, handle: object) -> None:
        self._handle = handle
        self._errors: set[int] = set()

    def _ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return function(self._handle, *arguments)
        except nvml.NVMLError as error:
            self._errors.add(error.value)
            return None

    def describe(self) -> dict[str, Any]:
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
        }
        if nvml.NVML_ERROR_RESET_REQUIRED in self._errors and not facts["recovery"]:
            facts["recovery"] = 1
        return facts | {"lost": nvml.NVML_ERROR_GPU_IS_LOST in self._errors}

    def _recovery(self) -> int | None:
        field = nvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION
        values = self._ask(nvml.nvmlDeviceGetFieldValues, [field])
        known = values and values[0].nvmlReturn == nvml.NVML_SUCCESS
        return int(values[0].value.uiVal) if known else None

    def _links(self) -> dict[str, Any]:
        """Find the NVLinks' other ends. One that is down counts, as the fault may be why."""
        peers, switched = set(), False
        for link in range(nvml.NVML_NVLINK_MAX_LINKS):
            kind = self._ask(nvml.nvmlDeviceGetNvLinkRemoteDeviceType, link)
            if kind == nvml.NVML_NVLINK_DEVICE_TYPE_SWITCH:
                switched = True
            elif remote := self._ask(nvml.nvmlDeviceGetNvLinkRemotePciInfo, link):
                peers.add(_address(remote))
        return {"peers": sorted(peers), "switched": switched}


def _address(pci: Any) -> str:
    return f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}"


def _survey() -> dict[str, Any]:
    gpus = []
    for index in range(nvml.nvmlDeviceGetCount()):
        try:
            gpus.append(_Gpu(nvml.nvmlDeviceGetHandleByIndex(index)).describe())
        except nvml.NVMLError as error:
            if error.value not in _GONE:
                raise
            gpus.append({"lost": True})
    return {"gpus": gpus}


def _load_from(roots: str) -> None:
    """Load the driver's library from under these folders, so a container can start without it."""
    for root in filter(None, roots.split(":")):
        for folder in (f"usr/lib/{os.uname().machine}-linux-gnu", "usr/lib64", "lib64"):
            with contextlib.suppress(OSError):
                nvml.nvmlLib = ctypes.CDLL(f"{root}/{folder}/libnvidia-ml.so.1")
                return


def main(arguments: list[str]) -> dict[str, Any]:
    _load_from(os.environ.get("NODEWARD_DRIVER_ROOTS", ""))
    try:
        nvml.nvmlInitWithFlags(nvml.NVML_INIT_FLAG_NO_GPUS)  # or one lost GPU can hide the rest
        if not arguments:
            return _survey()
        for uuid in arguments[2:]:
            handle = nvml.nvmlDeviceGetHandleByUUID(uuid)
            nvml.nvmlDeviceSetPersistenceMode(handle, int(arguments[1]))
    except nvml.NVMLError as error:
        return {"error": str(error)}
    return {}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1:])))
