"""Samplers and Occam's window. Efficiency is 1 / (variance across seeds x wall time)."""

import time

import numpy as np
import pandas as pd

import bayesavg as ba
from benchmarks.harness import peak_megabytes, seconds, show

SEEDS = """
for (seed in 1:{seeds}) {{
  set.seed(seed)
  elapsed <- seconds(fit <- {call})
  cat(elapsed, fit$probne0[-1], "\\n")
}}
"""
BAS = """bas.lm(y ~ ., d, prior = "g-prior", alpha = {g}, modelprior = {prior}, method = "MCMC",
  MCMC.iterations = {steps}, n.models = {steps}, renormalize = FALSE)"""
BICREG = """
elapsed <- seconds(fit <- bicreg(d[, -1], d$y, OR = 20, maxCol = 50))
cat(elapsed, length(fit$postprob))
"""
WIDE = """
import numpy as np, bayesavg as ba
random = np.random.default_rng(0)
x = random.standard_normal((1000, {columns}))
y = 0.3 * x[:, :10].sum(axis=1) + random.standard_normal(1000)
"""


def run(setup):
    growth = ba.dataset("fls_growth")
    ba.fit("y ~ .", growth, progress=False)  # Loads the kernels.
    call = BAS.format(g=1681, prior="uniform()", steps=2_000_000)
    efficiency(setup, "FLS, g = 1681", growth, {"prior": 1681, "model_prior": "uniform"}, call)
    call = BAS.format(g=500, prior="beta.binomial(1, 2000)", steps=200_000)
    efficiency(setup, "500 rows, 2,000 terms in blocks", correlated_blocks(), {"prior": 500}, call)

    def window():
        return ba.fit("y ~ .", growth, prior="bic", model_prior="uniform", search="window")

    count, taken, peer = window().n_models, seconds(window, 3), setup.r("BMA", BICREG, growth)
    if peer:
        show("bicreg, FLS, 41 terms", f"{peer[0]:.0f} s; {peer[1]:.0f} models")
    show("Occam's window", f"{taken:.2f} s; {count} models", peer and peer[0] / taken, ">= 20")


def correlated_blocks():
    random = np.random.default_rng(0)
    shared = np.repeat(random.standard_normal((500, 100)), 20, axis=1)
    x = np.sqrt(0.8) * shared + np.sqrt(0.2) * random.standard_normal((500, 2000))
    y = x[:, ::250] @ np.linspace(0.15, 0.5, 8) + random.standard_normal(500)
    return pd.concat([pd.Series(y, name="y"), pd.DataFrame(x).add_prefix("x")], axis=1)


def efficiency(setup, label, data, options, call, target=">= 100", seeds=20):
    def cost(runs):
        variance, taken = runs[:, 1:].var(axis=0, ddof=1).sum(), runs[:, 0].mean()
        return variance * taken, f"{taken:.2f} s; summed variance {variance:.1e}"

    runs = []
    for seed in range(seeds):
        start = time.perf_counter()
        fit = ba.fit("y ~ .", data, seed=seed, progress=False, **options)
        runs.append([time.perf_counter() - start, *fit.inclusion])
    ours, text = cost(np.array(runs))
    peer = setup.r("BAS", SEEDS.format(seeds=seeds, call=call), data)
    if peer:
        theirs, peer_text = cost(np.reshape(peer, (seeds, -1)))
        show(f"BAS MCMC, {label}", peer_text)
    show(label, text, peer and theirs / ours, target)


def wide(_):
    baseline = peak_megabytes(WIDE.format(columns=3000).replace("1000", "50") + "ba.fit(x, y)")
    show("Memory of Python with the kernels loaded", f"{baseline:.0f} MB")
    for columns in (10_000, 30_000, 100_000):
        code = WIDE.format(columns=columns)
        names = {}
        exec(code, names)
        start = time.perf_counter()
        fit = ba.fit(names["x"], names["y"], progress=False)
        taken, steps = time.perf_counter() - start, fit.search.steps
        del fit, names
        show(
            f"1,000 rows, {columns:,} terms",
            f"{taken:.1f} s; {1e9 * taken / steps / columns:.0f} ns a term a step",
        )
        peak, size = peak_megabytes(code + "ba.fit(x, y)"), 8000 * columns / 2**20
        show(
            "  peak memory above Python's, against the data",
            f"{peak:.0f} MB in all",
            (peak - baseline) / size,
            "<= 2.5",
        )
