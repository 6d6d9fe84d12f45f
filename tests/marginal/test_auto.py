import warnings

import numpy as np
import pytest
from marginal import harder, problems
from scipy import stats

import bayesavg as ba
from bayesavg.marginal import importance
from bayesavg.marginal.probing import Probe

SLOW = {
    "rotated_funnel_12",
    "rotated_bananas_4",
    "rotated_bananas_10",
    "rosenbrock_10",
    "funnel_20",
    "hierarchy_30",
    "gaussian_100",
    "regression_40",
    "prior_conflict",
    "bananas_10",
    "scattered_modes_6",
    "shells_20",
    "cauchy_tails_4",
    "rates_20",
}
"""Left to the wide benchmark."""


@pytest.mark.parametrize("name", problems.NAMES)
def test_reference_problems(name, external):
    if (problem := problems.load(name, external)) is None:
        pytest.skip("needs --external")
    z, expected = ba.evidence(problem.model()), problems.EXPECTED[name]
    assert z.converged
    assert abs(z.log_evidence - problem.log_z) < 4 * z.error + problem.reference_error
    assert z.error < 0.01
    first = z.draws.iloc[:, 0]
    if "posterior_mean" in expected:
        gaps = (z.draws.mean() - expected["posterior_mean"]) / z.draws.std()
        assert gaps.abs().max() < 0.07
    if "mass_theta0_positive" in expected:
        assert (first > 0).mean() == pytest.approx(expected["mass_theta0_positive"], abs=0.03)
    if "posterior_sd_v" in expected:
        assert first.std() == pytest.approx(expected["posterior_sd_v"], abs=0.1)


@pytest.mark.parametrize("name", [name for name in harder.BUILDERS if name not in SLOW])
def test_harder_problems(name):
    problem = harder.BUILDERS[name]()
    z = ba.evidence(problem.model())
    assert abs(z.log_evidence - problem.log_z) < 4 * z.error + problem.reference_error
    assert z.error < 0.01


def test_a_posterior_far_out_in_the_tail_of_the_prior():
    problem = harder.normal_means([40.0], 0.3, 1)
    z = ba.evidence(problem.model())
    assert z.log_evidence == pytest.approx(problem.log_z, abs=4 * z.error)


def test_vague_priors_and_raw_units_need_no_long_crawl():
    problem = harder.unscaled_regression()
    z = ba.evidence(problem.model())
    assert z.log_evidence == pytest.approx(problem.log_z, abs=4 * z.error)
    assert z.calls < 200_000


@pytest.mark.parametrize("seed", range(3))
def test_a_mode_with_a_tiny_basin_is_found(seed):
    problem = harder.needle()
    z = ba.evidence(problem.model(), seed=seed)
    assert z.log_evidence == pytest.approx(problem.log_z, abs=4 * z.error)


def test_mass_that_one_probe_found_counts_until_another_round_has_passed(monkeypatch):
    found = iter([0.05, 0.0, 0.0])
    monkeypatch.setattr(importance, "probe", lambda *_: Probe(np.empty((0, 1)), next(found)))
    z = ba.evidence(problems.load("poisson_gamma").model())
    assert (list(found), z.error < 0.01) == ([], True)


@pytest.mark.parametrize("floor", [-1e300, -1e10])
def test_a_huge_negative_number_serves_for_minus_infinity(floor):
    problem = problems.load("uniform_scale")
    z = ba.evidence(lambda t: problem.log_likelihood(t).clip(floor), problem.prior, True)
    assert z.log_evidence == pytest.approx(problem.log_z, abs=4 * z.error)


def test_a_huge_constant_only_shifts_the_answer():
    problem = problems.load("poisson_gamma")
    z = ba.evidence(lambda t: problem.log_likelihood(t) - 1e9, problem.prior, True)
    assert z.log_evidence + 1e9 == pytest.approx(problem.log_z, abs=4 * z.error)


def test_intervals_cover():
    scores = []
    for name in ("binomial_edge", "uniform_scale", "multinomial_simplex", "gaussian_10"):
        problem = problems.load(name)
        runs = [ba.evidence(problem.model(), seed=seed) for seed in range(15)]
        scores += [(z.log_evidence - problem.log_z) / z.error for z in runs]
    assert np.mean(np.abs(scores) < 1.96) >= 0.9
    assert np.std(scores) > 0.5


def test_precision_is_reached_or_its_lack_is_noted():
    problem = problems.load("multinomial_simplex")
    z = ba.evidence(problem.model(), precision=3e-4)
    assert abs(z.log_evidence - problem.log_z) / 4 < z.error < 3e-4
    z = ba.evidence(problem.model(), precision=3e-4, max_calls=20_000)
    assert (z.converged, [notice.kind for notice in z.notices]) == (True, ["precision"])


@pytest.mark.parametrize("max_calls", [2000, 10_000, 50_000])
@pytest.mark.parametrize("name", ["funnel_10", "gaussian_50", "shells_5", "bimodal_5"])
def test_a_short_run_is_right_or_says_that_it_is_not(name, max_calls):
    problem = problems.load(name)
    with warnings.catch_warnings(record=True, action="always") as caught:
        z = ba.evidence(problem.model(), max_calls=max_calls)
    assert z.calls <= max_calls
    if z.converged:
        assert abs(z.log_evidence - problem.log_z) < 4 * z.error
    else:
        assert {each.category for each in caught} == {ba.ReliabilityWarning}
        assert "did not converge" in repr(z)


def test_a_shape_that_no_proposal_fits_says_so():
    with pytest.warns(ba.ReliabilityWarning, match="did not converge"):
        z = ba.evidence(harder.rotated_bananas(5).model(), max_calls=300_000)
    assert not z.converged


def test_the_summary_shows_names_as_text():
    z = ba.evidence(lambda p: -(p["<b>"] ** 2), {"<b>": stats.norm()}, True)
    assert f"{z.log_evidence:.4f}" in repr(z)
    assert "&lt;b&gt;" in z._repr_html_()
