"""Says what a vendor will ask for that a ticket lacks, and how to get it."""

from collections.abc import Iterator

from nodeward.protocol.actions import Device
from nodeward.protocol.captures import CaptureEnding
from nodeward.ticket.criteria import AMD, FIELD_DIAGNOSTIC, NVIDIA
from nodeward.ticket.model import Answer, Missing, Part, Ticket
from nodeward.words import some_of

_NAMES = {
    "model": "model",
    "serial": "serial number",
    "uuid": "UUID",
    "slot": "slot",
    "driver": "driver version",
    "vbios": "VBIOS",
}
_STATE = {
    NVIDIA: "`nvidia-smi -q`",
    AMD: "`amd-smi list --json`, `amd-smi static --json` and `amd-smi bad-pages --json`",
    None: "`nvidia-smi -q` or `amd-smi static --json`",
}


def missing_from(ticket: Ticket, *, has_log: bool, has_records: bool) -> Iterator[Missing]:
    if not has_log:
        yield Missing("The kernel log", "add the output of `journalctl _TRANSPORT=kernel -o json`")
    elif any(not fault.lines for part in ticket.suspects for fault in part.faults):
        yield Missing(
            "The lines of the faults that only the agent remembers",
            "add older logs: `journalctl _TRANSPORT=kernel -o json`. A counter's rise has no line",
        )
    gpus = [part for part in ticket.suspects if part.device is Device.GPU]
    for gpu in gpus:
        yield from _of_gpu(gpu)
    if not any(part.device is Device.GPU for part in ticket.parts):
        yield Missing("The GPUs' names and state", f"add the output of {_STATE[None]}")
    for part in ticket.suspects:
        if part.device in (Device.NIC, Device.PCI) and part.slot:
            how = f"attach the output of `sudo lspci -vv -s {part.slot}`"
            yield Missing(f"The model and serial number of {part.name}", how)
    if any(part.vendor == NVIDIA for part in ticket.suspects):
        yield from _for_nvidia(ticket)
    if not has_records:
        yield Missing(
            "The controller's record of repairs",
            "add --kubernetes or --slurm; or for those by hand, --repaired HOST[:PCI]@TIME",
        )


def _of_gpu(gpu: Part) -> Iterator[Missing]:
    lacking = [title for name, title in _NAMES.items() if getattr(gpu, name) is None]
    if any(c.answer is Answer.CANNOT_TELL and c.name != FIELD_DIAGNOSTIC for c in gpu.criteria):
        lacking.append("present memory state")
    if lacking:
        how = f"add the output of {_STATE[gpu.vendor]}, from a time when the card answers"
        yield Missing(f"The {some_of(lacking, len(lacking))} of {gpu.name}", how)
    if gpu.vendor == NVIDIA and not gpu.diagnostics:
        how = "on the drained node, run `dcgmi diag -r 3 -j`, and add it beside `nvidia-smi -q`"
        yield Missing(f"A diagnostic of {gpu.name}", how)
    if gpu.vendor == AMD:
        yield Missing(f"A diagnostic of {gpu.name}", "run `rvs`, and attach its output")


def _for_nvidia(ticket: Ticket) -> Iterator[Missing]:
    yield Missing(
        "The log of NVIDIA's Field Diagnostic", "get the tool from the vendor, and attach its log"
    )
    kept = [capture for capture in ticket.captures if capture.files]
    if kept and not ticket.is_raw:
        how = "--with-captures adds what the agent has kept, with all that it says of tenants"
        yield Missing("The vendor's bug report", how)
    elif not any(capture.ending is CaptureEnding.COMPLETE for capture in kept):
        how = "run `sudo nvidia-bug-report.sh`; read it before you send it, as it names tenants"
        yield Missing("A complete bug report" if kept else "The vendor's bug report", how)
