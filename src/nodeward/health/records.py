"""What is known of a GPU apart from the kernel log."""

from datetime import datetime

from msgspec import Struct


class RecordedRepair(Struct, frozen=True):
    """A reset or a swap, neither of which leaves a line in the log."""

    host: str
    pci: str | None
    """None for all of the host's GPUs."""
    time: datetime
    replaced: bool = False


class DeviceReading(Struct, frozen=True, kw_only=True):
    """One GPU's own account of its state. None means that it did not say."""

    file: str
    host: str
    time: datetime
    self_dated: bool = False
    """False if `time` is only the file's date."""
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
    """A key of `catalog.RECOVERIES`."""
    last_xid: int | None = None
