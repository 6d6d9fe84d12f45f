import pickle

import numpy as np
import pytest

from bayesavg.core.errors import InputError
from bayesavg.regression.formula import build_design


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(-a^2 + b / 2)", lambda d: -(d.a**2) + d.b / 2),
        ("I(2^-a)", lambda d: 2**-d.a),
        ("log(a, 10)", lambda d: np.log10(d.a)),
        ("log(a, base = 2)", lambda d: np.log2(d.a)),
        ("np.maximum(a, b)", lambda d: np.maximum(d.a, d.b)),
        ("np.sin(np.pi * a)", lambda d: np.sin(np.pi * d.a)),
        ("I(a > 1.5 & b < 1.5 | !race == 1)", lambda d: (d.a > 1.5) & (d.b < 1.5) | (d.race != 1)),
        ("I((a > 1.5) + (b > 1.5))", lambda d: 1.0 * (d.a > 1.5) + (d.b > 1.5)),
        ("I(a * (g != 'u'))", lambda d: d.a * (d.g != "u")),
        ("poly(a, 2, raw=TRUE)", lambda d: np.c_[d.a, d.a**2]),
        ("poly(a, 2, raw=T)", lambda d: np.c_[d.a, d.a**2]),
        ("scale(a)", lambda d: (d.a - d.a.mean()) / d.a.std()),
        ("C(g, ref='v')", lambda d: np.c_[d.g == "u", d.g == "w"]),
        ('C(g, Treatment("v"))', lambda d: np.c_[d.g == "u", d.g == "w"]),
        ("relevel(as.factor(race), ref=2)", lambda d: np.c_[d.race == 1, d.race == 3]),
        ("factor(g, levels=c('w', 'v', 'u'))", lambda d: np.c_[d.g == "v", d.g == "u"]),
        ("C(a > 1.5)", lambda d: d.a > 1.5),
    ],
)
def test_values(data, term, expected):
    design = build_design(f"y ~ {term}", data)
    wanted = np.asarray(expected(data), float).reshape(len(data), -1)
    np.testing.assert_allclose(design.rows.x, wanted)
    np.testing.assert_allclose(design.encoder.encode(data.iloc[[5]]).x, wanted[[5]])


def test_fitted_transforms_are_remembered(data):
    terms = "center(a) + poly(a, 3) + bs(log(b), knots=c(0.5, 0.3)) + cr(b, df=3) + scale(b):g"
    design = build_design(f"y ~ {terms}", data)
    encoder = pickle.loads(pickle.dumps(design.encoder))
    np.testing.assert_allclose(encoder.encode(data.iloc[3:5]).x, design.rows.x[3:5])
    with pytest.raises(InputError, match="outside the spline's range"):
        encoder.encode(data.assign(b=5.0))


def test_natural_spline_is_not_aliased_with_the_intercept(data):
    x = build_design("y ~ cr(a, df=4)", data).rows.x
    assert np.linalg.matrix_rank(x - x.mean(axis=0)) == x.shape[1] == 4


def test_lag_shifts_before_rows_are_dropped_and_transforms_are_fitted_after(data):
    data.loc[10, "y"] = data.loc[20, "a"] = np.nan
    rows = build_design("y ~ center(lag(log(a), 2)) + lag(g)", data).rows
    assert np.flatnonzero(~rows.complete).tolist() == [0, 1, 10, 22]
    lagged = np.log(data.a).shift(2)[rows.complete]
    np.testing.assert_allclose(rows.x[:, 0], lagged - lagged.mean())
    np.testing.assert_array_equal(rows.x[:, 1], (data.g.shift() == "v")[rows.complete])


def test_own_functions(data):
    def cap(x, at):
        x[x > at] = at
        return x

    before = data.copy()
    functions = {"cap": cap, "band": lambda x: np.where(x > 1.5, "high", "low")}
    design = build_design("y ~ cap(a, at=1.5) + band(b)", data, functions=functions)
    assert design.encoder.columns == ("cap(a, at=1.5)", "band(b)[T.low]")
    np.testing.assert_allclose(design.rows.x, np.c_[data.a.clip(upper=1.5), data.b <= 1.5])
    assert data.equals(before)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("I(__import__('os'))", "Unknown function '__import__'"),
        ("np.load('file')", "Unknown function 'np.load'"),
        ("I(a.__class__)", "Unknown column"),
        ("I((a).real)", "Cannot read"),
        ("I(a[0])", "only columns"),
        ("I(lambda: 1)", "Cannot read"),
        ("np.add(a, b, a)", "takes 2 argument"),
        ("I(a + 9^9^9^9)", "undefined or infinite"),
        ("I(" + "a + " * 500 + "a)", "100 operations"),
        ("poly(a, 1e9)", "from 1 to 25"),
        ("bs(a, df=1e9)", "to 200"),
        ("poly(race, 3)", "4 distinct values"),
        ("poly(a, b)", "one column"),
        ("poly(a, 2, rwa=TRUE)", "arguments are x, degree, raw"),
        ("lag(a, 0.5)", "whole number"),
        ("log(race - 1)", r"row 2 .* where race is 1"),
        ("I(sqrt(race - 2) > 0)", "undefined"),
        ("log(g)", "'g' holds 'v' in row 1"),
        ("C(g, ref='z')", "baseline 'z'"),
        ("I(1)", "uses no column"),
        ("I('u')", "uses no column"),
        ("log()", "first argument"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_expressions(data, term, message):
    with pytest.raises(InputError, match=message):
        build_design(f"y ~ {term}", data)
