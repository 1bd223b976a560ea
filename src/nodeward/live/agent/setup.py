"""Checks that this agent could do its part of a repair, without doing any of it."""

from collections.abc import Sequence

from nodeward.live import programs
from nodeward.live.agent import node_tests, site_commands
from nodeward.live.agent.site_commands import NVIDIA_SMI, SiteCommands
from nodeward.live.programs import Command
from nodeward.protocol.health import UNSET, SetupTopic, Task
from nodeward.sources.model import Reading
from nodeward.sources.nvidia import installation
from nodeward.words import some_of


def reset_command(commands: SiteCommands, *, is_amd: bool) -> tuple[str, Command]:
    """Return the flag that sets this node's reset, and its command."""
    if is_amd:
        return "--amd-reset-command", commands.amd_reset
    return "--reset-command", commands.reset


def unrunnable(commands: SiteCommands, *, is_amd: bool) -> dict[str, str]:
    """Say for each task why the command that the site has given for it cannot be run."""
    given = {
        Task.RESET_GPU: reset_command(commands, is_amd=is_amd)[1],
        Task.REBOOT_NODE: commands.reboot,
    }
    return {task.value: why for task, command in given.items() if (why := _missing(command))}


def problems(commands: SiteCommands, gpus: Sequence[Reading], *, is_amd: bool) -> dict[str, str]:
    """Say for each topic what is wrong with the commands, or nothing if they are all there."""
    reset = reset_command(commands, is_amd=is_amd)[1]
    others = {
        f"--{name}-command": getattr(commands, name)
        for name in ("stop", "restore", "plugin", "check", "health", "systemctl", "capture")
    }
    others |= {f"--task {name}": command for name, command in commands.tasks.items()}
    lacking = (f"{name}: {why}" for name, each in others.items() if (why := _missing(each)))
    no_test = _missing(commands.check) if commands.check else node_tests.why_no_dcgm(commands, gpus)
    return {
        SetupTopic.RESET.value: _missing(reset) if reset else UNSET,
        SetupTopic.REBOOT.value: (_missing(commands.reboot) if commands.reboot else UNSET),
        SetupTopic.TEST.value: no_test or "",
        SetupTopic.COMMANDS.value: next(lacking, ""),
    }


def _missing(command: Command) -> str:
    words = site_commands.filled(command, (), ())
    why = programs.missing_from(words) if words else None
    if why and command[0] == NVIDIA_SMI and words[0] == "nvidia-smi":
        places = [str(folder) for folder in installation.searched()]
        return f"no driver with nvidia-smi is in {some_of(places, 5, 'or')}"
    return why or ""
