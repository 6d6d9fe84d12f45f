"""Column types, dropped rows, weights, offsets and new data."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from bayesavg.core.errors import InputError
from bayesavg.regression.formula import build_design


@pytest.mark.parametrize("copies", [1, 100])  # tall frames are read column by column
def test_rows_are_dropped_once(data, copies):
    data = data.assign(w=1.0, unused=np.nan)
    data.loc[0, "y"] = data.loc[1, "a"] = data.loc[1, "b"] = data.loc[2, "g"] = np.nan
    data.loc[3, ["w", "b"]] = 0
    data = pd.concat([data] * copies)
    design = build_design("y ~ a + g + race + log(b)", data, weights="w")
    used = data[np.asarray(data.index > 3)]
    expected = np.c_[used.a, used.g == "v", used.g == "w", used.race, np.log(used.b)]
    np.testing.assert_array_equal(design.rows.x, expected)
    np.testing.assert_array_equal(design.rows.y, used.y)
    assert [notice.kind for notice in design.notices] == ["rows-dropped", "zero-weight"]
    assert f"Dropped {3 * copies} of" in design.notices[0]


@pytest.mark.parametrize(
    "column",
    [
        pd.array([1, 0, None, 1], dtype="Int64"),
        pd.array([True, False, None, True], dtype="boolean"),
        np.array([True, False, None, True], dtype=object),
        np.array([1, 0.0, pd.NA, 1], dtype=object),
        [Decimal(1), Decimal(0), None, Decimal(1)],
        pd.array(["b", "a", None, "b"], dtype="string"),
        ["2", "1", " ", "2"],
        pd.Categorical(["a", "z", None, "a"], categories=["unused", "z", "a"]),
    ],
)
def test_column_types(column):
    frame = pd.DataFrame({"y": [1, 2, 3, 4], "x": column})
    assert build_design("y ~ x", frame).rows.x.tolist() == [[1], [0], [1]]


def test_single_level_gives_a_zero_column(data):
    design = build_design("y ~ g", data.assign(g="u"))
    assert design.encoder.columns == ("g[T.u]",)
    assert not design.rows.x.any()


def test_numeric_levels_sort_as_numbers(data):
    encoder = build_design("y ~ C(race)", data.assign(race=data.race * 5.0)).encoder
    assert encoder.columns == ("C(race)[T.10]", "C(race)[T.15]")
    assert encoder.encode(pd.DataFrame({"race": [15, 5]})).x.tolist() == [[0, 1], [0, 0]]


def with_cell(frame, column, value):
    values = frame[column].tolist()
    values[4] = value
    return frame.assign(**{column: values})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: with_cell(d, "a", np.inf), "'a' is infinite in row 5"),
        (lambda d: with_cell(d, "y", -np.inf), "'y' is infinite in row 5"),
        (lambda d: with_cell(d, "race", "n/d"), r"'race' holds 'n/d' in row 5.*C\(race\)"),
        (lambda d: with_cell(d, "y", "low"), "response.*'low' in row 5"),
        (lambda d: d.assign(a=d.a.round(1).astype(str)), "to_numeric"),
        (lambda d: d.assign(a=d.race.astype(str) + "%"), "'3%' in row 1"),
        (lambda d: d.assign(y=2), "constant"),
        (lambda d: d.assign(b=None), "empty: 'b'"),
        (lambda d: d.iloc[:0], "no rows"),
        (lambda d: d.assign(city=[f"c{max(i, 1)}" for i in d.index]), "- city"),
        (lambda d: d.assign(day=pd.Timestamp("2020-01-01")), "'day' holds dates"),
        (lambda d: d.assign(z=1j), "neither"),
        (lambda d: d.assign(Intercept=1), "named 'Intercept'"),
        (lambda d: d.assign(**{"g[T.v]": d.a}), "both be named"),
        (lambda d: d.rename(columns={"b": "a"}), "More than one column is named 'a'"),
    ],
)
def test_bad_data(data, change, message):
    with pytest.raises(InputError, match=message):
        build_design("y ~ .", change(data))


def test_a_stray_word_is_a_level_on_request(data):
    encoder = build_design("y ~ C(race)", with_cell(data, "race", "other")).encoder
    assert encoder.columns == ("C(race)[T.2]", "C(race)[T.3]", "C(race)[T.other]")


def test_weights(data):
    for weights in ("b", "2 * b / 2", data.b.tolist(), data.b[::-1]):
        rows = build_design("y ~ a", data, weights=weights).rows
        np.testing.assert_array_equal(rows.weights, data.b)
    for weights, message in [
        ("race - 2", "negative.*row 2"),
        (data.b[1:], "index of weights"),
        ([1, 2], "48 rows"),
        ("0 * b", "zero weight"),
        ("w", "Unknown column 'w'"),
    ]:
        with pytest.raises(InputError, match=message):
            build_design("y ~ a", data, weights=weights)


def test_offsets(data):
    design = build_design("y ~ a + offset(log(b))", data, offset="race")
    expected = np.log(data.b) + data.race
    np.testing.assert_allclose(design.rows.offset, expected)
    np.testing.assert_array_equal(design.rows.y, data.y)
    np.testing.assert_allclose(design.encoder.encode(data[:3]).offset, expected[:3])

    encoder = build_design("y ~ a", data, offset=data.b.to_numpy()).encoder
    assert encoder.encode(data[:2], offset=[7, 8]).offset.tolist() == [7, 8]
    with pytest.raises(InputError, match="need offset="):
        encoder.encode(data)
    with pytest.raises(InputError, match="no offset argument"):
        build_design("y ~ offset(b)", data).encoder.encode(data, offset="b")


def test_new_data(data):
    encoder = build_design("y ~ a * g", data).encoder
    rows = encoder.encode(pd.DataFrame({"g": ["w", None, "u"], "a": [2, 3, 4]}))
    assert rows.x.tolist() == [[2, 0, 1, 0, 2], [4, 0, 0, 0, 0]]
    assert rows.complete.tolist() == [True, False, True]
    assert rows.y is rows.weights is rows.offset is None
    np.testing.assert_array_equal(encoder.encode(data, response=True).y, data.y)
    assert encoder.encode(pd.DataFrame({"g": [None], "a": [None]})).x.shape == (0, 5)
    assert encoder.encode(data[:0]).x.shape == (0, 5)
    with pytest.raises(InputError, match=r"'g' has levels.*'peat'"):
        encoder.encode(pd.DataFrame({"g": ["peat"], "a": [1]}))
    with pytest.raises(InputError, match=r"'g' has levels.*'1'"):
        encoder.encode(pd.DataFrame({"g": [1.0], "a": [1]}))
    with pytest.raises(InputError, match="'a' holds 'big'"):
        encoder.encode(pd.DataFrame({"g": ["u"], "a": ["big"]}))


def test_new_data_for_a_term_that_absorbs_its_parent(data):
    design = build_design("y ~ a:g + b:h:k", data)
    np.testing.assert_array_equal(design.encoder.encode(data).x, design.rows.x)


def test_numpy_types_mix(data):
    frame = data[["y", "race"]].assign(flag=data.a > 1.5, small=data.b.astype("float32"))
    expected = frame.iloc[:, 1:].astype(float)
    np.testing.assert_array_equal(build_design("y ~ .", frame).rows.x, expected)
