"""The evidence of regressions with a known variance: from the model, from draws, and by jumps."""

import numpy as np
from scipy import stats

import bayesavg as ba
from benchmarks.sweep import Case
from benchmarks.sweep.regression import drawing

ROWS = 120
AFTER_EVIDENCE = {
    "print": lambda z, _: str(z),
    "compare, average": lambda z, _: ba.compare({"a": z, "b": z}).average(lambda point: point[0]),
}
AFTER_JUMPS = {
    "print": lambda result, _: str(result),
    "average": lambda result, _: result.average(lambda point: point[0]),
    "plots": drawing("weights", "trace"),
}


def data(size):
    random = np.random.default_rng(size)
    x = random.normal(size=(ROWS, size)) + random.normal(size=(ROWS, 1))
    return x, x[:, 0] + random.normal(size=ROWS)


def model(x, y, vectorized=True):
    def log_likelihood(slopes):
        return -0.5 * ((y - slopes @ x.T) ** 2).sum(axis=-1)

    return ba.Model(log_likelihood, [stats.norm(np.zeros(x.shape[1]))], vectorized)


def posterior(size):
    """Exact draws and their model, for (parameters, draws)."""
    x, y = data(size[0])
    covariance = np.linalg.inv(x.T @ x + np.eye(size[0]))
    draws = np.random.default_rng(0).multivariate_normal(covariance @ x.T @ y, covariance, size[1])
    return draws, model(x, y)


def nested_models(count):
    x, y = data(count)
    return {f"{size} slopes": model(x[:, :size], y) for size in range(1, count + 1)}


def from_model(method, sizes, vectorized=True, steps=()):
    """A size is the parameters."""
    return Case(
        f"Evidence, {method}" + ("" if vectorized else ", point by point"),
        sizes,
        make=lambda size: model(*data(size), vectorized),
        call=lambda each: ba.evidence(each, method=method, progress=False),
        steps=dict(steps),
    )


def from_draws(name, sizes, method="bridge"):
    return Case(
        name,
        sizes,
        posterior,
        lambda both: ba.evidence_from_draws(*both, method=method, progress=False),
    )


MORE_DRAWS = (2, 500), (6, 8_000), (6, 80_000)
CASES = [
    from_model("auto", (1, 4, 40), steps=AFTER_EVIDENCE),
    from_model("auto", (1, 2, 20), vectorized=False),
    *(from_model(name, (1, 2, 20)) for name in ("importance", "tmcmc", "nested", "variational")),
    from_draws("Bridge, more draws", MORE_DRAWS),
    from_draws("Bridge, more parameters", ((2, 8_000), (20, 8_000), (200, 8_000))),
    from_draws("Warp-III, more draws", MORE_DRAWS, "warp3"),
    Case(
        "Savage-Dickey",
        MORE_DRAWS,
        make=lambda size: posterior(size)[0][:, 1],
        call=lambda draws: ba.savage_dickey(draws, stats.norm()),
    ),
    Case(
        "Reversible jump, more models",
        (2, 3, 12),
        nested_models,
        call=lambda models: ba.reversible_jump(models, precision=0.02, progress=False),
        steps=AFTER_JUMPS,
    ),
    Case(
        "Product space, more models",
        (2, 3, 12),
        nested_models,
        call=lambda models: ba.product_space(models, precision=0.02, progress=False),
    ),
]
