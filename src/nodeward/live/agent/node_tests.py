"""Tests this node after a repair: with the site's check, and with DCGM where that is installed."""

import logging
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nodeward.live import programs
from nodeward.live.agent import site_commands
from nodeward.live.agent.site_commands import SiteCommands
from nodeward.protocol.health import TaskRequest
from nodeward.protocol.node_tests import SITE_CHECK, NodeTest, NodeTestResult
from nodeward.sources.model import Reading, whole_address
from nodeward.sources.nvidia import diagnostic
from nodeward.sources.nvidia.readings import GpuReading
from nodeward.words import some_of

log = logging.getLogger(__name__)


class Bench(NamedTuple):
    """The node, as a test finds it."""

    gpus: Sequence[Reading]
    slots: Sequence[str]
    """The addresses of all its GPUs, lost ones too."""
    users: Sequence[str] = ()
    """The pods or jobs that hold a GPU which is to be tested."""
    is_withdrawn: Callable[[], bool] = lambda: False


def run_tests(order: TaskRequest, commands: SiteCommands, bench: Bench) -> Iterator[NodeTest]:
    """Yield the result of each test."""
    if commands.check:
        named, every = [*map(whole_address, order.gpus)], [*map(whole_address, bench.slots)]
        run = site_commands.execute(commands.check, named, commands.check_timeout, every=every)
        if run.failure:
            result = NodeTestResult.BROKE if run.never_began else NodeTestResult.FAILED
            yield NodeTest(SITE_CHECK, result, run.failure)
            return
        yield NodeTest(SITE_CHECK, NodeTestResult.PASSED)
    if order.level and not any("dcgmi" in word for word in commands.check):
        name = f"dcgmi diag -r {order.level}"
        in_use = f"its GPUs are in use by {some_of(bench.users)}" if bench.users else None
        if reason := why_no_dcgm(commands, bench.gpus, order.gpus) or in_use:
            yield NodeTest(name, NodeTestResult.SKIPPED, reason)
        else:
            yield NodeTest(name, *_diagnose(order, commands, bench))


def why_no_dcgm(
    commands: SiteCommands, gpus: Sequence[Reading], among: Sequence[str] = ()
) -> str | None:
    if not commands.dcgmi:
        return "the agent has no --dcgmi-command"
    chosen = [gpu for gpu in gpus if not among or gpu.pci in among]
    if not all(isinstance(gpu, GpuReading) for gpu in chosen):
        return "DCGM tests only NVIDIA's GPUs"
    if any(isinstance(gpu, GpuReading) and gpu.mig for gpu in gpus):
        return "DCGM does not test a node with MIG"
    return programs.missing_from(commands.dcgmi)


def _diagnose(
    order: TaskRequest, commands: SiteCommands, bench: Bench
) -> tuple[NodeTestResult, str]:
    gpus, ids = bench.gpus, _ids(commands, bench.gpus)
    wanted = order.gpus or [gpu.pci for gpu in gpus if gpu.pci]
    if not wanted or (unknown := [pci for pci in wanted if pci not in ids]):
        return NodeTestResult.BROKE, f"DCGM does not list {some_of(unknown) if wanted else 'a GPU'}"
    models = {gpu.pci: gpu.model for gpu in gpus}
    alike: dict[str | None, dict[int, str]] = defaultdict(dict)  # a run takes only one model
    for pci in wanted:
        alike[models.get(pci)][ids[pci]] = pci
    answers = [_run(order.level, commands, group, bench) for group in alike.values()]
    worst_first = NodeTestResult.FAILED, NodeTestResult.BROKE, NodeTestResult.SKIPPED
    return next((a for result in worst_first for a in answers if a[0] is result), answers[0])


def _ids(commands: SiteCommands, gpus: Sequence[Reading]) -> dict[str, int]:
    """Ask DCGM's daemon for its ids. Without one, dcgmi starts its own, which counts as NVML does."""
    listing = programs.execute([*commands.dcgmi, "discovery", "-l"], {}, commands.timeout)
    if listing.failure and "connect" in listing.output.lower():
        return {gpu.pci: index for index, gpu in enumerate(gpus) if gpu.pci}
    return diagnostic.gpu_ids(listing.output)


def _run(
    level: int, commands: SiteCommands, gpus: dict[int, str], bench: Bench
) -> tuple[NodeTestResult, str]:
    words = [*commands.dcgmi, "diag", "-r", str(level), "-j", "-i", ",".join(map(str, gpus))]
    log.info("running %s", shlex.join(words))
    run = programs.execute(words, {}, commands.test_timeout, bench.is_withdrawn)
    if run.status is None:
        return NodeTestResult.BROKE, run.failure or ""
    return diagnostic.judge(run.output, run.status, gpus)
