"""One value far beyond the rest of its column. If the model fits its row, that row says nothing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesavg as ba

random = np.random.default_rng(0)
DATA = pd.DataFrame(random.standard_normal((200, 3)), columns=["x", "z", "u"])
DATA["y"] = 1 * (random.logistic(DATA["x"] + 0.3 * DATA["z"]) > 0)
DATA["count"] = random.poisson(np.exp(-0.5 * DATA["x"]))
DATA["t"] = random.exponential(np.exp(-DATA["x"]))


@pytest.mark.parametrize("wild", [1e5, 1e8, 1e11])
@pytest.mark.parametrize("always", [(), "x", "z"])
@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"family": "binomial", "prior": "bic"}),
        ("y", {"family": "binomial", "link": "probit", "prior": "g(200)"}),
        ("count", {"family": "poisson"}),
        ("Surv(t, y)", {"family": "cox"}),
    ],
)
def test_it_is_not_separation(response, options, always, wild):
    """With x in every model, the row is always fitted perfectly."""
    row = {"x": -wild, "y": 0} if options["family"] == "cox" else {"x": wild, "y": 1, "count": 0}
    data = pd.concat([DATA, DATA.head(1).assign(**row)])
    clean, fit = (
        ba.fit(f"{response} ~ x + z + u", each, always=always, sample_size=200, **options).given(
            "x"
        )
        for each in (DATA, data)
    )
    assert [notice.kind for notice in fit.notices] == ["conditional"]
    assert_allclose(fit.coefficients(0.9), clean.coefficients(0.9), atol=1e-4)
    if fit.family == "cox":
        assert_allclose(*(each.survival(DATA[:2], [0.5]) for each in (fit, clean)), atol=0.01)
    else:
        assert_allclose(fit.predict(DATA[:5]), clean.predict(DATA[:5]), atol=1e-4)


def test_separation_beside_it_is_still_found():
    data = DATA.assign(rare=1.0 * (DATA["y"].cumsum() * DATA["y"]).between(1, 4))
    data = pd.concat([data, data.head(1).assign(x=1e8, y=1, rare=0.0)])
    with pytest.warns(ba.ReliabilityWarning, match="estimates for 'rare' are infinite"):
        ba.fit("y ~ x + rare", data, family="binomial")


@pytest.mark.parametrize("wild", [1e7, 1e9])
@pytest.mark.parametrize(("response", "family"), [("count", "poisson"), ("Surv(t, y)", "cox")])
def test_wild_values_in_a_forced_term_leave_the_others_alone(response, family, wild):
    """These two rows pin the slope of x near zero, so their size no longer matters."""

    def fitted(size):
        rows = DATA.head(2).assign(x=[size, size / 2], y=[1, 0], count=2, t=[0.5, 1.0])
        fit = ba.fit(f"{response} ~ x + z + u", pd.concat([DATA, rows]), family=family, always="x")
        return fit.coefficients(0.9).loc[["z", "u"]]

    assert_allclose(fitted(wild), fitted(3e6), atol=1e-4)
