"""Folds and refits give the plain answer on threads, on an executor, and after a crash."""

import threading

import numpy as np
import pytest
from faults import Elsewhere, interrupted

import bayesavg as ba

pytestmark = pytest.mark.filterwarnings("ignore::bayesavg.ReliabilityWarning")
FORMULA = "log(SO2) ~ temp + wind + precip"
Y = np.append(np.random.default_rng(0).normal(size=19), [9, -12])


def log_lik(rows, at):
    means = np.random.default_rng(len(rows)).normal(Y[rows].mean(), len(rows) ** -0.5, (400, 1))
    return -0.5 * (3 * (Y[at] - means)) ** 2


def test_folds_of_a_fit_resume_and_keep_the_executor_to_themselves(tmp_path):
    own, other = Elsewhere(), Elsewhere()
    fit = ba.fit(FORMULA, "usair", executor=own, checkpoint=tmp_path / "fit")
    sent, recorded = own.tasks, (tmp_path / "fit").read_bytes()

    def call(folds=4, **running):
        return ba.cross_validate(fit, folds=folds, **running)

    plain = call(workers=1)
    for found in (
        call(workers=2),
        call(workers=5),
        call(executor=other),
        interrupted(call, tmp_path / "run"),
    ):
        assert found.table.equals(plain.table)
        assert found.by_observation.equals(plain.by_observation)
    assert (own.tasks, other.tasks, (tmp_path / "fit").read_bytes()) == (sent, 4, recorded)
    for change in ({"seed": 1}, {"folds": 5}, {"rule": "crps"}):
        with pytest.raises(ba.InputError, match="other data or settings"):
            call(checkpoint=tmp_path / "run", **change)
    with pytest.raises(ba.InputError, match="other data or settings"):
        ba.cross_validate(fit.refit(prior="bic"), folds=4, checkpoint=tmp_path / "run")


def test_folds_of_a_function_resume(tmp_path):
    def call(**running):
        return ba.cross_validate(log_lik, Y, folds=5, **running)

    assert interrupted(call, tmp_path / "run").by_observation.equals(call().by_observation)


def test_a_users_function_stays_in_the_calling_thread(tmp_path):
    threads = set()

    def model(train, test):
        threads.add(threading.current_thread())
        return log_lik(train, test)

    for checkpoint in (None, tmp_path / "run"):
        ba.cross_validate(model, Y, workers=2, checkpoint=checkpoint)
    assert threads == {threading.current_thread()}


def test_a_users_refits_run_elsewhere(elsewhere):
    rows = np.arange(len(Y))

    def call(**running):
        return ba.loo(log_lik(rows, rows), refit=lambda i: log_lik(rows[rows != i], [i]), **running)

    found = call(executor=elsewhere)
    assert found.by_observation.equals(call().by_observation)
    assert elsewhere.tasks == len(found.refitted) > 1


def test_a_fits_refits_run_elsewhere(elsewhere):
    data = ba.dataset("usair")
    data.loc[data.index[3], "SO2"] = 900
    formulas = ["SO2 ~ temp + wind", "SO2 ~ popn"]
    found = ba.stack(formulas, data, family="poisson", executor=elsewhere)
    assert found.pointwise.equals(ba.stack(formulas, data, family="poisson").pointwise)
    assert elsewhere.tasks == sum(len(each.refitted) for each in found.scores.values()) > 1
