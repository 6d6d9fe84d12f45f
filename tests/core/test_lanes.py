import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesavg.core import lane_math, lanes, student
from bayesavg.core.jit import kernel


@kernel
def log_and_exp(x, logs, exps):
    for i in range(len(x)):
        lanes.pointer(logs)[i] = lane_math.log(lanes.pointer(x)[i])
        lanes.pointer(exps)[i] = lane_math.exp(lanes.pointer(logs)[i])


@kernel
def student_t(table, t, out):
    cdf, density = student.cdf_and_density(table, lanes.pointer(t)[0])
    results = lanes.pointer(out)
    results[0], results[1] = cdf, density
    results[2] = student.log_density(table, lanes.pointer(t)[0])


def test_log_and_exp():
    random = np.random.default_rng(0)
    x = np.exp(random.uniform(-1, 1, (300, lanes.WIDTH)) * np.geomspace(1e-12, 690, 300)[:, None])
    logs, exps = np.empty_like(x), np.empty_like(x)
    log_and_exp(x, logs, exps)
    assert_allclose(logs, np.log(x), rtol=1e-15)
    assert_allclose(exps, np.where(logs > lane_math.UNDERFLOW, x, 0), rtol=2e-13)


@pytest.mark.parametrize("df", [1, 2, 3, 7, 12, 40, 1000, 1e6])
def test_student_t(df):
    random, out = np.random.default_rng(0), np.empty((3, lanes.WIDTH))
    for scale in np.geomspace(0.01, 1e6, 30):
        t = scale * random.standard_normal(lanes.WIDTH)
        student_t(student.constants(float(df)), t, out)
        assert_allclose(out[:2], [stats.t.cdf(t, df), stats.t.pdf(t, df)], atol=3e-8)
        assert_allclose(out[2], stats.t.logpdf(t, df), rtol=1e-9)
