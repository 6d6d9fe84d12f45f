"""Surv() and strata()."""

import pickle

import numpy as np
import pandas as pd
import pytest

from bayesavg.core.errors import InputError
from bayesavg.regression.formula import build_design, column_names


@pytest.fixture
def patients():
    return pd.DataFrame(
        {
            "start": [0, 1, 0, 2, -1],
            "time": [5, 4, 3, 6, 2],
            "status": [0, 1, 1, None, 0],
            "x": [1.0, 2, 4, 8, 16],
            "sex": ["m", "f", "m", "f", "m"],
            "site": [10, 2, 2, 7, 10],
        }
    )


def survival(formula, frame):
    return build_design(formula, frame, outcome="survival")


@pytest.mark.parametrize(
    ("response", "delayed"),
    [
        ("Surv(time, status)", False),
        ("Surv(time, event=status)", False),
        ("Surv(event=status == 1, time=time)", False),
        ("(Surv(np.maximum(time, 1), status > 0))", False),
        ("Surv(start, time, status)", True),
        ("Surv(start, time, event=status)", True),
        ("Surv(time, status, time=start)", True),
        ("Surv(time2=time, event=status, time=start)", True),
    ],
)
def test_spellings(patients, response, delayed):
    design = survival(f"{response} ~ x", patients)
    assert design.encoder.response == response
    for rows in (design.rows, design.encoder.encode(patients, response=True)):
        assert rows.y.tolist() == [5, 4, 3, 2]
        assert rows.status.tolist() == [0, 1, 1, 0]
        np.testing.assert_array_equal(rows.entry, [0, 1, 0, -1] if delayed else None)
        assert rows.strata is None


def test_status_coded_one_and_two(patients):
    recoded = patients.assign(status=patients.status + 1)
    design = survival("Surv(time, status) ~ x", recoded)
    assert design.rows.status.tolist() == [0, 1, 1, 0]
    assert (design.encoder.event, design.notices[-1].kind) == ("2", "event-coding")
    assert design.encoder.encode(recoded[:1], response=True).status.tolist() == [0]


def test_no_censoring(patients):
    assert survival("Surv(time, status) ~ x", patients.assign(status=1)).rows.status.all()


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("Surv(time, status) ~ x", {"status": [0, 1, 2, 0, 1]}, "'status'.*status == 2"),
        ("Surv(time, status) ~ x", {"status": list("adada")}, "'status'.*status == \"d\""),
        ("Surv(time, status) ~ x", {"status": 0}, "'status' shows no events"),
        ("Surv(time, status == 7) ~ x", {}, "'status == 7' shows no events"),
        ("Surv(time, status) ~ x", {"time": [1, 0, 1, 1, 1]}, "'time' is 0 in row 2"),
        ("Surv(time - 3.5, status) ~ x", {}, r"'time - 3\.5' is -0\.5 in row 3"),
        ("Surv(start, time, status) ~ x", {"start": 3}, "before 'time'.*'start' is 3 in row 3"),
        ("time ~ x", {}, r"Surv\(time, status\)"),
        ("Surv(time) ~ x", {}, r"Write Surv\(time, status\)"),
        ("Surv(start, time, status, x) ~ x", {}, "Write Surv"),
        ("Surv(time, status, type='left') ~ x", {}, "Write Surv"),
        ("Surv(time, status) ~ log(time)", {}, "'time' cannot also be a predictor"),
        ("Surv(time, status == 1) ~ status", {}, "cannot also be a predictor"),
        ("Surv(time, status) ~ Surv(x, site)", {}, "only be the whole response"),
        ("Surv(time, status) ~ x:strata(sex)", {}, "on its own"),
        ("Surv(time, status) ~ x + strata()", {}, r"Write strata\(a\)"),
        ("Surv(time, status) ~ sex + strata(x)", {}, "stratum of its own"),
        (["Surv(time, status) ~ x + strata(sex)", "Surv(time, status) ~ 1"], {}, "strata"),
    ],
)
def test_refusals(patients, formula, changes, message):
    with pytest.raises(InputError, match=message):
        survival(formula, patients.assign(**changes))


@pytest.mark.parametrize("formula", ["Surv(time, status) ~ x", "time ~ x + strata(sex)"])
def test_other_outcomes_point_to_cox(patients, formula):
    with pytest.raises(InputError, match='family="cox"'):
        build_design(formula, patients)


def test_entry_may_predict(patients):
    assert survival("Surv(start, time, status) ~ start", patients).encoder.columns == ("start",)


@pytest.mark.parametrize("strata", ["strata(sex, site)", "strata(sex) + strata(site)"])
def test_strata(patients, strata):
    formula = f"Surv(start, time, status) ~ . + {strata}"
    design = survival(formula, patients)
    encoder = pickle.loads(pickle.dumps(design.encoder))
    assert column_names(formula) == set(patients) - {"x"}
    assert encoder.columns == ("x",)
    assert encoder.strata == ("sex=f, site=2", "sex=m, site=2", "sex=m, site=10")
    assert design.rows.strata.tolist() == [2, 0, 1, 2]

    new = pd.DataFrame({"x": 1, "sex": ["m", None, "m"], "site": [10.0, 2, 2]})
    assert encoder.encode(new, strata=True).strata.tolist() == [2, 1]
    assert encoder.encode(new[:0], strata=True).strata.tolist() == []
    assert encoder.encode(new[["x"]]).strata is None
    assert encoder.encode(patients[:1], response=True).strata.tolist() == [2]
    with pytest.raises(InputError, match="never saw the stratum 'sex=f, site=10' of row 1"):
        encoder.encode(new.assign(sex="f"), strata=True)
