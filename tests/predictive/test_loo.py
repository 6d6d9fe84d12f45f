import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import bayesavg as ba
from bayesavg.predictive import psis

DATA = Path(__file__).parents[1] / "data" / "predictive"
CASES = [case for case in json.loads((DATA / "loo.json").read_text()) if "key" in case["data"]]
quiet = pytest.mark.filterwarnings("ignore::bayesavg.ReliabilityWarning")


def arrays(file, *keys):
    with np.load(DATA / Path(file).name) as found:
        return [found[key] for key in keys]


def close(expected):
    return pytest.approx(np.array(expected, dtype=float), abs=1e-6)


def normal_mean(observations, draws=(2, 500), seed=0):
    random = np.random.default_rng(seed)
    y = np.random.default_rng(9).normal(size=observations)
    return stats.norm.logpdf(y, random.normal(y.mean(), observations**-0.5, (*draws, 1)))


@quiet
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_against_r(case):
    (log_lik,), expected = arrays(case["data"]["file"], case["data"]["key"]), case["expected"]
    score, waic = ba.loo(log_lik, 1 if expected["r_eff_used"] == "1" else None), ba.waic(log_lik)
    varies = np.ptp(log_lik, axis=(0, 1)) > 0
    assert score.pareto_k[varies] == close(np.array(expected["pareto_k"], float)[varies])
    found = {"elpd_loo": score.elpd, "se": score.se, "p_loo": score.p, "se_p_loo": score.p_se}
    found |= {"elpd_waic": waic.elpd, "se_waic": waic.se, "p_waic": waic.p, "r_eff": score.r_eff}
    found |= {"elpd_loo_i": score.pointwise, "mcse_i": score.pointwise_error}
    found |= {"psis_ess": score.effective_draws, "k_threshold": score.k_threshold}
    for name in found.keys() & expected.keys():
        assert found[name] == close(expected[name]), name
    if "with_r_eff_1" in expected:
        assert score.monte_carlo_error == pytest.approx(expected["mcse_elpd_loo"], abs=1e-6)
        assert ba.loo(log_lik, 1).pareto_k == close(expected["with_r_eff_1"]["pareto_k"])


def test_a_shift_that_underflows_changes_only_elpd():
    plain, shifted = map(ba.loo, arrays("loo_edge.npz", "one_chain", "shifted"))
    assert shifted.elpd == close(plain.elpd - 12000)
    for name in ("r_eff", "pareto_k", "pointwise_error"):
        assert getattr(shifted, name) == close(getattr(plain, name))


@pytest.fixture
def degenerate():
    means = 0.2 * special.ndtri((np.arange(1000) + 0.5) / 1000)
    return np.column_stack([stats.norm.logpdf([-1, 0, 0.5], means[:, None]), np.full(1000, -0.7)])


def test_a_constant_observation_is_exact_and_not_flagged(degenerate):
    score = ba.loo(degenerate)
    assert score.by_observation.loc[3, ["elpd", "p"]].tolist() == pytest.approx(
        [-0.7, 0], abs=1e-12
    )
    assert not score.notices
    assert score.monte_carlo_error > 0


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("function", [ba.loo, ba.waic, ba.dic])
def test_values_that_are_not_finite(degenerate, value, function):
    degenerate[4, 1] = value
    with pytest.raises(ba.InputError, match=rf"observation 2 \(index 1\) is {value} at draw 5"):
        function(degenerate)


@quiet
@pytest.mark.parametrize("spread", [1e-9, 1, 30, 1e4])
def test_sums_agree_with_the_full_weights(spread):
    log_lik = -spread * np.random.default_rng(1).normal(size=(2, 333, 7)) ** 2
    score, rows = ba.loo(log_lik), log_lik.reshape(-1, 7).T
    weights, k = psis.weights_of_block(log_lik, None, slice(0, 7))
    assert score.pareto_k == pytest.approx(k)
    assert np.isfinite(score.by_observation.drop(columns="pareto_k")).all(axis=None)
    assert (rows.min(axis=1) <= score.pointwise).all()
    if spread < 100:
        assert score.pointwise == pytest.approx(special.logsumexp(rows, 1, weights))


def test_the_monte_carlo_error_of_each_observation_is_calibrated():
    scores = [ba.loo(normal_mean(12, seed=seed)) for seed in range(60)]
    spread = np.std([score.pointwise for score in scores], axis=0, ddof=1)
    reported = np.mean([score.pointwise_error for score in scores], axis=0)
    assert np.median(reported / spread) == pytest.approx(1, abs=0.2)
    assert np.std([score.elpd for score in scores]) < 1.2 * scores[0].monte_carlo_error


def test_refits_replace_the_unreliable_estimates():
    log_lik, x, y = arrays("loo_outlier.npz", "normal", "x", "y")
    exact = next(c for c in CASES if c["id"] == "outlier_normal")["expected"]["exact_elpd_loo_i"]
    with pytest.warns(ba.ReliabilityWarning, match="observation 4 .*observation 22"):
        rough = ba.loo(log_lik)

    def refit(position):
        design, random = np.column_stack([np.ones(22), x]), np.random.default_rng(0)
        kept = np.delete(design, position, 0)
        b, squares, *_ = np.linalg.lstsq(kept, np.delete(y, position))
        leverage = design[position] @ np.linalg.solve(kept.T @ kept, design[position])
        sd = np.sqrt(squares / random.chisquare(19, (4, 50_000)) * (1 + leverage))
        return stats.norm.logpdf(y[position], design[position] @ b, sd)

    score = ba.loo(log_lik, refit=refit)
    assert score.refitted.tolist() == rough.unreliable.tolist() == [3, 21]
    misses = np.abs(score.pointwise - exact)[score.refitted]
    assert (misses < 3 * score.pointwise_error[score.refitted]).all()
    assert score.elpd + score.p == pytest.approx(rough.elpd + rough.p)
    with pytest.raises(ba.InputError, match="observation 4"):
        ba.loo(log_lik, refit=lambda position: np.nan)


