"""`scontrol -d show job`: plain, `-o` and `--json`."""

import functools
import re
from collections.abc import Iterable
from datetime import tzinfo

from msgspec import Struct
from msgspec.structs import replace

from nodeward import files
from nodeward.errors import InputError
from nodeward.progress import Progress
from nodeward.slurm.model import Job
from nodeward.slurm.parse import command_lines, formats, hostlist, values
from nodeward.slurm.parse.requests import Needs, Request, gpus_requested, needs_of
from nodeward.slurm.parse.values import Number, Words, number, words

_START = re.compile(r"\nJobId=(?=\d+ (?:Array|Het|JobName=))")
# A name can hold anything, line breaks too.
_HEAD = re.compile(
    r"(\d{1,10}) (?:ArrayJobId=(\d+) ArrayTaskId=(\S+) )?(?:HetJobId=(\d+) HetJobOffset=(\d+) )?"
    r"(?:\w+=\S+ )*?JobName=(.{0,1024}?)\s+(?:(?:SLUID|HetJobIdSet)=\S+\s+)*UserId=([^\s(]*)\(\d+\) GroupId=",
    re.S,
)
_FIELD = re.compile(
    r" (JobState|Reason|Requeue|BatchFlag|RunTime|StartTime|EndTime|Partition|ReqNodeList"
    r"|NodeList|NumNodes|(?:Req|Alloc)?TRES|JOB_GRES|Account|QOS|Dependency|ExcNodeList"
    r"|SchedNodeList|NumCPUs|CPUs/Task|ReqB:S:C:T|Socks/Node)=(\S*)"
)
_GROUP = re.compile(r" Nodes=(\S+) CPU_IDs=\S* Mem=\S* GRES=(\S*)")
_ASKED = re.compile(r" TresPer(Node|Job|Socket|Task)=(\S+)")
_PER_GPU = re.compile(r" (Cpus|Mem)PerTres=(\S+)")
_WISH = re.compile(r" (MinMemory\w+|MinTmpDiskNode|Features|Reservation|Contiguous|Licenses)=(\S*)")
_SIZES = ("NumNodes", "NumCPUs", "CPUs/Task", "ReqB:S:C:T", "Socks/Node", "ReqTRES", "TRES")
_FREE_TEXT = re.compile(r" (?:Network|Command|WorkDir)=")
_NO_SHORT_VALUE = 0xFFFE
_NO_JOBS = b"No jobs in the system"
_gpus_in = functools.lru_cache(1024)(values.gpus_in_tres)
_seconds = functools.lru_cache(1024)(values.seconds)
_Held = dict[str, tuple[int, ...] | None]
"""The indices of a job's GPUs on each node, or None where Slurm does not say."""


def parse_jobs(name: str, data: bytes, zone: tzinfo | None) -> list[Job] | None:
    """Parse scontrol's jobs. Return None for other data."""
    if formats.lists(data, "jobs"):
        return _parse_json(name, data)
    text = files.as_text(formats.as_printed(formats.with_line_feeds(data))).replace("\t", " ")
    records = _START.split("\n" + text)[1:]
    if not records:
        return [] if _NO_JOBS in data else None
    jobs = _within_limit(name, filter(None, (_from_text(name, r, zone) for r in records)))
    # scontrol ends each job with a blank line, so this is no lookalike in a comment.
    cut = " MinCPUsNode=" not in records[-1] and not re.search(r"\n\s*\n", records[-1])
    if jobs and cut and " StdErr=" not in records[-1] and " WorkDir=" not in records[-1]:
        cause = f"it is cut off; save the whole output of `{command_lines.JOBS}`"
        raise InputError(name, cause, f"job {records[-1].split()[0]}")
    if not jobs:
        cause = f"no job is complete; save the whole output of `{command_lines.JOBS}`"
        raise InputError(name, cause)
    return jobs


