import os
import signal
import time

import distributed
import pytest

from nodeward.logs import ReadOptions, read_logs
from nodeward.sources import GRAMMARS
from tests.lines import at, xid


@pytest.fixture
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as started:
        yield started


def test_the_result_is_the_local_one_though_a_worker_is_killed(cluster, tmp_path, write):
    for host in range(24):
        write(
            f"logs/n{host}.log",
            [at(n, xid(31 + n % 2, f"pid={n}"), f"n{host}") for n in range(3000)],
        )
    victim, killed_at = cluster.workers[0].pid, []

    def kill_midway(done, total):
        if done > total / 5 and not killed_at:
            os.kill(victim, signal.SIGKILL)
            killed_at.append(done / total)

    paths, sizes = [str(tmp_path / "logs")], {"piece_bytes": 150_000}
    remote = read_logs(
        paths, ReadOptions(grammars=GRAMMARS, dask=cluster.scheduler_address, **sizes), kill_midway
    )
    assert 0.2 < killed_at[0] < 0.5
    assert remote == read_logs(paths, ReadOptions(grammars=GRAMMARS, **sizes))
    assert sum(burst.count for burst in remote.bursts) == 24 * 3000
    while cluster.workers[0].pid in (victim, None):  # so that it is not closed while it restarts
        time.sleep(0.1)
