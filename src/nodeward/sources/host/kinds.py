"""What can be wrong with a host's memory, processors, drives and file systems."""

from datetime import timedelta

from nodeward.protocol.actions import INSPECT, NOTHING, REBOOT, SERVICE, Device
from nodeward.sources.kinds import FaultKind, Threshold
from nodeward.sources.patterns import Rate

_DIMM = (
    "Find the module: `sudo ras-mc-ctl --error-count`, and the BMC's log, `sudo ipmitool sel elist`",
    "Reseat or swap it, and run the maker's memory test",
    "Check it: after the boot, `ue_count` and `ce_count` in /sys/devices/system/edac/mc stay at 0",
)
_MACHINE_CHECK = (
    "Decode it: `sudo ras-mc-ctl --errors`, and the BMC's log, `sudo ipmitool sel elist`",
)
_DRIVE = (
    "Read the drive's own log: `sudo nvme smart-log /dev/{part}`, and `error-log` likewise",
    "Reseat or swap the drive, and rebuild what was on it",
    "Check it: `sudo nvme list` shows it again",
)
_LASTS: Threshold[timedelta] = Threshold("disk_fails_for", timedelta(minutes=1))

CORRECTED = FaultKind("memory_corrected", Device.DIMM, NOTHING, "a corrected memory error", _DIMM)
UNCORRECTED = FaultKind(
    "memory_uncorrected",
    Device.DIMM,
    SERVICE,
    "uncorrectable memory error",
    _DIMM,
    "A boot leaves it at inspect for the repair period, unless the repair is recorded.",
)
POISONED = FaultKind(
    "memory_poisoned", Device.DIMM, INSPECT, "the kernel gave up a page of bad memory", _DIMM
)
WEARING = FaultKind(
    "memory_errors",
    Device.DIMM,
    INSPECT,
    "corrected memory errors keep coming",
    _DIMM,
    "mcelog uses the same rate for a CPU socket.",
)
MACHINE_CHECK = FaultKind(
    "machine_check", Device.CPU, NOTHING, "a corrected hardware error", _MACHINE_CHECK
)
UNCORRECTED_CHECK = FaultKind(
    "machine_check_uncorrected",
    Device.CPU,
    INSPECT,
    "an uncorrected hardware error",
    _MACHINE_CHECK,
)
FATAL_CHECK = FaultKind(
    "machine_check_fatal",
    Device.CPU,
    SERVICE,
    "a fatal hardware error",
    _MACHINE_CHECK,
    "node-problem-detector, too, keeps a condition only for a fatal one.",
)
MANY_CHECKS = FaultKind(
    "machine_checks", Device.CPU, INSPECT, "corrected hardware errors keep coming", _MACHINE_CHECK
)
NVME_RESET = FaultKind(
    "nvme_reset",
    Device.DISK,
    INSPECT,
    "the drive stopped answering, and was reset",
    _DRIVE,
    "gpud reports the same lines. After a boot, a second one needs service.",
)
NVME_ERROR = FaultKind("nvme_error", Device.DISK, INSPECT, "reads or writes failed", _DRIVE)
NVME_FAILED = FaultKind(
    "nvme_failed", Device.DISK, SERVICE, "the kernel has given the drive up", _DRIVE, "", _LASTS,
    loss=True,
)  # fmt: skip
NVME_MISSING = FaultKind(
    "nvme_missing",
    Device.DISK,
    INSPECT,
    "a drive that the node had is gone",
    ("If it was taken out on purpose, name it under `ignore` in the policy file", *_DRIVE[1:]),
    "Azure's checks count the drives too.",
    _LASTS,
)
READ_ONLY = FaultKind(
    "read_only",
    Device.FILESYSTEM,
    REBOOT,
    "after an error, it takes no more writes",
    ("Find out what failed below it, and have the boot check it: `fsck.mode=force`",),
    "Loop devices and network block devices are a workload's own, and do not count.",
    _LASTS,
)

_DAY: Threshold[timedelta] = Threshold("host_error_period", timedelta(hours=24))
RATES = (
    Rate((CORRECTED,), Threshold("memory_errors", 100), _DAY, WEARING),
    Rate((MACHINE_CHECK,), Threshold("machine_checks", 100), _DAY, MANY_CHECKS),
)

ALL = (
    CORRECTED, UNCORRECTED, POISONED, WEARING, MACHINE_CHECK, UNCORRECTED_CHECK, FATAL_CHECK,
    MANY_CHECKS, NVME_RESET, NVME_ERROR, NVME_FAILED, NVME_MISSING, READ_ONLY,
)  # fmt: skip
