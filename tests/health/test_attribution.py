from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeward.health.attribution import Run, Strike, hit, hit_now
from nodeward.protocol.actions import Device
from nodeward.protocol.health import ComponentHealth, NodeHealth
from nodeward.reliability.encounters import encounters

A, B = "0000:10:00", "0000:11:00"


def strike(address=A, first=100, last=110, sound=7):
    times = (None if t is None else datetime.fromtimestamp(t, UTC) for t in (first, last))
    return Strike(address, *times, sound)


@pytest.mark.parametrize(
    ("run", "fault", "answer"),
    [
        (Run(0, None, 1, [A]), strike(), "certain"),
        (Run(0, None, 1, [B]), strike(), "no"),
        (Run(0, None, 0), strike(), "no"),
        (Run(0, None, 7), strike(), "possible"),
        (Run(0, None, 8), strike(), "certain"),
        (Run(0, None, None), strike(sound=0), "possible"),
        (Run(0, None, 1, [B]), strike(address=None), "possible"),
        (Run(0, 100, 8), strike(first=100.9), "certain"),
        (Run(0, 98, 8), strike(), "possible"),
        (Run(0, 97, 8), strike(), "no"),
        (Run(112, None, 8), strike(), "possible"),
        (Run(113, None, 8), strike(), "no"),
        (Run(500, None, 8), strike(last=None), "certain"),
        (Run(0, 50, 8), strike(first=None, last=None), "possible"),
    ],
)
def test_a_job_is_hit_if_it_had_the_device_at_the_time(run, fault, answer):
    assert hit(run, fault) == answer


@pytest.mark.parametrize(
    ("faulty", "unchecked", "run", "answer"),
    [
        (ComponentHealth(A), None, Run(gpus=1), "certain"),
        (ComponentHealth(A), "NVML cannot be read", Run(gpus=1), "possible"),
        (ComponentHealth(B, device=Device.NODE, kind=Device.PCI), None, Run(gpus=1), "possible"),
        (ComponentHealth(B, device=Device.NODE, kind=Device.PCI), None, Run(gpus=0), "possible"),
        (
            ComponentHealth(A, broken=True, last_fault=strike().last, holders=("job",)),
            None,
            Run(start=5000),
            "possible",
        ),
    ],
)
def test_what_an_agent_that_lists_one_gpu_proves(faulty, unchecked, run, answer):
    components = (faulty, ComponentHealth(A)) if faulty.kind else (faulty,)
    assert hit_now("job", run, faulty, NodeHealth("", components, unchecked=unchecked)) == answer


seconds = st.integers(1000, 1030)
spans = st.tuples(seconds, st.integers(0, 10))


@given(
    st.lists(st.tuples(spans, st.sampled_from([A, B, ""]), st.booleans()), min_size=1, max_size=5),
    st.lists(st.tuples(spans, st.sampled_from([A, B]), st.sampled_from([0, 0.5])), min_size=1),
)
def test_the_study_counts_the_certain_hits(jobs, errors):
    runs = [
        Run(start, start + length if ended else None, 1 if pci else 2, [pci] if pci else [A, B])
        for (start, length), pci, ended in jobs
    ]
    faults = [(pci, first + part, first + part + length) for (first, length), pci, part in errors]
    times = {"start": pl.Float64, "end": pl.Float64}
    met = encounters(
        pl.DataFrame([run[:2] for run in runs], times, orient="row"),
        pl.DataFrame({"id": 0, "pci": [pci for _, pci, _ in jobs]}).with_row_index("row"),
        pl.DataFrame(
            faults, {"pci": pl.String, "first": pl.Float64, "last": pl.Float64}, orient="row"
        ).with_columns(id=0, code=pl.lit(79, pl.Int64)),
    )
    certain = [any(hit(run, strike(*fault)) == "certain" for fault in faults) for run in runs]
    assert met["row"].to_list() == [row for row, was in enumerate(certain) if was]
