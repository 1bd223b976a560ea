"""The command line: a module for each command or family of them, which reads flags, calls and prints."""

import gc
import os
import sys


def main() -> None:
    # Nothing here gains from BLAS threads, and starting them costs more than importing numpy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Modules and large results leave no cycles behind, so the collector would walk them in vain.
    gc.set_threshold(200_000, 50, 100)
    if sys.stdout is None:  # closed, by a caller that wants only the status
        sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115

    from nodeward.cli.app import run

    plugin = sys.argv[0].endswith("kubectl-nodeward")
    status = run(name="kubectl nodeward" if plugin else "nodeward")
    gc.freeze()  # or Python collects everything once more as it exits
    sys.exit(status)
