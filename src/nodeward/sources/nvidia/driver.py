"""NVIDIA's driver: halves of different versions, programs that hang in it, and errors for answers."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from nodeward.protocol.actions import INSPECT, NOTHING, REBOOT, RESET_NOW, Device
from nodeward.sources import patterns
from nodeward.sources.base import FaultSource, SavedForm
from nodeward.sources.forms import Form, FormGrammar
from nodeward.sources.kinds import FaultKind, Threshold
from nodeward.sources.model import Assessment, Component, Fault, Reading, Symptom, latest
from nodeward.sources.nvidia.readings import DriverReading, GpuReading
from nodeward.sources.policy import Policy
from nodeward.words import some_of

PROGRAMS = ("nvidia-", "nv-", "nv_", "dcgm")
"""How the names of the driver's programs and threads start."""
_LASTS: Threshold[timedelta] = Threshold("driver_fails_for", timedelta(minutes=2))
_EVIDENCE = "Keep the evidence: `sudo nvidia-bug-report.sh`"

MISMATCH = FaultKind(
    "driver_mismatch",
    Device.DRIVER,
    REBOOT,
    "the driver's kernel module and its library are of different versions",
    (
        "If only one container meets it, that container brings a driver library of its own",
        "Check it: `nvidia-smi` must work. Keep unattended upgrades away from the driver's packages",
    ),
    "An upgrade without a reboot does this. If NVML has worked since, it was one program's library.",
    _LASTS,
)
LOADED = FaultKind("driver_loaded", Device.DRIVER, NOTHING, "the module was loaded", routine=True)
UNUSABLE = FaultKind(
    "driver_unusable",
    Device.DRIVER,
    INSPECT,
    "the driver could not be used",
    ("See whether it is loaded, and why not: `lsmod | grep nvidia`, `sudo dmesg | grep NVRM`",),
)
HUNG = FaultKind(
    "hung_process",
    Device.DRIVER,
    INSPECT,
    "one of the driver's programs hangs in the kernel",
    ("See where: `ps -eo pid,stat,wchan,comm | grep ' D'`. Only a reboot ends it", _EVIDENCE),
    "Any user can give a program such a name, so it is only looked at. The wait is the one that gpud uses.",
    Threshold("process_hangs_for", timedelta(minutes=5)),
)
INFOROM = FaultKind(
    "inforom_corrupt",
    Device.GPU,
    INSPECT,
    "its infoROM is corrupt",
    (
        "Power the node off and on. If it stays so, the vendor must flash or swap the card",
        _EVIDENCE,
    ),
    "Jobs still run, but the card's record of bad memory cannot be trusted.",
)
GPU_ERRORS = FaultKind(
    "gpu_errors",
    Device.GPU,
    RESET_NOW,
    "the GPU answers with errors",
    (_EVIDENCE, "Reset it: `sudo nvidia-smi --gpu-reset -i {address}`; if that fails, reboot"),
    "`ERR!` or `Unknown Error` for the fan, the power or one value alone calls only for a look.",
    _LASTS,
)
_SENSORS = ("fan", "power")


class Driver(FaultSource):
    name, title, command = "driver", "NVIDIA's driver", "nvidia-smi -q"
    kinds = (MISMATCH, LOADED, UNUSABLE, HUNG, INFOROM, GPU_ERRORS)
    grammar = FormGrammar(
        [
            Form(LOADED, r"NVRM: loading NVIDIA "),
            Form(MISMATCH, r"NVRM: API mismatch: the client "),
            Form(HUNG, rf"INFO: task (?:{'|'.join(PROGRAMS)})[\w/-]{{0,12}}:\d+ blocked for more"),
        ],
        starts=("NVRM: API", "NVRM: loading", "INFO: task"),
        needles=(b"NVRM", b"blocked for more"),
    )
    saved_forms = (
        SavedForm(
            (b"Failed to initialize NVML", b"NVIDIA-SMI has failed", b"No devices were found"),
            r"Failed to initialize NVML: |NVIDIA-SMI has failed because|No devices were found$",
            "nvidia.smi:driver_failure",
        ),
    )

    def reads(self, reading: Reading) -> bool:
        is_whole = isinstance(reading, GpuReading) and not reading.partial
        return is_whole or isinstance(reading, DriverReading)

    def symptoms(self, readings: Sequence[Reading], policy: Policy) -> Iterator[Symptom]:
        gpus = latest(readings, GpuReading, lambda gpu: gpu.unreachable)
        for driver in latest(readings, DriverReading):
            if driver.stuck:
                yield Symptom(HUNG, driver, f"{HUNG.text}: {some_of(driver.stuck)}")
            if any(gpu.time > driver.time for gpu in gpus):
                continue
            if "version mismatch" in driver.failure:
                yield Symptom(MISMATCH, driver)
            elif driver.failure and not driver.live:  # an agent says itself that NVML fails
                yield Symptom(UNUSABLE, driver, f"{UNUSABLE.text}: {driver.failure}")
        for gpu in latest(readings, GpuReading, lambda gpu: gpu.inforom_corrupt):
            if gpu.inforom_corrupt:
                yield Symptom(INFOROM, gpu)
        for gpu in gpus:
            if gpu.unreadable and not gpu.lost:
                grave = [name for name in gpu.unreadable if not any(s in name for s in _SENSORS)]
                text = f"the GPU answers with errors when asked for its {some_of(gpu.unreadable)}"
                yield Symptom(GPU_ERRORS, gpu, text, need=None if len(grave) > 1 else INSPECT)

    def evaluate(self, components: Sequence[Component], policy: Policy) -> Iterator[Assessment]:
        answered = max((component.answered for component in components), default=0)
        for each in components:
            loaded = max((fault.end for fault in each.faults if fault.is_a(LOADED)), default=None)
            since = [fault for fault in each.faults if not (loaded and fault.end <= loaded)]
            faults = [_weighed(fault, answered, live=each.live) for fault in since]
            yield Assessment(each, list(patterns.as_logged(faults, self.by_name, policy)))


def _weighed(fault: Fault, answered: float, *, live: bool) -> Fault:
    """Leave it to NVML whether a mismatch is the host's, where NVML has been asked or will be."""
    overruled = live or (fault.burst.last.dated and answered > fault.burst.last.at)
    return fault._replace(need=NOTHING) if fault.is_a(MISMATCH) and overruled else fault
