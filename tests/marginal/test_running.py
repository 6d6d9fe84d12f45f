"""Likelihoods on other machines, and from checkpoints."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from faults import interrupted
from scipy import stats

import bayesavg as ba

PRIOR = [stats.norm(0, 3), stats.expon()]
DRAWS = np.random.default_rng(0).normal(1, 0.5, (600, 2))


def bowl(points):
    return -2 * ((points - 1) ** 2).sum(axis=-1)


MODELS = {"bowl": ba.Model(bowl, PRIOR, vectorized=True), "flat": -3.0}
CALLS = {
    "evidence": lambda **run: ba.evidence(bowl, PRIOR, max_calls=4000, precision=0.1, **run),
    "from draws": lambda **run: ba.evidence_from_draws(DRAWS, bowl, **run),
    "reversible jump": lambda **run: ba.reversible_jump(MODELS, precision=0.1, **run),
}


def essence(result):
    if isinstance(result, ba.Evidence):
        return result.log_evidence, result.error, result.calls, result.draws.to_dict()
    return result.table.to_dict(), result.diagnostics, result.samples["bowl"].to_dict()


@pytest.mark.parametrize("name", CALLS)
def test_a_run_elsewhere_that_crashes_and_resumes_gives_the_plain_answer(name, tmp_path):
    resumed = interrupted(CALLS[name], tmp_path / "run")
    assert essence(pickle.loads(pickle.dumps(resumed))) == essence(CALLS[name]())


def test_a_cluster_takes_a_lambda(cluster):
    def run(**where):
        return ba.evidence_from_draws(
            DRAWS, lambda x: -2 * ((x - 1) ** 2).sum(1), vectorized=True, **where
        )

    assert essence(run(executor=cluster)) == essence(run())


def test_a_finished_checkpoint_spares_the_calls_whatever_the_workers(tmp_path):
    threads = []

    def watched(point):
        threads.append(threading.current_thread())
        return bowl(point)

    first = ba.evidence_from_draws(DRAWS, watched, workers=2, checkpoint=tmp_path / "run")
    threads.clear()
    assert essence(ba.evidence_from_draws(DRAWS, watched, checkpoint=tmp_path / "run")) == essence(
        first
    )
    assert len(threads) < 15
    assert set(threads) == {threading.current_thread()}


def test_a_checkpoint_from_another_model_is_refused(tmp_path):
    def run(function=bowl, prior=PRIOR, seed=0):
        options = {"max_calls": 4000, "precision": 0.1, "checkpoint": tmp_path / "run"}
        return ba.evidence(function, prior, True, seed=seed, **options)

    first = run()
    for change in ({"function": lambda x: bowl(x) + 0.01}, {"prior": PRIOR[::-1]}, {"seed": 1}):
        with pytest.raises(ba.InputError, match="other data or settings"):
            run(**change)
    with pytest.raises(ba.InputError, match="another log likelihood"):
        run(lambda x: np.minimum(bowl(x), -0.1))  # It differs only at the peak.
    assert essence(run()) == essence(first)


def test_calls_from_several_threads_do_not_mix():
    with ThreadPoolExecutor(2) as threads:
        one, two = threads.map(lambda _: CALLS["evidence"](), range(2))
    assert essence(one) == essence(two) == essence(CALLS["evidence"]())
