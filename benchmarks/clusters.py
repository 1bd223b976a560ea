"""A synthetic cluster whose objects are as large as real ones, printed as kubectl prints them."""

import json
import random

GPU, HOST, ZONE = "nvidia.com/gpu", "kubernetes.io/hostname", "topology.kubernetes.io/zone"
STAMP = "2026-03-01T12:00:00Z"


def _metadata(r, name, **more):
    uid = "-".join(r.randbytes(size).hex() for size in (4, 2, 2, 2, 6))
    return {
        "name": name,
        "uid": uid,
        "creationTimestamp": STAMP,
        "resourceVersion": str(r.randrange(10**9)),
    } | more


def _conditions(*types):
    return [{"lastTransitionTime": STAMP, "status": "True", "type": name} for name in types]


def _node(r, number):
    name = f"gpu-{number:04}"
    labels = {
        HOST: name,
        ZONE: f"zone-{number % 3}",
        "rack": f"r{number // 20}",
        "kubernetes.io/os": "linux",
    }
    size = {
        "cpu": "96",
        "memory": "1056289484Ki",
        "pods": "110",
        "ephemeral-storage": "3Ti",
        GPU: "8",
    }
    images = [
        {"names": [f"example.com/app-{r.randrange(300)}:1"], "sizeBytes": 10**9} for _ in range(20)
    ]
    status = {
        "capacity": size,
        "allocatable": size,
        "conditions": _conditions("Ready"),
        "images": images,
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": _metadata(r, name, labels=labels),
        "status": status,
    }


def _spec(r, app, gpus):
    requests = {"cpu": f"{r.randrange(1, 40) * 100}m", "memory": f"{r.randrange(1, 40) * 512}Mi"}
    devices = {GPU: str(gpus)} if gpus else {}
    container = {
        "name": "main",
        "image": f"example.com/app-{r.randrange(300)}:1",
        "env": [{"name": f"SETTING_{n}", "value": r.randbytes(8).hex()} for n in range(4)],
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "resources": {
            "requests": requests | devices,
            "limits": {"memory": requests["memory"]} | devices,
        },
        "volumeMounts": [
            {"mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "name": "token"}
        ],
    }
    patience = {"effect": "NoExecute", "operator": "Exists", "tolerationSeconds": 300}
    spec = {
        "containers": [container],
        "priority": 0,
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "tolerations": [
            patience | {"key": f"node.kubernetes.io/{k}"} for k in ("not-ready", "unreachable")
        ],
        "volumes": [
            {
                "name": "token",
                "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]},
            }
        ],
    }
    selector = {"labelSelector": {"matchLabels": {"app": app}}}
    if (choice := r.random()) < 0.1:
        required = {
            "requiredDuringSchedulingIgnoredDuringExecution": [selector | {"topologyKey": HOST}]
        }
        spec["affinity"] = {"podAntiAffinity": required}
    elif choice < 0.2:
        spec["topologySpreadConstraints"] = [
            selector | {"topologyKey": ZONE, "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}
        ]
    return spec


def _workload(r, app, gpus, nodes):
    """A Deployment with its Service, so that its pods are spread by default too."""
    namespace, labels, spec = (
        f"team-{r.randrange(40)}",
        {"app": app, "pod-template-hash": "5d4f"},
        _spec(r, app, gpus),
    )
    owned = {"replicas": len(nodes), "selector": {"matchLabels": labels}}
    owned["template"] = {"metadata": {"labels": labels}, "spec": spec}
    yield {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": _metadata(r, app, namespace=namespace),
        "spec": owned,
    }
    parent = [{"apiVersion": "apps/v1", "kind": "Deployment", "name": app, "controller": True}]
    yield {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": _metadata(r, app, namespace=namespace, ownerReferences=parent),
        "spec": owned,
    }
    yield {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": _metadata(r, app, namespace=namespace),
        "spec": {"selector": {"app": app}},
    }
    owner = [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "controller": True}]
    resources = spec["containers"][0]["resources"]
    for number, node in enumerate(nodes):
        running = {
            "name": "main",
            "containerID": r.randbytes(32).hex(),
            "ready": True,
            "restartCount": 0,
        }
        running |= {
            "state": {"running": {"startedAt": STAMP}},
            "resources": resources,
            "allocatedResources": resources["requests"],
        }
        status = {
            "phase": "Running",
            "qosClass": "Burstable",
            "startTime": STAMP,
            "containerStatuses": [running],
        }
        yield {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": _metadata(
                r, f"{app}-{number}", namespace=namespace, labels=labels, ownerReferences=owner
            ),
            "spec": spec | {"nodeName": f"gpu-{node:04}"},
            "status": status
            | {
                "conditions": _conditions("Initialized", "Ready", "ContainersReady", "PodScheduled")
            },
        }


def _objects(node_count):
    """Thirty pods to a node, of which seven have a GPU, in workloads of 25."""
    r = random.Random(0)
    yield from (_node(r, number) for number in range(node_count))
    for layer in range(30):
        nodes = r.sample(range(node_count), node_count)
        for start in range(0, node_count, 25):
            yield from _workload(
                r, f"app-{layer}-{start}", int(layer < 7), nodes[start : start + 25]
            )


def write_cluster(path, node_count, indent=None):
    with path.open("w") as file:
        file.write('{"apiVersion": "v1", "items": [')
        for number, item in enumerate(_objects(node_count)):
            file.write(",\n"[number == 0 :] + json.dumps(item, indent=indent))
        file.write('], "kind": "List"}\n')
