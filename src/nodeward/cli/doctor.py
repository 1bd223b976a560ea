"""`nodeward doctor`"""

import click

from nodeward.cli import config, output
from nodeward.cli.flags.live import Kubeconfig, kubernetes_flags, seconds_flag
from nodeward.cli.flags.slurm import journal_flags
from nodeward.views import doctor as view


@click.command("doctor")
@click.option("--local", is_flag=True, help="Check this GPU node alone, with no cluster or agent.")
@seconds_flag("--agent-silence", "5m", "An agent that is silent this long is unknown.")
@kubernetes_flags
@journal_flags
@output.flags()
def command(
    local: bool,
    agent_silence: float,
    kubeconfig: Kubeconfig,
    journal: str | None,
    output: output.Output,
) -> int:
    """Say whether live repair would work here, and how to mend what is in its way.

    It changes nothing. The status is 1 if a check fails or has no answer, and 0 for warnings.

    \b
    Examples:
      nodeward doctor
      nodeward doctor --slurm
      sudo nodeward doctor --local
    """
    if local:
        from nodeward.cli.agent import as_configured
        from nodeward.live.agent.doctor import checkup_of as of_this_node

        file = config.current()
        checkup = of_this_node(*as_configured(file.name), file.policy)
    elif journal is not None:
        from nodeward.slurm.client.control import Slurm
        from nodeward.slurm.live.doctor import checkup_of

        checkup = checkup_of(Slurm.installed(), journal, agent_silence)
    else:
        from nodeward.live.kubernetes.doctor import Doctor

        checkup = Doctor(kubeconfig.connect(), agent_silence).checkup()
    output.emit(checkup, view.show)
    return 0 if checkup.is_sound else 1
