"""A controller's pass and the readers, on synthetic output of Slurm's commands.

python -m benchmarks.slurm
"""

import itertools
import logging
import tempfile
import time
from datetime import UTC
from pathlib import Path

from benchmarks.harness import report
from nodeward.slurm.parse.jobs import parse_jobs
from nodeward.slurm.parse.nodes import parse_nodes
from tests.slurm import output
from tests.slurm.fleet import Fleet

NODES, JOBS_EACH, FAULTY_SHARE = 5000, 10, 0.02


def best_of(*works, rounds=5):
    """CPU seconds of each. They take turns, so that a noisy spell hits all alike."""

    def once(work):
        began = time.process_time()
        work()
        return time.process_time() - began

    laps = [list(map(once, works)) for _ in range(rounds)]
    return list(map(min, zip(*laps, strict=True)))


def parsing(size):
    fleet = Fleet(size, jobs_each=JOBS_EACH)
    nodes = fleet.show_nodes()
    jobs = "".join(output.job(job, {node: [job % 4]}) for job, node in fleet.jobs.items()).encode()
    return lambda: (parse_nodes("", nodes), parse_jobs("", jobs, UTC))


def passing(size, folder):
    """Seconds and calls of a pass in which a job has changed, while repairs wait for theirs."""
    fleet = Fleet(size, int(size * FAULTY_SHARE), JOBS_EACH)
    controller = fleet.controller(folder / f"{size}.db")
    while len(fleet.calls) > 1:  # until every fault is drained and noted
        fleet.calls.clear()
        controller.run_pass()
    # Slurm's own work is not what is measured, so its answers are made beforehand.
    jobs = fleet.squeue({name for name, node in fleet.nodes.items() if "reason" in node})
    shown = [fleet.show_nodes()]
    fleet.nodes[max(fleet.nodes)]["state"] += "+COMPLETING"
    shown.insert(0, fleet.show_nodes())
    fleet.show_nodes, fleet.squeue = itertools.cycle(shown).__next__, lambda _: jobs

    def one_pass():
        fleet.calls.clear()
        controller.run_pass()

    (seconds,), calls = best_of(one_pass), len(fleet.calls)
    fleet.manager.close()
    return seconds, calls


def main():
    logging.disable()
    small, large = best_of(parsing(NODES // 10), parsing(NODES))
    detail = f"{large:.2f} s for {NODES:,} nodes and {NODES * JOBS_EACH:,} jobs"
    report("scontrol's output: ten times the input", large / small, at_most=12, detail=detail)
    with tempfile.TemporaryDirectory() as folder:
        (small, few), (large, many) = (passing(n, Path(folder)) for n in (NODES // 10, NODES))
    detail = f"{large:.2f} s for {NODES:,} nodes"
    report("a pass: ten times the nodes and jobs", large / small, at_most=12, detail=detail)
    report(
        f"a pass: Slurm calls for {NODES:,} nodes",
        many,
        at_most=few,
        detail=f"as for {NODES // 10}",
    )


if __name__ == "__main__":
    main()
