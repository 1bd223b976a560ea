"""`nodeward evidence`"""

import sys

import click
from msgspec.structs import replace

from nodeward import files
from nodeward.cli import output
from nodeward.cli.flags import logs, text_flag
from nodeward.cli.flags.live import Kubeconfig, kubernetes_flags
from nodeward.cli.flags.slurm import journal_flags, was_typed
from nodeward.cli.output import progress_bar
from nodeward.commands import evidence as api
from nodeward.commands import evidence_archive
from nodeward.live.agent import folder
from nodeward.repair.flow.fleet import Overview
from nodeward.views import ticket as view
from nodeward.views.page import printable


@click.command("evidence")
@click.argument("node")
@logs.flags
@text_flag("--archive", "FILE", "What to write. Default: evidence-NODE-TIME.tar.gz.")
@click.option("--force", is_flag=True, help="Replace the archive if it exists.")
@text_flag(
    "--state-dir", "FOLDER", f"The agent's folder. On the node, by default {folder.USUAL_FOLDER}."
)
@click.option(
    "--with-captures", is_flag=True, help="Include the agent's captures, which name tenants."
)
@click.option("--kubernetes", is_flag=True, help="Read the controller's records from the cluster.")
@kubernetes_flags
@journal_flags
@output.flags()
def command(
    node: str,
    logs: logs.Logs,
    archive: str | None,
    force: bool,
    state_dir: str | None,
    with_captures: bool,
    kubernetes: bool,
    kubeconfig: Kubeconfig,
    journal: str | None,
    output: output.Output,
) -> int:
    """Write one archive for a vendor's ticket about NODE, and print the summary to paste.

    PATH is whatever `scan` reads. On the node itself none is needed. The archive names no
    process, pod, job, user or other node, unless you add --with-captures.

    \b
    Examples:
      sudo nodeward evidence "$(hostname)"
      nodeward evidence gpu-042 /srv/syslog gpu-042/nvidia-smi-q.txt --kubernetes
      nodeward evidence gpu-042 nvidia-bug-report.log.gz --host gpu-042 --slurm
    """
    if archive:
        evidence_archive.check_target(archive, overwrite=force)
    paths, agent, warnings = folder.for_node(node, logs.paths, state_dir, logs.options.host)
    overview = _overview(kubernetes, kubeconfig, journal)
    inputs = api.Inputs(
        paths, logs.options, logs.policy, logs.repairs, overview, agent, with_captures
    )
    with progress_bar("Reading logs") as progress:
        ticket, captured = api.gather(node, inputs, logs.now, progress)
    path = archive or evidence_archive.usual_name(ticket)
    evidence_archive.write(path, ticket, captured, overwrite=force)
    name = files.display_name(path)
    output.emit(replace(ticket, archive=name, warnings=warnings + ticket.warnings), view.show)
    if output.form == "table":  # not among the text to paste, as a path can name a person
        print(printable(f"Wrote {name}"), file=sys.stderr)
    return 0


def _overview(kubernetes: bool, kubeconfig: Kubeconfig, journal: str | None) -> Overview | None:
    """Read the controller's records if asked. A file's `context` or `slurm` is for other commands."""
    kubernetes = kubernetes or was_typed("kubeconfig") or was_typed("context")
    if was_typed("slurm") or was_typed("journal"):
        if kubernetes:
            raise click.UsageError("the records are on Kubernetes or on Slurm; ask for one")
        from nodeward.slurm.live.journal import SlurmRepairClient

        return SlurmRepairClient(journal or "").overview()
    if kubernetes:
        from nodeward.kubeapi.repairs import KubernetesRepairClient

        return KubernetesRepairClient(kubeconfig.connect()).overview()
    return None