def _within_limit(file: str, jobs: Iterable[Job]) -> list[Job]:
    kept, names = [], 0
    for job in jobs:
        if (names := names + len(job.nodes) + len(job.required_nodes)) > hostlist.MAX_RUNNING:
            raise InputError(file, hostlist.TOO_MANY_RUNNING, f"job {job.number}")
        kept.append(job)
    return kept


def _from_text(file: str, record: str, zone: tzinfo | None) -> Job | None:
    """Parse one job. Return None for a lookalike, such as a line of a job's comment."""
    if not (head := _HEAD.match(record)):
        return None
    digits, array, task, het, offset, name, user = head.groups()
    # The fields that matter come before the paths and comments, which are the user's to choose.
    fixed, _, rest = record[head.end() :].partition(" MinCPUsNode=")
    if not rest:
        return None
    field, asked = dict(_FIELD.findall(fixed)), dict(_ASKED.findall(rest))
    requested = field.get("ReqTRES") or field.get("TRES", "")
    tres = _gpus_in(field.get("AllocTRES", "")) or _gpus_in(requested)
    try:
        count = int(field["NumNodes"].partition("-")[0])
        nodes: _Held = dict.fromkeys(_hosts(field["NodeList"]))
        for group, gres in _GROUP.findall(fixed) if " CPU_IDs=" in fixed else ():
            held = _indices_held(gres, field.get("JOB_GRES", ""))
            nodes.update(dict.fromkeys(hostlist.expand(group), held))
        job = Job(
            job_id(int(digits), array, task, het, offset),
            int(digits),
            field["JobState"],
            name,
            user,
            tuple(field["Partition"].split(",")),
            field["Reason"],
            values.epoch(field["StartTime"], zone),
            values.epoch(field["EndTime"], zone),
            _seconds(field["RunTime"]) or 0,
            field["Requeue"] == "1" and field["BatchFlag"] != "0",
            count,
            *_gpu_counts(tres, asked.get("Node", ""), asked.get("Job", ""), count, nodes),
            required_nodes=_hosts(field["ReqNodeList"]),
            nodes=nodes,
        )
        if job.waits:
            return _with_wishes(job, field, asked, rest)
        return _with_progress(job, rest.partition(" Comment=")[2])
    except (KeyError, ValueError) as error:
        cause = f"it has no {error.args[0]}" if isinstance(error, KeyError) else str(error)
        raise InputError(file, cause, f"job {digits}") from None


def _with_progress(job: Job, comment: str) -> Job:
    return replace(job, progress=Progress.of_comment(comment)) if comment else job


def _with_wishes(job: Job, field: dict[str, str], asked: dict[str, str], rest: str) -> Job:
    """Add the rest of what a waiting job asks for. `rest` is what follows `MinCPUsNode=`."""
    free_text = _FREE_TEXT.search(rest)
    wishes = rest[: free_text.start()] if free_text else rest
    per_tres = (*asked.items(), *(_PER_GPU.findall(rest) if "PerTres=" in rest else ()))
    needs = _needs(job.node_count, job.gpus, tuple(map(field.get, _SIZES)), wishes, per_tres)
    wish = _wishes(wishes)
    return replace(
        job,
        account=_unless_null(field.get("Account")),
        qos=_unless_null(field.get("QOS")),
        dependency=_unless_null(field.get("Dependency")),
        reservation=wish.get("Reservation", ""),
        licenses=wish.get("Licenses", ""),
        constraint=wish.get("Features", ""),
        excluded_nodes=_hosts(field.get("ExcNodeList")),
        planned_nodes=_hosts(field.get("SchedNodeList")),
        **needs,
    )


