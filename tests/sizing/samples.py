"""Builders for the sizing tests."""

from tests.lines import time
from tests.objects import workload

MIB = 1 << 20


def sized(
    kind="Deployment",
    name="web",
    replicas=1,
    requests=None,
    limits=None,
    more=None,
    spec=None,
    **container,
):
    made = workload(kind, name, replicas, more, **(spec or {}))
    resources = {"requests": requests or {}, "limits": limits or {}}
    made["spec"]["template"]["spec"]["containers"] = [
        {"name": "main", "image": "app:1", "resources": resources} | container
    ]
    return made


def env(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def usage(hours=24, cores=0.1, mib=200, peak=None, name="web", container="main"):
    """A sample every ten minutes, with one peak of memory."""
    rows = ["time,namespace,workload,container,cpu_cores,memory_bytes"]
    for step in range(int(hours * 6)):
        memory = (peak if peak and step == 7 else mib) * MIB
        rows.append(f"{time(step * 600).isoformat()},ml,{name},{container},{cores},{memory}")
    return rows


def ended(made, reason, state="lastState"):
    made["spec"]["containers"][0]["resources"]["limits"] = {"memory": "1Gi"}
    made["status"]["containerStatuses"] = [
        {"name": "main", state: {"terminated": {"exitCode": 137, "reason": reason}}}
    ]
    return made
