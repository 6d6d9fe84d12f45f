"""Mixtures with an unknown number of components. Efficiency is effective samples of k a second."""

import time

import numpy as np

import bayesavg as ba
from bayesavg.core.autocorrelation import effective_size
from bayesavg.core.tasks import Runner
from bayesavg.jumps.mixtures import sweeps
from bayesavg.jumps.mixtures.plan import plan_for
from bayesavg.jumps.mixtures.problem import Problem
from bayesavg.jumps.mixtures.sample import Sample
from bayesavg.jumps.mixtures.starts import starts
from benchmarks.harness import seconds, show

# Richardson and Green's prior and jumps: mixAK's gammaInv is twice their beta, so h is halved.
# Its mean k is still 6.15 and not 6.38, since version 5.8 misplaces its sums of squares after an
# empty component (updateMeansVars_IC). With 1 or 3 fixed components, the two posteriors agree.
MIXAK = """
y <- d$velocity
width <- diff(range(y))
prior <- list(priorK = "uniform", Kmax = 30, delta = 1, priormuQ = "independentC",
  xi = mean(range(y)), D = width^2, zeta = 4, g = 0.2, h = 10 / width^2 / 2)
jumps <- list(par.u1 = c(2, 2), par.u2 = c(2, 2), par.u3 = c(1, 1))
set.seed(1)
invisible(capture.output(elapsed <- seconds(fit <- NMixMCMC(y, prior = prior, RJMCMC = jumps,
  nMCMC = c(burn = 5000, keep = 400000, thin = 1, info = 1000000),
  scale = list(shift = 0, scale = 1), PED = FALSE, keep.chains = TRUE))))
cat(elapsed, fit$K)
"""


def run(setup):
    galaxy = ba.dataset("galaxy")
    ba.mixture(galaxy, precision=0.1, progress=False)  # Loads the kernels.
    if peer := setup.r("mixAK", MIXAK, galaxy):
        theirs, text = efficiency(np.array([peer[1:]]), peer[0])
        show("mixAK::NMixMCMC, galaxy", text)
    for method in ("split-merge", "birth-death"):
        start = time.perf_counter()
        fit = ba.mixture(galaxy, method=method, precision=0.002, workers=1, progress=False)
        taken = time.perf_counter() - start
        ours, text = efficiency(fit.trace.to_numpy().T, taken)
        show(f"{method}, galaxy, one core, warm-up included", text, peer and ours / theirs, ">= 5")
    show("Galaxy by default", f"{seconds(lambda: ba.mixture(galaxy, progress=False), 3):.2f} s")
    for rows in (1_000, 10_000, 100_000):
        show(f"A sweep of {rows:,} points", f"{1e9 * sweep_seconds(rows) / rows:.1f} ns a point")


def efficiency(trace, taken):
    rate = float(effective_size(trace)) / taken
    return rate, f"{rate:,.0f} a second; mean k {trace.mean():.2f}"


def sweep_seconds(rows):
    """The kernel alone, on three groups."""
    random, prior = np.random.default_rng(0), ba.MixturePrior()
    sample = Sample.of(random.normal(size=(rows, 1)) + 5 * random.integers(0, 3, (rows, 1)))
    log_prior = np.pad(np.zeros(30), 1, constant_values=-np.inf)
    [mode] = starts(sample, prior, log_prior, 1, 0, Runner(1, False))
    problem = Problem.of(sample, prior, log_prior, mode.mixture)
    place = problem.start(mode, np.random.SeedSequence(0))
    chain = problem.chain_at(place)
    plan = plan_for("split-merge", rows, 1, 3)
    sketch = problem.with_sketch(place).sketched(chain)
    trace, kept = np.empty((1, 3 * 10**7 // rows), np.int16), np.empty((30, 3))
    return seconds(lambda: sweeps.advance(chain, sketch, plan, trace, kept), 3) / trace.size
