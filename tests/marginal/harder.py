"""Awkward posteriors beyond the reference set, with evidence in closed form or by quadrature."""

import math

import numpy as np
from marginal import problems
from marginal.problems import Problem, log_normal
from scipy import integrate, stats
from scipy.special import betaln, gammaln, logsumexp, ndtr, xlogy


def _integral(log_f, low, high):
    grid = np.linspace(low, high, 20001)
    logs = log_f(grid)
    return logs.max() + math.log(integrate.simpson(np.exp(logs - logs.max()), x=grid))


def _data(count, seed=1):
    return np.random.default_rng(seed).standard_normal(count)


def narrow_mode(d, narrow):
    parts = [(0.7, -3, 0.5), (0.3, 3, narrow)]
    log_z = logsumexp([math.log(w) + d * log_normal(m, 0, math.hypot(5, s)) for w, m, s in parts])
    return Problem(*problems.bimodal(d, narrow), log_z)


def scattered_modes(d, count, seed=2):
    rng = np.random.default_rng(seed)
    centres, sds = rng.uniform(-7, 7, (count, d)), rng.uniform(0.1, 0.5, (count, 1))
    return Problem(
        lambda t: logsumexp(log_normal(t[..., None, :], centres, sds).sum(-1), axis=-1),
        [stats.uniform(-10, 20)] * d,
        math.log(count) - d * math.log(20),
    )


def spike_on_slab(d):
    """Tempering meets a phase transition: the spike holds most mass, but only near power one."""
    return Problem(
        lambda t: np.logaddexp(
            math.log(100) + log_normal(t, 0, 0.01).sum(-1), log_normal(t, 0, 0.1).sum(-1)
        ),
        [stats.uniform(-0.5, 1)] * d,
        math.log(101),
        1e-5,
    )


def funnel(d):
    def marginal(v):
        return log_normal(v, 0, 3) + (d - 1) * np.log(2 * ndtr(30 * np.exp(-v / 2)) - 1)

    log_z = _integral(marginal, -12, 12) - math.log(24) - (d - 1) * math.log(60)
    return Problem(*problems.funnel(d), log_z)


def hierarchy(groups, spread):
    """Centred, so that the posterior is a funnel."""
    y = 4 + math.hypot(spread, 3) * _data(groups)

    def marginal(log_tau):
        variance = 9 + np.exp(2 * log_tau)
        within = -(((y - y.mean()) ** 2).sum() / variance + math.log(groups)) / 2
        within -= (groups - 1) / 2 * np.log(2 * np.pi * variance)
        between = log_normal(y.mean(), 0, np.sqrt(25 + variance / groups))
        return within + between + stats.halfcauchy(0, 5).logpdf(np.exp(log_tau)) + log_tau

    return Problem(
        lambda t: log_normal(y, t[..., 2:], 3).sum(-1),
        problems.Hierarchy(groups),
        _integral(marginal, -25, 10),
    )


def bananas(pairs, width=0.1):
    def log_likelihood(t):
        x, y = t[..., ::2], t[..., 1::2]
        return (log_normal(x, 1, 0.7) + log_normal(y, x**2, width)).sum(-1)

    def marginal(x):
        return (
            log_normal(x, 1, 0.7) + log_normal(x, 0, 5) + log_normal(x**2, 0, math.hypot(5, width))
        )

    return Problem(
        log_likelihood, [stats.norm(0, 5)] * 2 * pairs, pairs * _integral(marginal, -8, 8)
    )


def shells(d):
    log_area = math.log(2) + d / 2 * math.log(math.pi) - gammaln(d / 2)
    radial = _integral(lambda r: log_normal(r, 2, 0.1) + (d - 1) * np.log(r), 1, 3.5)
    return Problem(*problems.shells(d), math.log(2) + log_area + radial - d * math.log(12), 1e-5)


def gaussian(d):
    scales, lags = np.geomspace(0.1, 1, d), np.abs(np.subtract.outer(range(d), range(d)))
    covariance = np.outer(scales, scales) * 0.9**lags + 9 * np.eye(d)
    return Problem(*problems.gaussian(d), stats.multivariate_normal(cov=covariance).logpdf([1] * d))


def normal_means(means, sds, prior_sds):
    means, sds, prior_sds = np.broadcast_arrays(means, sds, prior_sds)
    return Problem(
        lambda t: log_normal(t, means, sds).sum(-1),
        [stats.norm(0, sd) for sd in prior_sds],
        log_normal(means, 0, np.hypot(sds, prior_sds)).sum(),
    )


def vague_variance():
    y = 3 + 2 * _data(20)

    def marginal(log_tau):
        variance = np.exp(-log_tau)
        within = -(((y - y.mean()) ** 2).sum() / variance + math.log(20)) / 2
        within -= 19 / 2 * np.log(2 * np.pi * variance)
        between = log_normal(y.mean(), 0, np.sqrt(1e6 + variance / 20))
        return within + between + prior[1].logpdf(np.exp(log_tau)) + log_tau

    prior = [stats.norm(0, 1000), stats.gamma(0.001, scale=1000)]
    return Problem(
        lambda t: log_normal(y, t[..., :1], t[..., 1:] ** -0.5).sum(-1),
        prior,
        _integral(marginal, -8, 4),
    )


