"""The numbers that a regression's figures draw, and that they can be drawn for every fit."""

import io
import subprocess
import sys
import xml.etree.ElementTree as ET

import naive
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import rc_context
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

import bayesavg as ba

USAIR = "log(SO2) ~ temp + log(mfgfirms) + log(popn) + wind + precip + raindays"
ALWAYS = "inclusion models density forest sizes cumulative residuals joint predictions".split()  # noqa: SIM905


def blank(size=(6.4, 4)):
    return Figure(size, layout="constrained").subplots()


def drawn(fit, name, *arguments, **keywords):
    ax = blank()
    assert getattr(fit.plot, name)(*arguments, ax=ax, **keywords) is ax
    return ax


def rows_of(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def line(ax, label):
    return next(each for each in ax.lines if each.get_label().startswith(label))


def ends(ax):
    return np.array(ax.collections[0].get_segments())


def texts(ax):
    """What a reader sees."""
    with rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(stream := io.BytesIO(), format="svg")
    return [
        "".join(each.itertext()) for each in ET.fromstring(stream.getvalue()).findall(".//{*}text")
    ]


@pytest.fixture(scope="module")
def usair():
    return ba.fit(USAIR, "usair")


@pytest.fixture(scope="module")
def data():
    frame, random = naive.simulate(0, 120, 3), np.random.default_rng(0)
    eta = 0.6 * frame["x0"] - 0.4 * frame["x1"]
    time = random.exponential(np.exp(-eta))
    return frame.assign(
        site=random.choice(list("abc"), 120),
        dose=random.choice([0.5, 1, 2], 120),
        o=random.normal(0, 0.2, 120),
        w=random.integers(1, 4, 120),
        sick=np.where(random.logistic(size=120) < eta, "yes", "no"),
        hits=random.binomial(9, stats.logistic.cdf(eta)),
        visits=random.poisson(3 * np.exp(eta) * random.gamma(4, 0.25, 120)),
        cost=np.exp(eta) * random.gamma(3, 1 / 3, 120),
        time=time,
        entry=time * random.random(120) * (random.random(120) < 0.3),
        died=random.random(120) < 0.8,
    )


def test_inclusion(usair):
    ax = drawn(usair, "inclusion")
    expected = usair.inclusion.sort_values(ascending=False)
    assert rows_of(ax) == list(expected.index)
    assert_allclose([bar.get_width() for bar in ax.patches], expected)
    assert_allclose(line(ax, "Prior").get_xdata(), 0.5)
    assert rows_of(drawn(usair, "inclusion", ["wind", "log( popn )"])) == ["wind", "log(popn)"]
    assert drawn(usair, "inclusion", 2).get_ylabel() == "Leading 2 of 6 terms"


def test_image_has_the_signs_of_least_squares():
    """Under a g-prior a model's posterior mean is a multiple of its least-squares estimate."""
    frame = ba.dataset("usair")
    fit = ba.fit("SO2 ~ .", frame, always="raindays")
    ax, models = drawn(fit, "models"), fit.models(100)
    paths = {patch.get_label(): patch.get_path() for patch in ax.patches}
    middles = models["probability"].cumsum() - models["probability"] / 2
    assert ax.get_xlim() == pytest.approx((0, 1))
    for middle, terms in zip(middles[:12], models["terms"][:12], strict=True):
        slopes = sm.OLS(frame["SO2"], sm.add_constant(frame[list(terms)])).fit().params
        for row, term in enumerate(rows_of(ax)):
            seen = [name for name, path in paths.items() if path.contains_point((middle, row))]
            if term == "raindays":  # Its flat prior makes up for the others' shrinkage.
                assert len(seen) == 1
            else:
                assert seen == (
                    [["Negative", "Positive"][int(slopes[term] > 0)]] if term in terms else []
                )


def test_density_against_a_closed_form():
    frame, g = naive.simulate(3, 25, 2), 25
    frame["y"] = 0.25 * frame["x0"] + np.random.default_rng(1).normal(size=25)
    fit = ba.fit("y ~ x0", frame, prior=f"g({g})")
    x, y = (frame[name] - frame[name].mean() for name in ("x0", "y"))
    s, slope = g / (1 + g), x @ y / (x @ x)
    scale = np.sqrt(s * (y @ y - s * slope * (x @ y)) / 24 / (x @ x))
    ax, inclusion = drawn(fit, "density"), fit.inclusion["x0"]
    values, height = line(ax, "Not zero").get_data()
    assert 0.05 < inclusion < 0.98
    assert_allclose(height, inclusion * stats.t.pdf(values, 24, s * slope, scale), rtol=1e-6)
    assert line(ax, "Zero").get_ydata()[1] / ax.get_ylim()[1] == pytest.approx(1 - inclusion)


@pytest.mark.parametrize(
    ("keywords", "name"),
    [
        ({}, "log(popn)"),
        ({}, "Intercept"),
        ({"always": "wind"}, "wind"),
        ({"prior": "ssvs"}, "raindays"),
        ({"prior": "eb-local"}, "raindays"),
        ({"search": "tempered", "model_prior": "bernoulli(0.001)"}, "raindays"),
    ],
)
def test_density_has_the_coefficients_mass_and_mean(keywords, name):
    fit = ba.fit(USAIR, "usair", **keywords)
    ax, row = drawn(fit, "density", name), fit.coefficients().loc[name]
    values, height = line(ax, "Not zero").get_data()
    mass = 1 if "ssvs" in keywords.values() else row["inclusion"]
    assert np.trapezoid(height, values) == pytest.approx(mass, rel=0.01)
    assert np.trapezoid(values * height, values) == pytest.approx(row["mean"], abs=0.02 * row["sd"])


def test_forest(usair, data):
    ax, table = drawn(usair, "forest", level=0.8, standardised=False), usair.coefficients(0.8)
    assert_allclose(ends(ax)[..., 0], table.loc[rows_of(ax), ["lower", "upper"]])
    ax = drawn(usair, "forest", "temp")
    assert_allclose(ax.lines[1].get_xdata(), table.at["temp", "mean"] * usair.data["temp"].std())

    fit = ba.fit("sick ~ x0 + site", data, family="binomial")
    ax, ratios = drawn(fit, "forest", "site", conditional=True), fit.ratios(conditional=True)
    assert ax.get_xscale() == "log"
    assert_allclose(ends(ax)[..., 0], ratios.loc[["site[T.b]", "site[T.c]"], ["lower", "upper"]])


def test_sizes_cumulative_and_joint(usair):
    ax = drawn(usair, "sizes")
    assert_allclose([bar.get_height() for bar in ax.patches], usair.sizes()["posterior"])
    assert_allclose(line(ax, "Prior").get_ydata(), 1 / 7)
    total = drawn(usair, "cumulative").lines[0].get_ydata()
    assert_allclose(total, usair.models(64)["probability"].cumsum())
    ax = drawn(usair, "joint", ["wind", "precip"])
    both = usair.probability(all_of=["wind", "precip"]).posterior
    assert ax.collections[0].get_array()[1, 0] == pytest.approx(both)


def single(formula, data, **keywords):
    """One model at its maximum likelihood."""
    return ba.fit([formula], data, prior="bic", **keywords)


def test_residuals_match_statsmodels(data):
    x = sm.add_constant(data[["x0", "x1"]])
    shares = np.column_stack([data["hits"], 9 - data["hits"]])
    cases = [
        (single("y ~ x0 + x1", data, weights="w"), sm.WLS(data["y"], x, data["w"]).fit().wresid),
        (
            single("hits ~ x0 + x1", data, family="binomial", trials=9, offset="o"),
            sm.GLM(shares, x, sm.families.Binomial(), offset=data["o"]).fit().resid_pearson,
        ),
        (
            single("visits ~ x0 + x1", data, family="negative-binomial"),
            sm.NegativeBinomialP(data["visits"], x).fit(disp=0, gtol=1e-8).resid_pearson,
        ),
    ]
    for fit, expected in cases:
        assert_allclose(drawn(fit, "residuals").lines[1].get_ydata(), expected, atol=1e-4)


def test_martingale_residuals_match_their_definition(data):
    fit = single("Surv(entry, time, died) ~ x0 + x1 + strata(site)", data, family="cox")
    x, (time, died, entry, site) = (
        data[["x0", "x1"]],
        (data[c].to_numpy() for c in ("time", "died", "entry", "site")),
    )
    risk = np.exp(x.to_numpy() @ PHReg(time, x, 1 * died, entry, strata=site).fit().params)
    at_risk = (entry < time[:, None]) & (time >= time[:, None]) & (site == site[:, None])
    expected = died - risk * ((died / (at_risk @ risk)) @ at_risk)
    assert_allclose(drawn(fit, "residuals").lines[1].get_ydata(), expected, atol=1e-5)


def test_residuals_skip_dropped_rows_and_name_the_largest(data):
    spoilt = data.assign(
        y=data["y"].mask(data.index == 3), site=data["site"].mask(data.index == 3, "z")
    )
    spoilt.loc[10, "y"] += 50
    ax = drawn(ba.fit("y ~ x0 + site", spoilt), "residuals")
    assert len(ax.lines[1].get_ydata()) == 119
    assert ax.texts[0].get_text() == "11"


def test_predictions(usair):
    frame, table = usair.data, usair.predict(of="observation")
    ax = drawn(usair, "predictions", of="observation")
    assert_allclose(line(ax, "Prediction").get_data(), [np.log(frame["SO2"]), table["mean"]])
    assert_allclose(ends(ax)[..., 1], table[["lower", "upper"]])

    temps, means = line(drawn(usair, "predictions", against="temp"), "Prediction").get_data()
    assert (temps[0], temps[-1]) == (frame["temp"].min(), frame["temp"].max())
    typical = pd.DataFrame({**frame.median(), "temp": temps})
    assert_allclose(means, usair.predict(typical)["mean"])
    ax = drawn(usair, "predictions", typical[::-1], "temp")
    assert_allclose(line(ax, "Prediction").get_data(), [temps, means])
    assert line(ax, "Prediction").get_linestyle() == "-"

    ax = drawn(usair, "predictions", frame.drop(columns="SO2"))
    assert_allclose(line(ax, "Prediction").get_ydata(), np.sort(table["mean"]))


def test_survival(data):
    fit = ba.fit("Surv(time, died) ~ x0 + x1 + site", data, family="cox")
    new = data.iloc[:2].set_axis(["first", "_second"])
    ax = drawn(fit, "survival", new)
    assert [each.get_text() for each in ax.get_legend().get_texts()] == ["first", "_second"]
    times, curve = ax.lines[1].get_data()
    assert (times[0], curve[0]) == (0, 1)
    assert_allclose(curve, fit.survival(new, times).loc["_second", "mean"])
    low, median, high = (each.get_ydata() for each in drawn(fit, "survival").lines)
    assert (low >= median).all()
    assert (median >= high).all()
    labels = [each.get_label() for each in drawn(fit, "survival", by="site").lines]
    assert labels == ["site = a", "site = b", "site = c"]
    with pytest.raises(ba.InputError, match="holds 8 survival curves"):
        drawn(fit, "survival", data)


@pytest.mark.parametrize("search", ["tempered", "mc3", "adaptive"])
def test_convergence_ends_at_the_exact_answer(search):
    frame = naive.simulate(1, 50, 19)
    exact, fit = ba.fit("y ~ .", frame), ba.fit("y ~ .", frame, search=search, precision=0.02)
    ax = drawn(fit, "convergence")
    names = [each.get_text() for each in ax.get_legend().get_texts()]
    assert names == list(fit.inclusion_error.nlargest(6).index)
    last = np.reshape([each.get_ydata()[-1] for each in ax.lines], (6, -1))
    assert_allclose(last.mean(axis=1), exact.inclusion[names], atol=0.08)
    if search == "adaptive":
        with pytest.raises(ba.InputError, match="no chains"):
            drawn(fit, "convergence", "size")
        return
    sizes = [each.get_ydata() for each in drawn(fit, "convergence", "size").lines]
    assert len(sizes) == 4
    assert np.mean(sizes) == pytest.approx(exact.inclusion.sum(), abs=0.4)


FITS = {
    "weighted": ("y ~ x0 * site + C(dose)", {"weights": "w", "offset": "o", "always": "x1"}),
    "window": ("y ~ x0 + x1 + x2 + site", {"search": "window"}),
    "listed": (["y ~ x0", "y ~ x0 + poly(x1, 2) + site"], {}),
    "no signal": ("o ~ x0 + site", {"prior": "g(1e-9)", "together": [["x0", "site"]]}),
    "probit": ("sick ~ x0 + site", {"family": "binomial", "link": "probit"}),
    "trials": ("hits ~ x0 + site", {"family": "binomial", "trials": 9}),
    "poisson": (
        "hits ~ x0 + site + offset(o)",
        {
            "family": "poisson",
        },
    ),
    "gamma": ("cost ~ x0 + site", {"family": "gamma"}),
    "cox": ("Surv(entry, time, died) ~ x0 + x1 + strata(site)", {"family": "cox"}),
}


@pytest.mark.parametrize("case", FITS)
def test_every_kind_of_fit(case, data):
    formula, keywords = FITS[case]
    fit = ba.fit(formula, data, **keywords)
    of = "mean" if case == "cox" else "observation"
    plots = [drawn(fit, name) for name in [*ALWAYS, *["survival"] * (case == "cox")]]
    plots.append(drawn(fit, "predictions", against="x0"))
    plots.append(drawn(fit, "predictions", against="site", of=of))
    plots.append(drawn(fit, "predictions", data[:5], "site"))
    for ax in plots:
        assert ax.has_data()
        assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_a_saved_fit_draws_the_same(tmp_path):
    fit = ba.fit(USAIR, "usair", search="tempered")
    fit.save(tmp_path / "fit.bma")
    loaded = ba.load(tmp_path / "fit.bma")
    for name in ("convergence", "residuals", "density"):
        before, after = (drawn(each, name).lines for each in (fit, loaded))
        for first, second in zip(before, after, strict=True):
            assert_allclose(first.get_xydata(), second.get_xydata(), rtol=1e-9)


def test_arrays_for_weights_and_offsets(data):
    by_name = ba.fit("y ~ x0 + x1", data[:-1], weights="w", offset="o")
    by_array = ba.fit(
        "y ~ x0 + x1", data[:-1], weights=data["w"][:-1].to_numpy(), offset=data["o"][:-1]
    )
    first, second = (
        drawn(fit, "predictions", against="x0", of="observation")
        .collections[0]
        .get_paths()[0]
        .vertices
        for fit in (by_name, by_array)
    )
    assert_allclose(first, second)


def test_many_terms_stay_legible():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal(size=(60, 400))).add_prefix("expression_of_gene_")
    y = 2 * x.iloc[:, 300] + random.normal(size=60)
    fit = ba.fit(x, y, precision=0.05)
    for name, what in [("inclusion", "terms"), ("models", "terms"), ("forest", "coefficients")]:
        ax = getattr(fit.plot, name)(ax=blank((4, 3)))
        ax.figure.draw_without_rendering()
        boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
        assert ax.get_ylabel() == f"Leading {len(boxes)} of 400 {what}"
        assert rows_of(ax)[0].endswith("_300")
        assert len(set(rows_of(ax))) == len(boxes)
        assert all(box.count_overlaps(boxes) == 1 and box.x0 >= 0 for box in boxes)
    fitted, _ = drawn(fit, "residuals").lines[1].get_data()
    assert_allclose(fitted, fit.predict(level=None)["mean"], atol=1e-9)
    assert drawn(fit, "sizes").get_xlim()[1] < 60


