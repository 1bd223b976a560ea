"""Short builders for synthetic Kubernetes objects."""

GPU = "nvidia.com/gpu"
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
INDEXED = {"batch.kubernetes.io/job-completion-index": "0"}


def thing(kind, name, namespace="ml", labels=None, **body):
    metadata = {"name": name, "labels": labels or {}} | (
        {"namespace": namespace} if namespace else {}
    )
    return {"kind": kind, "metadata": metadata, **body}


def node(name, gpus=8, cpu=64, labels=None, allocatable=None, **spec):
    size = {"cpu": str(cpu), "memory": "512Gi", "pods": "110"} | ({GPU: str(gpus)} if gpus else {})
    status = {"capacity": size, "allocatable": size | (allocatable or {})}
    return thing("Node", name, None, {HOST: name} | (labels or {}), spec=spec, status=status)


def template(gpus=0, cpu="1", **spec):
    resources = {"requests": {"cpu": cpu, "memory": "1Gi"}, "limits": {GPU: gpus} if gpus else {}}
    return {"containers": [{"name": "main", "image": "app:1", "resources": resources}], **spec}


def pod(name, on=None, gpus=0, cpu="1", owner="ReplicaSet", labels=None, ready=True, **spec):
    """`web-1` has the label app=web, and an owner named web."""
    app = name.rpartition("-")[0] or name
    made = thing(
        "Pod", name, labels={"app": app} | (labels or {}), spec=template(gpus, cpu, **spec)
    )
    if owner:
        made["metadata"]["ownerReferences"] = [{"kind": owner, "name": app, "controller": True}]
    if on:
        made["spec"]["nodeName"] = on
        made["status"] = {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": str(ready)}],
        }
    return made


def workload(kind, name, replicas=1, more=None, **pod_spec):
    labels = {"app": name}
    pods = {"metadata": {"labels": labels}, "spec": template(**pod_spec)}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": pods}
    return thing(kind, name, spec=spec | (more or {}))


def budget(app, name=None, status=None, **spec):
    spec["selector"] = {"matchLabels": {"app": app}}
    return thing("PodDisruptionBudget", name or app, spec=spec, status=status or {})


def apart(app, key=HOST):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def claim(name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
