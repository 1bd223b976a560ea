"""Knows the other programs that cordon, drain or reboot nodes, by their workloads' names and labels."""

import re
from collections.abc import Iterable, Iterator

from nodeward.repair.checkup import Check, CheckStatus

_REPAIRS_TOO = "Let only one of the two act on GPU nodes, or both will repair the same fault."
_REBOOTS = (
    "Keep it off the GPU nodes: it lifts cordons that are not its own, and ignores nodeward's caps."
)
_DRAINS = (
    "nodeward leaves its cordons alone, but does not count them: lower --max-unavailable to suit."
)
_TOOLS = {
    "NVSentinel": (r"nvsentinel|fault-quarantine", _REPAIRS_TOO),
    "draino": (r"draino", _REPAIRS_TOO),
    "medik8s": (r"node-healthcheck|self-node-remediation", _REPAIRS_TOO),
    "EKS's node monitoring": (
        r"eks-node-monitoring-agent",
        "Switch auto repair off for the GPU nodes.",
    ),
    "kured": (r"kured", _REBOOTS),
    "Flatcar's update operator": (r"flatcar-linux-update", _DRAINS),
    "Bottlerocket's update operator": (r"brupop", _REBOOTS),
    "system-upgrade-controller": (r"system-upgrade-controller", _DRAINS),
    "AWS's termination handler": (r"aws-node-termination-handler", _DRAINS),
    "NVIDIA's driver manager": (
        r"nvidia-driver-daemonset|nvidia-gpu-driver",
        "Keep the GPU Operator's autoUpgrade on, or it uncordons after each boot; nodeward undoes that.",
    ),
    "Karpenter": (
        r"karpenter",
        "It may remove a node that a repair has emptied; to keep them, set consolidateAfter to Never.",
    ),
    "Cluster Autoscaler": (
        r"cluster-autoscaler",
        "It may remove a node that a repair has emptied; to keep one, annotate it with scale-down-disabled.",
    ),
}


def checks_of(names: Iterable[str]) -> Iterator[Check]:
    """Warn of each such tool among the names and labels of the DaemonSets and Deployments."""
    text = " ".join(names)
    found = {
        tool: fix
        for tool, (pattern, fix) in _TOOLS.items()
        if re.search(rf"\b(?:{pattern})\b", text)
    }
    for tool, fix in found.items():
        yield Check(
            "other tools", CheckStatus.WARNING, f"{tool} also takes nodes out of service.", fix
        )
    if not found:
        message = (
            f"None of {len(_TOOLS)} known ones runs in the cluster. A cloud's own cannot be seen."
        )
        yield Check("other tools", CheckStatus.OK, message)
