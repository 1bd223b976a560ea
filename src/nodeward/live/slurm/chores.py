"""What the controller does on Slurm besides the steps of a repair."""

import logging
from collections.abc import Mapping, Set

from nodeward.live.slurm import job_notes, reports
from nodeward.live.slurm.node_view import cordon_of
from nodeward.live.slurm.picture import Picture
from nodeward.repair.flow import Cordon, Record, RepairState
from nodeward.slurm.commands import SlurmError
from nodeward.slurm.control import Slurm

log = logging.getLogger(__name__)
_MOST_NOTED_A_PASS, _MOST_TRIES = 3, 3


class Chores:
    def __init__(self, slurm: Slurm, picture: Picture) -> None:
        self._slurm, self._picture = slurm, picture
        self._tries: dict[tuple[object, ...], int] = {}
        """For each fault, how many are left to note it on its jobs."""

    def do(self, faulty: Set[str], records: Mapping[str, Record]) -> None:
        for record in records.values():
            if record.repair.open and record.repair.node in self._picture.nodes:
                self._keep_drained(record.repair)
        faults = {self._fault(name): name for name in sorted(faulty)}
        # A new fault waits for one pass, so that its drain comes first.
        due = [fault for fault in faults if self._tries.get(fault)]
        self._tries = {fault: self._tries.get(fault, _MOST_TRIES) for fault in faults}
        for fault in due[:_MOST_NOTED_A_PASS]:
            self._tries[fault] = 0 if self._note(faults[fault]) else self._tries[fault] - 1

    def _keep_drained(self, state: RepairState) -> None:
        """Slurm 22.05 drops the drain when a reboot times out, and may then revive the node itself."""
        if "DRAIN" in (node := self._picture.nodes[state.node]).state:
            return
        if cordon_of(node, state) is Cordon.OURS:
            node = self._picture.refresh(state.node)
            if cordon_of(node, state) is Cordon.OURS:
                self._slurm.drain(node.name, node.reason)

    def _fault(self, name: str) -> tuple[object, ...]:
        report = reports.reported(self._picture.nodes[name].extra)
        return name, *(gpu.first_fault for gpu in (report.health.faulty if report else ()))

    def _note(self, name: str) -> bool:
        node = self._picture.nodes[name]
        try:
            if report := reports.reported(node.extra):
                job_notes.note_fault(self._slurm, node, report)
        except SlurmError as error:
            log.warning("the fault was not noted on its jobs: %s", error, extra={"node": name})
            return False
        return True
