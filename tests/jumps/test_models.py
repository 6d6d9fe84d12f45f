"""Reversible jump and product space against known Bayes factors."""

import math
from dataclasses import replace

import numpy as np
import pytest
from marginal import problems
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import betaln, gammaln, xlogy

import bayesavg as ba
from bayesavg.jumps.models import sampler
from bayesavg.jumps.models.automatic import automatic_jump
from bayesavg.jumps.models.bijections import Bijection
from bayesavg.jumps.models.pilot import Pilot
from bayesavg.jumps.models.population import Population
from bayesavg.jumps.models.product_space import ProductSpace
from bayesavg.jumps.rounds import Controls
from bayesavg.marginal.calls import Caller
from bayesavg.marginal.target import Target

QUICK = {"progress": False, "precision": 0.03}
both_samplers = pytest.mark.parametrize("sample", [ba.reversible_jump, ba.product_space])


def assert_factor(result, model, against, truth):
    factor = result.bayes_factor(model, against)
    assert abs(factor.log_bayes_factor - truth) < 4 * factor.error + 2e-4
    assert factor.error <= 0.05
    assert result.converged


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [("radiata_m1", "radiata_m2", [0, 2]), ("pima_m1_tau0.01", "pima_m2_tau0.01", [0, 1, 2, 3, 4])],
)
@pytest.mark.parametrize("way", ["jump", "product", "shared"])
def test_reference(first, second, shared, way, external):
    one, two = problems.load(first, external), problems.load(second, external)
    if one is None:
        pytest.skip("needs --external")
    models = {"one": one.model(), "two": two.model()}
    if way == "jump":
        result = ba.reversible_jump(models, **QUICK)
    else:
        result = ba.product_space(
            models, [f"theta[{i}]" for i in shared if way == "shared"], **QUICK
        )
    assert_factor(result, "two", "one", two.log_z - one.log_z)


# Two counts, with one Poisson rate or a rate each. Rates are Gamma(2, 1).
COUNTS = np.array([1, 32])
ONE = ba.Model(
    lambda t: COUNTS.sum() * np.log(t["rate"]) - 2 * t["rate"], {"rate": stats.gamma(2)}, True
)
TWO = ba.Model(lambda t: (COUNTS * np.log(t) - t).sum(axis=1), [stats.gamma(2)] * 2, True)
RATES = {"one": ONE, "two": TWO}
LOG_FACTOR = (
    (gammaln(COUNTS + 2) - (COUNTS + 2) * math.log(2)).sum() - gammaln(35) + 35 * math.log(3)
)
SPLIT = ba.Jump(
    "one",
    "two",
    lambda t, u: [2 * t["rate"] * u[0], 2 * t["rate"] * (1 - u[0])],
    lambda t, _: ({"rate": t.mean()}, t[0] / t.sum()),
    auxiliary=[stats.beta(1.5, 8)],
    log_jacobian=lambda t, u: math.log(4 * t["rate"]),
)


@pytest.mark.parametrize("jump", [SPLIT, replace(SPLIT, log_jacobian=None)])
def test_own_jumps(jump):
    result = ba.reversible_jump(RATES, jump, automatic=False, **QUICK)
    assert math.log(10_000) < LOG_FACTOR
    assert_factor(result, "two", "one", LOG_FACTOR)
    assert 0.2 < result.diagnostics["acceptance of jump 1"] < 1


