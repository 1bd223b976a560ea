"""A synthetic fleet of Delta's size: 1,056 GPUs for two and a half years."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from nodeward.slurm.parse.hostlist import compress

START, SPAN = int(datetime(2022, 10, 1, tzinfo=UTC).timestamp()), 913 * 86400
NODES = [f"gpua{n:03}" for n in range(1, 113)] + [f"gh{n:03}" for n in range(1, 153)]
BUSES = ["07", "46", "85", "c7"]
# As in the study's first version, which had 63,253 errors. One GPU makes all of the first kind.
ERRORS = {
    (95, "Uncontained: FBHUB. RST: Yes, D-RST: No"): 38_905,
    (31, "Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_8 faulted"): 18_876,
    (74, "NVLink: fatal error detected on link 3(0x0, 0x0, 0x10000, 0x0, 0x0, 0x0, 0x0)"): 2_987,
    (
        119,
        "Timeout after 6s of waiting for RPC response from GPU0 GSP! Expected function 76",
    ): 2_136,
    (122, "SPI PMU RPC read failure"): 187,
    (63, "Row Remapper: New row marked for remapping, reset gpu to activate."): 95,
    (64, "Row Remapper: Error while remapping"): 35,
    (48, "An uncorrectable double bit error (DBE) has been detected on GPU"): 32,
}


def _stamp(column, form="%Y-%m-%dT%H:%M:%S"):
    return (pl.col(column) * 1000).cast(pl.Int64).cast(pl.Datetime("ms")).dt.to_string(form)


def _errors():
    random, parts = np.random.default_rng(0), []
    for (code, text), count in ERRORS.items():
        gpu, at = random.integers(len(NODES) * 4, size=count), random.uniform(0, SPAN - 99, count)
        if code == 95:
            gpu, at = np.zeros(count, int), SPAN / 2 + np.arange(count) * 40.0
        frame = pl.DataFrame(
            {"gpu": gpu, "at": START + at, "pid": random.integers(1 << 22, size=count)}
        )
        parts.append(frame.with_columns(code=code, text=pl.lit(text)))
    return pl.concat(parts).with_columns(
        node=pl.lit(pl.Series(NODES)).gather(pl.col("gpu") // 4),
        bus=pl.lit(pl.Series(BUSES)).gather(pl.col("gpu") % 4),
    )


def write_inventory(path):
    rows = (f"{n},4,{'H100,96' if n.startswith('gh') else 'A100,40'}\n" for n in NODES)
    path.write_text("node,gpus,model,memory_gb\n" + "".join(rows))


def write_log(path, lines):
    """Each error logs its share of the lines, ten a second, and each node reboots monthly."""
    errors = _errors()
    repeats = np.diff(np.linspace(0, lines, len(errors) + 1).round().astype(int))
    form = "NVRM: Xid (PCI:0000:{}:00): {}, pid={}, name=python3, {}"
    xids = (
        errors.with_columns(n=pl.int_ranges(pl.Series(repeats)))
        .explode("n")
        .select(
            "node",
            at=pl.col("at") + pl.col("n") / 10,
            text=pl.format(form, "bus", "code", "pid", "text"),
        )
    )
    months = pl.DataFrame({"at": np.linspace(START, START + SPAN, 31)})
    boots = pl.DataFrame({"node": NODES}).join(months, how="cross")
    both = pl.concat([xids, boots.with_columns(text=pl.lit("Linux version 5.14.0 (synthetic)"))])
    line = pl.format(
        "{} {} kernel: {}", _stamp("at", "%Y-%m-%dT%H:%M:%S%.3f+00:00"), "node", "text"
    )
    both.sort("at").select(line).write_csv(path, include_header=False, quote_style="never")


def write_outages(path):
    errors = _errors().filter(~pl.col("code").is_in([31, 95]))
    hours = np.random.default_rng(1).lognormal(0, 1, len(errors))
    outages = errors.with_columns(start=pl.col("at") + 600, end=pl.col("at") + 600 + hours * 3600)
    outages.select("node", _stamp("start"), _stamp("end"), reason="code").write_csv(path)


def write_sacct(path, jobs):
    """As `sacct -X -P` prints the usual sixteen fields. One job in ten has two to four nodes."""
    random, batch = np.random.default_rng(2), 500_000
    with path.open("wb") as file:
        for first in range(0, jobs, batch):
            part = _jobs(random, np.arange(first, min(first + batch, jobs)), jobs)
            part.write_csv(file, separator="|", include_header=not first, quote_style="never")


def _jobs(random, ids, jobs):
    count = len(ids)
    width = np.where(random.random(count) < 0.1, random.integers(2, 5, count), 1)
    # The more jobs, the shorter: the fleet stays as busy.
    seconds = (random.lognormal(7.5, 1.6, count).clip(0, 172_800) * 1.5e6 / jobs).round()
    states = ["COMPLETED", "FAILED", "CANCELLED by 5001", "TIMEOUT", "NODE_FAIL"]
    frame = pl.DataFrame(
        {
            "id": ids + 1,
            "start": (START + ids * (SPAN / jobs)).round(),
            "seconds": seconds,
            "width": width,
            "node": random.integers(len(NODES) - 3, size=count),
            "gpus": np.where(width > 1, 4 * width, random.choice([1, 1, 2, 4], count)),
            "user": random.integers(900, size=count),
            "state": random.choice(states, count, p=[0.749, 0.14, 0.07, 0.04, 0.001]),
        }
    ).with_columns(end=pl.col("start") + pl.col("seconds"))
    lists = {
        node * 8 + wide: compress(NODES[node : node + wide])
        for node in range(len(NODES))
        for wide in range(1, 5)
    }
    exit_code = pl.when(state="FAILED").then(pl.lit("1:0")).otherwise(pl.lit("0:0"))
    tres = "billing={},cpu={},gres/gpu:a100={},gres/gpu={},mem={}G,node={}"
    gpus = pl.col("gpus")
    return frame.select(
        JobID="id",
        JobIDRaw="id",
        JobName=pl.format("train-{}", pl.col("id") % 50_000),
        User=pl.format("user{}", "user"),
        Account=pl.format("project{}", pl.col("user") // 5),
        Partition=pl.lit("gpu"),
        State="state",
        ExitCode=exit_code,
        DerivedExitCode=pl.lit("0:0"),
        Submit=_stamp("start"),
        Start=_stamp("start"),
        End=_stamp("end"),
        Elapsed=_stamp("seconds", "%H:%M:%S"),
        NNodes="width",
        NodeList=(pl.col("node") * 8 + pl.col("width")).replace_strict(lists),
        AllocTRES=pl.format(tres, gpus * 16, gpus * 16, gpus, gpus, gpus * 60, "width"),
    )