def rates(d):
    """Skewed in every direction."""
    y = np.arange(d) % 3
    log_z = (gammaln(0.5 + y) - gammaln(0.5) - gammaln(y + 1) - (0.5 + y) * math.log(11)).sum()
    return Problem(
        lambda t: (xlogy(y, 10 * t) - 10 * t - gammaln(y + 1)).sum(-1),
        [stats.gamma(0.5)] * d,
        log_z + y.sum() * math.log(10),
    )


def sparse_shares(size):
    counts, alpha = np.where(np.arange(size) % 2, 0, 5), np.full(size, 0.3)
    log_z = (gammaln(alpha + counts) - gammaln(alpha)).sum()
    log_z += gammaln(alpha.sum()) - gammaln(alpha.sum() + counts.sum())
    return Problem(lambda p: xlogy(counts, p).sum(-1), [stats.dirichlet(alpha)], log_z)


def piled_at_one():
    log_z = betaln(20.02, 0.02) - betaln(0.02, 0.02)
    return Problem(lambda t: 20 * np.log(t[..., 0]), [stats.beta(0.02, 0.02)], log_z)


def cauchy_tails(d):
    """A Cauchy convolved with a Cauchy is a Cauchy."""
    return Problem(
        lambda t: -np.log(np.pi * (1 + (t - 3) ** 2)).sum(-1),
        [stats.cauchy(0, 100)] * d,
        d * stats.cauchy(0, 101).logpdf(3),
    )


def plateaus():
    """Flat steps, and zero outside them."""

    def log_likelihood(t):
        reach = np.abs(t).max(-1)
        return np.select([reach < 0.1, reach < 0.5, reach < 0.8], [5.0, 1.0, 0.0], -np.inf)

    volumes = np.diff([0, 0.1**3, 0.5**3, 0.8**3])
    return Problem(
        log_likelihood, [stats.uniform(-1, 2)] * 3, math.log(volumes @ np.exp([5, 1, 0]))
    )


def ordered(d):
    """The likelihood is zero for all but 1 / d! of the prior."""
    return Problem(
        lambda t: np.where((np.diff(t) > 0).all(-1), log_normal(t, 0, 1).sum(-1), -np.inf),
        [stats.norm(0, 3)] * d,
        d * log_normal(0, 0, math.sqrt(10)) - gammaln(d + 1),
    )


def kinks(d):
    return Problem(
        lambda t: -np.abs((t - 1) / 0.05).sum(-1), [stats.uniform(-5, 10)] * d, d * math.log(0.01)
    )


def frequency():
    """One narrow peak among many side lobes."""
    times = np.sort(np.random.default_rng(3).uniform(0, 100, 30))
    y = np.sin(3.3 * times) + 0.8 * _data(30)

    def log_likelihood(t):
        return log_normal(y, t[..., 1:] * np.sin(t[..., :1] * times), 0.8).sum(-1)

    def marginal(omega):
        wave = np.sin(omega[:, None] * times) / 0.8
        precision = 1 + (wave**2).sum(1)
        return (
            log_normal(y, 0, 0.8).sum()
            + ((wave @ y / 0.8) ** 2 / precision - np.log(precision)) / 2
        )

    prior = [stats.uniform(0, 10), stats.norm()]
    return Problem(log_likelihood, prior, _integral(marginal, 0, 10) - math.log(10), 1e-6)


def ridge():
    """Only the product of the two parameters is known."""
    log_z = _integral(lambda p: log_normal(p, 0.3, 0.002) + np.log(-np.log(p)), 0.25, 0.35)
    return Problem(lambda t: log_normal(t.prod(-1), 0.3, 0.002), [stats.uniform()] * 2, log_z)


def change_point():
    y = _data(40) + (np.arange(40) >= 25)
    after = np.arange(40) >= np.arange(1, 40)[:, None]
    precision = 1 + after.sum(1)
    logs = log_normal(y, 0, 1).sum() + ((after @ y) ** 2 / precision - np.log(precision)) / 2
    return Problem(
        lambda t: log_normal(y, t[..., 1:] * (np.arange(40) >= t[..., :1]), 1).sum(-1),
        [stats.randint(1, 40), stats.norm()],
        logsumexp(logs) - math.log(39),
    )


def regression(d, rows=100):
    """Conjugate, with an unknown variance."""
    x = _data((rows, d)) + _data((rows, 1), 2)
    y = x[:, :3].sum(1) + _data(rows, 3)
    log_z = stats.multivariate_t(shape=np.eye(rows) + x @ x.T, df=2).logpdf(y)
    return Problem(
        lambda t: log_normal(y, t[..., :-1] @ x.T, t[..., -1:] ** -0.5).sum(-1),
        problems.NormalGamma([0] * d, [1] * d, 1, 1),
        log_z,
    )


