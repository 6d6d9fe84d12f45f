"""Linear, generalised and Cox fits under each search, and everything after a fit."""

import numpy as np
import pandas as pd

import bayesavg as ba
from benchmarks.sweep import Case


def table(size, family="gaussian"):
    """Correlated columns on unlike scales, of which five matter. A size is (rows, terms)."""
    rows, terms = size
    random = np.random.default_rng(rows + terms)
    x = random.standard_normal((rows, terms))
    x[:, 1:] += 0.6 * x[:, :-1]
    signal = x[:, :5] @ [0.5, 0, -0.3, 3 / rows**0.5, 0.2]
    data = pd.DataFrame(x * random.lognormal(0, 2, terms) + 5).add_prefix("x")
    if family == "cox":
        event, censoring = random.exponential([np.exp(-signal), np.full(rows, 2)])
        return data.assign(time=np.minimum(event, censoring).round(3) + 1e-3, y=event < censoring)
    draw = {
        "gaussian": lambda: random.normal(signal),
        "binomial": lambda: 1 * (random.logistic(signal) > 0.5),
        "poisson": lambda: random.poisson(np.exp(signal)),
        "negative-binomial": lambda: random.poisson(np.exp(signal) * random.gamma(2, 1, rows)),
        "gamma": lambda: random.gamma(3, np.exp(signal)),
    }
    return data.assign(y=draw[family]())


def fitting(name, sizes, steps, family="gaussian", shell=(), **options):
    formula = "Surv(time, y) ~ ." if family == "cox" else "y ~ ."
    options["family"] = family
    flags = [word for key, value in options.items() for word in (f"--{key}", value)]
    return Case(
        name,
        sizes,
        make=lambda size: table(size, family),
        call=lambda data: ba.fit(formula, data, progress=False, **options),
        steps={step: STEPS[step] for step in steps},
        command=shell is not None and ["fit", "data.csv", formula, *flags, *shell],
    )


STEPS = {
    "print": lambda fit, _: str(fit),
    "intervals": lambda fit, _: fit.coefficients(0.95),
}

CASES = [
    fitting("Linear", ((60, 6), (1_000, 16), (10_000, 16)), ["print", "intervals"]),
]