@functools.lru_cache(8192)
def _needs(
    nodes: int,
    gpus: int,
    sizes: tuple[str | None, ...],
    wishes: str,
    per_tres: tuple[tuple[str, str], ...],
) -> Needs:
    """Read a request, which many jobs of a queue share. `sizes` are the values of `_SIZES`."""
    field = dict(zip(_SIZES, map(_unless_null, sizes), strict=True))
    wish, per = _wishes(wishes), dict(per_tres)
    cores = field["ReqB:S:C:T"].split(":")[2:3]
    request = Request(
        nodes=nodes,
        max_nodes=int(field["NumNodes"].partition("-")[2] or 0),
        gpus=gpus,
        cpus=int(field["NumCPUs"].partition("-")[0] or 0),
        cpus_per_node=_count(wishes.partition(" ")[0].strip()),
        cpus_per_task=_count(field["CPUs/Task"]),
        memory_per_node=values.mebibytes(wish.get("MinMemoryNode", "")),
        memory_per_cpu=values.mebibytes(wish.get("MinMemoryCPU", "")),
        tres=field["ReqTRES"] or field["TRES"],
        tres_per_node=per.get("Node", ""),
        tres_per_job=per.get("Job", ""),
        tres_per_socket=per.get("Socket", ""),
        tres_per_task=per.get("Task", ""),
        cpus_per_tres=per.get("Cpus", ""),
        memory_per_tres=per.get("Mem", ""),
        disk=wish.get("MinTmpDiskNode", "0") != "0",
        contiguous=wish.get("Contiguous") == "1",
        layout=max(map(_count, [field["Socks/Node"], *cores])) > 1,
    )
    return needs_of(request)


@functools.lru_cache(4096)
def _wishes(text: str) -> dict[str, str]:
    return {key: _unless_null(value) for key, value in _WISH.findall(text) if value}


def _unless_null(text: str | None) -> str:
    return text if text and text != "(null)" else ""


def _count(text: str) -> int:
    """Parse a number, or return 0 for `*` and `N/A`."""
    return int(text) if text.isdecimal() else 0


def _hosts(text: str | None) -> tuple[str, ...]:
    return tuple(hostlist.expand(names)) if (names := _unless_null(text)) else ()


class _JsonJob(Struct, frozen=True):
    job_id: int
    job_state: Words
    name: str = ""
    user_name: str = ""
    partition: str = ""
    state_reason: str = ""
    array_job_id: Number = None
    array_task_id: Number = None
    array_task_string: str | None = None
    het_job_id: Number = None
    het_job_offset: Number = None
    start_time: Number = None
    end_time: Number = None
    requeue: bool = False
    batch_flag: bool = False
    node_count: Number = None
    nodes: str | None = None
    required_nodes: str | None = None
    gres_detail: list[str] = []
    tres_req_str: str | None = None
    tres_alloc_str: str | None = None
    tres_per_node: str | None = None
    tres_per_job: str | None = None
    tres_per_socket: str | None = None
    tres_per_task: str | None = None
    state_description: str | None = None
    account: str | None = None
    comment: str | None = None
    qos: str | None = None
    dependency: str | None = None
    resv_name: str | None = None
    licenses: str | None = None
    features: str | None = None
    excluded_nodes: str | None = None
    scheduled_nodes: str | None = None
    max_nodes: Number = None
    cpus: Number = None
    minimum_cpus_per_node: Number = None
    memory_per_node: Number = None
    memory_per_cpu: Number = None
    cpus_per_task: Number = None
    cpus_per_tres: str | None = None
    memory_per_tres: str | None = None
    minimum_tmp_disk_per_node: Number = None
    contiguous: bool = False
    sockets_per_node: Number = None
    cores_per_socket: Number = None


class _Document(Struct, frozen=True):
    jobs: list[_JsonJob]
    last_update: Number = None


def _parse_json(name: str, data: bytes) -> list[Job]:
    document = formats.decode(name, data, _Document)
    try:
        now = number(document.last_update)
        return _within_limit(name, (_from_json(job, now) for job in document.jobs))
    except ValueError as error:
        raise InputError(name, str(error)) from None


