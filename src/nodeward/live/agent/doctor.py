"""`nodeward doctor --local`: this machine as an agent would find it, with none running."""

import tempfile

from msgspec.structs import replace

from nodeward.errors import InputError
from nodeward.health import Policy
from nodeward.live.agent import setup
from nodeward.live.agent.monitor import Monitor, MonitorOptions
from nodeward.live.agent.site_commands import SiteCommands
from nodeward.protocol.health import SetupTopic
from nodeward.repair import checkup
from nodeward.repair.checkup import DRIVER, Check, CheckStatus, Checkup
from nodeward.sources.nvidia import installation
from nodeward.words import counted

_IN_CONFIG = "under [defaults.agent] in the configuration file"
_FIXES = {
    DRIVER: "Load the driver, or name its root in $NODEWARD_DRIVER_ROOTS.",
    SetupTopic.RESET: f'Set reset-command = "{{nvidia-smi}} --gpu-reset --id={{gpus}}" {_IN_CONFIG}.',
    SetupTopic.REBOOT: f'Set reboot-command = "systemctl reboot" {_IN_CONFIG}.',
    SetupTopic.TEST: f"Install DCGM, or set check-command {_IN_CONFIG}.",
    SetupTopic.COMMANDS: f"Correct it {_IN_CONFIG}.",
}


def checkup_of(commands: SiteCommands, options: MonitorOptions, policy: Policy) -> Checkup:
    with tempfile.TemporaryDirectory() as scratch:  # a running agent's state is left alone
        try:
            monitor = Monitor(options._replace(state_dir=scratch), policy)
        except InputError as error:
            return Checkup([Check("kernel log", CheckStatus.FAILED, f"{error}.", "Ask as root.")])
        try:
            monitor.probe()
            health, gpus, is_amd = monitor.health(), monitor.gpus(), monitor.has_amd_gpus
        finally:
            monitor.close()
    problems = {DRIVER: health.unchecked or "", **setup.problems(commands, gpus, is_amd=is_amd)}
    driver, *others = (replace(c, nodes=()) for c in checkup.of_nodes({"": problems}, _FIXES))
    if driver.status is CheckStatus.OK:
        found = None if is_amd else installation.find()
        where = f", by {found.library}" if found else ""
        driver = replace(driver, message=f"It answers for {counted(len(gpus), 'GPU')}{where}.")
    return Checkup(
        [Check("kernel log", CheckStatus.OK, f"{options.kmsg} can be read."), driver, *others]
    )
