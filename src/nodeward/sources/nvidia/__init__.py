"""NVIDIA's GPUs and NVSwitches: Xids and SXids, nvidia-smi and DCGM, and NVML."""

from collections.abc import Iterable, Sequence
from datetime import tzinfo

from nodeward.logs import Attachment, Burst
from nodeward.protocol.actions import Action, Device, Need
from nodeward.protocol.health import ComponentHealth
from nodeward.sources.base import FaultSource, Policy, Probe
from nodeward.sources.model import Assessment, Component, Reading
from nodeward.sources.nvidia import catalog, faults, next_steps, rules, saved_state, wear
from nodeward.sources.nvidia.catalog import NvidiaKind
from nodeward.sources.nvidia.log_lines import NvidiaGrammar
from nodeward.sources.nvidia.readings import GpuReading, NvmlSnapshot
from nodeward.sources.proc import Proc


class Nvidia(FaultSource):
    name, tool = "nvidia", "NVML"
    grammar = NvidiaGrammar()
    coded_kinds = (NvidiaKind.XID, NvidiaKind.SXID)
    thresholds = (
        *(wear.REPAIRS_BEFORE_REPLACE, wear.REPAIR_PERIOD),
        *(faults.LINK_ERRORS, faults.LINK_ERROR_PERIOD, faults.CONTAINMENT_WINDOW),
    )
    reading_type, snapshot_type = GpuReading, NvmlSnapshot

    def locate(self, bursts: Sequence[Burst]) -> Iterable[tuple[Burst, Device, str | None]]:
        for burst in bursts:
            device = Device.NVSWITCH if burst.kind == NvidiaKind.SXID else Device.GPU
            yield burst, device if burst.pci else Device.NODE, burst.pci

    def label(self, kind: str, code: int | None) -> str:
        return catalog.label(kind, code)

    def meaning(self, kind: str, code: int | None, detail: str) -> tuple[Need, str]:
        return faults.meaning(kind, code, detail, Policy())

    def evaluate(self, components: Sequence[Component], policy: Policy) -> Iterable[Assessment]:
        return rules.evaluate(components, policy)

    def next_steps(self, component: Component, action: Action) -> list[str]:
        model = next((reading.model for reading in component.readings if reading.model), None)
        target, switch = component.address or component.uuid, component.device is Device.NVSWITCH
        return next_steps.steps_for(action, target, model, switch=switch)

    def is_saved_state(self, head: bytes) -> bool:
        return saved_state.form_of(head) is not None

    def read_saved_state(self, file: Attachment, zone: tzinfo | None) -> Sequence[Reading]:
        return saved_state.read(file, zone)

    def probe(self, proc: Proc, timeout: float) -> Probe:
        from nodeward.sources.nvidia.nvml import Nvml

        return Nvml(proc, timeout)

    def verification_failure(self, component: ComponentHealth) -> str | None:
        if component.remap_pending:
            return f"GPU {component.pci} still has a row remap pending"
        return None
