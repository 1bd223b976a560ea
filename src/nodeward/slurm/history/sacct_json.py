"""`sacct --json`, as the columns of text that `sacct -P` would have printed."""

import polars as pl
from msgspec import Struct, field

from nodeward.slurm.parse import formats
from nodeward.slurm.parse.jobs import job_id
from nodeward.slurm.parse.values import Number, Words, number, words


class _Part(Struct, frozen=True):
    """A job's place in an array, or in a heterogeneous job."""

    job_id: Number = None
    task_id: Number = None
    job_offset: Number = None


class _Signal(Struct, frozen=True):
    id: Number = None
    signal_id: Number = None


class _Exit(Struct, frozen=True):
    return_code: Number = None
    signal: _Signal = _Signal()


class _State(Struct, frozen=True):
    current: Words


class _Times(Struct, frozen=True):
    start: Number = None
    end: Number = None


class _Amount(Struct, frozen=True):
    type: str
    name: str | None = None
    count: int | None = None


class _Tres(Struct, frozen=True):
    allocated: list[_Amount] = []


class _Comments(Struct, frozen=True):
    administrator: str | None = None


class _Job(Struct, frozen=True):
    job_id: int
    state: _State
    time: _Times
    name: str | None = None
    user: str | None = None
    nodes: str | None = None
    array: _Part = _Part()
    het: _Part = _Part()
    exit_code: _Exit = _Exit()
    tres: _Tres = field(default_factory=_Tres)
    comment: _Comments = _Comments()


class _Document(Struct, frozen=True):
    jobs: list[_Job]


def read_columns(name: str, data: bytes, wanted: list[str]) -> pl.DataFrame:
    rows = list(map(_row, formats.decode(name, data, _Document).jobs))
    return pl.DataFrame(rows, dict.fromkeys(wanted, pl.String))


def _row(job: _Job) -> dict[str, str]:
    states = words(job.state.current)
    state = next((word for word in ("REQUEUED", "RESIZED") if word in states), "".join(states[:1]))
    code = number(job.exit_code.return_code) or 0
    signal = number(job.exit_code.signal.id) or number(job.exit_code.signal.signal_id) or 0
    # Slurm 22.05 reports every exit status as 0.
    unknown = state == "FAILED" and not code and not signal
    array, het = job.array, job.het
    parts = map(number, (array.job_id, array.task_id, het.job_id, het.job_offset))
    gres = (amount for amount in job.tres.allocated if amount.type == "gres")
    return {
        "jobid": job_id(job.job_id, *parts),
        "jobname": job.name or "",
        "user": job.user or "",
        "state": state,
        "exitcode": "" if unknown else f"{code}:{signal}",
        "start": str(number(job.time.start) or ""),
        "end": str(number(job.time.end) or ""),
        "nodelist": job.nodes or "",
        "alloctres": ",".join(f"gres/{amount.name}={amount.count}" for amount in gres),
        "admincomment": job.comment.administrator or "",
    }
