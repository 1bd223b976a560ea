"""`nodeward repairs` on Slurm. It needs only the journal, so it works while slurmctld is down."""

import contextlib

from nodeward.repair.flow import OperatorRequest
from nodeward.repair.flow.fleet import Overview
from nodeward.slurm.live.journal import Journal


class SlurmRepairClient:
    def __init__(self, path: str) -> None:
        self._path = path

    def overview(self) -> Overview:
        with contextlib.closing(Journal(self._path)) as journal:
            status = journal.status()
            silent = frozenset(status.silent_nodes if status else ())
            return Overview(status, journal.records(), silent=silent)

    def request(self, node: str, request: OperatorRequest) -> None:
        with contextlib.closing(Journal(self._path)) as journal:
            journal.request(node, request)

    def pause(self, paused: bool) -> None:
        with contextlib.closing(Journal(self._path)) as journal:
            journal.pause(paused)
