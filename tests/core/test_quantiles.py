import numpy as np
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesavg.core.quantiles import solve_quantiles


def test_spiky_separated_mixtures_from_a_bad_start():
    random = np.random.default_rng(0)
    centres = random.standard_normal((200, 1, 4)) * 10 ** random.uniform(-1, 3, (200, 1, 1))
    scales = 10 ** random.uniform(-3, 1, (200, 1, 4))

    def evaluate(rows, points):
        parts = stats.norm(centres[rows], scales[rows])
        return parts.cdf(points[..., None]).mean(-1), parts.pdf(points[..., None]).mean(-1)

    wanted = random.uniform(0.001, 0.999, (200, 2))
    found = solve_quantiles(evaluate, wanted, np.zeros(200), np.full(200, 1e-3))
    assert_allclose(evaluate(np.arange(200), found)[0], wanted, atol=1e-6)


def normal_mixtures(weights, centres, scales, calls):
    def evaluate(rows, points):
        calls.append(len(rows))
        z = (points[..., None] - centres[rows, None]) / scales[rows, None]
        parts = special.ndtr(z), np.exp(-z * z / 2) / scales[rows, None] / np.sqrt(2 * np.pi)
        return [np.vecdot(each, weights[rows, None]) for each in parts]

    mean = np.vecdot(weights, centres)
    return evaluate, mean, np.sqrt(np.vecdot(weights, scales**2 + (centres - mean[:, None]) ** 2))


def test_quantiles_beside_the_flat_stretch_between_modes():
    random = np.random.default_rng(0)
    first = random.uniform(0.01, 0.99, (2000, 1))
    wanted = first + random.choice([-1, 1], first.shape) * 10 ** random.uniform(-8, -3, first.shape)
    centres = 10 ** random.uniform(1.5, 4, first.shape) * [-1, 1]
    first[0], wanted[0], centres[0] = 0.50005, 0.5, [-100, 100]
    weights = np.hstack([first, 1 - first])
    evaluate, mean, sd = normal_mixtures(weights, centres, np.ones_like(centres), [])
    left = centres[:, :1] + special.ndtri(wanted / first)
    right = centres[:, 1:] + special.ndtri((wanted - first) / (1 - first))
    found = solve_quantiles(evaluate, wanted, mean, sd)
    assert_allclose(found, np.where(wanted < first, left, right), rtol=0, atol=0.003)


def test_bell_shaped_mixtures_take_few_evaluations():
    random, calls = np.random.default_rng(0), []
    centres, scales = random.normal(0, 0.3, (100, 5)), random.uniform(0.9, 1.1, (100, 5))
    evaluate, mean, sd = normal_mixtures(np.full((100, 5), 0.2), centres, scales, calls)
    wanted = np.tile([0.025, 0.975], (100, 1))
    found = solve_quantiles(evaluate, wanted, mean, sd)
    assert sum(calls) <= 2.1 * 100
    assert_allclose(evaluate(np.arange(100), found)[0], wanted, rtol=1e-6)


def test_the_search_ends_where_floats_run_out():
    centres = 1e13 + np.random.default_rng(0).normal(size=(300, 3))
    evaluate, mean, sd = normal_mixtures(np.full((300, 3), 1 / 3), centres, np.ones((300, 3)), [])
    found = solve_quantiles(evaluate, np.full((300, 1), 0.3), mean, sd)
    assert_allclose(evaluate(np.arange(300), found)[0], 0.3, atol=0.001)
