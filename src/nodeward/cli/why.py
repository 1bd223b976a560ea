"""`nodeward why`"""

from datetime import timedelta
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from nodeward import files
from nodeward.cli import output
from nodeward.cli.flags import cluster as cluster_flags
from nodeward.cli.flags import logs as log_flags
from nodeward.cli.flags import prometheus, text_flag
from nodeward.cli.flags.slurm import USUAL_JOURNAL, was_typed
from nodeward.commands import why as api
from nodeward.inputs.cluster import ClusterSource
from nodeward.postmortem.accounting import is_job_id
from nodeward.protocol.repairs import Record
from nodeward.slurm.parse.formats import any_is_slurms
from nodeward.views import why as view

if TYPE_CHECKING:
    from nodeward.prometheus import Server


@click.command("why")
@click.argument("job", required=False)
@click.option(
    "--failed",
    is_flag=True,
    help="All jobs that died since --since, by cause and node. Takes no JOB.",
)
@text_flag("--job-output", "FILE", "What the job printed. Repeatable.", multiple=True)
@cluster_flags.flags
@prometheus.flags("past pods")
@cluster_flags.slurm_flag
@text_flag("--jobs", "FILE", "The output of sacct. Repeatable.", multiple=True)
@text_flag(
    "--journal",
    "FILE",
    "On Slurm, the controller's journal. On a live cluster, the usual one is read if it exists.",
)
@cluster_flags.scheduler_flag
@log_flags.flags
@output.flags("csv")
def command(
    job: str | None,
    failed: bool,
    job_output: tuple[str, ...],
    source: ClusterSource,
    server: "Server | None",
    slurm: bool,
    jobs: tuple[str, ...],
    journal: str | None,
    logs: log_flags.Logs,
    output: output.Output,
) -> int:
    """Say why a job died: the machine, a limit, the scheduler or the program itself.

    JOB is Kind/namespace/name, namespace/name, or a Slurm id. PATH is a kernel log of its nodes, as
    for `nodeward scan`. Live, it also reads what the agents and the controller have stored.

    \b
    Examples:
      nodeward why PyTorchJob/ml/pretrain
      nodeward why ml/train-0 /srv/syslog --cluster cluster.json --job-output train.log
      nodeward why 4711 /srv/syslog --slurm
      nodeward why --failed --since 24h /srv/syslog --jobs sacct.txt
    """
    paths = list(click.get_current_context().params["paths"])
    if failed and job_output:
        raise click.UsageError("--job-output is one job's, and cannot go with --failed")
    if failed and job:
        paths.insert(0, job)
    elif not (job or failed):
        raise click.UsageError("name a JOB, or use --failed")
    if [*paths, *source.paths, *jobs, *job_output].count(files.STDIN) > 1:
        raise click.UsageError("standard input can be only one of the inputs")
    since, until, zone = logs.options.since, logs.options.until, logs.options.zone
    is_slurms = (
        slurm or jobs or any_is_slurms(source.paths) or (not failed and is_job_id(job or ""))
    )
    # The period selects jobs. Logs are read whole, or a program would be blamed for a fault left out.
    options = replace(logs.options, since=None, until=None)
    scan = logs._replace(paths=paths, options=options).scan_with_gaps() if paths else None
    if failed and not (since or source.paths or jobs):
        since = logs.now - timedelta(days=1)
    jobs_source: api.JobSource
    if is_slurms:
        from nodeward.commands.why.slurm import SlurmJobs

        if was_typed("kubeconfig") or was_typed("context"):
            raise click.UsageError("--kubeconfig and --context are for Kubernetes, not for Slurm")
        if server and was_typed("url"):
            raise click.UsageError("--prometheus is for Kubernetes, not for Slurm")
        saved = [*source.paths, *jobs]
        jobs_source = SlurmJobs(saved, zone, _records(journal, is_live=not saved))
    else:
        from nodeward.commands.why.kubernetes import KubernetesJobs

        jobs_source = KubernetesJobs.with_history(
            source, server, None if failed else job, since, until, optional=not was_typed("url")
        )
    if failed:
        found = api.failures(jobs_source, scan, since, until, zone)
        output.emit(found, view.show_failures, csv=view.failures_as_csv)
        return found.actionable
    answer = api.why(job or "", jobs_source, scan, job_output, zone)
    output.emit(answer, view.show, csv=view.as_csv)
    return answer.actionable


def _records(journal: str | None, *, is_live: bool) -> dict[str, Record]:
    from nodeward.slurm.live.journal import SlurmRepairClient

    path = journal or (USUAL_JOURNAL if is_live and files.is_readable(USUAL_JOURNAL) else None)
    return dict(SlurmRepairClient(path).overview().records) if path else {}
