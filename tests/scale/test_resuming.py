"""Each search gives the plain answer on an executor, and after a crash."""

import os
import pickle
import time
import warnings

import numpy as np
import pandas as pd
import pytest
from faults import CrashError, Elsewhere, interrupted

import bayesavg as ba
from bayesavg.core.tasks import Runner
from bayesavg.io import checkpoints
from bayesavg.regression.families.generalised import Generalised


def simulated(rows, terms, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, terms))).add_prefix("x")
    return frame.assign(y=frame.x0 + 0.3 * frame.x1 + random.normal(size=rows))


LINEAR = simulated(80, 22)
BINARY = simulated(200, 8).assign(y=lambda frame: frame.y > 0)
SEARCHES = {
    "tree": (LINEAR, {"search": "exact"}),
    "listing": (BINARY, {"search": "exact", "family": "binomial"}),
    "tempered": (LINEAR, {"search": "tempered", "precision": 0.0005}),
    "mc3": (LINEAR, {"search": "mc3"}),
    "adaptive": (LINEAR, {"search": "adaptive"}),
    "logistic chains": (BINARY, {"search": "tempered", "family": "binomial"}),
    "best g": (LINEAR.iloc[:, 4:].assign(x0=LINEAR.x0), {"prior": "eb-global"}),
}


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.coefficients(), expected.coefficients(), check_exact=True)
    pd.testing.assert_frame_equal(found.models(20), expected.models(20), check_exact=True)
    assert found.inclusion_error.equals(expected.inclusion_error)
    assert found.notices == expected.notices


@pytest.mark.parametrize("name", SEARCHES)
def test_a_crashed_search_resumes_elsewhere_to_the_plain_answer(name, tmp_path):
    data, keywords = SEARCHES[name]

    def call(**run):
        return ba.fit("y ~ .", data, **keywords, **run)

    expected, path = call(workers=2), tmp_path / "run"
    assert_same(interrupted(call, path), expected)
    assert_same(call(checkpoint=path, executor=Elsewhere(lifetime=0)), expected)


@pytest.fixture
def finished(tmp_path):
    ba.fit("y ~ .", LINEAR, checkpoint=tmp_path / "run")
    return tmp_path / "run"


ONE_CELL = LINEAR.copy()
ONE_CELL.iloc[40, 3] += 1e-9


@pytest.mark.parametrize(
    "change",
    [
        {"data": ONE_CELL},
        {"data": LINEAR.rename(columns={"x3": "z"})},
        {"formula": "y ~ . - x2"},
        {"prior": "g(80)"},
        {"model_prior": "uniform"},
        {"weights": np.arange(1.0, 81)},
        {"max_size": 20},
        {"always": "x0"},
        {"seed": 1},
        {"search": "tempered"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_checkpoint_from_other_data_or_settings_is_refused_and_kept(change, finished):
    before = finished.read_bytes()
    with pytest.raises(ba.InputError, match="other data or settings"):
        ba.fit(**{"formula": "y ~ .", "data": LINEAR, "checkpoint": finished} | change)
    assert finished.read_bytes() == before


def test_own_functions_count_by_their_values(tmp_path):
    def call(power):
        ba.fit("y ~ f(x0) + x1", LINEAR, functions={"f": lambda x: x**power}, checkpoint=path)

    path = tmp_path / "run"
    call(2)
    call(2)
    with pytest.raises(ba.InputError, match="other data or settings"):
        call(3)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda saved: saved[:-1], "damaged"),
        (lambda saved: saved[:30], "damaged"),
        (lambda saved: saved[:-500] + bytes([saved[-500] ^ 1]) + saved[-499:], "damaged"),
        (lambda saved: saved.replace(ba.__version__.encode(), b"0.0.1", 1), "needs bayesavg 0.0.1"),
        (lambda saved: b"y,x\n1,2\n", "not a checkpoint"),
    ],
)
def test_a_spoilt_or_foreign_file_is_refused_and_kept(spoil, cause, finished):
    finished.write_bytes(spoilt := spoil(finished.read_bytes()))
    with pytest.raises(ba.InputError, match=cause):
        ba.fit("y ~ .", LINEAR, checkpoint=finished)
    assert finished.read_bytes() == spoilt


