"""The tree of linear models, where it is deep enough to have every kind of level."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesavg as ba
from bayesavg.regression.census import Census
from bayesavg.regression.search import exact, tree


@pytest.mark.parametrize(
    "options",
    [
        {"prior": "hyper-g"},
        {"prior": "bic", "max_size": 6},
        {"prior": 50, "model_prior": "dilution(0.7, bernoulli(0.25))"},
        {"prior": 50, "exclusive": ["x1", "x9"]},
        {"prior": 50, "exclusive": ["x8", "x10"]},
        {"prior": 50, "together": ["x8", "x9"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("rows", [30, 3000])
def test_twigs_agree_with_fitting_each_model(options, rows, monkeypatch):
    """With many rows, the weights span hundreds of orders of magnitude."""
    data = naive.simulate(1, rows, 12)
    data["y"] += 0.4 * data["x11"] - 0.3 * data["x8"]
    found = []
    for is_tree in (True, False):
        monkeypatch.setattr(exact, "_suits_tree", lambda *_, is_tree=is_tree: is_tree)
        fit = ba.fit("y ~ .", data, **options)
        spread = fit.predict(data[:2], "observation")["sd"]
        tables = fit.coefficients(), fit.covariance(), fit.joint_inclusion(), fit.sizes(), spread
        found.append((fit.n_models, fit.models(5)["terms"].tolist(), tables))
    assert found[0][:2] == found[1][:2]
    for ours, theirs in zip(found[0][2], found[1][2], strict=True):
        assert_allclose(ours, theirs, rtol=1e-8, atol=1e-11)  # Mixtures are tabulated to 2e-9.


@pytest.mark.parametrize(("terms", "length"), [(20, 10), (30, 16), (41, 16), (44, 19), (60, 20)])
def test_vast_searches_get_more_prefixes_up_to_a_limit(terms, length):
    partial = (2.0 ** np.arange(terms)).tolist()
    assert tree.prefix_length(Census(2.0**terms, partial, partial)) == length


@pytest.mark.parametrize("prior", [50, "zellner-siow"])
def test_rescaling_part_way_changes_nothing(prior, monkeypatch):
    """The walk starts from the largest models, so at these odds it keeps outgrowing its scale."""
    data = naive.simulate(2, 40, 13, signal=(1.0,))
    found = []
    for is_tree in (True, False):
        monkeypatch.setattr(exact, "_suits_tree", lambda *_, is_tree=is_tree: is_tree)
        fit = ba.fit("y ~ .", data, prior=prior, model_prior="bernoulli(1e-9)")
        found.append(np.column_stack([fit.coefficients()[1:], fit.covariance().iloc[1:]]))
    assert_allclose(*found, rtol=1e-7, atol=1e-25)
