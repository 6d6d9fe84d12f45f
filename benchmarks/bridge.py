"""Bridge sampling beside R's bridgesampling, on the same exact posterior draws."""

import math
import statistics
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayesavg as ba
from benchmarks.harness import seconds, show

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from marginal.posteriors import POSTERIORS

SEEDS, DRAWS = 10, 4000
# Each density as R would have it, with its lower and upper bounds.
IN_R = {
    "beta": ("2 * log(t) + 18 * log1p(-t)", "0", "1"),
    "normal_gamma": (
        "sum(dnorm(t[1:2], 0, t[3]^-0.5, TRUE)) + 23 * log(t[3]) - t[3]",
        "c(-Inf, -Inf, 0)",
        "Inf",
    ),
    "gammas_8": ("sum(0.5 * log(t) - t)", "0", "Inf"),
    "student_5": ("-4.5 * log1p(sum(t^2) / 4)", "-Inf", "Inf"),
    "bimodal_5": (
        "{a <- log(0.7) + sum(dnorm(t, -3, 0.5, TRUE)); b <- log(0.3) + sum(dnorm(t, 3, 0.2, TRUE))"
        "; max(a, b) + log1p(exp(-abs(a - b)))}",
        "-Inf",
        "Inf",
    ),
    "funnel_10": (
        "dnorm(t[10], 0, 3, TRUE) + sum(dnorm(t[1:9], 0, exp(t[10] / 2), TRUE))",
        "-Inf",
        "Inf",
    ),
    "eight_schools": (
        "dnorm(t[1], 0, 5, TRUE) + log(2) + dcauchy(t[2], 0, 5, TRUE) + "
        "sum(dnorm(t[3:10], t[1], t[2], TRUE) + dnorm(c(28, 8, -3, 7, -1, 1, 18, 12), t[3:10], "
        "c(15, 10, 16, 11, 9, 11, 10, 18), TRUE))",
        "c(-Inf, 0, rep(-Inf, 8))",
        "Inf",
    ),
    "banded_50": (
        "sum(dnorm(c(t[1], (t[-1] - 0.9 * t[-50]) / sqrt(0.19)), log = TRUE))",
        "-Inf",
        "Inf",
    ),
}
PEER = """
set.seed(1); x <- as.matrix(d)
named <- function(ends) setNames(rep_len(ends, ncol(x)), colnames(x))
for (method in c("normal", "warp3")) for (run in seq_len(nrow(x) / {draws})) {{
  draws <- x[(run - 1) * {draws} + 1:{draws}, , drop = FALSE]
  start <- Sys.time()
  found <- bridge_sampler(draws, log_posterior = function(t, data) {0}, data = NULL,
    lb = named({1}), ub = named({2}), method = method, silent = TRUE)
  cat(format(found$logml, digits = 12), as.numeric(Sys.time() - start, units = "secs"), "")
}}
"""


def ours(posterior, draws, vectorized=True, seed=0):
    options = {"vectorized": vectorized, "seed": seed, "progress": False}
    return ba.evidence_from_draws(draws, posterior.log_density, posterior.bounds, **options)


def ratios(setup, name):
    """Against the peer's better method for error, and its quicker one for time."""
    posterior = POSTERIORS[name]
    runs = [posterior.draws(seed, chains=1, length=DRAWS)[0] for seed in range(SEEDS)]
    found = [ours(posterior, draws, seed=seed) for seed, draws in enumerate(runs)]
    squared = np.mean([(each.log_evidence - posterior.log_z) ** 2 for each in found])
    batch, plain = (seconds(lambda v=v: ours(posterior, runs[0], v)) for v in (True, False))
    calls = np.mean([each.calls for each in found])
    measured = f"rmse {math.sqrt(squared):.5f} from {calls:,.0f} calls; "
    measured += f"{1e3 * batch:.0f} or {1e3 * plain:.0f} ms"
    frame = pd.DataFrame(np.concatenate(runs)).add_prefix("t")
    peer = setup.r("bridgesampling", PEER.format(*IN_R[name], draws=DRAWS), frame)
    if peer is None:
        show(name, measured)
        return None
    logs, times = np.reshape(peer, (2, SEEDS, 2)).transpose(2, 0, 1)
    theirs = ((logs - posterior.log_z) ** 2).mean(axis=1)
    gain = min(theirs * [DRAWS, 2 * DRAWS]) / (squared * calls)
    quickest = np.median(times, axis=1).min()
    show(
        f"{name} (peer: rmse {math.sqrt(theirs.min()):.4f}, {1e3 * quickest:.0f} ms)",
        measured,
        gain,
    )
    return gain, quickest / batch, quickest / plain


def run(setup):
    print("Times are with a vectorised density, or one called point by point as in R.")
    if not all(rows := [ratios(setup, name) for name in IN_R]):
        return
    gain, batch, plain = map(statistics.geometric_mean, zip(*rows, strict=True))
    show("squared error x density calls", "geometric mean", gain, "2x")
    show("time, vectorised density", "geometric mean", batch, "5x")
    show("time, NumPy density called point by point", "geometric mean", plain, "5x")