def test_a_checkpoint_runs_no_code(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    checkpoints._File(tmp_path / "run", checkpoints.digest("call")).write(pickle.dumps(Maker()))
    with pytest.raises(ba.InputError, match="not plain data"):
        checkpoints.journal_at(tmp_path / "run", "call").__enter__()
    assert not (tmp_path / "made").exists()


def test_a_missing_folder_is_refused_before_the_search(tmp_path):
    with pytest.raises(ba.InputError, match="no folder"):
        ba.fit("y ~ .", LINEAR, checkpoint=tmp_path / "no" / "run", executor=Elsewhere(lifetime=0))


def test_a_write_that_failed_is_made_when_the_folder_returns(tmp_path, capsys):
    (folder := tmp_path / "share").mkdir()
    with checkpoints.journal_at(folder / "run", "call") as journal:
        folder.rmdir()
        journal.bookmark("loop").keep(7)
        while "The run goes on" not in capsys.readouterr().err:
            time.sleep(0.05)
        folder.mkdir()
    with checkpoints.journal_at(folder / "run", "call") as journal:
        assert journal.bookmark("loop").state == 7


def test_an_adaptive_checkpoint_does_not_hold_every_draw(tmp_path):
    keywords = {"search": "adaptive", "max_steps": 70_000, "checkpoint": tmp_path / "run"}
    with warnings.catch_warnings(action="ignore", category=ba.ReliabilityWarning):
        assert ba.fit("y ~ .", "fls_growth", **keywords).search.steps > 60_000
    assert (tmp_path / "run").stat().st_size < 15e6


@pytest.mark.parametrize("search", ["tempered", "adaptive"])
def test_a_resumed_sampler_counts_the_same_failures(search, tmp_path, monkeypatch):
    def fit_and_fail(self, columns, *rest):
        self.failures.append(len(columns))
        return fit(self, columns, *rest)

    def call(**run):
        with pytest.warns(ba.ReliabilityWarning):
            return ba.fit("y ~ .", data, family="binomial", search=search, max_steps=4096, **run)

    fit, data = Generalised.fit, simulated(100, 13).assign(y=lambda frame: frame.y > 0)
    monkeypatch.setattr(Generalised, "fit", fit_and_fail)
    first, again = (call(checkpoint=tmp_path / "run") for _ in range(2))
    assert "convergence" in [notice.kind for notice in first.notices]
    assert again.notices == first.notices


def test_later_steps_leave_the_checkpoint_alone(tmp_path):
    fit = ba.fit("y ~ .", LINEAR.iloc[:, 10:], checkpoint=tmp_path / "run")
    (tmp_path / "run").unlink()
    with warnings.catch_warnings(action="ignore", category=ba.ReliabilityWarning):
        fit.refit(prior="bic").given("x11").coefficients(0.9)
        fit.sensitivity()
    fit.save(tmp_path / "fit.bma")
    assert [path.name for path in tmp_path.iterdir()] == ["fit.bma"]
    assert ba.load(tmp_path / "fit.bma").inclusion.equals(fit.inclusion)


def test_a_replay_that_takes_another_path_is_computed_afresh(tmp_path):
    def run(first, executor):
        with checkpoints.journal_at(tmp_path / "run", "call") as journal:
            runner = Runner(1, False, Runner.of(1, False, executor).remote, journal)
            [a] = runner.distribute(lambda task, _: task + 1, [first], "", 1)
            return list(runner.distribute(lambda task, _: task * a, [10], "", 1))

    assert run(1, Elsewhere()) == run(1, Elsewhere(lifetime=0)) == [20]
    with pytest.raises(CrashError):
        run(2, Elsewhere(lifetime=1))
    assert run(2, Elsewhere()) == [30]
