"""nodeward's sizing beside KRR's and VPA's formulas: python -m benchmarks.backtest ../shared/datasets

Each learns on the earlier part of real usage and is scored on the later. The data is from the
Crane project (Apache-2.0) and from Nezha, FSE 2023 (MIT). The peers' formulas are written here from
their documented defaults; neither tool is run.
"""

import csv
import gzip
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from nodeward.sizing.formula import Formula, Situation, size_cpu, size_memory
from nodeward.sizing.usage import from_samples

MIB, DAY = 1 << 20, 1440
"""There is one sample a minute."""


def nodeward(cpu, memory):
    """A CPU request, a memory request and a memory limit."""
    formula, situation = Formula(), Situation({}, {})
    usage = from_samples(np.arange(len(cpu)) * 60.0, cpu, memory, formula.percentile)
    return size_cpu(usage, situation, formula).request, *size_memory(usage, situation, formula)[:2]


def krr(cpu, memory):
    size = max(100 * MIB, np.ceil(memory.max() * 1.15 / MIB) * MIB)
    return max(10, np.ceil(np.percentile(cpu, 95))), size, size


def _decayed_p90(values, days_ago, first_bucket):
    """The upper edge of the bucket, in a histogram whose buckets grow by 5%."""
    order = values.argsort()
    weights = (0.5 ** days_ago[order]).cumsum()
    value = values[order][np.searchsorted(weights, 0.9 * weights[-1])]
    bucket = np.floor(np.log(value * 0.05 / first_bucket + 1) / np.log(1.05))
    return first_bucket * (1.05 ** (bucket + 1) - 1) / 0.05


def vpa(cpu, memory):
    """It sets requests. The limit is taken to equal the request, as for a Guaranteed pod."""
    peaks = np.array(
        [memory[::-1][start : start + DAY].max() for start in range(0, len(memory), DAY)]
    )
    size = max(250 * MIB, 1.15 * _decayed_p90(peaks, np.arange(len(peaks)), 1e7))
    return max(25, 1.15 * _decayed_p90(cpu, np.arange(len(cpu))[::-1] / DAY, 10)), size, size


def _rows(path):
    return csv.DictReader(gzip.decompress(path.read_bytes()).decode().splitlines())


def crane(folder):
    """The series have no unit, so each is scaled to a first-week p95 of one core, and of 1 GiB."""
    for path in sorted(folder.glob("crane-usage/*.csv.gz")):
        values = np.array([float(row["value"]) for row in _rows(path)])
        both = np.outer([1000, 1 << 30], values / np.percentile(values[: 7 * DAY], 95))
        yield both[:, : 7 * DAY], both[:, 7 * DAY :]


def boutique(folder, cpu_scale):
    days = []
    for path in sorted(folder.glob("boutique-usage/usage-*.csv.gz")):
        services = defaultdict(list)
        for row in _rows(path):
            sample = float(row["CpuUsage(m)"]) * cpu_scale, float(row["MemoryUsage(Mi)"]) * MIB
            services[row["PodName"].partition("-")[0]].append(sample)
        days.append(services)
    return [(np.array(days[0][name]).T, np.array(days[1][name]).T) for name in days[0]]


def score(title, cases):
    print(
        f"\n{title}\n{'':10}{'CPU':>9}{'time over':>11}{'requests':>12}{'limits':>12}  limits exceeded"
    )
    for formula in (nodeward, krr, vpa):
        cpu, requests, limits = np.array([formula(*earlier) for earlier, _ in cases]).T
        over = np.mean(
            [(later[0] > request).mean() for (_, later), request in zip(cases, cpu, strict=True)]
        )
        exceeded = sum(
            later[1].max() > limit for (_, later), limit in zip(cases, limits, strict=True)
        )
        sizes = f"{requests.sum() / MIB:>10,.0f}Mi{limits.sum() / MIB:>10,.0f}Mi"
        print(
            f"{formula.__name__:10}{cpu.sum():>8,.0f}m{over:>11.1%}{sizes}  {exceeded} of {len(cases)}"
        )


if __name__ == "__main__":
    datasets = Path(sys.argv[1])
    score("crane-usage: the first week, then the rest", list(crane(datasets)))
    score("boutique-usage: the first day, then the second", boutique(datasets, 1))
    score("boutique-usage with CPU times 100, above every floor", boutique(datasets, 100))
