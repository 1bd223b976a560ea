"""How GPU models compare, in sentences. Two models are compared overall before any kind of error."""

from collections.abc import Iterator

from nodeward.reliability import xids
from nodeward.reliability.analyses.rates import Comparison
from nodeward.reliability.fleet import UNKNOWN_MODEL
from nodeward.reliability.report import Report
from nodeward.views.figures import between, number
from nodeward.views.report import names
from nodeward.words import some_of


def sentences(report: Report) -> Iterator[str]:
    """Compare the models. The first sentence is the answer, and there is none for a single model."""
    known = [c for c in report.comparisons if UNKNOWN_MODEL not in (c.model, c.other)]
    overall = [c for c in known if c.group == xids.ALL]
    if not overall:
        return
    lead = _surest(overall)
    yield _overall(lead) + _for_one_gpu(report, lead)
    yield f"There were {_counts(lead)}."
    yield from _per_node(report, lead)
    yield from _ranking(report)
    if memory := [c for c in known if c.group == xids.UNCORRECTABLE]:
        pair = _surest(memory)
        same = next(c for c in overall if {c.model, c.other} == {pair.model, pair.other})
        if same is not lead:
            yield _overall(same)
        yield from _memory(pair, same)


def _surest(pairs: list[Comparison]) -> Comparison:
    return min(pairs, key=lambda pair: pair.per_gpu.p_value)


def _either(pair: Comparison) -> str:
    return f"{names.model(pair.model)} or {names.model(pair.other)} GPUs"


def _more_often(pair: Comparison, errors: str) -> str:
    times = pair.per_gpu.ratio
    often = f"{number(times)} times as often as" if times else "more often than"
    return f"{names.model(pair.model)} GPUs have {errors} {often} {names.model(pair.other)} GPUs"


def _counts(pair: Comparison) -> str:
    return (
        f"{pair.count:,} against {pair.other_count:,}; the ratio per GPU is "
        f"{between(pair.per_gpu.ci95)}, with 95% confidence"
    )


def _overall(pair: Comparison) -> str:
    if pair.per_gpu.significant:
        return f"Overall, {_more_often(pair, 'errors')}."
    return f"Overall, the counts do not show whether {_either(pair)} have errors more often."


def _for_one_gpu(report: Report, pair: Comparison) -> str:
    """Say so if the order of two models rests on a single GPU."""
    worst = next((gpu for gpu in report.worst_gpus if gpu.model == pair.model), None)
    hours = {own.model: own.gpu_hours for own in report.fleet if own.gpu_hours}
    if not (worst and pair.per_gpu.significant and {pair.model, pair.other} <= hours.keys()):
        return ""
    if (pair.count - worst.count) / hours[pair.model] >= pair.other_count / hours[pair.other]:
        return ""
    return f" Without one GPU, {worst.pci} of {worst.node}, it is the other way round."


def _per_node(report: Report, pair: Comparison) -> Iterator[str]:
    hours = {row.model: row.node_hours for row in report.mtbe_of(xids.ALL)}
    own, other = hours[pair.model], hours[pair.other]
    if pair.per_gpu.significant and own and other and own > other:
        larger = names.model(pair.other)
        yield f"Per node it is the other way round, because {larger} nodes have more GPUs."


def _ranking(report: Report) -> Iterator[str]:
    hours = {own.model: own.gpu_hours for own in report.fleet if own.gpu_hours}
    if len(hours) > 2:
        counts = {row.model: row.count for row in report.mtbe_of(xids.ALL)}
        ranked = sorted(hours, key=lambda model: -counts[model] / hours[model])
        models = some_of([names.model(model) for model in ranked], len(ranked))
        yield f"From most errors per GPU to fewest, the models are {models}."


def _memory(pair: Comparison, overall: Comparison) -> Iterator[str]:
    if not pair.per_gpu.significant:
        yield (
            f"The counts do not show whether {_either(pair)} have more uncorrectable memory "
            f"errors ({_counts(pair)})."
        )
        return
    is_opposite = overall.per_gpu.significant and overall.model != pair.model
    opening = "One kind of error goes the other way: " if is_opposite else ""
    yield f"{opening}{_more_often(pair, 'uncorrectable memory errors')} ({_counts(pair)})."
    if (per_gb := pair.per_gb) is None:
        yield "With memory_gb in the inventory, this would show if more memory explains that."
    elif per_gb.significant and per_gb.ci95[0] > 1:
        yield f"Per GB it is {between(per_gb.ci95)}, so the amount of memory does not explain that."
    else:
        yield f"Per GB it is {between(per_gb.ci95)}, so the amount of memory may explain that."
