"""`scontrol -d show job`: plain, `-o` and `--json`."""

import re
from datetime import tzinfo

from nodeward import files
from nodeward.errors import InputError
from nodeward.slurm.model import Job
from nodeward.slurm.parse import command_lines, documents, hostlist, jobs_json, values
from nodeward.slurm.parse.job_fields import gpus_of, indices_held, job_id

_START = re.compile(r"\nJobId=(?=\d+ (?:Array|Het|JobName=))")
# A name can hold anything, line breaks too.
_HEAD = re.compile(
    r"(\d{1,10}) (?:ArrayJobId=(\d+) ArrayTaskId=(\S+) )?(?:HetJobId=(\d+) HetJobOffset=(\d+) )?"
    r"(?:\w+=\S+ )*?JobName=(.{0,1024}?)\s+(?:(?:SLUID|HetJobIdSet)=\S+\s+)*UserId=([^\s(]*)\(\d+\) GroupId=",
    re.S,
)
_FIELD = re.compile(
    r" (JobState|Reason|Requeue|BatchFlag|RunTime|StartTime|EndTime|Partition|ReqNodeList"
    r"|NodeList|NumNodes|(?:Req|Alloc)?TRES|JOB_GRES)=(\S*)"
)
_GROUP = re.compile(r" Nodes=(\S+) CPU_IDs=\S* Mem=\S* GRES=(\S*)")
_ASKED = re.compile(r" TresPer(Node|Job)=(\S+)")
_NO_JOBS = b"No jobs in the system"


def parse_jobs(name: str, data: bytes, zone: tzinfo | None) -> list[Job] | None:
    """None if this is something else."""
    if documents.lists(data, "jobs"):
        return jobs_json.parse_jobs(name, data)
    records = _START.split(
        "\n" + files.as_text(documents.with_line_feeds(data)).replace("\t", " ")
    )[1:]
    if not records:
        return [] if _NO_JOBS in data else None
    jobs = [job for record in records if (job := _from_text(name, record, zone))]
    if not jobs:
        raise InputError(
            name, f"no job is complete; save the whole output of `{command_lines.JOBS}`"
        )
    return jobs


def _from_text(file: str, record: str, zone: tzinfo | None) -> Job | None:
    """None for what only looks like a record, as a line of a job's comment can."""
    if not (head := _HEAD.match(record)):
        return None
    number, array, task, het, offset, name, user = head.groups()
    # The fields that matter come before the paths and comments, which are the user's to choose.
    fixed, _, rest = record[head.end() :].partition(" MinCPUsNode=")
    if not rest:
        return None
    field, asked = dict(_FIELD.findall(fixed)), dict(_ASKED.findall(rest))
    tres = values.gpus_in_tres(field.get("AllocTRES", "")) or values.gpus_in_tres(
        field.get("ReqTRES") or field.get("TRES", "")
    )
    try:
        count = int(field["NumNodes"].partition("-")[0])
        nodes: dict[str, tuple[int, ...] | None] = dict.fromkeys(hostlist.expand(field["NodeList"]))
        for group, gres in _GROUP.findall(fixed):
            held = indices_held(gres, field.get("JOB_GRES", ""))
            nodes.update(dict.fromkeys(hostlist.expand(group), held))
        return Job(
            job_id(int(number), array, task, het, offset),
            int(number),
            field["JobState"],
            name,
            user,
            tuple(field["Partition"].split(",")),
            field["Reason"],
            values.epoch(field["StartTime"], zone),
            values.epoch(field["EndTime"], zone),
            values.seconds(field["RunTime"]) or 0,
            field["Requeue"] == "1" and field["BatchFlag"] != "0",
            count,
            *gpus_of(tres, asked.get("Node", ""), asked.get("Job", ""), count, nodes),
            required_nodes=tuple(hostlist.expand(field["ReqNodeList"])),
            nodes=nodes,
        )
    except (KeyError, ValueError) as error:
        cause = f"it has no {error.args[0]}" if isinstance(error, KeyError) else str(error)
        raise InputError(file, cause, f"job {number}") from None
