"""Yes/no, counted and positive responses."""

import numpy as np
import pandas as pd
import pytest

from bayesavg.core.errors import InputError
from bayesavg.regression.formula import build_design


def frame_of(y, **others):
    return pd.DataFrame({"y": y, "x": np.arange(len(y)) ** 2.0, **others})


@pytest.mark.parametrize(
    ("response", "y", "classes"),
    [
        ("y", [0, 1, None, 1], ("0", "1")),
        ("y", [1, 2, None, 2], ("1", "2")),
        ("y", pd.array([False, True, None, True]), ("False", "True")),
        ("y", ["no", "yes", None, "yes"], ("no", "yes")),
        ("y", pd.Categorical(["z", "a", None, "a"], ["unused", "z", "a"]), ("z", "a")),
        ("C(y, ref='yes')", ["yes", "no", None, "no"], ("yes", "no")),
        ("C(y, ref=2)", [2, 1, None, 1], ("2", "1")),
        ("I(y > 3)", [3, 4, None, 9], ("False", "True")),
        ("y == 'b'", ["a", "b", None, "b"], ("False", "True")),
    ],
)
def test_binary(response, y, classes):
    frame = frame_of(y)
    design = build_design(f"{response} ~ .", frame, outcome="binary")
    assert design.rows.y.tolist() == [0, 1, 1]
    assert (design.encoder.classes, design.encoder.event) == (classes, classes[1])
    assert ("event-coding" in [n.kind for n in design.notices]) == (classes == ("1", "2"))
    # One row alone cannot show the coding, so it has to come from training.
    alone = [design.encoder.encode(frame[i : i + 1], response=True).y.tolist() for i in range(4)]
    assert alone == [[0], [1], [], [1]]


@pytest.mark.parametrize(("y", "new"), [([1, 2], 0), ([0, 1], 2), (["a", "b"], "c")])
def test_a_new_class_is_refused(y, new):
    encoder = build_design("y ~ x", frame_of(y), outcome="binary").encoder
    with pytest.raises(InputError, match=f"'y' is '{new}' in row 1"):
        encoder.encode(frame_of([new]), response=True)


@pytest.mark.parametrize(
    ("outcome", "y", "message"),
    [
        ("binary", [0, 1, 2], r"'y'.*3 values.*I\(y == 2\).*trials="),
        ("binary", [-1, 1, 1], r"'y'.*I\(y == 1\)"),
        ("binary", ["a", "b", "c"], r"""'y'.*I\(y == "c"\)"""),
        ("binary", [0, 0.5, 1], "'y'.*proportions"),
        ("binary", [1, 1, None], "'y' has a single class"),
        ("binary", ["a", "a", "a"], "'y' has a single class"),
        ("count", [0, None, -1], "'y' is -1 in row 3"),
        ("count", [0, 1234567.5, 1], r"'y' is 1234567\.5 in row 2.*offset"),
        ("count", [0, 0, 0], "'y' is always 0"),
        ("positive", [1, 0, 2], "positive, but 'y' is 0 in row 2"),
        ("positive", [2, 2, 2], "'y' is constant"),
        ("ordinal", [1, 2, 3], "Unknown outcome"),
    ],
)
def test_refused_responses(outcome, y, message):
    with pytest.raises(InputError, match=message):
        build_design("y ~ x", frame_of(y), outcome=outcome)


@pytest.mark.parametrize(("outcome", "y"), [("count", [0, 1, 2]), ("positive", [0.1, 1, 2])])
def test_numbers_pass_unchanged(outcome, y):
    design = build_design("y ~ x", frame_of(y), outcome=outcome)
    assert design.rows.y.tolist() == y
    assert design.encoder.event is design.rows.trials is design.rows.status is None
    assert design.encoder.encode(frame_of(y[:1]), response=True).y.tolist() == y[:1]
    with pytest.raises(InputError, match="'y' is -1"):
        design.encoder.encode(frame_of([-1]), response=True)


