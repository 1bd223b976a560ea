"""The commands that a site has given its agent. Nothing else is ever run."""

import logging
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nodeward.live import programs
from nodeward.live.programs import Command
from nodeward.sources.nvidia import installation

log = logging.getLogger(__name__)
GPUS, NVIDIA_SMI = "{gpus}", "{nvidia-smi}"
_SELECTION = re.compile(r"""\s(?:-i\s*|--id[=\s]\s*)(["']?)\{gpus\}\1(?=[\s;&|)]|$)""")
"""nvidia-smi's option for some GPUs, within a script."""


class SiteCommands(NamedTuple):
    """A site's commands and their time-outs. A command that the site has not set is empty."""

    stop: Command = ()
    reset: Command = ()
    restore: Command = ()
    plugin: Command = ()
    reboot: Command = ()
    check: Command = ()
    amd_reset: Command = ()
    health: Command = ()
    systemctl: Command = ()
    timeout: float = 300
    check_timeout: float = 1500
    release_timeout: float = 60
    """How long the holders of a GPU have to let go."""
    health_timeout: float = 60
    task_timeout: float = 3300
    tasks: Mapping[str, Command] = {}
    """The site's own, by name."""
    capture: Command = ()
    capture_timeout: float = 120
    capture_size: int = 1 << 30
    """The bytes that all captures together may take."""
    dcgmi: Command = ()
    test_timeout: float = 3300
    no_repair: bool = False
    """Whether all but the checks are only looked at, for `nodeward doctor`."""


def run(
    command: Command,
    gpus: Sequence[str],
    timeout: float,
    level: int = logging.INFO,
    every: Sequence[str] = (),
) -> str | None:
    """Run a command for some GPUs, or with none named for `every` one. Say why it failed, if it did."""
    return execute(command, gpus, timeout, level, every).failure if command else None


def execute(
    command: Command,
    gpus: Sequence[str],
    timeout: float,
    level: int = logging.INFO,
    every: Sequence[str] = (),
) -> programs.Run:
    words = filled(command, gpus, every)
    log.log(level, "running %s", shlex.join(words))
    return programs.execute(words, {"NODEWARD_GPUS": ",".join(gpus)}, timeout)


def filled(command: Command, gpus: Sequence[str], every: Sequence[str]) -> list[str]:
    """Put the GPUs' addresses in place of `{gpus}`, and the driver's own in place of `{nvidia-smi}`."""
    words = _with_nvidia_smi(command if gpus else _for_all(command))
    return [word.replace(GPUS, ",".join(gpus or every)) for word in words]


def _with_nvidia_smi(command: Command) -> Command:
    if not any(NVIDIA_SMI in word for word in command):
        return command
    driver = installation.find()
    smi = driver.smi if driver and driver.smi else ("nvidia-smi",)
    words: list[str] = []
    for word in command:
        words += smi if word == NVIDIA_SMI else [word.replace(NVIDIA_SMI, shlex.join(smi))]
    return tuple(words)


def _for_all(command: Command) -> Command:
    """Leave out what selects GPUs, as nvidia-smi resets the switches too only when none is named.

    Where that would break the command, as within a script or after another option, `{gpus}` stays.
    """
    words: list[str] = []
    for word in command:
        before = words[-1] if words else ""
        if GPUS not in word or not words or re.search(r"\s", word):
            words.append(_SELECTION.sub("", word))
        elif word == GPUS and before in ("-i", "--id"):
            words.pop()
        elif not word.startswith("-") and re.fullmatch(r"--?[a-zA-Z][\w-]*", before):
            words.append(word)
    return tuple(words)