def test_names_stay_text(data):
    names = ["a_b & 50%", "$x$", "<script>", r"$\oops$"]
    frame = data[["x0", "x1", "x2", "y"]].set_axis(names, axis=1)
    fit = ba.fit(rf"`{names[3]}` ~ .", frame.rename(index=lambda row: f"${row}$"))
    for name in ("inclusion", "models", "forest", "joint"):
        seen = " ".join(texts(drawn(fit, name)))
        assert all(each in seen for each in names[:3])
    assert "$x$" in " ".join(texts(drawn(fit, "density", "$x$")))
    assert {"$x$", rf"Predicted {names[3]}"} <= set(texts(drawn(fit, "predictions", against="$x$")))
    assert any(each[0] == each[-1] == "$" for each in texts(drawn(fit, "residuals")))


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("convergence", {}, "no convergence to draw"),
        ("survival", {}, 'need family="cox"'),
        ("density", {"coefficient": "tmep"}, "Did you mean 'temp'"),
        ("inclusion", {"terms": 0}, "at least 1"),
        ("inclusion", {"terms": []}, "from 1 to 200"),
        ("models", {"count": 0}, "at least 1"),
        ("joint", {"terms": "temp"}, "two terms"),
        ("forest", {"level": 95}, "between 0 and 1"),
        ("predictions", {"against": "SO2"}, "Unknown predictor column"),
        ("predictions", {"offset": "temp"}, "describe new rows"),
        ("sizes", {"ax": "left"}, "one matplotlib Axes"),
    ],
)
def test_bad_requests(usair, name, keywords, message):
    with pytest.raises(ba.InputError, match=message):
        getattr(usair.plot, name)(**{"ax": blank()} | keywords)


def test_pyplot_is_imported_only_for_a_new_figure():
    code = f"""
import sys, bayesavg as ba
from matplotlib.figure import Figure
plot = ba.fit({USAIR!r}, "usair").plot
for name in {ALWAYS}:
    getattr(plot, name)(ax=Figure().subplots())
assert "matplotlib.pyplot" not in sys.modules
sys.modules["matplotlib"].use("agg")
assert plot.inclusion().figure.number == 1
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_standardised_forest_ignores_units(unit):
    data = ba.dataset("usair")
    plain, scaled = (
        ba.fit("log(SO2) ~ temp + wind", each).plot.forest(ax=Figure().add_subplot()).get_xlim()
        for each in (data, data.assign(temp=data["temp"] * unit))
    )
    assert scaled == pytest.approx(plain)
