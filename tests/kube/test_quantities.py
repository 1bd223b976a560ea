import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeward.kube.decoding import decode_file
from nodeward.kube.quantity import parse_quantity, spell
from nodeward.kube.requests import demand_of, qos_of
from tests.objects import GPU, thing


@pytest.mark.parametrize(
    ("text", "thousandths"),
    [
        ("250m", 250),
        (0.1, 100),
        (".5", 500),
        ("+1.", 1000),
        ("25e-2", 250),
        ("1E3", 10**6),
        ("1E", 10**21),
        ("129e6", 129 * 10**9),
        ("131072k", 131072 * 10**6),
        ("2.85Gi", 3060164198400),
        ("3060164198400m", 3060164198400),
        ("100500u", 101),
        ("1n", 1),
        ("9007199254740993", 9007199254740993000),
    ],
)
def test_the_grammar_is_exact(text, thousandths):
    assert parse_quantity(text) == thousandths


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("1K", "use k or Ki"),
        ("2g", "use Gi"),
        ("2GB", "use G or Gi"),
        ("1GiB", "use Gi"),
        ("1 Gi", "write it like"),
        ("", "write it like"),
        (True, "write it like"),
        ("1e99999", "write it like"),
        ("٣", "write it like"),
    ],
)
def test_what_is_no_quantity(text, hint):
    with pytest.raises(ValueError, match=hint):
        parse_quantity(text)


@given(
    st.sampled_from(["cpu", "memory", GPU]),
    st.integers(0, 2**60),
    st.sampled_from([1, 1000, 1024000]),
)
def test_spelling_loses_nothing(resource, number, factor):
    amount = min(number * factor, 2**62)
    assert parse_quantity(spell(resource, amount)) == amount


def box(cpu=None, **more):
    return {"name": "c", "resources": {"requests": {"cpu": cpu} if cpu else {}}} | more


def built(status=None, **spec):
    (found,) = decode_file(
        "pod", json.dumps(thing("Pod", "p", spec=spec, status=status or {})).encode()
    )
    return found.item


SIDECAR = {"restartPolicy": "Always"}
RESIZING = {"containerStatuses": [{"name": "c", "resources": {"requests": {"cpu": "2"}}}]}
INFEASIBLE = {
    "conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
}


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [box("1"), box("500m")]}, 1500),
        ({"containers": [box("1")], "initContainers": [box("3"), box("2")]}, 3000),
        ({"containers": [box("1")], "initContainers": [box("1", **SIDECAR), box("3")]}, 4000),
        ({"containers": [box("1")], "initContainers": [box("3"), box("1", **SIDECAR)]}, 3000),
        ({"containers": [box("1")], "overhead": {"cpu": "250m"}}, 1250),
        ({"containers": [box("1")], "resources": {"requests": {"cpu": "4"}}}, 4000),
        ({"containers": [{"resources": {"limits": {"cpu": "2"}}}]}, 2000),
        ({"containers": [box("1")], "status": RESIZING}, 2000),
        ({"containers": [box("9")], "status": RESIZING}, 9000),
        ({"containers": [box("9")], "status": RESIZING | INFEASIBLE}, 2000),
    ],
)
def test_a_pods_requests(spec, millicores):
    assert demand_of(built(**spec)).units["cpu"] == millicores


def test_a_pod_with_only_a_gpu_is_best_effort():
    assert qos_of(built(containers=[{"resources": {"limits": {GPU: 1}}}])) == "BestEffort"
