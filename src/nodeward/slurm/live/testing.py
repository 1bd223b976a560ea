"""Runs the site's batch script on a drained node, and reads what it says of that node.

Slurm starts no job on a drained node. So the node is reserved, which keeps every other job off, and
resumed until the job has started. Each step follows from what Slurm shows, so any controller can go
on from it, and one that dies leaves the node reserved.
"""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import timedelta

from nodeward import files
from nodeward.errors import InputError
from nodeward.protocol.node_tests import NodeTest, NodeTestResult
from nodeward.repair.flow import NodeTestJob, RepairState
from nodeward.repair.flow.testing import has_job, level_for
from nodeward.slurm.client import reasons
from nodeward.slurm.client.control import OwnJob, Slurm
from nodeward.slurm.live.cache import NodeCache
from nodeward.slurm.live.node_view import require_drain
from nodeward.slurm.model import ON_NODES


class Script:
    """The site's batch script, and how long it may run."""

    def __init__(self, path: str, limit: timedelta) -> None:
        text = files.read_text(path)
        if not text.startswith("#!"):
            raise InputError(path, "a batch script must begin with #!, such as #!/bin/sh")
        self.path, self.minutes = path, math.ceil(limit.total_seconds() / 60)
        self.names_partition = bool(re.search(r"^#SBATCH.*\s(?:-p|--partition)", text, re.M))


class NodeTestJobs:
    """Without a script, it still takes down what an earlier controller has set up."""

    def __init__(self, slurm: Slurm, cache: NodeCache, script: Script | None) -> None:
        self._slurm, self._cache, self._script = slurm, cache, script
        self._jobs: dict[str, OwnJob] = {}
        self._reservations: set[str] = set()
        self._names: set[str] = set()
        self._polled_at = 0.0

    def follow(self, repairs: Sequence[RepairState]) -> None:
        """Read the open repairs' jobs as often as the nodes, until nothing is left of them."""
        due = {
            state.test_job
            for state in repairs
            if state.test_job
            and (has_job(state) or state.test_job not in self._names or self._is_active(state))
        }
        self._names &= {state.test_job for state in repairs}
        if due and (self._cache.polled_at != self._polled_at or not due <= self._names):
            self._read(due)

    def _read(self, more: Iterable[str] = ()) -> None:
        names, self._reservations = self._names.union(more), self._slurm.reservations()
        jobs = sorted(self._slurm.own_jobs(sorted(names)), key=lambda job: job.number)
        self._names = names
        self._jobs, self._polled_at = {job.name: job for job in jobs}, self._cache.polled_at

    def _is_active(self, state: RepairState) -> bool:
        job = self._jobs.get(state.test_job)
        return self.has_reserved(state) or bool(job and job.state in ("PENDING", "RUNNING"))

    def has_reserved(self, state: RepairState) -> bool:
        """Say whether the reservation keeps the node out of service, drained or not."""
        return state.test_job in self._reservations

    def advance(self, state: RepairState) -> None:
        if (script := self._script) is None:
            return
        if state.test_job not in self._jobs:
            self._read([state.test_job])  # a submission that seemed to fail may have worked
            if state.test_job not in self._jobs:
                self._submit(state, script)
                self._read()
        job, node = self._jobs.get(state.test_job), self._cache.nodes[state.node]
        if job and job.state != "PENDING":
            self._drain_again(state)
        elif job and not node.in_service and state.test_job in self._slurm.reservations():
            require_drain(self._cache.refresh(state.node), state)
            self._slurm.resume(state.node)
            self._cache.refresh(state.node)

    def _submit(self, state: RepairState, script: Script) -> None:
        name, node = state.test_job, self._cache.nodes[state.node]
        if not self.has_reserved(state):
            self._slurm.reserve(name, node.name)
            self._reservations.add(name)
        flags = [f"--job-name={name}", f"--reservation={name}", f"--nodelist={node.name}"]
        flags += ["--nodes=1", "--exclusive", "--no-requeue", "--chdir=/tmp"]
        flags += [f"--time={script.minutes}", f"--gres=gpu:{node.gpus}"]
        if not script.names_partition:
            flags += [f"--partition={name}" for name in node.partitions[:1]]
        told = {"NODEWARD_NODE": node.name, "NODEWARD_TEST_LEVEL": str(level_for(state))}
        self._slurm.submit(script.path, flags, told)

    def _drain_again(self, state: RepairState) -> None:
        if not self.has_reserved(state) or reasons.is_spoken_for(self._cache.nodes[state.node]):
            return
        if not reasons.is_spoken_for(self._cache.refresh(state.node)):
            self._slurm.drain(state.node, reasons.reason_for(state.fault, state.id))
            self._cache.refresh(state.node)

    def end(self, state: RepairState) -> None:
        """Put the drain back before the reservation goes."""
        self._cache.refresh(state.node)
        self._drain_again(state)
        if (job := self._jobs.get(state.test_job)) and job.state in ("PENDING", "RUNNING"):
            self._slurm.cancel(job)
        if self.has_reserved(state):
            self._slurm.delete_reservation(state.test_job)
        self._read()

    def view(self, state: RepairState) -> NodeTestJob | None:
        job, is_active = self._jobs.get(state.test_job), self._is_active(state)
        if job is None:
            return NodeTestJob(None) if is_active else None
        if job.state == "PENDING":
            return NodeTestJob(None, f"Job {job.number} waits ({job.reason}).")
        return NodeTestJob(None if job.state in ON_NODES else _outcome(job), is_active=is_active)


def _outcome(job: OwnJob) -> NodeTest:
    """Tell a test that has run and failed from one that was stopped, or never ran."""
    name, status = f"job {job.number}", job.wait_status >> 8
    if job.state == "COMPLETED":
        return NodeTest(name, NodeTestResult.PASSED)
    if job.state == "FAILED" and job.reason == "NonZeroExitCode" and status:
        return NodeTest(name, NodeTestResult.of_job(status), f"it ended with status {status}")
    return NodeTest(name, NodeTestResult.BROKE, f"it ended as {job.state} ({job.reason})")
