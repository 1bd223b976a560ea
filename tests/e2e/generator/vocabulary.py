"""The names, sizes and features that scenarios are made of."""

HOST, ZONE, RACK = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "example.com/rack"
POOL, DISK, GENERATION = "example.com/pool", "example.com/disk", "example.com/generation"
GPU, MIG_SMALL, MIG_LARGE = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"
HASH = "pod-template-hash"
ZONES = ["eu-west-1a", "eu-west-1b", "eu-west-1c", "eu-west-1d"]
APPS = [
    "api",
    "web",
    "checkout",
    "search",
    "redis",
    "postgres",
    "kafka",
    "ingest",
    "trainer",
    "inference",
    "notebook",
    "etl",
    "grafana",
]
TEAMS = {  # namespace: labels
    "default": {},
    "shop": {"team": "retail", "env": "prod"},
    "shop-staging": {"team": "retail", "env": "staging"},
    "research": {"team": "science", "env": "prod"},
    "monitoring": {"team": "platform"},
}
LIMITED = ["ci", "sandbox", "students"]  # namespaces with a LimitRange
PRIORITIES = {"scavenger": -10, "batch": 100, "standard": 1000, "high": 100000, "critical": 1000000}
POOLS = {  # name: cores, GiB, extended resources
    "general": (8, 32, {}),
    "small": (4, 16, {}),
    "compute": (32, 64, {}),
    "highmem": (16, 128, {}),
    "arm": (16, 64, {}),
    "a100": (96, 1152, {GPU: 8}),
    "l4": (48, 192, {GPU: 4}),
    "mig": (64, 512, {MIG_SMALL: 7, MIG_LARGE: 2, GPU: 0}),
}
TAINTS = [
    ("dedicated", "batch"),
    ("dedicated", "database"),
    (GPU, "present"),
    ("example.com/spot", "true"),
    ("node-role.kubernetes.io/control-plane", ""),
    ("example.com/maintenance", ""),
    ("node.kubernetes.io/not-ready", ""),
    ("node.kubernetes.io/memory-pressure", ""),
]
CPUS = ["50m", "100m", "200m", "250m", "500m", "750m", "1", "1500m", "2"]
MEMORIES = ["64Mi", "128Mi", "256Mi", "512Mi", "1Gi", "2Gi", "3Gi", "4Gi", "6Gi"]
ODD_CPUS = [
    "250m",
    "0.5",
    0.5,
    1,
    1.25,
    ".1",
    "1.",
    "+1",
    "25e-2",
    "1e0",
    "0.0005",
    "100500u",
    "0.001k",
    "0",
]
ODD_MEMORIES = [
    "1e3",
    "129M",
    "123Mi",
    "1.5Gi",
    "129e6",
    "1E9",
    128974848,
    "128974848000m",
    "0.1Gi",
    "2G",
    "500000k",
    "1048576Ki",
    "0.002T",
    "0.001Ti",
    "400m",
    "1.1G",
    "0",
]

# Features that change a pod's demand or a node's free room, and features that have a method below.
SIZING = [
    "cpu-memory",
    "ephemeral-storage",
    "hugepages",
    "gpu",
    "mig",
    "pod-count",
    "quantity-spellings",
    "limits-only",
    "init-containers",
    "sidecars",
    "overhead",
    "pod-level-resources",
    "limit-range",
    "finished-pods",
    "terminating-pods",
]
FILTERING = [
    "cordon",
    "taints",
    "node-selector",
    "node-affinity",
    "match-fields",
    "pod-affinity",
    "first-of-group",
    "pod-anti-affinity",
    "existing-anti-affinity",
    "spread",
    "host-ports",
    "pv-node-affinity",
    "pv-zone-label",
    "pvc-wait-for-consumer",
    "pvc-once-pod",
]
SCORING = [
    "prefer-no-schedule",
    "node-affinity-preferred",
    "pod-affinity-preferred",
    "existing-affinity",
    "spread-schedule-anyway",
    "image-locality",
    "best-effort",
]
BLOCKING = ["pvc-missing", "pvc-unbound", "scheduling-gates"]
EXTRA = ["default-spread", "nominated", "csi-limit", "resize", "profile", "quota", "invalid"]
PREEMPTING = ["priority", "preemption-never", "pdb"]
EVICTABLE = ["host-ports", "pod-anti-affinity", "existing-anti-affinity", "spread", "pvc-once-pod"]
LEADS = (
    SIZING
    + FILTERING
    + SCORING
    + BLOCKING
    + PREEMPTING
    + EXTRA * 3
    + ["priority"] * 6
    + ["pdb"] * 4
    + [
        "spread",
        "spread",
        "spread",
        "taints",
        "node-affinity",
        "pod-affinity",
        "pod-anti-affinity",
        "limit-range",
        "pod-level-resources",
        "sidecars",
        "spread-schedule-anyway",
        "pod-affinity-preferred",
        "image-locality",
    ]
)
