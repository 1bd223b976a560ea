"""The manual's recipe for Dask on Slurm, as it stands there, on fewer nodes."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.e2e.prometheus.test_usage import free_port
from tests.e2e.slurm.testbed import Site
from tests.lines import at, xid

MANUAL = (Path(__file__).parents[3] / "docs/logs.md").read_text()


def test_workers_under_srun_give_the_same_verdicts_as_one_machine():
    recipe = re.search(r"```sh\n(dask scheduler.*?)\n```", MANUAL, re.S)[1]
    with Site("gpua[001-002]") as site:
        (logs := site.folder / "syslog").mkdir()
        for number in range(6):
            (logs / f"n{number}.log").write_text(
                f"{at(0, xid(79 if number % 2 else 13), f'n{number}')}\n"
            )
        on_loopback = {
            "dask scheduler": "dask scheduler --host 127.0.0.1 --dashboard-address 127.0.0.1:0",
            "--nodes 8 --ntasks-per-node 16": "--nodes 2 --ntasks-per-node 1",
            "--nthreads 1": "--nthreads 1 --host 127.0.0.1 --dashboard-address 127.0.0.1:0",
            "$HOSTNAME": "127.0.0.1",
            "8786": str(free_port()),
            "/shared/syslog": str(logs),
        }
        for theirs, ours in on_loopback.items():
            assert theirs in recipe
            recipe = recipe.replace(theirs, ours)
        path = f"{Path(sys.executable).parent}:{site.environment['PATH']}"
        with (site.folder / "dask.log").open("w") as log:
            shell = subprocess.Popen(
                ["bash", "-c", f"{recipe} -o json >scan.json"],
                env=site.environment | {"PATH": path},
                cwd=site.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            assert shell.wait(120) == 1
            assert site.run("squeue", "-h", "-O", "NumNodes,State").split() == ["2", "RUNNING"]
        finally:
            os.killpg(shell.pid, signal.SIGKILL)
        spread = json.loads((site.folder / "scan.json").read_text())["gpus"]
        assert (len(spread), spread) == (6, site.nodeward("scan", logs)["gpus"])