@pytest.fixture
def grouped():
    return frame_of([1, 0, 2, 2, 1, 1], n=[49, 0, None, 2, 3, 5], w=[1, 2, 3, 4, 0, 6])


@pytest.mark.parametrize(
    ("response", "trials"),
    [("y", "n"), ("y", "2 * n / 2"), ("y", lambda d: d.n), ("cbind(y, n - y)", None)],
)
def test_trials(grouped, response, trials):
    trials = trials(grouped) if callable(trials) else trials
    design = build_design(f"{response} ~ .", grouped, outcome="binary", trials=trials, weights="w")
    assert design.encoder.columns == ("x",)
    assert design.encoder.classes is None
    rows = design.rows
    assert np.c_[rows.y, rows.trials, rows.weights, rows.x].tolist() == [
        [1, 49, 1, 0],
        [2, 2, 4, 9],
        [1, 5, 6, 25],
    ]
    assert [n.kind for n in design.notices] == ["rows-dropped", "zero-weight", "zero-trials"]
    assert all("Dropped 1 of 6" in notice for notice in design.notices)


def test_counts_rebuilt_from_proportions_are_whole():
    frame = frame_of([1 / 49, 0.5], n=[49, 4])
    rows = build_design("I(y * n) ~ x", frame, outcome="binary", trials="n").rows
    assert rows.y.tolist() == [1, 2]


def test_trials_in_new_data(grouped):
    new = frame_of([0, 1], n=[7, 8])
    named = build_design("y ~ x", grouped, outcome="binary", trials="n").encoder
    assert named.encode(new).trials.tolist() == [7, 8]
    assert named.encode(new, trials=[2, 3]).trials.tolist() == [2, 3]
    assert named.encode(new[["x"]]).trials is None
    with pytest.raises(InputError, match="Unknown column 'n'"):
        named.encode(new[["x", "y"]], response=True)

    given = build_design("y ~ x", grouped, outcome="binary", trials=grouped.n.to_numpy()).encoder
    assert given.encode(new).trials is None
    with pytest.raises(InputError, match="need trials="):
        given.encode(new, response=True)

    constant = build_design("y ~ x", grouped, outcome="binary", trials=10).encoder
    assert constant.encode(new, response=True).trials.tolist() == [10, 10]


@pytest.mark.parametrize(
    ("y", "n", "message"),
    [
        ([1, 4], [2, 3], "outnumber trials, but 'y' is 4 in row 2"),
        ([1, 4], [2, 0], "no trials.*'y' is 4 in row 2"),
        ([1, -1], [2, 3], "'y' is -1 in row 2"),
        ([0.5, 1], [2, 3], r"'y' is 0\.5 in row 1.*proportion.*y \* n"),
        ([1, 1], [2, 2.5], r"'n' is 2\.5 in row 2"),
        ([1, 1], [2, -2], "'n' is -2 in row 2"),
        ([0, 0], [0, 0], "zero trials"),
        ([0, 0], [2, 3], "always 0"),
        ([2, 3], [2, 3], "always equals"),
    ],
)
def test_refused_counts(y, n, message):
    with pytest.raises(InputError, match=message):
        build_design("y ~ x", frame_of(y, n=n), outcome="binary", trials="n")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"outcome": "count", "trials": "n"}, 'family="binomial"'),
        ("cbind(y, w) ~ x", {}, 'family="binomial"'),
        ("cbind(y, w, n) ~ x", {"outcome": "binary"}, r"cbind\(events, failures\)"),
        ("cbind(y, w) ~ x", {"outcome": "binary", "trials": "n"}, "Remove trials="),
        ("cbind(y, w) ~ w", {"outcome": "binary"}, "'w' cannot also be a predictor"),
    ],
)
def test_misplaced_trials(grouped, formula, options, message):
    with pytest.raises(InputError, match=message):
        build_design(formula, grouped, **options)
