"""`scontrol show job --json`"""

from msgspec import Struct

from nodeward.errors import InputError
from nodeward.slurm.model import Job
from nodeward.slurm.parse import documents, hostlist, values
from nodeward.slurm.parse.job_fields import gpus_of, indices_held, job_id


class _JsonJob(Struct, frozen=True):
    job_id: int
    job_state: values.Words
    name: str = ""
    user_name: str = ""
    partition: str = ""
    state_reason: str = ""
    array_job_id: values.Number = None
    array_task_id: values.Number = None
    array_task_string: str | None = None
    het_job_id: values.Number = None
    het_job_offset: values.Number = None
    start_time: values.Number = None
    end_time: values.Number = None
    requeue: bool = False
    batch_flag: bool = False
    node_count: values.Number = None
    nodes: str | None = None
    required_nodes: str | None = None
    gres_detail: list[str] = []
    tres_req_str: str | None = None
    tres_alloc_str: str | None = None
    tres_per_node: str | None = None
    tres_per_job: str | None = None


class _Document(Struct, frozen=True):
    jobs: list[_JsonJob]
    last_update: values.Number = None


def parse_jobs(name: str, data: bytes) -> list[Job]:
    document = documents.decode(name, data, _Document)
    try:
        return [_from_json(job, values.number(document.last_update)) for job in document.jobs]
    except ValueError as error:
        raise InputError(name, str(error)) from None


def _from_json(job: _JsonJob, now: int | None) -> Job:
    names, states = hostlist.expand(job.nodes or ""), values.words(job.job_state)
    nodes: dict[str, tuple[int, ...] | None] = dict.fromkeys(names)
    tres = values.gpus_in_tres(job.tres_alloc_str or job.tres_req_str or "")
    if len(job.gres_detail) == len(names):
        nodes.update(
            zip(names, (indices_held(gres, gres) for gres in job.gres_detail), strict=True)
        )
    start, count = values.number(job.start_time) or None, values.number(job.node_count) or 1
    array = (
        values.number(job.array_job_id),
        job.array_task_string or values.number(job.array_task_id),
    )
    het = values.number(job.het_job_id), values.number(job.het_job_offset)
    return Job(
        job_id(job.job_id, *array, *het),
        job.job_id,
        "COMPLETING" if "COMPLETING" in states else "".join(states[:1]),
        job.name,
        job.user_name,
        tuple(job.partition.split(",")),
        job.state_reason,
        start,
        values.number(job.end_time) or None,
        max(0, now - start) if now and start else 0,
        job.requeue and job.batch_flag,
        count,
        *gpus_of(tres, job.tres_per_node or "", job.tres_per_job or "", count, nodes),
        required_nodes=tuple(hostlist.expand(job.required_nodes or "")),
        nodes=nodes,
    )
