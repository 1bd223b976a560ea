"""Features that give the pod volumes."""

import copy

from tests.e2e.generator.objects import make
from tests.e2e.generator.vocabulary import (
    HOST,
    ZONE,
    ZONES,
)


class VolumeFeatures:
    def claim(self, storage_class, volume=None, mode="ReadWriteOnce", create=True):
        name = f"data-{self.app}-{self.token(4)}"
        self.spec.setdefault("volumes", []).append(
            {"name": name, "persistentVolumeClaim": {"claimName": name}}
        )
        self.spec["containers"][0].setdefault("volumeMounts", []).append(
            {"name": name, "mountPath": f"/{name}"}
        )
        spec = {
            "accessModes": [mode],
            "storageClassName": storage_class,
            "resources": {"requests": {"storage": "20Gi"}},
        }
        if volume:
            spec["volumeName"] = volume["metadata"]["name"]
            volume["spec"] |= {
                "accessModes": [mode],
                "claimRef": {"namespace": self.namespace, "name": name},
            }
        if create:
            self.others.append(make("PersistentVolumeClaim", name, self.namespace, spec=spec))

    def volume(self, storage_class, key=None, values=None, labels=None, size="20Gi"):
        name = f"pv-{self.token(10)}"
        spec = {
            "capacity": {"storage": size},
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": storage_class,
        }
        spec |= (
            {"local": {"path": "/mnt/disk0"}}
            if key == HOST
            else {"csi": {"driver": "disk.example.com", "volumeHandle": name}}
        )
        if key:
            term = {"matchExpressions": [{"key": key, "operator": "In", "values": values}]}
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        self.others.append(make("PersistentVolume", name, labels=labels, spec=spec))
        return self.others[-1]

    def pv_node_affinity(self, hard):
        key = self.r.choice([HOST, ZONE, ZONE])
        value = self.r.choice(list(self.domains(key)))
        storage_class = "local" if key == HOST else "block"
        self.claim(storage_class, self.volume(storage_class, key, [value]))
        if hard and self.chance(0.6, "cordon"):
            for node in self.domains(key)[value]:
                node["spec"]["unschedulable"] = True
        elif hard:
            self.claim("block", self.volume("block", ZONE, [self.r.choice(ZONES)]))

    def pv_zone_label(self, hard):
        zones = "eu-west-1f" if hard else "__".join(self.some(list(self.domains(ZONE))))
        key = self.r.choice([ZONE, ZONE, "failure-domain.beta.kubernetes.io/zone"])
        self.claim("block", self.volume("block", labels={key: zones}))

    def pvc_wait_for_consumer(self, hard):
        if self.chance(0.35, "pvc-provisioned"):
            return self.claim("zonal")
        for name in self.some(list(self.domains(HOST)), 0.5):
            self.volume(
                "local",
                HOST,
                [name],
                size="10Gi" if hard else self.r.choice(["10Gi", "20Gi", "100Gi"]),
            )
        self.claim("local")
        return None

    def pvc_once_pod(self, hard):
        self.claim("block", self.volume("block"), "ReadWriteOncePod")
        if hard or self.chance(0.3):
            self.add(self.r.choice(self.nodes), self.app)["volumes"] = copy.deepcopy(
                self.spec["volumes"]
            )

    def pvc_missing(self, hard):
        self.claim("block", create=False)

    def pvc_unbound(self, hard):
        self.claim(self.r.choice(["slow", "slow", "", "retired"]))

    def csi_limit(self, hard):
        r, driver = self.r, "disk.example.com"
        for _ in range(r.randint(1, 2)):
            self.claim("block", self.volume("block"))
        for node in self.some(self.nodes, 0.9):
            name, held = node["metadata"]["name"], r.randint(0, 3)
            for _ in range(held):
                mine, self.spec = self.spec, self.add(node, r.choice(self.apps))
                self.claim("block", self.volume("block"))
                if self.chance(0.2):  # a volume that two pods share is attached once
                    self.spec["volumes"].append(mine["volumes"][-1])
                self.spec = mine
            if self.chance(0.25, "volume-attachment"):
                source = {"persistentVolumeName": self.volume("block")["metadata"]["name"]}
                spec = {"attacher": driver, "nodeName": name, "source": source}
                self.others.append(make("VolumeAttachment", f"csi-{self.token(8)}", spec=spec))
            count = held + r.choice([0, 0, 1] if hard else [0, 1, 2, 3])
            drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": count}}]
            self.others.append(make("CSINode", name, spec={"drivers": drivers}))