def test_own_jumps_along_a_chain_of_models_and_into_a_simplex():
    """The middle model has two jumps and the ends one, which the acceptance must allow for."""
    counts, coin = np.array([6, 3]), [stats.beta(2, 2)]
    models = {
        "a": ba.Model(lambda t: xlogy(counts, np.hstack([t, 1 - t])).sum(axis=1), coin, True),
        "b": ba.Model(
            lambda t: xlogy(counts, t[:, :2]).sum(axis=1), stats.dirichlet([1, 1, 1]), True
        ),
        "c": ba.Model(lambda t: xlogy(counts, t).sum(axis=1), coin * 2, True),
    }
    jumps = [
        ba.Jump(
            "a",
            "b",
            lambda t, u: [t[0] * u[0], (1 - t[0]) * u[0], 1 - u[0]],
            lambda t, _: (t[0] / (1 - t[2]), 1 - t[2]),
            auxiliary=[stats.beta(5, 1)],
            log_jacobian=lambda t, u: math.log(u[0]),
        ),
        ba.Jump(
            "b",
            "c",
            lambda t, _: t[:2] ** 0.5,
            lambda t, _: [*t**2, 1 - (t**2).sum()],
            log_jacobian=lambda t, _: np.log(0.5 * t[:2] ** -0.5).sum(),
        ),
    ]
    result = ba.reversible_jump(models, jumps, automatic=False, precision=0.05, progress=False)
    log_a, log_c = betaln(8, 5) - betaln(2, 2), betaln(8, 2) + betaln(5, 2) - 2 * betaln(2, 2)
    assert_factor(result, "b", "c", math.log(2 * 720 * 6) - gammaln(12) - log_c)
    assert_factor(result, "a", "c", log_a - log_c)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"log_jacobian": lambda t, u: math.log(2 * t["rate"])}, "log Jacobian"),
        ({"log_jacobian": lambda t, u: -math.log(4 * t["rate"])}, "log Jacobian"),
        ({"backward": lambda t, _: ({"rate": t.sum()}, t[0] / t.sum())}, "does not invert"),
        ({"backward": lambda t, _: {"rate": t.mean()}}, "must return a pair"),
        ({"forward": lambda t, u: [t["rate"]]}, "must return 2 parameter"),
        ({"auxiliary": None}, "takes 1 numbers to 2"),
        (
            {
                "forward": lambda t, u: [t["rate"], t["rate"] + u[0]],
                "backward": lambda t, _: ({"rate": t[0]}, abs(t[1] - t[0])),
                "auxiliary": [stats.expon()],
                "log_jacobian": None,
            },
            "backward then forward",
        ),
    ],
)
def test_wrong_jumps_are_refused(changes, message):
    rng = np.random.default_rng(0)
    draws = ONE.prior.sample(rng, 100), TWO.prior.sample(rng, 100)
    with pytest.raises(ba.InputError, match=message):
        Bijection(replace(SPLIT, **changes), ONE.prior, TWO.prior).check(draws, rng)


def test_jumps_are_checked_before_sampling():
    with pytest.raises(ba.InputError, match="log Jacobian"):
        ba.reversible_jump(RATES, replace(SPLIT, log_jacobian=lambda t, u: 0.0), **QUICK)


@pytest.mark.parametrize("way", ["jump", "product"])
def test_errors_cover(way):
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        pilots = [
            Pilot.of(Target(m.prior, Caller(m.log_likelihood), rng, 10**6)) for m in (ONE, TWO)
        ]
        # A wrong start for the working prior must not matter.
        pilots[0] = replace(
            pilots[0],
            estimate=replace(pilots[0].estimate, log_evidence=pilots[0].estimate.log_evidence + 2),
        )
        move = automatic_jump if way == "jump" else ProductSpace(pilots, [np.empty(0, int)] * 2)
        runs = [
            sampler.sample_models(
                Population(pilots, 64, rng), [move], Controls(0.1, 12_800, 64, 0), False
            )[0]
            for _ in range(15)
        ]
    z = np.array([(np.diff(run.log_factors).item() - LOG_FACTOR) / run.error for run in runs])
    assert (np.abs(z) < 2).mean() >= 0.8
    assert 0.6 < np.sqrt((z**2).mean()) < 1.45


