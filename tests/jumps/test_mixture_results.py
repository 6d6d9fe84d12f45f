"""What a mixture reports, in Python and on the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bayesavg as ba
from bayesavg.cli import run
from bayesavg.jumps.mixtures.draws import Draws
from bayesavg.jumps.mixtures.labels import relabel

QUICK = {"progress": False, "workers": 1, "precision": 0.03, "chains": 2}


@pytest.fixture(scope="module")
def galaxy():
    return ba.mixture("galaxy", **QUICK)


@pytest.fixture(scope="module")
def cross():
    """Two components with one mean, which no ordering of the means can tell apart."""
    random = np.random.default_rng(0)
    parts = [random.multivariate_normal([0, 0], [[1, r], [r, 1]], 200) for r in (0.95, -0.95)]
    return ba.mixture(pd.DataFrame(np.vstack(parts) * [1, 10], columns=["a", "$b$"]), **QUICK)


def slow_terms(fit, points, k=None):
    """For each draw, the weighted density of each component at each point, in the data's units."""
    draws, span, middle = fit._draws(k), fit._sample.span[0], fit._sample.midpoint[0]
    mean, sd = draws.mean * span + middle, draws.root[:, 0] * span
    terms = np.split(draws.mass[:, None] * stats.norm.pdf(points, mean, sd), draws.starts[1:])
    return [t / m.sum() for t, m in zip(terms, np.split(draws.mass, draws.starts[1:]), strict=True)]


def test_density(galaxy):
    at = np.array([10.0, 20.0, 28.0])
    each = np.array([terms.sum(axis=0) for terms in slow_terms(galaxy, at)])
    table = galaxy.density(at, level=0.8)
    assert table["mean"].to_numpy() == pytest.approx(each.mean(axis=0))
    assert table["lower"].to_numpy() == pytest.approx(np.quantile(each, 0.1, axis=0))
    grid = galaxy.density()["mean"]
    assert 0.97 < np.trapezoid(grid, grid.index) < 1


def test_marginal_density(cross):
    b = np.linspace(-80, 80, 161)
    joint = cross.density(pd.DataFrame({"$b$": b, "a": 0.5}))["mean"]
    margin = cross.density(0.5, columns="a")["mean"].item()
    assert np.trapezoid(joint, b) == pytest.approx(margin, rel=0.01)


def test_co_clustering(galaxy):
    at = np.array([9.5, 10.0, 20.0, 23.0])
    shares = [terms / terms.sum(axis=0) for terms in slow_terms(galaxy, at)]
    slow = np.mean([each.T @ each for each in shares], axis=0)
    np.fill_diagonal(slow, 1)
    assert galaxy.co_clustering(at).to_numpy() == pytest.approx(slow)


def test_dic(galaxy):
    x = galaxy.data["velocity"].to_numpy()
    each = np.array([terms.sum(axis=0) for terms in slow_terms(galaxy, x, 5)])
    slow = -4 * np.log(each).sum(axis=1).mean() + 2 * np.log(each.mean(axis=0)).sum()
    assert galaxy.dic().loc[5, "dic"] == pytest.approx(slow)


def test_one_component_matches_the_normal_model():
    x = np.random.default_rng(0).normal(50, 4, 300)
    fits = [ba.mixture(x, max_components=1, seed=seed, **QUICK) for seed in range(10)]
    found, reach = fits[0].parameters(level=0.95).loc[1], 1.96 * x.std() / np.sqrt(300)
    assert found[["mean_lower", "mean_upper"]].tolist() == pytest.approx(
        [x.mean() - reach, x.mean() + reach], abs=0.05
    )
    assert fits[0].components_error[1] == 0
    dic = pd.concat([fit.dic() for fit in fits])
    assert dic["p"].mean() == pytest.approx(2, abs=0.4)
    assert 0.5 < dic["dic"].std() / dic["error"].mean() < 1.7


def test_relabelling_undoes_any_permutation():
    random = np.random.default_rng(0)
    sds = random.permuted(np.tile([0.05, 0.3, 1.5], (200, 1)), axis=1).reshape(-1, 1, 1)
    draws = Draws(np.full(200, 3), np.ones(600), random.normal(0, 0.005, (600, 1)), sds)
    sorted_out = relabel(draws, np.linspace(-2, 2, 200)[:, None]).root.reshape(200, 3)
    assert (sorted_out == sorted_out[0]).all()


