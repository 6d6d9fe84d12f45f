"""The exact posterior in docs/growth.md takes too long to repeat, so two samplers vouch for it."""

import re
from pathlib import Path

import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_less

import bayesavg as ba

PAGE = Path(__file__).parents[2] / "docs" / "growth.md"


@pytest.fixture(scope="module")
def exact():
    rows = re.findall(r"^\| (\w+)" + r" \| ([-+.e\d]+)" * 3, PAGE.read_text("utf-8"), re.MULTILINE)
    table = pd.DataFrame(rows, columns=["name", "inclusion", "mean", "sd"])
    return table.set_index("name").astype(float)


def test_the_table_agrees_with_the_reference(exact):
    (case,) = (each.values[0] for each in reference.cases("large") if each.id == "fls-bric-uniform")
    sampled = pd.DataFrame(case["expected"])
    terms = exact.loc[sampled.index]
    assert len(terms) == 41
    # Errors from 20 chains have heavy tails. The second part of each bound is the page's rounding.
    assert_array_less(abs(terms["inclusion"] - sampled["pip"]), 5 * sampled["pip_mcse"] + 1e-6)
    slack = 5 * sampled["post_mean_mcse"] + 5e-5 * abs(terms["mean"])
    assert_array_less(abs(terms["mean"] - sampled["post_mean"]), slack)
    assert_allclose(terms["sd"], sampled["post_sd"], rtol=0.01)
    assert terms["inclusion"].sum() == pytest.approx(case["expected"]["mean_size"], abs=0.005)


def test_the_default_sampler_finds_the_table_within_its_errors(exact):
    fit = ba.fit("y ~ .", "fls_growth", prior="g(1681)", model_prior="uniform", precision=0.002)
    gaps = abs(fit.coefficients() - exact)
    for name, errors in {"inclusion": fit.inclusion_error, "mean": fit.coefficient_error}.items():
        assert_array_less(gaps[name][errors.index], 5 * errors)
    assert_array_less(gaps["sd"] / exact["sd"][gaps.index], 0.05)
