"""PCI Express: the uncorrected errors that the kernel's Advanced Error Reporting (AER) logs."""

from collections.abc import Iterable, Sequence

from nodeward.logs import Burst
from nodeward.protocol.actions import Action, Device, Need
from nodeward.sources.base import REBOOT_STEP, FaultSource, Policy
from nodeward.sources.model import Assessment, Component
from nodeward.sources.pcie import rules
from nodeward.sources.pcie.log_lines import AerGrammar, Detail


class Pcie(FaultSource):
    name = "pcie"
    grammar = AerGrammar()

    def locate(self, bursts: Sequence[Burst]) -> Iterable[tuple[Burst, Device, str | None]]:
        return rules.locate(bursts)

    def label(self, kind: str, code: int | None) -> str:
        return rules.LABELS[kind]

    def meaning(self, kind: str, code: int | None, detail: str) -> tuple[Need, str]:
        return rules.meaning(kind, Detail.parse(detail))

    def evaluate(self, components: Sequence[Component], policy: Policy) -> Iterable[Assessment]:
        return (
            Assessment(component, rules.findings(component, policy)) for component in components
        )

    def next_steps(self, component: Component, action: Action) -> list[str]:
        steps = [
            f"Look at its link and its errors: `sudo lspci -vvv -s {component.address}`",
            "If it comes again, check the slot: reseat the card, and look at its riser and cables",
        ]
        if action is Action.REBOOT_NODE:
            return [REBOOT_STEP, *steps]
        return steps if action.needs_attention else []
