"""Scores, weights, validation, checks and divergences, of draws and of fits."""

import numpy as np
import pandas as pd

import bayesavg as ba
from benchmarks.sweep import Case
from benchmarks.sweep.regression import drawing, table

QUIET, PRINT = {"progress": False}, {"print": lambda result, _: str(result)}


def posterior(size):
    """Replicates, data and log-likelihoods of a normal mean. A size is (draws, observations)."""
    draws, count = size
    random = np.random.default_rng(count)
    y = random.standard_t(7, count)
    means = random.normal(y.mean(), count**-0.5, (4, draws // 4, 1))
    log_lik = -0.5 * (y - means) ** 2 - 0.5 * np.log(2 * np.pi)
    return random.normal(means, 1, log_lik.shape), y, log_lik


def two_files(inputs):
    np.save("a.npy", inputs[2])
    np.save("b.npy", inputs[2] / 2 - 0.8)
    return ["compare", "a.npy", "b.npy"]


def densities(size):
    """A size is (observations, models)."""
    random = np.random.default_rng(sum(size))
    mean, log_sd = random.normal(0, 0.5, (2, size[1]))
    errors = (random.logistic(size=(size[0], 1)) - mean) / np.exp(log_sd)
    return pd.DataFrame(-0.5 * errors**2 - log_sd).add_prefix("model ")


def of_fit(name, family, sizes, call, steps=()):
    formula = "Surv(time, y) ~ ." if family == "cox" else "y ~ ."
    return Case(
        f"{name} of a {family} fit",
        sizes,
        make=lambda size: ba.fit(formula, table(size, family), family=family, **QUIET),
        call=call,
        steps=dict(steps),
    )


DRAWS, ROWS = ((400, 40), (2_000, 600), (2_000, 6_000)), ((60, 5), (500, 8), (5_000, 8))
FORMULAS = ["y ~ x0", "y ~ x0 + x2", "y ~ x0 + x2 + x4", "y ~ ."]

CASES = [
    Case(
        "LOO of draws",
        DRAWS,
        posterior,
        lambda inputs: ba.loo(inputs[2], **QUIET),
        {
            **PRINT,
            "plot": drawing("pareto_k"),
            "WAIC": lambda _, inputs: ba.waic(inputs[2], **QUIET),
            "DIC": lambda _, inputs: ba.dic(inputs[2], **QUIET),
            "hold-out CRPS": lambda _, inputs: ba.holdout(*inputs[:2], "crps"),
        },
        two_files,
    ),
    Case(
        "Check of draws",
        DRAWS,
        posterior,
        lambda inputs: ba.check(*inputs[:2], log_lik=inputs[2], **QUIET),
        {**PRINT, "plots": drawing("replicates", "statistic", "pit", "coverage")},
    ),
    Case(
        "Divergence of draws",
        ((1_000, 2), (4_000, 30), (4_000, 300)),
        posterior,
        lambda inputs: ba.divergence({"x": inputs[0]}, {"x": 1.2 * inputs[0][::-1]}),
    ),
    Case(
        "Stacking",
        ((100, 3), (7_000, 25), (70_000, 25)),
        densities,
        ba.compare,
        {
            **PRINT,
            "pseudo-BMA+": lambda _, logs: ba.compare(logs, "pseudo-bma+"),
            "plots": drawing("differences", "weights", "pointwise"),
        },
        ["compare", "data.csv"],
    ),
    *(
        Case(
            f"Stacking {family} formulas",
            ROWS,
            lambda size, family=family: table(size, family),
            lambda data, family=family: ba.stack(FORMULAS, data, family=family, **QUIET),
            {"predict a tenth": lambda result, data: result.predict(data[::10], "observation")},
        )
        for family in ("gaussian", "poisson")
    ),
    *(of_fit("LOO", family, ROWS, ba.loo) for family in ("gaussian", "binomial")),
    *(of_fit("Check", family, ROWS, ba.check) for family in ("gaussian", "poisson")),
    *(
        of_fit("Ten folds", family, ROWS, lambda fit: ba.cross_validate(fit, **QUIET), PRINT)
        for family in ("gaussian", "binomial", "cox")
    ),
]
