"""Labels, ticks, traces and the sensitivity figures."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from bayesavg.plots import chains, sensitivity, style, ticks


@pytest.fixture
def ax():
    return Figure((6.4, 4), layout="constrained").subplots()


def test_shortened_names_stay_distinct():
    names = [f"a_long_common_beginning_{middle}_and_a_long_common_ending" for middle in "xy"]
    assert len(set(style.literals(names, 12))) == 2
    assert style.literal("a\x01b\n $c") == r"a b \$c"


@pytest.mark.parametrize(
    ("low", "high", "labels"),
    [
        (0.88, 1.22, ["0.9", "1", "1.1", "1.2"]),
        (0.15, 12, ["0.2", "0.5", "1", "2", "5", "10"]),
        (0.5, 20_000, ["1", "10", "100", "1,000", "10,000"]),
        (0.01, 1e45, ["1", "$10^{10}$", "$10^{20}$", "$10^{30}$", "$10^{40}$"]),
    ],
)
def test_logarithmic_ticks(low, high, labels):
    assert ticks.logarithmic(np.log10(low), np.log10(high), 6)[1] == labels


def test_a_long_trace_keeps_a_short_excursion(ax):
    draws = np.random.default_rng(0).normal(size=(2, 100_001))
    draws[1, 54_321] = 40
    steps, values = chains.traces(draws, "mu", ax).lines[1].get_data()
    assert len(steps) < 2_100
    assert (steps[values.argmax()], values.max()) == (54_322, 40)


def test_terms_that_change_are_marked_and_never_left_out(ax):
    table = pd.DataFrame(0.9, [f"x{i}" for i in range(500)], ["g(41)", "bic"])
    table.loc["x400"] = [0.2, 0.6]
    sensitivity.inclusion_across_priors(table, table.min(axis=1) < 0.5, ax)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert [label for label in labels if "*" in label] == ["x400 *"]
    assert_allclose(ax.collections[0].get_array()[labels.index("x400 *")], [0.2, 0.6])
    assert ax.get_ylabel() == f"Leading {len(labels)} of 500 terms"


def test_bayes_factors_beyond_floating_point(ax):
    r_squared = pd.Index([0, 0.5, 0.9, 0.99, 0.999], name="R²")
    table = pd.DataFrame({"robust": [-3, 10, 900, 5000, np.inf]}, r_squared)
    sensitivity.bayes_factor_curves(table, ax).figure.draw_without_rendering()
    assert_allclose(ax.lines[0].get_ydata()[:4], table["robust"][:4] / np.log(10))
    assert "$10^{2000}$" in [label.get_text() for label in ax.get_yticklabels()]
    places = ax.transData.transform([(x, 0) for x in (0, 0.9, 0.99, 0.999)])[:, 0]
    assert_allclose(np.diff(places), places[1] - places[0])
