"""Each search gives the plain answer on an executor, and after a crash."""

import pickle

import numpy as np
import pandas as pd
import pytest
from faults import interrupted

import bayesavg as ba
from bayesavg.networks import paths, sampling

REAL = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 8)).cumsum(axis=1)).add_prefix("x")
SIGNS = REAL.iloc[:, :5] > 0


def assert_same(found, expected):
    for name in ("edges", "edges_error"):
        assert getattr(found, name).equals(getattr(expected, name))
    assert found.graphs().equals(expected.graphs())
    assert (found.search, found.log_evidence) == (expected.search, expected.log_evidence)


@pytest.mark.parametrize("rules", [{}, {"required": ["x7 -> x0"], "forbidden": ["* -> x5"]}])
def test_the_divided_sum_is_the_whole_one_and_resumes(rules, monkeypatch, tmp_path):
    def call(**running):
        return ba.network(REAL, **rules, **running)

    whole = call()
    monkeypatch.setattr(paths, "FEWEST_DIVIDED", 8)
    divided = interrupted(call, tmp_path / "run")
    assert_same(divided, call(workers=2))
    np.testing.assert_allclose(divided.edges, whole.edges, atol=1e-12)
    assert divided.log_evidence == pytest.approx(whole.log_evidence, abs=1e-10)


@pytest.mark.parametrize("search", ["tempered", "partition"])
def test_crashed_chains_resume_whatever_their_stride(search, monkeypatch, tmp_path):
    def call(**running):
        return ba.network(SIGNS, search=search, chains=2, precision=0.02, **running)

    plain = call(workers=2)
    monkeypatch.setattr(sampling, "_LONG_ROUND", 0)
    resumed = interrupted(call, tmp_path / "run")
    assert_same(pickle.loads(pickle.dumps(resumed)), plain)
    for change in ({"seed": 1}, {"max_parents": 2}, {"equivalent_sample_size": 2}):
        with pytest.raises(ba.InputError, match="other data or settings"):
            call(checkpoint=tmp_path / "run", **change)


def test_the_cache_of_scores_does_not_travel(elsewhere):
    wide = pd.DataFrame(np.random.default_rng(0).random((30, 16)) < 0.5)
    with pytest.warns(ba.ReliabilityWarning):
        ba.network(wide, search="tempered", max_steps=1_200_000, chains=2, executor=elsewhere)
    assert elsewhere.bytes_sent < 2**21
