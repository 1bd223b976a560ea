"""Builders for objects and quantities, and the objects that all scenarios share."""

import math
import random
import re
from fractions import Fraction

from tests.e2e.api import KINDS
from tests.e2e.generator.vocabulary import (
    DISK,
    LIMITED,
    PRIORITIES,
    TEAMS,
    ZONE,
    ZONES,
)


def make(kind, name, namespace=None, labels=None, **body):
    metadata = {"name": name}
    if namespace:
        metadata["namespace"] = namespace
    if labels:
        metadata["labels"] = labels
    return {"apiVersion": KINDS[kind][0], "kind": kind, "metadata": metadata, **body}


def amount(resource, quantity):
    """Millicores for cpu, whole units for the rest."""
    number, suffix = re.fullmatch(r"([+\d.]+(?:[eE]-?\d+)?)(\w*)", str(quantity)).groups()
    if suffix.endswith("i"):
        scale = 1024 ** ("KMGT".index(suffix[0]) + 1)
    else:
        scale = Fraction(1000) ** (["u", "m", "", "k", "M", "G", "T"].index(suffix) - 2)
    return math.ceil(Fraction(number) * scale * (1000 if resource == "cpu" else 1))


def spell(resource, value):
    if resource == "cpu":
        return f"{value}m"
    return f"{value >> 20}Mi" if value and value % 2**20 == 0 else str(value)


def fixtures(seed):
    """Objects that stay for a whole run, because admission plugins cache them."""
    r = random.Random(f"{seed}/fixtures")

    def size(low, high):
        return {"cpu": f"{r.randint(low, high) * 50}m", "memory": f"{r.randint(low, high) * 128}Mi"}

    def storage(name, provisioner, mode, **more):
        return make("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **more)

    ranges = [
        {"default": size(40, 50), "defaultRequest": size(3, 12)},
        {"default": size(40, 50)},
        {"max": {"cpu": "4", "memory": "12Gi"}, "min": size(1, 1) | {"memory": "32Mi"}},
    ]
    zones = [
        {"matchLabelExpressions": [{"key": ZONE, "values": r.sample(ZONES[:3], 1) + ZONES[3:]}]}
    ]
    return [
        *(
            make("Namespace", name, labels=TEAMS.get(name))
            for name in [*TEAMS, *LIMITED, "metered"]
        ),
        *(
            make(
                "LimitRange",
                "defaults",
                namespace,
                spec={"limits": [{"type": "Container", **limits}]},
            )
            for namespace, limits in zip(LIMITED, ranges)
        ),
        *(make("PriorityClass", name, value=value) for name, value in PRIORITIES.items()),
        make("PriorityClass", "high-polite", value=100000, preemptionPolicy="Never"),
        make("RuntimeClass", "kata", handler="kata", overhead={"podFixed": size(2, 8)}),
        make(
            "RuntimeClass",
            "gvisor",
            handler="runsc",
            overhead={"podFixed": size(1, 3)},
            scheduling={
                "nodeSelector": {DISK: "ssd"},
                "tolerations": [{"key": "dedicated", "operator": "Exists"}],
            },
        ),
        storage("block", "disk.example.com", "Immediate"),
        storage("slow", "disk.example.com", "Immediate"),
        storage("zonal", "disk.example.com", "WaitForFirstConsumer", allowedTopologies=zones),
        storage("local", "kubernetes.io/no-provisioner", "WaitForFirstConsumer"),
    ]
