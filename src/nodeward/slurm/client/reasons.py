"""Words a node's Reason, and tells ours from anybody else's. It has one, and the last writer wins."""

import re

from nodeward.slurm.model import Node

PREFIX = "nodeward: "
_MOST_CHARACTERS = 160
_SLURMS_ADDITIONS = re.compile(r"(?: : (?:reboot [a-z ]+|Not responding|ResumeTimeout reached))+$")


def plain(text: str) -> str:
    """Remove all that scontrol, sacct's delimiter, a shell or a terminal could take for syntax."""
    words = re.sub(r"[^A-Za-z0-9 .,:()/_+-]", " ", text.replace("→", "then")).split()
    return " ".join(word for word in words if word != ":")[:_MOST_CHARACTERS].rstrip()


def reason_for(fault: str, repair: str) -> str:
    # `sinfo -R` shows only 20 characters, so an Xid comes first.
    xid = re.search(r"\bS?Xid \d+", fault)
    return f"{PREFIX}{f'{xid[0]}, ' if xid else ''}{plain(fault)} [{repair}]"


def repair_of(node: Node) -> str | None:
    """Name the repair for which a node is out, unless somebody has changed its reason."""
    if node.in_service or not node.reason.startswith(PREFIX):
        return None
    match = re.search(r" \[([\w.-]+)\]$", _SLURMS_ADDITIONS.sub("", node.reason))
    return match and match[1]


def is_erased(node: Node) -> bool:
    """Say whether Slurm has taken a node's reason away.

    It does when it powers a drained node up, and for a second reboot puts its own words in place.
    """
    return not _SLURMS_ADDITIONS.sub("", f" : {node.reason}" if node.reason else "")


def is_spoken_for(node: Node) -> bool:
    """Say whether a drain would overwrite somebody's reason, or be undone by their reboot."""
    if is_only_unreachable(node):
        return False
    return not node.in_service or "REBOOT_REQUESTED" in node.state


def is_only_unreachable(node: Node) -> bool:
    """Say whether Slurm itself has set a node DOWN for not answering, and nobody has drained it."""
    return node.reason == "Not responding" and {"DRAIN", "REBOOT_REQUESTED"}.isdisjoint(node.state)