@pytest.mark.parametrize("order", [(1, 0, 2), (2, 0, 1), (0, 2, 1), (2, 1, 0)])
def test_swapped_axes_are_refused_until_they_are_named(regressions, order):
    log_lik, names = regressions["linear"], np.array(["chain", "draw", "observation"])
    with pytest.raises(ba.InputError, match="swapped"):
        ba.loo(log_lik.transpose(order))
    assert ba.loo(log_lik.transpose(order), axes=names[[*order]]).elpd == ba.loo(log_lik).elpd


@pytest.mark.parametrize(("observations", "draws"), [(25, 400), (200, 400), (3000, 400), (99, 30)])
def test_a_transposed_matrix_is_refused(observations, draws):
    log_lik = normal_mean(observations, (draws,))
    assert ba.waic(log_lik).n_observations == observations
    with pytest.raises(ba.InputError, match="swapped"):
        ba.waic(log_lik.T)


@quiet
@pytest.mark.parametrize("shape", [(1000, 100), (400, 500)])
def test_a_vague_error_variance_is_not_taken_for_a_swap(shape):
    random = np.random.default_rng(0)
    y, sd = random.normal(size=shape[1]), random.lognormal(-0.5, 0.7, (shape[0], 1))
    effects = random.normal(y / (1 + sd**2), sd / np.hypot(1, sd))
    assert ba.waic(stats.norm.logpdf(y, effects, sd)).n_observations == shape[1]


@pytest.mark.parametrize("events", [0, 100])
def test_observations_that_are_all_alike_are_not_taken_for_draws(events):
    chance = np.random.default_rng(0).beta(1 + events, 201 - events, (1000, 1))
    assert ba.waic(np.log(np.where(np.arange(200) < events, chance, 1 - chance))).p < 1.2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((2, 4, 30)),), "8 draws"),
        ((np.zeros(100),), "do not sum"),
        ((np.zeros((100, 0)),), "0 observations"),
        ((np.zeros((100, 3)), [1, 1]), "r_eff"),
        ((np.zeros((100, 3)), 0), "r_eff"),
        (([[1, 2], [3]],), "equal length"),
        ((None,), "NoneType"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ba.InputError, match=message):
        ba.loo(*arguments)


def test_chains_that_disagree_are_flagged():
    means = np.random.default_rng(0).normal([[[0]], [[0.5]]], 0.05, (2, 500, 1))
    with pytest.warns(ba.ReliabilityWarning, match="chains disagree"):
        ba.loo(stats.norm.logpdf([-1, 1], means))


def test_a_mapped_float32_file_is_not_copied_and_workers_change_nothing(tmp_path):
    log_lik = normal_mean(4000, (2, 600)).astype(np.float32)
    np.save(tmp_path / "draws.npy", log_lik)
    alone = ba.loo(tmp_path / "draws.npy", workers=1)
    tracemalloc.start()
    shared = ba.loo(tmp_path / "draws.npy", workers=8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < log_lik.nbytes / 4
    assert shared.by_observation.equals(alone.by_observation)


def test_the_forms_of_dic():
    log_lik = normal_mean(20, (4, 5000))
    y = np.random.default_rng(9).normal(size=20)
    best = stats.norm.logpdf(y, y.mean())
    for score in (ba.dic(log_lik, best), ba.dic(log_lik), ba.dic(deviance=-2 * log_lik.sum(2))):
        assert score.p == pytest.approx(1, abs=0.08)
        assert score.criterion == pytest.approx(2 - 2 * best.sum(), abs=0.1)
    third = 2 * np.log(np.exp(log_lik).mean((0, 1))).sum() - 4 * log_lik.sum(2).mean()
    assert ba.dic(log_lik, form="mixture").criterion == pytest.approx(third)
    with pytest.warns(ba.ReliabilityWarning, match="negative"):
        ba.dic(log_lik, best.sum() - 10)
    with pytest.raises(ba.InputError, match="at_mean"):
        ba.dic(log_lik, best[:3])


def test_criteria_from_numbers():
    found = [each(-10.0, 3, 20).criterion for each in (ba.aic, ba.aicc, ba.bic)]
    assert found == pytest.approx([26, 26 + 24 / 16, 20 + 3 * np.log(20)])
    with pytest.raises(ba.InputError, match="AICc needs"):
        ba.aicc(-10.0, 3, 4)
    with pytest.raises(ba.InputError, match="n must"):
        ba.bic(-10.0, 3)


@pytest.mark.filterwarnings("ignore")
def test_criteria_from_statsmodels_count_every_parameter(frame):
    import statsmodels.formula.api as smf

    linear, counts = smf.ols("y ~ a + b", frame).fit(), smf.poisson("count ~ a", frame).fit(disp=0)
    assert ba.aic(linear).criterion == pytest.approx(linear.aic + 2)
    assert ba.aicc(smf.glm("y ~ a + b", frame).fit()).elpd == pytest.approx(ba.aicc(linear).elpd)
    assert ba.bic(counts).criterion == pytest.approx(counts.bic)
    small = smf.ols("y ~ a", frame).fit()
    weights = ba.compare({"big": linear, "small": small}, score="bic").weights
    assert weights["big"] == pytest.approx(special.expit((small.bic - linear.bic) / 2))
    with pytest.raises(ba.InputError, match="different data"):
        ba.compare([linear, counts])
    with pytest.raises(ba.InputError, match="REML"):
        ba.aic(smf.mixedlm("I(y + c) ~ a", frame.assign(c=frame.index // 5), groups="site").fit())
