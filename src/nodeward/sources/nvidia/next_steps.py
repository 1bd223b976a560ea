"""The commands to run next."""

import re
import shlex

from nodeward.protocol.actions import Action
from nodeward.sources.base import REBOOT_STEP, SERVICE_STEP

_BEFORE_AMPERE = re.compile(r"\b(?:[KMP]\d{1,3}|V100S?|T4|TITAN V|Quadro|RTX 20\d\d)\b")
_AMPERE = re.compile(r"\bA[18]00\b")
_HOPPER_OR_NEWER = re.compile(r"\b(?:G?H[128]00|H20|G?B[123]00)\b")


def is_before_ampere(model: str) -> bool:
    return _BEFORE_AMPERE.search(model) is not None


def steps_for(
    action: Action, target: str | None, model: str | None = None, *, switch: bool = False
) -> list[str]:
    """List the steps of an action. `target` is a UUID or a PCI address with its function."""
    select = f" -i {shlex.quote(target)}" if target and not switch else ""
    check = f"Check it: `nvidia-smi -q{select} -d ECC,ROW_REMAPPER`, then `dcgmi diag -r 2`"
    match action:
        case Action.NONE:
            return []
        case Action.RESTART_JOB:
            return [
                "Restart the job that was hit. The GPU needs no repair, and the node can stay in service"
            ]
        case Action.INSPECT:
            return [check, "Keep the evidence: `sudo nvidia-bug-report.sh`"]
        case Action.RESET_GPU if switch:
            return [
                "Drain the node, and stop Fabric Manager and all else that holds a GPU",
                "Reset all GPUs and switches together: `sudo nvidia-smi --gpu-reset`",
                check,
            ]
        case Action.RESET_GPU:
            return [
                "Stop every process on the GPU, monitors too: `sudo fuser -v /dev/nvidia*` lists them",
                _linked(model or ""),
                f"Reset it: `sudo nvidia-smi --gpu-reset{select}`; if that fails, reboot",
                check,
            ]
        case Action.REBOOT_NODE:
            return [f"{REBOOT_STEP}; a GPU reset is not enough", check]
        case Action.SERVICE_NODE:
            return [SERVICE_STEP, check]
        case Action.REPLACE_GPU:
            part = "switch's board" if switch else "card"
            return [
                "Drain the node and keep it out of service",
                f"Run `sudo nvidia-bug-report.sh`, and have the vendor test and swap the {part}",
            ]


def _linked(model: str) -> str:
    bridged = "except that cards joined by an NVLink bridge are reset together"
    if _HOPPER_OR_NEWER.search(model):
        return f"It can be reset alone, {bridged}"
    if _AMPERE.search(model):
        return f"It can be reset alone (with NVSwitch, only while Fabric Manager runs), {bridged}"
    together = "Look for linked GPUs: `nvidia-smi topo -m`. Reset them together, in one command"
    if is_before_ampere(model):
        return together
    return f"{together}, if they are bridged, older than Ampere, or A100s without Fabric Manager"
