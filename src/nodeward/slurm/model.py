"""A Slurm cluster at one moment. Times are epoch seconds."""

from msgspec import Struct

_OUT = frozenset(
    ["DOWN", "DRAIN", "FAIL", "FUTURE", "INVALID_REG", "REBOOT_ISSUED", "ERROR", "UNKNOWN"]
)
_BUSY = frozenset(["ALLOCATED", "MIXED", "COMPLETING"])
ON_NODES = frozenset(
    ["RUNNING", "SUSPENDED", "COMPLETING", "CONFIGURING", "STOPPED", "SIGNALING", "RESIZING"]
)


class Node(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str
    state: tuple[str, ...]
    """The base state and its flags, such as IDLE and DRAIN."""
    gres: dict[str, int] = {}
    """GPUs by type, which is empty where they have none."""
    partitions: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    """Its host name and address, where they differ from its name."""
    features: tuple[str, ...] = ()
    cpus_in_use: int = 0
    reason: str = ""
    comment: str = ""
    extra: str = ""
    cards: tuple[str, ...] = ()
    """The PCI address for each of Slurm's GPU indices. Empty if they are not known."""

    @property
    def gpus(self) -> int:
        return sum(self.gres.values())

    @property
    def in_service(self) -> bool:
        return _OUT.isdisjoint(self.state)

    @property
    def busy(self) -> bool:
        return not _BUSY.isdisjoint(self.state)


class Job(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    """As people know it, such as 11_2."""
    number: int
    """As Slurm knows it."""
    state: str
    name: str = ""
    user: str = ""
    partitions: tuple[str, ...] = ()
    reason: str = ""
    """Why it waits."""
    start: int | None = None
    end: int | None = None
    """While it runs, when its time limit is up."""
    ran: int = 0
    """Seconds."""
    requeueable: bool = False
    node_count: int = 1
    gpus: int = 0
    """In all: what it has, or else what it asks for."""
    gpus_per_node: int = 0
    """What it asks of each node, if it says."""
    gpu_type: str = ""
    required_nodes: tuple[str, ...] = ()
    nodes: dict[str, tuple[int, ...] | None] = {}
    """Slurm's indices of its GPUs on each node, or None where they are not known."""
    asks_for_gpus: bool = False
    """Whether it has GPUs, shards or MPS, which `gpus` misses where they are not accounted for."""

    @property
    def ending(self) -> bool:
        return self.state == "COMPLETING"

    @property
    def ends_by(self) -> int | None:
        """The end of its time limit, which moves on for as long as it is suspended."""
        return None if self.state == "SUSPENDED" else self.end

    @property
    def on_nodes(self) -> bool:
        return self.state in ON_NODES


class SlurmCluster(Struct, frozen=True):
    nodes: list[Node]
    jobs: list[Job] | None
    """None if they were not given."""
    gres_conf: str = ""
    warnings: list[str] = []
