"""Logistic and Cox models."""

from pathlib import Path

import numpy as np
import pandas as pd

import bayesavg as ba
from benchmarks.harness import seconds, show
from benchmarks.sampling import efficiency

BAS = """
elapsed <- seconds(fit <- bas.glm(y ~ ., binomial(), d, betaprior = bic.prior(),
  modelprior = uniform(), method = "deterministic"))
cat(elapsed, format(fit$probne0[-1], digits = 12))
"""
BAS_MCMC = """bas.glm(y ~ ., binomial(), d, betaprior = robust(), modelprior = beta.binomial(1, 1),
  method = "MCMC", MCMC.iterations = 20000, n.models = 20000, renormalize = FALSE)"""
COXPH = """
x <- as.matrix(d[, -(1:2)]); y <- Surv(d$time, d$death); control <- coxph.control()
cat(seconds(for (model in 1:(2^ncol(x) - 1)) {
  columns <- as.logical(intToBits(model))[1:ncol(x)]
  coxph.fit(x[, columns, drop = FALSE], y, NULL, NULL, NULL, control, NULL, "efron", NULL,
    resid = FALSE)
}))
"""


def logistic(rows, columns):
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, columns)) + 0.5 * random.standard_normal((rows, 1))
    chance = 1 / (1 + np.exp(0.5 - x[:, :6] @ [0.8, -0.6, 0.4, 0.2, 0.15, -0.1]))
    y = pd.Series(1 * (random.random(rows) < chance), name="y")
    return pd.concat([y, pd.DataFrame(x).add_prefix("x")], axis=1)


def analyse(formula, data, family="binomial", **options):
    fit = ba.fit(formula, data, family=family, progress=False, **options)
    fit.coefficients()
    return fit


def run(setup):
    data, bic = logistic(2000, 14), {"prior": "bic", "model_prior": "uniform"}
    fit, peer = analyse("y ~ .", data, **bic), setup.r("BAS", BAS, data)
    taken = seconds(lambda: analyse("y ~ .", data, **bic))
    if peer:
        show(
            "bas.glm, 2,000 rows, 14 terms",
            f"{peer[0]:.1f} s; differs by {abs(fit.inclusion - peer[1:]).max():.0e}",
        )
    show("Logistic, all 2^14 models", f"{taken:.3f} s", peer and peer[0] / taken, ">= 30")

    pbc = pd.read_csv(Path(__file__).parents[1] / "tests/data/pbc.csv").drop(columns="status")
    pbc = pbc[["time", "death", *pbc.columns.drop(["time", "death"])]].assign(
        sex=1 * (pbc["sex"] == "m")
    )
    analyse("Surv(time, death) ~ age", pbc, "cox")
    taken, peer = (
        seconds(lambda: analyse("Surv(time, death) ~ .", pbc, "cox")),
        setup.r("survival", COXPH, pbc),
    )
    if peer:
        show("A loop over coxph.fit, PBC", f"{peer[0]:.1f} s")
    show("Cox, all 2^13 models", f"{taken:.3f} s", peer and peer[0] / taken, ">= 20")

    analyse("y ~ .", logistic(100, 6), search="tempered", precision=0.1)
    efficiency(
        setup,
        "Logistic, 2,000 rows, 60 terms",
        logistic(2000, 60),
        {"family": "binomial"},
        BAS_MCMC,
        ">= 30",
        seeds=5,
    )

    for rows in (2_000, 20_000, 200_000):
        data = logistic(rows, 10)
        taken = seconds(lambda data=data: analyse("y ~ .", data), 3)
        show(
            f"Logistic, {rows:,} rows, 10 terms",
            f"{taken:.2f} s; {1e9 * taken / rows / 1024:.0f} ns a row a model",
        )
    data = logistic(100_000, 30)
    show(
        "Logistic, 100,000 rows, 30 terms, defaults",
        f"{seconds(lambda: analyse('y ~ .', data), 1):.0f} s",
    )