def _from_json(job: _JsonJob, now: int | None) -> Job:
    names, states = hostlist.expand(job.nodes or ""), words(job.job_state)
    nodes: _Held = dict.fromkeys(names)
    tres = values.gpus_in_tres(job.tres_alloc_str or job.tres_req_str or "")
    if len(job.gres_detail) == len(names):
        held = (_indices_held(gres, gres) for gres in job.gres_detail)
        nodes.update(zip(names, held, strict=True))
    start, count = number(job.start_time) or None, number(job.node_count) or 1
    array = number(job.array_job_id), job.array_task_string or number(job.array_task_id)
    het = number(job.het_job_id), number(job.het_job_offset)
    found = Job(
        job_id(job.job_id, *array, *het),
        job.job_id,
        "COMPLETING" if "COMPLETING" in states else "".join(states[:1]),
        job.name,
        job.user_name,
        tuple(job.partition.split(",")),
        re.sub(r"\s", "_", job.state_description or job.state_reason),  # as the text has it
        start,
        number(job.end_time) or None,
        max(0, now - start) if now and start else 0,
        job.requeue and job.batch_flag,
        count,
        *_gpu_counts(tres, job.tres_per_node or "", job.tres_per_job or "", count, nodes),
        required_nodes=tuple(hostlist.expand(job.required_nodes or "")),
        nodes=nodes,
    )
    return (
        _with_json_wishes(found, job) if found.waits else _with_progress(found, job.comment or "")
    )


def _with_json_wishes(found: Job, job: _JsonJob) -> Job:
    layout = number(job.sockets_per_node), number(job.cores_per_socket)
    request = Request(
        nodes=found.node_count,
        max_nodes=number(job.max_nodes) or 0,
        gpus=found.gpus,
        cpus=number(job.cpus) or 0,
        cpus_per_node=number(job.minimum_cpus_per_node) or 0,
        cpus_per_task=number(job.cpus_per_task) or 0,
        memory_per_node=number(job.memory_per_node) or 0,
        memory_per_cpu=number(job.memory_per_cpu) or 0,
        tres=job.tres_req_str or "",
        tres_per_node=job.tres_per_node or "",
        tres_per_job=job.tres_per_job or "",
        tres_per_socket=job.tres_per_socket or "",
        tres_per_task=job.tres_per_task or "",
        cpus_per_tres=job.cpus_per_tres or "",
        memory_per_tres=job.memory_per_tres or "",
        disk=bool(number(job.minimum_tmp_disk_per_node)),
        contiguous=job.contiguous,
        layout=any(1 < (count or 0) < _NO_SHORT_VALUE for count in layout),
    )
    return replace(
        found,
        account=job.account or "",
        qos=job.qos or "",
        dependency=job.dependency or "",
        reservation=job.resv_name or "",
        licenses=job.licenses or "",
        constraint=job.features or "",
        excluded_nodes=_hosts(job.excluded_nodes),
        planned_nodes=_hosts(job.scheduled_nodes),
        **needs_of(request),
    )


def job_id(plain: int, array: object, task: object, het: object, offset: object) -> str:
    """Spell a job's id as squeue does: `11_2`, `34_[1-5]`, `12+1` or the plain number."""
    if array and task is not None:
        return f"{array}_{task}" if str(task).isdecimal() else f"{array}_[{task}]"
    return f"{het}+{offset}" if het else str(plain)


@functools.lru_cache(1024)
def _indices_held(gres: str, whole_job: str) -> tuple[int, ...] | None:
    """Return the indices of a job's GPUs. Slurm has none for an ended job or a share of a GPU."""
    shares = re.search(r"\b(?:gpu|shard|mps)\b", whole_job)
    return values.gpu_indices(gres) or (None if shares else ())


def _gpu_counts(
    tres: dict[str, int], per_node: str, per_job: str, node_count: int, nodes: _Held
) -> tuple[int, int, str]:
    """Count a job's GPUs in all and per node, with their type. TRES has them only if accounted."""
    each, whole = gpus_requested(per_node), gpus_requested(per_job)
    total = (
        tres.get("")
        or sum(len(indices or ()) for indices in nodes.values())
        or sum(whole.values())
        or sum(each.values()) * node_count
    )
    return total, sum(each.values()), next(filter(None, [*each, *whole]), "")
