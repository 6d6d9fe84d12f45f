"""A linear fit on 50 million rows of 20 columns under a 1 GB cap, against only reading the file.

The file repeats one block of rows, so every model's R² is the block's, and the truth is known.
`TALL_ROWS` in the environment sets another length. Each file takes up to 9 GB of temporary disk.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import installed, show

BLOCK, CAP = 50_000, 10**9
COPIES = int(os.environ.get("TALL_ROWS", 50_000_000)) // BLOCK
NUMBERS = [f"x{number}" for number in range(17)]
FIT = """import bayesavg as ba
start()
fit = ba.fit("y ~ .", path, weights="w", prior="unit-information", model_prior="uniform")
result = fit.n_rows, fit.inclusion.tolist(), fit.coefficients()["mean"].tolist()[1:]"""
READ = {
    "parquet": """import pyarrow.parquet as pq
start()
file = pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
result = sum(map(len, file.iter_batches(use_threads=False)))""",
    "csv": """import pandas as pd
start()
result = sum(map(len, pd.read_csv(path, chunksize=25_000)))""",
}
TARGET = {"parquet": "<= 4", "csv": "<= 1.5"}  # These Parquet pages are read at a copy's speed.
MEASURED = """import json, resource, sys, time
path, cap, clock = sys.argv[1], int(sys.argv[2]), []
if cap:
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
start = lambda: clock.extend([time.perf_counter(), time.process_time()])
{}
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
print(json.dumps([time.perf_counter() - clock[0], time.process_time() - clock[1], peak, result]))"""


def design(block):
    """The complete rows' weighted, centred columns, with y last."""
    rows = block.dropna()
    x = np.column_stack([rows[NUMBERS], *(rows.g == level for level in "bcd"), rows.y])
    return np.sqrt(rows[["w"]].to_numpy()) * (x - np.average(x, 0, rows.w))


def make_block():
    """Effects so small that even all the rows leave some terms in doubt."""
    random = np.random.default_rng(0)
    block = pd.DataFrame(random.normal(size=(BLOCK, 17)).round(6), columns=NUMBERS)
    block["g"], block["w"] = random.choice(list("dcba"), BLOCK), random.integers(1, 9, BLOCK) / 2
    block.loc[random.random(BLOCK) < 0.01, "x3"] = np.nan
    block.loc[random.random(BLOCK) < 0.01, "g"] = None
    block["y"] = random.normal(size=BLOCK)
    x = design(block)
    effects = np.linspace(0, 6, 20) / (BLOCK * COPIES) ** 0.5
    shift = effects - np.linalg.lstsq(x[:, :-1], x[:, -1])[0]
    columns = np.column_stack([block[NUMBERS].fillna(0), *(block.g == level for level in "bcd")])
    return block.assign(y=(block.y + columns @ shift).round(6))


def truth(block):
    """Inclusion probabilities and means, by solving each of the 2^18 models on its own."""
    x, n = design(block), len(block.dropna()) * COPIES
    gram = x.T @ x / (x[:, -1] @ x[:, -1])
    terms = (np.arange(2**18)[:, None] >> np.arange(18)) % 2
    masks = terms[:, [*range(18), 17, 17]]
    slopes = np.vstack(
        [
            np.linalg.solve(
                np.where(part[:, None] & part[..., None], gram[:-1, :-1], np.eye(20)),
                (part * gram[-1, :-1])[..., None],
            )[..., 0]
            for part in np.split(masks, 64)
        ]
    )
    explained = slopes @ gram[-1, :-1] * n / (1 + n)
    logs = -(n - 1) / 2 * np.log1p(-explained) - masks.sum(axis=1) / 2 * np.log1p(n)
    weights = np.exp(logs - logs.max())
    weights /= weights.sum()
    return n, weights @ terms, weights @ slopes * n / (1 + n)


def write(block, path):
    if path.suffix == ".csv":
        header, body = block.to_csv(index=False).encode().split(b"\n", 1)
        with path.open("wb") as file:
            file.writelines([header + b"\n", *[body] * COPIES])
        return
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.concat_tables([pa.Table.from_pandas(block)] * COPIES)
    # A dictionary would profit from the repeats, as it could not in real measurements.
    pq.write_table(table, path, row_group_size=10_000_000, use_dictionary=["g"])


def measure(code, path, cap=0):
    command = [sys.executable, "-c", MEASURED.format(code), str(path), str(cap)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def run(_):
    block = make_block()
    n, inclusion, means = truth(block)
    for kind in ("parquet", "csv") if installed("pyarrow") else ("csv",):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"tall.{kind}")
            write(block, path)
            size = path.stat().st_size / 1e9
            read, read_cpu, *_ = measure(READ[kind], path)
            wall, cpu, peak, (rows, found, found_means) = measure(FIT, path, CAP)
        assert rows == n
        errors = np.abs(found - inclusion).max(), np.abs(found_means - means).max() * n**0.5
        what = f"{kind}, {BLOCK * COPIES:,} x 20, {size:.1f} GB"
        show(f"Fit {what}", f"{wall:.1f} s; reading alone {read:.1f} s", wall / read, TARGET[kind])
        show("  CPU time", f"{cpu:.1f} s; reading alone {read_cpu:.1f} s", cpu / read_cpu)
        show("  Peak memory, with address space capped at 1 GB", f"{peak:.0f} MB")
        show("  Largest error: inclusion; mean, in about sds", "{:.0e}; {:.0e}".format(*errors))
