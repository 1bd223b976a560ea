"""The fields of a job that read alike in text and in JSON."""

import functools
import re

from nodeward.slurm.parse import values


def job_id(number: int, array: object, task: object, het: object, offset: object) -> str:
    """`11_2`, `34_[1-5]`, `12+1` or the plain number."""
    if array and task is not None:
        return f"{array}_{task}" if str(task).isdecimal() else f"{array}_[{task}]"
    return f"{het}+{offset}" if het else str(number)


@functools.lru_cache(1024)
def indices_held(gres: str, whole_job: str) -> tuple[int, ...] | None:
    """Slurm forgets the indices when a job ends, and gives none for a share of a GPU."""
    shares = re.search(r"\b(?:gpu|shard|mps)\b", whole_job)
    return values.gpu_indices(gres) or (None if shares else ())


def gpus_of(
    tres: dict[str, int],
    per_node: str,
    per_job: str,
    node_count: int,
    nodes: dict[str, tuple[int, ...] | None],
) -> tuple[int, int, str]:
    """In all, on each node, and their type. TRES has none where the site does not account for them."""
    each, whole = _requested(per_node), _requested(per_job)
    total = (
        tres.get("")
        or sum(len(indices or ()) for indices in nodes.values())
        or sum(whole.values())
        or sum(each.values()) * node_count
    )
    return total, sum(each.values()), next(filter(None, [*each, *whole]), "")


@functools.lru_cache(1024)
def _requested(text: str) -> dict[str, int]:
    """`gres:gpu:2` became `gres/gpu:2` and then `gres/gpu=2`, and a count of 1 may be left out."""
    found = re.findall(r"\bgpu(?::([^,:=]+?))??(?:[:=](\d{1,9}))?(?=,|$)", text)
    return {kind: int(count or 1) for kind, count in found}