def unscaled_regression(rows=60):
    """Vague priors and raw units: the error sd has to shrink by many powers of ten."""
    x = [1, 5e4, 1990, 0.003] + [0, 1e4, 8, 0.001] * _data((rows, 4))
    y = x @ [3e3, 0.4, 20, 1e5] + 2e3 * _data(rows, 2)
    axes, lengths, _ = np.linalg.svd(1e6 * x)
    lengths, sd = np.pad(lengths, (0, rows - 4)), stats.halfcauchy(0, 5)

    def marginal(log_sd):
        spreads = np.hypot(lengths, np.exp(log_sd)[:, None])
        return log_normal(y @ axes, 0, spreads).sum(1) + sd.logpdf(np.exp(log_sd)) + log_sd

    return Problem(
        lambda t: log_normal(y, t[..., :4] @ x.T, t[..., 4:]).sum(-1),
        [*[stats.norm(0, 1e6)] * 4, sd],
        _integral(marginal, 5, 11),
    )


def needle():
    """Half of the mass is in a mode whose basin holds 0.0003 of the prior."""
    return Problem(
        lambda t: np.logaddexp(log_normal(t, -2, 1.5).sum(-1), log_normal(t, 5, 0.03).sum(-1)),
        [stats.uniform(-10, 20)] * 2,
        math.log(2 / 400),
        1e-6,
    )


def rotated(log_density, d, log_z, sd):
    """A shape that follows no axis, under a prior that is the same in all directions."""
    turn = stats.ortho_group.rvs(d, random_state=0)
    return Problem(lambda t: log_density(t @ turn), [stats.norm(0, sd)] * d, log_z)


def rotated_funnel(d):
    def marginal(v):
        spread = np.sqrt(25 + np.exp(v))
        return log_normal(v, 0, 3) + log_normal(v, 0, 5) + (d - 1) * log_normal(0, 0, spread)

    return rotated(problems.funnel(d)[0], d, _integral(marginal, -20, 20), 5)


def rotated_bananas(pairs):
    upright = bananas(pairs)
    return rotated(upright.log_likelihood, 2 * pairs, upright.log_z, 5)


def rosenbrock(d):
    """A chain of bananas. Its integral is a product of one-dimensional transfers."""
    grid = np.linspace(-5, 5, 1001)
    transfer = np.exp(-100 * (grid - grid[:, None] ** 2) ** 2 - (1 - grid[:, None]) ** 2) * 0.001
    log_z = math.log(
        np.linalg.multi_dot([np.ones(1001), *[transfer] * (d - 1), np.ones(1001)]) / 1000
    )

    def log_likelihood(t):
        return -(100 * (t[..., 1:] - t[..., :-1] ** 2) ** 2 + (1 - t[..., :-1]) ** 2).sum(-1)

    return Problem(log_likelihood, [stats.uniform(-5, 10)] * d, log_z, 1e-4)


BUILDERS = {
    "rotated_funnel_6": lambda: rotated_funnel(6),
    "rotated_funnel_12": lambda: rotated_funnel(12),
    "rotated_bananas_4": lambda: rotated_bananas(2),
    "rotated_bananas_10": lambda: rotated_bananas(5),
    "rosenbrock_10": lambda: rosenbrock(10),
    "narrower_mode_5": lambda: narrow_mode(5, 0.1),
    "narrow_mode_8": lambda: narrow_mode(8, 0.2),
    "two_modes_20": lambda: narrow_mode(20, 0.4),
    "scattered_modes_2": lambda: scattered_modes(2, 12),
    "scattered_modes_6": lambda: scattered_modes(6, 6),
    "spike_on_slab_20": lambda: spike_on_slab(20),
    "funnel_20": lambda: funnel(20),
    "centred_schools": lambda: Problem(
        *problems.eight_schools(centred=True), problems.EXPECTED["eight_schools"]["log_z"]
    ),
    "hierarchy_30": lambda: hierarchy(30, 2),
    "banana_2": lambda: bananas(1),
    "bananas_10": lambda: bananas(5),
    "shells_20": lambda: shells(20),
    "gaussian_100": lambda: gaussian(100),
    "badly_scaled": lambda: normal_means([1e6, 1e-6, 5], [1e-2, 1e-9, 1e3], [1e7, 1e-5, 1]),
    "vague": lambda: normal_means([1, 2, 3, 4, 5], 0.01, 1e6),
    "prior_conflict": lambda: normal_means([100, -60], 0.5, 1),
    "vague_variance": vague_variance,
    "rates_20": lambda: rates(20),
    "sparse_shares_10": lambda: sparse_shares(10),
    "piled_at_one": piled_at_one,
    "cauchy_tails_4": lambda: cauchy_tails(4),
    "plateaus": plateaus,
    "ordered_6": lambda: ordered(6),
    "kinks_10": lambda: kinks(10),
    "frequency": frequency,
    "ridge": ridge,
    "change_point": change_point,
    "regression_40": lambda: regression(40),
}
