"""Term algebra and coding, with formulaic as the oracle."""

import itertools
import random
import subprocess
import sys

import formulaic
import numpy as np
import pandas as pd
import pytest

from bayesavg.core.errors import InputError
from bayesavg.regression.formula import build_design, column_names, quote_name


def labels(formula, frame, **options):
    return [term.label for term in build_design(formula, frame, **options).encoder.terms]


def random_formulas(count):
    terms = [":".join(c) for k in (1, 2, 3) for c in itertools.combinations("gahbk", k)]
    rng = random.Random(1)
    return [" + ".join(rng.sample(terms, rng.randint(1, 6))) for _ in range(count)]


@pytest.mark.parametrize(
    "predictors",
    [
        *["a * g", "a:g", "g:h", "g / h", "g * h * k", "(a + b + g)^2 - a:b", ".", "C(race):a + a"],
        *["(. - k - race)**3", "poly(a, 3) * h", "bs(a, df=5)", "scale(a) + center(b):g"],
        *["cr(a, df=4, constraints='center')", *random_formulas(40)],
    ],
)
def test_columns_match_formulaic(data, predictors):
    design = build_design(f"y ~ {predictors}", data)
    expected = formulaic.model_matrix(f"y ~ {predictors}", data, context={}).rhs.iloc[:, 1:]
    assert design.encoder.columns == tuple(expected.columns)
    np.testing.assert_allclose(design.rows.x, expected.to_numpy(float), atol=1e-12)
    assert design.rows.x.flags.f_contiguous


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ 1", []),
        ("y ~ 1 + b:a + I( a^2 ) + a + a:b + a", ["I( a^2 )", "a", "b:a"]),
        ("log(a) ~ . - g - h + -k - a", ["y", "b", "race"]),
        ("y ~ a %in% g", ["g:a"]),
        ("y ~ (a + b)^9", ["a", "b", "a:b"]),
        ("y ~ factor(race) + C(race)", ["factor(race)"]),
        ("y ~ lag(y)", ["lag(y)"]),
        ("I(y - a) ~ a", ["a"]),
    ],
)
def test_labels(data, formula, expected):
    assert labels(formula, data) == expected


def test_parents(data):
    a, square, g, both = build_design("y ~ a + I(a^2) + g + g:a", data).encoder.terms
    assert a.variables < both.variables > g.variables
    assert not a.variables <= square.variables
    assert (a.categorical, g.categorical, both.categorical) == (False, True, True)


def test_dot_leaves_out_weights_offsets_and_the_index(data):
    frame = data[["y", "a", "b", "g", "race"]].set_index("g")
    assert labels("y ~ . + offset(log(b))", frame, weights="1 / race") == ["a"]
    assert labels("y ~ . - g", frame, weights=frame["b"], offset="race") == ["a"]
    assert labels("y ~ a + g", frame) == ["a", "g"]


def test_odd_names(data):
    names = ["dose (mg/kg)", "2nd", "größe", "class", "x.1", "a`b\\", "TRUE", ".", "मूल्य", "a ~ b"]
    frame = pd.DataFrame({name: data["a"] ** i for i, name in enumerate(names)})
    frame["net gain"] = data["y"]
    formula = "`net gain` ~ " + " + ".join(map(quote_name, names))
    assert labels(formula, frame) == labels("`net gain` ~ .", frame) == names
    assert column_names(formula) == {*names, "net gain"}
    x = build_design("`net gain` ~ log(x.1):class", frame).rows.x
    np.testing.assert_allclose(x[:, 0], np.log(frame["x.1"]) * frame["class"])
    with pytest.raises(InputError, match=r"as `dose \(mg/kg\)`"):
        build_design("class ~ dose (mg/kg)", frame)
    assert labels("class ~ x.1", frame, extra_terms=["dose (mg/kg)"]) == ["x.1", "dose (mg/kg)"]


def test_find(data):
    frame = data.rename(columns={"b": "b (kg)"})
    encoder = build_design("y ~ I(a^2) + `b (kg)` + factor(race):a + `b (kg)`:g", frame).encoder
    spellings = ["I( a ** 2 )", "`b (kg)`", "a : C(race)", "g:b (kg)"]
    assert [encoder.find(name) for name in spellings] == [0, 1, 2, 3]
    with pytest.raises(InputError, match="Unknown term 'a'"):
        encoder.find("a")


def test_extra_terms_are_added_once(data):
    assert labels("y ~ a:b + a", data, extra_terms=["b : a", "g"]) == ["a", "g", "a:b"]


def test_list_of_formulas(data):
    data.loc[0, "b"] = np.nan
    design = build_design(["y ~ a * g", "y ~ a:g + b", "y ~ 1"], data)
    terms = design.encoder.terms
    assert [t.label for t in terms] == ["a", "g", "b", "a:g (formula 1)", "a:g (formula 2)"]
    assert [len(t.columns) for t in terms] == [1, 2, 1, 2, 3]
    assert design.listed == ((0, 1, 3), (2, 4), ())
    assert design.rows.x.shape == (47, 9)
    with pytest.raises(InputError, match="could be any of"):
        design.encoder.find("a:g")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a^2", r"write I\(a\^2\)"),
        ("y ~ b + log(a)**3", r"write I\(log\(a\)\^3\)"),
        ("y ~ a * a", r"write I\(a\^2\)"),
        ("y ~ a / 100", r"inside I\(\)"),
        ("y ~ a - 1", "intercept"),
        ("y ~ 0 + a", "intercept"),
        ("y ~ a - b", "removes nothing"),
        ("y ~ . - rase", "Did you mean 'race'"),
        ("y ~ (. - rase)^2", "Did you mean 'race'"),
        ("y ~ a + y", "cannot also be a predictor"),
        ("log(a) ~ b:sqrt(a)", "cannot also be a predictor"),
        ("y ~ a + (1 | g)", "number is not a term"),
        ("y ~ a:offset(b)", "on its own"),
        ("y ~ a +", "missing"),
        ("y ~ log(a", "closing parenthesis"),
        ("y ~ `a", "never closed"),
        ("a + b", "one ~"),
        ("y ~ " + "(" * 999 + "a" + ")" * 999, "50 deep"),
        (["y ~ a * b", "y ~ b:a + b + a"], "same model"),
        (["y ~ a", "b ~ a"], "share one response"),
        ([], "must be text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_formulas(data, formula, message):
    with pytest.raises(InputError, match=message):
        build_design(formula, data)


def test_absurd_interactions_are_refused():
    frame = pd.DataFrame(np.eye(101)).add_prefix("x")
    with pytest.raises(InputError, match="limit of 100,000"):
        build_design("x0 ~ .^50", frame)


def test_a_sum_loads_neither_formulaic_nor_scipy():
    code = """if True:
        import sys, pandas as pd
        from bayesavg.regression.formula import build_design
        frame = pd.DataFrame({"y": [1, 2, 4], "a": [1, 2, 3], "g": list("uuv"), "z": 0})
        build_design("log(y) ~ . - z + I(a^2)", frame).encoder.find("I(a**2)")
        assert not {"formulaic", "scipy"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)
