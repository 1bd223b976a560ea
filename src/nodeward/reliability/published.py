"""What the Delta study published, to stand beside a fleet's own figures."""

from msgspec import Struct

SOURCE = 'Cui, Patke et al., "Story of Two GPUs", SC \'25, arXiv 2503.11901 (v3 and v4)'


class Published(Struct, frozen=True):
    model: str
    nodes: int
    gpus: int
    memory_gb: int
    days: int
    errors: int
    node_hours: float
    """The MTBE of all errors."""
    uncorrectable_errors: int
    uncorrectable_gpu_hours: float
    uncorrectable_gb_hours: float
    mttr_hours: float
    availability: float
    """Of a node, by the formula. It was not measured."""
    source: str = SOURCE


DELTA = (
    Published("A100", 106, 448, 40, 895, 14_821, 154, 34, 283_271, 11_330_826, 0.88, 0.994),
    Published("H100", 152, 608, 96, 146, 1_821, 292, 24, 88_768, 8_521_728, 2.2, 0.993),
)
