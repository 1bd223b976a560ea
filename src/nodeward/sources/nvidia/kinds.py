"""What can be wrong with an NVIDIA GPU itself, where no one Xid says so."""

from datetime import timedelta

from nodeward.protocol.actions import INSPECT, REPLACE, RESET_NOW, Device
from nodeward.sources.kinds import FaultKind, Threshold

WEAR = "wear"
"""The name under `[sources]` for the rules on wear that the first release lacked."""
LOST_FOR: Threshold[timedelta] = Threshold("gpu_lost_for", timedelta(seconds=20))
"""How long a driver must show too few GPUs, where no line of the log says that one is lost."""

MEMORY_FAILING = FaultKind(
    "gpu_memory_failing",
    Device.GPU,
    REPLACE,
    "its memory keeps failing",
    context="Uncorrectable errors came on several occasions, both before and after a repair. "
    "If there are too few for that, one that comes back after a repair makes the reset urgent.",
)
MANY_PROGRAMS = FaultKind(
    "gpu_fails_programs",
    Device.GPU,
    INSPECT,
    "many different programs fail on this GPU",
    context="Xids 13 and 31 are usually a program's own fault. NVIDIA's catalog advises a "
    "diagnostic when they recur. Where most of a node's GPUs have as many, it is the programs.",
)
DIAGNOSTIC_FAILED = FaultKind(
    "diagnostic_failed",
    Device.GPU,
    RESET_NOW,
    "it failed a test of `dcgmi diag`",
    context="The action follows DCGM's error. An error of configuration needs no repair.",
)
GPU_MISSING = FaultKind(
    "gpu_missing",
    Device.NODE,
    INSPECT,
    "the node shows fewer GPUs than like hosts",
    context="It takes the saved state of three or more hosts. An agent counts its own node's GPUs.",
)
ALL = (GPU_MISSING, MEMORY_FAILING, MANY_PROGRAMS, DIAGNOSTIC_FAILED)
