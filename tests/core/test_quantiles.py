import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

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