@both_samplers
def test_fixed_discrete_and_two_peaked_models(sample):
    def log_likelihood(mean):
        return -0.5 * (4 - mean) ** 2

    models = {
        "fixed": log_likelihood(0),
        "discrete": ba.Model(lambda t: log_likelihood(t[:, 0]), [stats.poisson(2)], True),
        "peaks": ba.Model(lambda t: log_likelihood(t[:, 0] ** 2), [stats.norm(0.5, 2)], True),
    }
    grid, whole = np.linspace(-6, 6, 2001), np.arange(40)
    evidence = np.array(
        [
            math.exp(-8),
            np.exp(log_likelihood(whole)) @ stats.poisson(2).pmf(whole),
            np.trapezoid(np.exp(log_likelihood(grid**2)) * stats.norm(0.5, 2).pdf(grid), grid),
        ]
    )
    result = sample(models, model_prior={"peaks": 1, "fixed": 500, "discrete": 2}, **QUICK)
    truth = evidence * [500, 2, 1] / (evidence @ [500, 2, 1])
    assert (np.abs(result.weights - truth) < 4 * result.table["weight_error"]).all()
    assert result.samples["fixed"].columns.empty


def test_rounds_add_up():
    result = ba.reversible_jump(RATES, SPLIT, automatic=False, precision=0.02, progress=False)
    assert len(result.trace) > 80  # The first round's length.
    assert_factor(result, "two", "one", LOG_FACTOR)


def test_averages_summary_and_plots():
    result = ba.reversible_jump(RATES, SPLIT, model_prior=[math.exp(LOG_FACTOR), 1], **QUICK)
    average = result.average({"one": lambda t: t["rate"], "two": lambda t: t[0]}).iloc[0]
    assert abs(average["mean"] - (35 / 3 + 3 / 2) / 2) < 4 * average["error"] < 0.3
    assert result.samples["two"].mean().to_numpy() == pytest.approx([1.5, 17], rel=0.04)
    assert "reversible-jump" in repr(result)
    assert set(result.trace[1]) == {"one", "two"}
    for draw in (result.plot.trace, result.plot.weights):
        assert {t.get_text() for t in draw(Figure().subplots()).get_yticklabels()} == set(RATES)


def test_one_seed_gives_one_answer(tmp_path):
    one = ba.product_space(RATES, **QUICK)
    two = ba.product_space(RATES, workers=2, checkpoint=tmp_path / "run", **QUICK)
    assert one.table.equals(two.table)


@pytest.mark.parametrize(
    "change", [{"model_prior": [3, 1]}, {"jumps": replace(SPLIT, log_jacobian=None)}]
)
def test_a_checkpoint_knows_the_jumps_and_the_model_prior(change, tmp_path):
    call = {"jumps": SPLIT, "checkpoint": tmp_path / "run", **QUICK}
    assert ba.reversible_jump(RATES, **call).table.equals(ba.reversible_jump(RATES, **call).table)
    with pytest.raises(ba.InputError, match="other data or settings"):
        ba.reversible_jump(RATES, **call | change)


def test_a_shared_parameter_that_the_models_disagree_on_is_doubted():
    models = {
        name: ba.Model(lambda t, at=at: -50 * (t["x"] - at) ** 2, {"x": stats.norm()}, True)
        for name, at in [("left", -1), ("right", 1.5)]
    }
    with pytest.warns(ba.ReliabilityWarning) as caught:
        result = ba.product_space(models, "x", max_steps=30_000, progress=False)
    assert "seldom move" in str(caught[0].message)
    assert not result.bayes_factor("left", "right").converged


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ba.reversible_jump({"one": ONE}), "2 to 100"),
        (lambda: ba.reversible_jump({"one": ONE, "two": len}), "must be a Model"),
        (lambda: ba.reversible_jump(RATES, automatic=False), "No jumps lead"),
        (lambda: ba.reversible_jump(RATES, replace(SPLIT, target="tow")), "Did you mean 'two'"),
        (lambda: ba.reversible_jump(RATES, model_prior=[1, 2, 3]), "2 weights"),
        (lambda: ba.product_space(RATES, "rate"), "'two'"),
        (
            lambda: ba.product_space({"a": TWO, "b": ba.Model(sum, [stats.norm()] * 2)}, "theta"),
            "range",
        ),
        (
            lambda: ba.product_space({"a": ba.Model(lambda t: math.nan, [stats.norm()]), "b": 0}),
            "'a'",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ba.InputError, match=message):
        call()