def test_components_that_share_a_mean(cross):
    assert cross.components.idxmax() == 2
    covariances = cross.covariances().xs("a", level="column")["$b$"]
    assert sorted(covariances) == pytest.approx([-9.5, 9.5], rel=0.15)
    assert cross.membership().sum(axis=1).to_numpy() == pytest.approx(1)


def test_the_check_sees_what_a_mixture_misses():
    x = np.random.default_rng(0).exponential(size=200)
    assert ba.mixture(x, max_components=1, **QUICK).check().loc["skewness", "p_value"] < 0.01
    assert ba.mixture(x, **QUICK).check().loc[["sd", "skewness"], "p_value"].between(0.1, 0.9).all()


@pytest.mark.parametrize(
    "name", ["components", "density", "co_clustering", "dic", "check", "trace"]
)
def test_plots(name, galaxy):
    ax = Figure().subplots()
    assert getattr(galaxy.plot, name)(ax=ax) is ax
    assert ax.has_data()


def test_contours(cross, galaxy):
    assert cross.plot.contours(ax=Figure().subplots()).get_ylabel() == r"\$b\$"
    with pytest.raises(ba.InputError, match="two different columns"):
        galaxy.plot.contours()


def test_what_was_left_out_is_reported():
    values = [1.2, 3.4, None, 2.2, 9.1, 8.3, 2.7]
    frame = pd.DataFrame({"id": range(1, 8), "name": list("abcdefg"), "<x>": values})
    fit = ba.mixture(frame, model_prior="poisson(1)", **QUICK)
    assert fit.data.shape == (6, 1)
    assert [notice.kind for notice in fit.notices] == ["columns-ignored", "rows-dropped"]
    assert "<x>" not in fit._repr_html_()


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([], {}, "no numbers"),
        (3.0, {}, "several numbers"),
        ([1.0], {}, "at least 2 complete rows"),
        ([2.0] * 9, {}, "constant"),
        ([0, 1, 1, 0], {}, "only two values"),
        ([1, 2, np.inf], {}, "infinite in row 3"),
        ([1.5, 2.5, 4.1, "x7", 8.2], {}, "'x7'"),
        ([[1, 2], [3, 6], [4, 8], [9, 18]], {}, "linear function"),
        ([0.1, 0.7, 1.3, 2.9, 1e15], {}, "code for a missing value"),
        (np.ones((30, 21)), {}, "20 columns"),
        ("galaxy", {"columns": "Velocity"}, "Did you mean"),
        ("galaxy", {"method": "em"}, "split-merge"),
        ("galaxy", {"model_prior": "bernoulli(0.3)"}, "uniform or poisson"),
        ("galaxy", {"model_prior": [1, 2]}, "a weight for each"),
        ("galaxy", {"min_components": 5, "max_components": 4}, "max_components"),
        ("galaxy", {"resolution": 100}, "resolution"),
        ("galaxy", {"precision": 0}, "precision"),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(ba.InputError, match=message):
        ba.mixture(x, **options)


def test_a_number_seldom_drawn_is_refused(galaxy):
    with pytest.raises(ba.InputError, match="min_components=1"):
        galaxy.parameters(1)


def test_command(galaxy, tmp_path, capsys):
    data, table, plot = (tmp_path / name for name in ("d.csv", "t.csv", "p.svg"))
    galaxy.data.assign(other=1.5).to_csv(data, sep=";", decimal=",", index=False)
    files = ["--table", f"dic={table}", "--plot", f"components={plot}"]
    options = ["--precision", "0.03", "--chains", "2", "--json", *files]
    options += ["--show", "dic,density,membership", "--checkpoint", str(tmp_path / "run")]
    assert run(["mixture", str(data), "velocity", *options]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert list(printed["components"].values()) == galaxy.components.tolist()
    assert pd.read_csv(table)["dic"].tolist() == pytest.approx([r["dic"] for r in printed["dic"]])
    assert plot.read_text().startswith("<?xml")
    assert (tmp_path / "run").stat().st_size


def test_a_file_without_names_does_not_lose_its_first_value(tmp_path, capsys):
    (tmp_path / "d.csv").write_text("1.5\n2.5\n7.25\n3.5\n")
    assert run(["mixture", str(tmp_path / "d.csv")]) == 2
    assert "names" in capsys.readouterr().err
