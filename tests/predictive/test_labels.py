"""ArviZ objects and statsmodels results, as users hold them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import bayesavg as ba

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def trace(shape=(4, 4), sd=1.0, **orders):
    """Two observed variables. `orders` gives the dimensions of a group in another order."""
    random, dims = np.random.default_rng(0), ("chain", "draw", "site", "year")
    level = 3.0 * np.arange(np.prod(shape)).reshape(shape)
    y, z = random.normal(level), random.normal(size=5)
    mean = random.normal(level, 0.1, (2, 200, *shape))
    other = (("chain", "draw", "unit"), stats.norm.logpdf(z, mean[..., 0, :1]))
    groups = {
        "posterior": {"mean": (dims, mean)},
        "log_likelihood": {"y": (dims, stats.norm.logpdf(y, mean, sd)), "z": other},
        "posterior_predictive": {"y": (dims, random.normal(mean, sd))},
        "observed_data": {"y": (dims[2:], y), "z": ("unit", z)},
    }
    return {k: xr.Dataset(v).transpose(*orders.get(k, ()), ...) for k, v in groups.items()}


def holder(kind, groups):
    import arviz

    if kind == "tree":
        return xr.DataTree.from_dict(groups)
    if not arviz.__version__.startswith("0."):
        pytest.skip("ArviZ 1 has no InferenceData")
    return arviz.InferenceData(**groups)


@pytest.mark.parametrize("shape", [(4, 4), (3, 5)])
@pytest.mark.parametrize("kind", ["tree", "inference data"])
@pytest.mark.parametrize("group", ["log_likelihood", "posterior_predictive", "observed_data"])
def test_dimensions_are_matched_by_name(shape, kind, group):
    turned = {group: ["year"], "posterior": ["year", "draw"]}
    plain, other = holder(kind, trace(shape)), holder(kind, trace(shape, **turned))
    result = ba.compare({"a": plain, "b": other}, variable="y")
    assert result.pointwise.b.tolist() == pytest.approx(result.pointwise.a.tolist())
    level = plain["posterior"]["mean"].mean(["chain", "draw"]).values
    assert result.draws().mean(axis=0) == pytest.approx(level, abs=0.3)
    expected = sorted(ba.check(plain).pit)
    assert sorted(ba.check(other).pit) == pytest.approx(expected)
    y, log_lik = other["observed_data"]["y"], other["log_likelihood"]["y"]
    apart = ba.check(other["posterior_predictive"], y, log_lik=log_lik)
    assert sorted(apart.pit) == pytest.approx(expected)
    assert ba.divergence(plain, other).table.hellinger.tolist() == [0] * level.size


def test_several_observed_variables():
    tree = holder("tree", trace())
    with pytest.raises(ba.InputError, match=r"'y', 'z'.* list several"):
        ba.loo(tree)
    both, parts = ba.loo(tree, variable=["y", "z"]), [ba.loo(tree, variable=v) for v in "yz"]
    assert both.elpd == pytest.approx(parts[0].elpd + parts[1].elpd)
    assert both.by_observation.elpd["z[2]"] == pytest.approx(parts[1].pointwise[2])
    turned = holder("tree", trace(log_likelihood=["year"]))
    table = ba.compare([tree, turned], variable=["y", "z"]).table
    assert table.difference_se.tolist() == pytest.approx([0, 0], abs=1e-9)


def test_a_trace_with_stans_names_is_checked():
    groups = {name: each.drop_vars("z", errors="ignore") for name, each in trace().items()}
    expected = ba.check(holder("tree", groups)).pit.tolist()
    for group, name in (("log_likelihood", "log_lik"), ("posterior_predictive", "y_hat")):
        groups[group] = groups[group].rename(y=name)
    assert ba.check(holder("tree", groups)).pit.tolist() == expected


def test_observed_values_follow_their_labels():
    y = pd.Series([0.0, 10, 20], list("abc"))
    draws = np.random.default_rng(0).normal(y, 1, (2, 100, 3))
    replicates = xr.DataArray(draws, {"site": y.index}, ("chain", "draw", "site"))
    assert ba.check(replicates, y[::-1]).pit.equals(ba.check(replicates, y).pit)


def test_a_trace_of_shuffled_rows_meets_the_fit_of_those_rows(frame):
    data = frame.reset_index(drop=True).sample(frac=1, random_state=0)
    mean = np.random.default_rng(0).normal(data.y.mean(), 0.2, (2, 200, 1))
    log_lik = xr.Dataset({"y": (("chain", "draw", "i"), stats.norm.logpdf(data.y, mean, 1.4))})
    observed = xr.Dataset({"y": ("i", data.y.to_numpy())})
    score = ba.loo(holder("tree", {"log_likelihood": log_lik, "observed_data": observed}))
    result = ba.compare({"fit": ba.fit("y ~ a", data), "trace": score})
    assert result.pointwise["trace"].tolist() == score.pointwise.tolist()


def test_the_chain_column_of_a_polars_table_is_no_observation(regressions):
    polars, log_lik = pytest.importorskip("polars"), regressions["linear"].astype(float)
    table = polars.DataFrame(log_lik.reshape(1000, 30)).with_columns(chain=np.arange(1000) // 250)
    assert ba.loo(table).pointwise == pytest.approx(ba.loo(log_lik).pointwise)


@pytest.mark.filterwarnings("ignore")
def test_statsmodels_conventions(frame):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    def criterion(model, **keywords):
        return ba.bic(model.fit(**keywords)).criterion

    weighted = criterion(smf.wls("y ~ a", frame, weights=frame.w))
    assert criterion(smf.glm("y ~ a", frame, var_weights=frame.w)) == pytest.approx(weighted)
    copies = frame["count"] + 1
    repeated = criterion(smf.ols("y ~ a", frame.loc[frame.index.repeat(copies)]))
    assert criterion(smf.glm("y ~ a", frame, freq_weights=copies)) == pytest.approx(repeated)
    known = smf.glm("y ~ a", frame).fit(scale=4.0)
    assert ba.aic(known).elpd == pytest.approx(stats.norm.logpdf(frame.y, known.mu, 2).sum() - 2)
    gamma = smf.glm("size ~ a", frame, family=sm.families.Gamma(sm.families.links.Log())).fit()
    shape = stats.gamma.fit(frame["size"] / gamma.mu, floc=0)[0]
    best = stats.gamma.logpdf(frame["size"], shape, scale=gamma.mu / shape).sum()
    assert ba.aic(gamma).elpd == pytest.approx(best - 3)
    assert ba.aic(sm.tsa.VAR(frame[["a", "b"]].to_numpy() / 100).fit(1)).p == 9
    with pytest.raises(ba.InputError, match="quasi-likelihood"):
        criterion(smf.glm("count ~ a", frame, family=sm.families.Poisson()), scale="X2")
    with pytest.raises(ba.InputError, match=r"aic\(log_likelihood - sum"):
        ba.compare([gamma, smf.ols("np.log(size) ~ a", frame).fit()])
