"""What live repair asks of Slurm, and tells it."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC
from typing import Literal, NamedTuple

from nodeward import files
from nodeward.errors import InputError
from nodeward.progress import Progress
from nodeward.slurm.client import commands
from nodeward.slurm.client.commands import SlurmError
from nodeward.slurm.model import ON_NODES, Job, Node
from nodeward.slurm.parse import command_lines, hostlist, values
from nodeward.slurm.parse.jobs import parse_jobs
from nodeward.slurm.parse.nodes import parse_nodes

_UNIT = "\x1f"
_NODE_FIELDS = "StateComplete Gres Features CPUsState Reason Comment Extra"
# None is a user's free text, so no job can pass for another.
_JOB_FIELDS = (
    "JobID JobArrayID State NodeList StartTime EndTime TimeUsed Requeue BatchFlag "
    "tres-alloc tres-per-job tres-per-node tres-per-socket tres-per-task Partition"
)
_PASSED_ON = ("PATH", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER")


class OwnJob(NamedTuple):
    """A job that nodeward has submitted."""

    name: str
    number: int
    state: str
    wait_status: int
    """As wait(2) gives it."""
    reason: str


class Slurm:
    """Slurm's client commands. Each method runs one, and may raise SlurmError."""

    def __init__(self, run: commands.Runner = commands.run) -> None:
        self._run = run

    @classmethod
    def installed(cls) -> "Slurm":
        """Refuse if a command is missing. A service waits only for a Slurm that is down."""
        for command in ("scontrol", "sinfo", "squeue"):
            if not shutil.which(command):
                raise SlurmError(f"{command} is not installed here, or is not on PATH")
        return cls()

    def nodes(self) -> list[Node]:
        if not (nodes := parse_nodes("scontrol", self._run(command_lines.SHOW_NODES))):
            raise SlurmError("scontrol shows no nodes; PrivateData may hide them from you")
        return nodes

    def node(self, name: str) -> Node:
        """Read a node by sinfo, which fetches that one where scontrol would fetch them all."""
        rows = self._table(["sinfo", "-N", "-n", name], _NODE_FIELDS)
        if not rows:
            raise SlurmError(f"no partition has a node {name}")
        state, gres, features, cpus, reason, comment, extra = rows[0]
        return Node(
            name,
            tuple(values.words(state)),
            values.gpus_in_gres(gres),
            features=tuple(filter(None, features.split(","))),
            cpus_in_use=int(cpus.partition("/")[0]),
            reason="" if reason == "none" else reason,
            comment=comment,
            extra=extra,
        )

    def restarted_at(self, name: str) -> int:
        """Return when slurmctld or a node's slurmd last started, whichever is later, in epoch seconds."""
        shown = self._run(["scontrol", "show", "config"]) + self._run(
            ["scontrol", "show", "node", name]
        )
        starts = re.findall(rb"(?:^BOOT_TIME +=| SlurmdStartTime=) ?(\d{9,11})\b", shown, re.M)
        return max(map(int, starts), default=0)

    def config(self) -> dict[str, str]:
        """Read the settings of slurm.conf. One that is not set is empty."""
        shown = files.as_text(self._run(["scontrol", "show", "config"]))
        pairs = re.findall(r"^(\w+) *= *(.*?) *$", shown, re.M)
        return {name: "" if value == "(null)" else value for name, value in pairs}

    def is_administrator(self, user: str) -> bool:
        said = self._run(
            ["sacctmgr", "-n", "-P", "show", "user", f"name={user}", "format=AdminLevel"]
        )
        return said.strip() == b"Administrator"

    def time(self) -> int:
        """Return the time by slurmctld's clock, in epoch seconds."""
        if not (match := re.search(rb"sdiag output at .*\((\d+)\)", self._run(["sdiag"]))):
            raise SlurmError("sdiag does not say what time it is")
        return int(match[1])

    def name_of(self, host: str) -> str:
        """Find a host's node, which slurm.conf can call something else."""
        names = files.as_text(self._run(["scontrol", "show", "aliases", host])).split()
        return names[0] if len(names) == 1 else host

    def allocations(self, nodes: Iterable[str], *, ended_too: bool = False) -> list[Job]:
        """List the jobs on nodes. One that has ended is kept for MinJobAge, by default 5 min."""
        command = ["squeue", "-t", "all", "-w", hostlist.compress(nodes)]
        rows = self._table(command, _JOB_FIELDS)
        return [_allocation(*row) for row in rows if ended_too or row[2] in ON_NODES]

    def job(self, number: int) -> Job | None:
        """Read a job with its GPUs, unless its name or comment makes the record unreadable."""
        try:
            jobs = parse_jobs("scontrol", self._run([*command_lines.SHOW_JOBS, str(number)]), UTC)
        except InputError:
            return None
        return next((job for job in jobs or () if job.number == number), None)

    def drain(self, node: str, reason: str) -> None:
        self._update(f"NodeName={node}", "State=DRAIN", f"Reason={reason}")

    def resume(self, node: str) -> None:
        """Resume a node. Unlike UNDRAIN, this revives one that a slow reboot has left DOWN."""
        self._update(f"NodeName={node}", "State=RESUME")

    def reservations(self) -> set[str]:
        shown = files.as_text(self._run(["scontrol", "-o", "show", "reservation"]))
        return set(re.findall(r"^ReservationName=(\S+)", shown, re.M))

    def reserve(self, name: str, node: str) -> None:
        """Keep every job off a node that does not name the reservation, until that is deleted."""
        when, who = ("StartTime=now", "Duration=UNLIMITED"), f"Users={os.getuid()}"
        what = f"ReservationName={name}", f"Nodes={node}", "Flags=MAINT,IGNORE_JOBS"
        self._run(["scontrol", "create", "reservation", *what, *when, who])

    def delete_reservation(self, name: str) -> None:
        self._run(["scontrol", "delete", f"ReservationName={name}"])

    def submit(self, script: str, flags: Sequence[str], variables: Mapping[str, str]) -> None:
        """Submit a batch job. Of this process's environment, which has secrets, it gets only the paths."""
        kept = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        settings = (f"{name}={value}" for name, value in {**kept, **variables}.items())
        self._run(["env", "-i", *settings, "sbatch", *flags, script])

    def own_jobs(self, names: Iterable[str]) -> list[OwnJob]:
        """List this user's jobs of these names, until Slurm forgets them."""
        command = ["squeue", "-t", "all", "-u", str(os.getuid()), "-n", ",".join(names)]
        rows = self._table(command, "Name JobID State exit_code Reason")
        return [OwnJob(name, int(n), state, int(code), why) for name, n, state, code, why in rows]

    def cancel(self, job: OwnJob) -> None:
        self._run(["scancel", str(job.number)])

    def set_field(self, node: str, field: Literal["Comment", "Extra"], text: str) -> None:
        self._update(f"NodeName={node}", f"{field}={text}")

    def requeue(self, job: Job) -> None:
        self._run(["scontrol", "requeue", _exact(job)])

    def progress(self) -> dict[str, Progress]:
        """Read what the running jobs say in their comments. No comment can guess the delimiter."""
        mark = f"<{secrets.token_hex(4)}>"
        command = ["squeue", "-h", "-a", "-t", "running", "-O", f"JobArrayID:{mark},comment:{mark}"]
        cells = files.as_text(self._run(command)).split(mark)
        pairs = zip(cells[::2], cells[1::2], strict=False)
        return {job.strip(): Progress.of_comment(text) for job, text in pairs if "=" in text}

    def signal(self, job: Job, name: str) -> None:
        """Signal a job's batch script and all of its steps."""
        self._run(["scancel", f"--signal={name}", "--full", _exact(job)])

    def admin_comment(self, job: Job) -> str:
        rows = self._table(["squeue", "-t", "all", "-j", _exact(job)], "admin_comment")
        return rows[0][0] if rows else ""

    def set_admin_comment(self, job: Job, text: str) -> None:
        self._update(f"JobId={_exact(job)}", f"AdminComment={text}")

    def accounted_comment(self, job: Job) -> str:
        said = self._run(["sacct", "-n", "-X", "-P", "-j", _exact(job), "-o", "AdminComment"])
        return files.as_text(said).removesuffix("\n")

    def set_accounted_comment(self, job: Job, text: str) -> None:
        """Comment on a job that has ended. sacctmgr changes the text's case and quotes."""
        where = ["where", f"jobid={job.number}"]
        self._run(["sacctmgr", "-i", "modify", "job", *where, "set", f"AdminComment={text}"])

    def _update(self, *settings: str) -> None:
        self._run(["scontrol", "update", *settings])

    def _table(self, command: Sequence[str], fields: str) -> list[list[str]]:
        form = ",".join(f"{field}:{_UNIT}" for field in fields.split())
        text = files.as_text(self._run([*command, "-h", "-a", "-O", form]))
        rows = [row.split(_UNIT) for row in text.split(f"{_UNIT}\n")[:-1]]
        if any(len(row) != len(fields.split()) for row in rows) or (text.strip() and not rows):
            raise SlurmError(f"{command[0]} printed what nodeward cannot read: {text[:80]!r}")
        return [["" if cell == "(null)" else cell for cell in row] for row in rows]


def _exact(job: Job) -> str:
    """Name one job. The number of an array's last task also means the whole array."""
    return job.id if "_" in job.id else str(job.number)


def _allocation(number: str, name: str, state: str, nodes: str, *rest: str) -> Job:
    start, end, used, requeue, batch, tres, *asked, partitions = rest
    try:
        return Job(
            name,
            int(number),
            state,
            partitions=tuple(partitions.split(",")),
            start=values.epoch(start, UTC),
            end=values.epoch(end, UTC) if end.isdecimal() else None,
            ran=values.seconds(used) or 0,
            requeueable=requeue != "0" and batch != "0",
            gpus=values.gpus_in_tres(tres).get("", 0),
            nodes=dict.fromkeys(hostlist.expand(nodes)),
            asks_for_gpus=bool(re.search(r"\b(?:gpu|shard|mps)\b", " ".join([tres, *asked]))),
        )
    except ValueError as error:
        raise SlurmError(f"squeue printed what nodeward cannot read: {error}") from None
