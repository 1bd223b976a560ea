"""What NVML says of a node's GPUs, and which of them a reset takes along."""

from datetime import datetime

from msgspec import Struct

from nodeward.health.records import DeviceReading

_AMPERE, _HOPPER = 7, 9
"""NVML numbers the architectures in order."""


class Surveyed(Struct, frozen=True):
    """None means that the GPU did not say."""

    pci: str | None = None
    uuid: str | None = None
    serial: str | None = None
    model: str | None = None
    lost: bool = False
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    remapped_rows: int | None = None
    sram_threshold_exceeded: bool | None = None
    uncorrectable_since_load: int | None = None
    recovery: int | None = None
    minor: int | None = None
    architecture: int | None = None
    persistent: bool = False
    processes: tuple[int, ...] = ()
    peers: tuple[str, ...] = ()
    """The other ends of its NVLinks."""
    switched: bool = False

    @property
    def troubled(self) -> bool:
        flags = self.lost, self.remap_pending, self.remap_failed, self.sram_threshold_exceeded
        return any(flags) or bool(self.recovery or self.uncorrectable_since_load)

    def reading(self, host: str, time: datetime) -> DeviceReading:
        shared = set(DeviceReading.__struct_fields__) & set(self.__struct_fields__)
        facts = {name: getattr(self, name) for name in shared}
        return DeviceReading(file="NVML", host=host, time=time, self_dated=True, **facts)


class NvmlSnapshot(Struct, frozen=True):
    gpus: tuple[Surveyed, ...] = ()
    error: str | None = None
    hung: bool = False
    fabric_manager: bool = False

    @property
    def by_pci(self) -> dict[str, Surveyed]:
        return {gpu.pci: gpu for gpu in self.gpus if gpu.pci}

    def reset_with(self, pci: str | None) -> tuple[str, ...] | None:
        """None if that is every GPU, or cannot be told."""
        gpus = self.by_pci
        if (gpu := gpus.get(pci or "")) is None or (generation := gpu.architecture) is None:
            return None
        if gpu.switched:
            alone = generation >= _HOPPER or (generation >= _AMPERE and self.fabric_manager)
            return () if alone else None
        # Cards that a bridge joins go together, though the manual lets newer ones go alone.
        if generation >= _AMPERE and any(word in (gpu.model or "") for word in ("SXM", "GH200")):
            return ()
        group, ahead = set[str](), [gpu]
        while ahead:
            linked = set(ahead.pop().peers) - group
            group |= linked
            ahead += [gpus[peer] for peer in linked if peer in gpus]
        if generation < _AMPERE and not group <= gpus.keys():  # an old driver names no switch
            return None
        return tuple(sorted(group.intersection(gpus) - {pci}))
