"""Jobs on Slurm, for `why`."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo

from nodeward import files
from nodeward.commands.why import Wait
from nodeward.errors import InputError, NodewardError
from nodeward.postmortem import accounting
from nodeward.postmortem.accounting import Row
from nodeward.postmortem.nodes import Witnesses
from nodeward.postmortem.runs import Attempt, Ending, Rank
from nodeward.protocol.repairs import Record
from nodeward.slurm.answers import fit
from nodeward.slurm.client import commands, messages
from nodeward.slurm.history import lookup, text_table
from nodeward.slurm.history.accounting import parse_runs
from nodeward.slurm.loading import SlurmSource, files_in
from nodeward.slurm.model import SlurmCluster
from nodeward.slurm.parse import command_lines, formats
from nodeward.slurm.parse.snapshot import parse_snapshot
from nodeward.words import counted

_SACCT_SECONDS = 600


class SlurmJobs:
    """Reads saved files of either kind, sacct's and scontrol's. With none, it runs both."""

    def __init__(
        self, paths: Sequence[str], zone: tzinfo | None, records: Mapping[str, Record]
    ) -> None:
        self._zone, self._is_live, self.warnings = zone, not paths, list[str]()
        self._tables: list[tuple[str, bytes]] = []
        saved = [(files.display_name(path), files.read_bytes(path)) for path in files_in(paths)]
        others = []
        for name, data in saved:
            snapshot = parse_snapshot(name, data) if data[:100].lstrip().startswith(b"{") else None
            if _is_accounting(data) or (snapshot and snapshot.accounting):
                self._tables.append((name, data))
            if snapshot or not _is_accounting(data):
                others.append((name, data))
        if self._is_live:
            self._cluster = SlurmSource().load()
        else:
            self._cluster = (
                SlurmSource(zone=zone).of_saved(others) if others else SlurmCluster([], None)
            )
        nodes = self._cluster.nodes
        reports = {node.name: messages.read(node.extra, messages.AgentReport) for node in nodes}
        self.witnesses = Witnesses(
            records=records,
            healths={name: report.health for name, report in reports.items() if report},
            sizes={node.name: node.gpus for node in nodes if node.gpus},
            aliases={node.name: node.aliases for node in nodes},
        )

    def attempts(self, job: str) -> list[Attempt]:
        if not accounting.is_job_id(job):
            raise NodewardError(f"{job!r} is not the id of a Slurm job, such as 4711 or 4711_2")
        self._ask(command_lines.sacct_of(job))
        asked = job.partition("+")[0]
        rows = [row for row in self._rows(asked) if accounting.is_part_of(row.job, asked)]
        found = accounting.attempts_by_job(rows, self.witnesses.sizes)
        for waiting in self._cluster.jobs or ():
            if waiting.waits and accounting.is_part_of(waiting.id, asked):
                name, rank = waiting.id.partition("+")[0], Rank(waiting.id, "", Ending.PENDING)
                *earlier, last = found.get(name) or [Attempt(name, [], slurm=True)]
                found[name] = [*earlier, last._replace(ranks=[*last.ranks, rank])]
        if not found and self._tables and not self._is_live and self._cluster.jobs is None:
            raise NodewardError(
                f"there is no job {job} that has started; if it still waits, give the output of "
                f"`{command_lines.NODES}` and `{command_lines.JOBS}` with --cluster"
            )
        if not found:
            hint = (
                ""
                if self._is_live or self._tables
                else f"; give the output of `{command_lines.SACCT}` with --jobs"
            )
            raise NodewardError(f"there is no job {job} that has started or waits{hint}")
        return self._worst_task(list(found.values()))

    def _worst_task(self, tasks: Sequence[list[Attempt]]) -> list[Attempt]:
        """Choose among an array's tasks: the first that died, else one that has not completed."""
        died = [task for task in tasks if task[-1].first_to_die]
        open_ones = [
            task
            for task in tasks
            if any(rank.ending is not Ending.COMPLETED for rank in task[-1].ranks)
        ]
        chosen = (
            min(died, key=lambda task: task[-1].ranks[0].end or 0)
            if died
            else (open_ones or tasks)[0]
        )
        if tasks[1:]:
            self.warnings.append(
                f"{len(died):,} of its {counted(len(tasks), 'task')} died; this is about {chosen[-1].job}"
            )
        return chosen

    def every_attempt(self, since: datetime | None) -> list[Attempt]:
        since_then = since or datetime.now(UTC) - timedelta(days=1)
        self._ask(command_lines.sacct(f"{since_then.astimezone():%Y-%m-%dT%H:%M:%S}", "now"))
        rows = (row for row in self._rows(None) if row.state != "COMPLETED" or row.failed_steps)
        recent = (row for row in rows if not (since and row.end and row.end < since.timestamp()))
        return [
            each
            for own in accounting.attempts_by_job(recent, self.witnesses.sizes).values()
            for each in own
        ]

    def _ask(self, command: Sequence[str]) -> None:
        try:
            if self._is_live:
                self._tables = [("sacct", commands.run(command, _SACCT_SECONDS))]
        except commands.SlurmError as error:
            self.warnings.append(f"{error}; only the jobs that scontrol still shows are known")

    def _rows(self, job: str | None) -> list[Row]:
        """List the runs that accounting has. The queue knows better of those that it has not seen end."""
        nodes = {node.name: node for node in self._cluster.nodes}
        rows = {(row.job, row.start): row for row in self._accounted(job)}
        for shown in self._cluster.jobs or ():
            row = accounting.row_of(shown, nodes)
            known = rows.get((row.job, row.start))
            if shown.start and shown.nodes and not shown.waits and not (known and known.end):
                rows[row.job, row.start] = row._replace(
                    cards=row.cards or (known.cards if known else None)
                )
        return list(rows.values())

    def _accounted(self, job: str | None) -> Iterator[Row]:
        for name, data in self._tables:
            reading = self._zone, self.warnings.append
            runs = (
                lookup.runs_of(name, data, job, *reading)
                if job
                else parse_runs(name, data, *reading)
            )
            if runs is None:
                raise InputError(
                    name,
                    f"it is not the output of sacct with its header; save that of `{command_lines.SACCT}`",
                )
            if job:
                runs = runs.filter(runs["job"].str.starts_with(job))
            yield from map(Row._make, runs.select(Row._fields).iter_rows())

    def wait_of(self, job: str) -> Wait | None:
        answers = fit.fit(self._cluster, job, self._zone, pending=False).pods
        answer = next((each for each in answers if isinstance(each, fit.JobFit)), None)
        return Wait(answer.message or answer.reason, answer.next_steps) if answer else None


def _is_accounting(data: bytes) -> bool:
    if formats.lists(data, "jobs") and b'"slurmSnapshotVersion"' not in data[:100]:
        return b'"steps"' in data
    header = text_table.find_header(data, "jobid|jobidraw", "state")
    return header is not None and "end" in header.titles
