"""Dynamic model averaging, against eDMA on the same models, recursion and cores."""

import numpy as np
import pandas as pd

import bayesavg as ba
from bayesavg.core.tasks import available_cores
from benchmarks.harness import peak_megabytes, seconds, show

EDMA = """
taken <- seconds(
  fit <- DMA(y ~ ., d, vDelta = 0.99, vKeep = 1, bParallelize = {parallel}, iCores = {cores})
)
cat(taken, tail(as.data.frame(fit, which = "mincpmt"), 1)[1, -1])
"""
LARGE = """
import numpy as np, pandas as pd, bayesavg as ba
data = pd.DataFrame(np.random.default_rng(0).normal(size=(205, 21))).add_prefix("x")
ba.dynamic("x0 ~ .", data, progress=False).summary()
"""


def quarters(external):
    """205 rows: inflation, and 15 predictors from the quarter before."""
    if external is None:
        print("(no --external, so the series is simulated)")
        values = np.random.default_rng(0).normal(size=(206, 15))
        raw = pd.DataFrame(values).ewm(alpha=0.3).mean()
    else:
        raw = pd.read_csv(external / "us_inflation.csv").iloc[:, 1:16]
    return raw.shift().add_prefix("x").assign(y=raw.iloc[:, 0])[1:]


def run(setup):
    data = quarters(setup.external)
    for terms, cores in [(10, 1), (15, 1), (15, available_cores())]:
        _compare(setup, data.iloc[:, [*range(terms), -1]], cores)

    fit = ba.dynamic("y ~ .", data[:200], progress=False)
    rows = iter(range(200, 205))
    show(
        "32,768 models, one more row", f"{seconds(lambda: fit.update(data.iloc[next(rows)])):.3f} s"
    )
    show("32,768 models, every row's distribution", f"{seconds(fit.distribution, 1):.3f} s")
    peak = []
    taken = seconds(lambda: peak.append(peak_megabytes(LARGE)), 1)
    show(
        "2^20 models, 205 rows, in a new process",
        f"{taken:.1f} s, {peak[0]:,.0f} MB (target: < 2,000)",
    )


def _compare(setup, data, cores):
    def fitted():
        options = {"variance": "edma", "forecast_weights": "updated", "progress": False}
        return ba.dynamic("y ~ .", data, workers=cores, **options)

    fit, ours = fitted(), seconds(lambda: fitted().forecasts)
    what = f"{fit.n_models:,} models, 205 rows, {cores} core(s)"
    peer = setup.r("eDMA", EDMA.format(parallel=str(cores > 1).upper(), cores=cores), data)
    if peer is None:
        show(what, f"{ours:.3f} s")
        return
    theirs, *inclusion = peer
    target = ">= 10" if fit.n_models > 1024 else ""
    show(what, f"{ours:.3f} s, eDMA {theirs:.2f} s", theirs / ours, target)
    show(
        "  largest gap in final inclusion",
        f"{np.abs(fit.inclusion.iloc[-1] - inclusion).max():.0e}",
    )
