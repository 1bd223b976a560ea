"""`nodeward doctor` on Slurm. It runs where the controller does, and only reads."""

import pwd
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from nodeward.errors import NodewardError
from nodeward.protocol.health import SetupTopic
from nodeward.repair import checkup
from nodeward.repair.checkup import DRIVER, Check, CheckStatus, Checkup
from nodeward.repair.flow.fleet import FleetStatus, Overview
from nodeward.repair.flow.testing import JOB_PREFIX
from nodeward.slurm.client.commands import SlurmError
from nodeward.slurm.client.control import Slurm
from nodeward.slurm.live import reports
from nodeward.slurm.live.journal import SlurmRepairClient

_IN_CONFIG = "under [defaults.agent] in /etc/nodeward/config.toml"
_FIXES = {
    DRIVER: "Load the driver; `nvidia-smi` or `amd-smi` on the node says what is wrong.",
    SetupTopic.RESET: f'Set reset-command = "nvidia-smi --gpu-reset --id={{gpus}}" {_IN_CONFIG}.',
    SetupTopic.REBOOT: f"Set RebootProgram in slurm.conf, or reboot-command {_IN_CONFIG}.",
    SetupTopic.TEST: "Install DCGM, or set the agent's check-command or the controller's test-job.",
    SetupTopic.COMMANDS: f"Correct it {_IN_CONFIG}.",
    SetupTopic.CLOCK: "Run NTP on those nodes.",
}
_SHORTEST_BOOT = 300
_OLDEST = (22, 5)


def checkup_of(slurm: Slurm, journal: str, silence: float) -> Checkup:
    config, now = slurm.config(), datetime.now(UTC)
    status: FleetStatus | None = None
    try:
        overview = SlurmRepairClient(journal).overview()
    except NodewardError as error:
        fix = "Ask on the controller's machine, as root or SlurmUser; or start nodeward-controller."
        controller = [Check("controller", CheckStatus.UNKNOWN, f"{error}.", fix)]
    else:
        status = overview.status
        running = checkup.of_controller(status, now, "See `journalctl -u nodeward-controller`.")
        controller = [_permissions(slurm, config, Path(journal).stat().st_uid), running]
        controller += _left_over(slurm, overview)
    agents = _agents(slurm, status, now - timedelta(seconds=silence))
    return Checkup([*_settings(config), *controller, *agents, _other_tools(config)])


def _settings(config: Mapping[str, str]) -> Iterator[Check]:
    found = []
    version = config.get("SLURM_VERSION", "")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
        found.append(
            (CheckStatus.FAILED, f"Slurm {version} is too old.", "Upgrade to 22.05 or later.")
        )
    timeout = re.match(r"\d+", config.get("ResumeTimeout", ""))
    if timeout and int(timeout[0]) < _SHORTEST_BOOT:
        message = f"ResumeTimeout is {timeout[0]} s, so a node that reboots is set DOWN meanwhile."
        found.append((CheckStatus.WARNING, message, "Make it longer than a boot, such as 1200."))
    if config.get("SuspendProgram") and "DRAIN" not in config.get("SuspendExcStates", "").upper():
        message = "Power saving can put a node to sleep in the middle of its repair."
        found.append(
            (CheckStatus.WARNING, message, "Set SuspendExcStates=DRAIN, from Slurm 23.02.")
        )
    yield from (Check("slurm.conf", *each) for each in found)
    if not found:
        yield Check(
            "slurm.conf", CheckStatus.OK, f"Slurm {version} is set up for reboots and drains."
        )


def _left_over(slurm: Slurm, overview: Overview) -> Iterator[Check]:
    """Find the tests' reservations that no open repair will delete, as after a rollback."""
    own = {record.repair.test_job for record in overview.records.values() if record.repair.open}
    for name in sorted(slurm.reservations() - own):
        if name.startswith(JOB_PREFIX):
            message = f"{name} is left from a test, and keeps its node from work."
            fix = f"Once the node is sound: scontrol delete ReservationName={name}"
            yield Check("reservations", CheckStatus.FAILED, message, fix)


def _permissions(slurm: Slurm, config: Mapping[str, str], uid: int) -> Check:
    """Check the controller's user, which is the one that owns the journal."""
    try:
        user = pwd.getpwuid(uid).pw_name
    except KeyError:
        user = str(uid)
    fix = "Run the controller as SlurmUser, or give its user AdminLevel=Admin with sacctmgr."
    try:
        allowed = (
            uid == 0 or f"({uid})" in config.get("SlurmUser", "") or slurm.is_administrator(user)
        )
    except SlurmError as error:
        return Check("permissions", CheckStatus.UNKNOWN, f"It runs as {user}, and {error}.", fix)
    if allowed:
        return Check(
            "permissions", CheckStatus.OK, f"The controller runs as {user}, who may drain nodes."
        )
    return Check(
        "permissions", CheckStatus.FAILED, f"The controller's user {user} may not drain nodes.", fix
    )


def _agents(slurm: Slurm, status: FleetStatus | None, heard_since: datetime) -> Iterator[Check]:
    without, hooks, silent, problems = [], [], [], {}
    for node in slurm.nodes():
        report = reports.reported(node.extra)
        if reports.IGNORE in node.features or "FUTURE" in node.state or reports.is_asleep(node):
            continue
        if report is None:
            if node.gpus:
                without.append(node.name)
        elif report.once:
            hooks.append(node.name)
        elif (report.health.heard_at or heard_since) <= heard_since - timedelta(
            seconds=report.rests
        ):
            silent.append(node.name)
        else:
            problems[node.name] = checkup.problems_in(report.health, status)
    enable = "Run `systemctl enable --now nodeward-agent` there."
    lacking = {
        "no agent": (without, enable),
        "only the hook, which repairs nothing": (hooks, enable),
        "a silent agent": (silent, "See `journalctl -u nodeward-agent` there, and its clock."),
    }
    yield from checkup.of_coverage(len(problems), lacking)
    yield from checkup.of_nodes(problems, _FIXES)


def _other_tools(config: Mapping[str, str]) -> Check:
    program = config.get("HealthCheckProgram", "")
    if program and "nodeward" not in Path(program).name:
        message = f"The HealthCheckProgram {program} may drain nodes too."
        fix = "Have it leave a reason that begins with `nodeward:` alone: another one ends the repair."
        return Check("other tools", CheckStatus.WARNING, message, fix)
    return Check("other tools", CheckStatus.OK, "slurm.conf names no other health check.")
