from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def folder():
    return Path(__file__).parents[1] / "data" / "predictive"


@pytest.fixture(scope="session")
def regressions(folder):
    """Three models' log-likelihoods, by (chain, draw, observation)."""
    with np.load(folder / "loo_regression.npz") as arrays:
        return {name: arrays[name] for name in ("linear", "quadratic", "cosine")}


@pytest.fixture
def frame():
    random = np.random.default_rng(3)
    data = pd.DataFrame(random.normal(size=(40, 3)), columns=list("abc"), index=range(100, 140))
    eta = 0.5 + 0.8 * data.a + 0.3 * data.b
    return data.assign(
        y=eta + random.normal(size=40),
        w=random.uniform(0.5, 3, 40),
        count=random.poisson(np.exp(eta)),
        event=random.random(40) < 1 / (1 + np.exp(-eta)),
        size=random.gamma(4, np.exp(eta) / 4),
        site=np.repeat(list("pqrstuvw"), 5),
    )


@pytest.fixture
def ax():
    from matplotlib.figure import Figure

    return Figure().add_subplot()
