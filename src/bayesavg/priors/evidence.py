"""A coefficient prior reduced to numbers, so that no kernel needs to know which prior it was.

For a linear model with k columns that leaves a share u of the variance unexplained,

    log BF = constant[k] - exponent[k] log(u + r0 (1 - u)) + h(k, t) + determinant * log det X'X

Fixed g has r0 = 1/(1 + g) and no h. Criteria and slabs have neither. Otherwise r0 is zero, and
h, E[r] and E[r^2] are tabulated against t = 1 + stretch[k] (1 - u)/u.
"""

import functools
import math
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bayesavg.core import lane_math, lanes, piecewise
from bayesavg.core.arrays import Floats
from bayesavg.core.jit import inlined
from bayesavg.core.lanes import Lanes
from bayesavg.priors.coefficients import (
    CoefficientPrior,
    Criterion,
    Dimensions,
    FixedG,
    MixtureOverG,
    Normal,
)
from bayesavg.priors.quadrature import gauss_rule, grid_for, integrate
from bayesavg.priors.slabs import SSVS, NormalGamma, Slab, UniformSlab

_TOLERANCE = 2e-9


class Evidence(NamedTuple):
    exponent: Floats
    determinant: float
    r0: float
    least_unexplained: float
    """Smaller values of u are rounding error, and are raised to this."""
    constant: Floats
    df: Floats
    """By k: the degrees of freedom of the coefficients' Student t posterior."""
    inverse_df: Floats
    """By k: 1/(df - 2), or zero where the variance is infinite."""
    stretch: Floats
    parts: int
    """Table pieces per octave of t. Zero if there is no table."""
    first_piece: Floats
    table: Floats

    def score(self, k: int, unexplained: Floats) -> tuple[Floats, Floats, Floats]:
        """log BF without its determinant, E[r] and E[r^2], of models with k columns."""
        u = np.clip(unexplained, self.least_unexplained, 1.0)
        log_bf = self.constant[k] - self.exponent[k] * np.log(u + self.r0 * (1 - u))
        h, r, r_squared = self.look_up(k, (1 - u) / u)
        return log_bf + h, r, r_squared

    def look_up(self, k: int, odds: Floats) -> tuple[Floats, Floats, Floats]:
        """h, E[r] and E[r^2], from the odds (1 - u)/u."""
        if not self.parts:
            return np.zeros_like(odds), np.full_like(odds, self.r0), np.full_like(odds, self.r0**2)
        pieces = self.table[int(self.first_piece[k]) :]
        values = piecewise.evaluate(pieces, self.parts, 1 + self.stretch[k] * odds)
        return values[:, 0], values[:, 1], values[:, 2]


@inlined
def score_lanes(evidence: Evidence, k: int | Lanes, u: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """`Evidence.score` for a kernel, given u within its bounds. Each lane may have its own k."""
    log_fit = lane_math.log(u + evidence.r0 * (1.0 - u))
    log_bf = lanes.take(evidence.constant, k) - lanes.take(evidence.exponent, k) * log_fit
    h, r, r_squared = look_up_lanes(evidence, k, (1.0 - u) / u)
    return log_bf + h, r, r_squared


@inlined
def look_up_lanes(evidence: Evidence, k: int | Lanes, odds: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    if evidence.parts == 0:
        return lanes.full(0.0), lanes.full(evidence.r0), lanes.full(evidence.r0 * evidence.r0)
    t = 1.0 + lanes.take(evidence.stretch, k) * odds
    octave = lanes.exponent(t)
    position = (t * lanes.power_of_two(-octave) - 1.0) * evidence.parts
    part = lanes.floor(position)
    piece = lanes.take(evidence.first_piece, k) + octave * evidence.parts + part
    h, r, r_squared = lanes.polynomials(evidence.table, piece, 2.0 * (position - part) - 1.0)
    return h, r, r_squared


@inlined
def variance_factor(u: Lanes, r: Lanes, r_squared: Lanes) -> Lanes:
    """E[s (1 - s R^2)], written so that nothing cancels as s and R^2 near 1. Also takes arrays."""
    return u * (1.0 - r) + (1.0 - u) * (r - r_squared)


@dataclass(frozen=True, eq=False)
class Scorer:
    """A prior for one data set. It tabulates only the model sizes that are asked for."""

    prior: CoefficientPrior
    data: Dimensions
    least_unexplained: float
    g: float | None = None
    """Stands in for the prior. At g = 0 all Bayes factors are 1, so a search finds the prior."""
    _tables: dict[frozenset[int], Evidence] = field(default_factory=dict, init=False)

    def evidence(self, sizes: Iterable[int]) -> Evidence:
        if (key := frozenset(sizes)) not in self._tables:
            spare, least = self.data.df, self.least_unexplained
            if self.g is None:
                self._tables[key] = tabulate_evidence(self.prior, self.data, key, least)
            else:
                self._tables[key] = _fixed_g_evidence(self.g, spare, max(key), least)
        return self._tables[key]


def largest_model(prior: CoefficientPrior, data: Dimensions) -> int:
    """The most columns that a model can have and still get finite evidence."""
    spare = int(data.newton_rows or data.rows) - data.flat_columns - (data.newton_rows > 0)
    if isinstance(prior, NormalGamma | SSVS):
        return data.candidate_columns
    if not isinstance(prior, Criterion):
        return spare - isinstance(prior, UniformSlab)
    sizes = np.arange(min(spare, data.candidate_columns + 2), dtype=float)
    finite = int(np.isfinite(prior.penalty(data, sizes)).sum())
    return finite - 1 if finite < len(sizes) else spare - (not data.newton_rows)


def tabulate_evidence(
    prior: CoefficientPrior, data: Dimensions, sizes: Set[int], least_unexplained: float
) -> Evidence:
    """The evidence of every model whose number of columns is one of `sizes`."""
    spare, most_columns = data.df, max(sizes)
    if isinstance(prior, FixedG):
        return _fixed_g_evidence(prior.value(data), spare, most_columns, least_unexplained)
    plain = _fixed_g_evidence(0.0, spare, most_columns, least_unexplained)._replace(r0=0.0)
    if isinstance(prior, Normal):
        return plain
    if isinstance(prior, Criterion | Slab):
        return _unshrunk_evidence(prior, data, plain)

    def series_for(k: int) -> Floats:
        if k == 0 or k not in sizes:
            return piecewise.tabulate(lambda t: np.zeros((len(t), 3)), 1.0, _TOLERANCE)
        scale = plain.stretch[k]
        largest = 1.001 * (1 + scale * (1 / least_unexplained - 1))
        if isinstance(prior, MixtureOverG):
            moments = functools.partial(integrate, prior.density(data, k), k, spare)
        else:
            moments = functools.partial(_best_g_moments, k, spare)
        return piecewise.tabulate(lambda t: moments((t - 1) / scale), largest, _TOLERANCE)

    series = [series_for(k) for k in range(most_columns + 1)]
    terms, functions = lanes.PIECE_SHAPE
    parts = max(piecewise.parts_needed(each, terms, _TOLERANCE) for each in series)
    pieces = [piecewise.shorten(each, terms, parts) for each in series]
    first_piece = np.cumsum([0.0] + [len(each) for each in pieces])
    count = int(first_piece[-1])
    aligned = lanes.zeros(1, count * terms * functions)[0, : count * terms * functions]
    table = aligned.reshape(count, terms, functions)
    table[:, :, :3] = np.concatenate(pieces)
    return plain._replace(exponent=plain.df / 2, parts=parts, first_piece=first_piece, table=table)


def _fixed_g_evidence(
    g: float, spare: float, most_columns: int, least_unexplained: float
) -> Evidence:
    k = np.arange(most_columns + 1.0)
    df = np.full_like(k, spare)
    return Evidence(
        exponent=df / 2 * (g > 0),
        determinant=0.0,
        r0=1 / (1 + g),
        least_unexplained=least_unexplained,
        constant=-k / 2 * np.log1p(g),
        df=df,
        inverse_df=_inverse_df(df),
        stretch=_stretch(k, spare),
        parts=0,
        first_piece=np.zeros(0),
        table=np.zeros((0, *lanes.PIECE_SHAPE)),
    )


def _unshrunk_evidence(prior: Criterion | Slab, data: Dimensions, plain: Evidence) -> Evidence:
    k, spare = np.arange(len(plain.df), dtype=np.float64), plain.df
    if isinstance(prior, Criterion):
        penalty, df = prior.penalty(data, k), spare - k
        constant, exponent = (penalty[0] - penalty) / 2, np.full_like(k, data.rows / 2)
    elif isinstance(prior, UniformSlab):
        df = spare - k
        log_gamma = np.array([math.lgamma(each / 2) for each in df])
        constant = (
            k * math.log(math.sqrt(math.pi) / (2 * prior.half_width)) + log_gamma - log_gamma[0]
        )
        exponent = df / 2
    else:
        assert isinstance(prior, NormalGamma | SSVS)
        df = spare + (prior.nu + 1 if isinstance(prior, NormalGamma) else 0)
        constant, exponent = k / 2 * math.log(prior.precision(data.rows)), df / 2
    determinant = -0.5 if isinstance(prior, Slab) else 0.0
    return plain._replace(
        exponent=exponent,
        determinant=determinant,
        constant=constant,
        df=df,
        inverse_df=_inverse_df(df),
    )


def posterior_nodes(
    prior: CoefficientPrior, data: Dimensions, k: int, odds: Floats, size: int
) -> tuple[Floats, Floats]:
    """Nodes in r, and their weights, that stand for each model's posterior of g under a mixture."""
    assert isinstance(prior, MixtureOverG)
    unexplained = 1 / (1 + odds)
    grid = grid_for(prior.density(data, k), k, data.df, odds.min(), odds.max())
    # Spreads go as sqrt(s) and sqrt(1 - s R^2), for s = 1 - r. Both are smooth in atanh(R sqrt(s)),
    # so the rule is built in that variable, measured from s = 1 where its digits are.
    root = np.sqrt(np.maximum(odds * unexplained, 1e-12))[:, None]
    a, b = root * (1 + root) / unexplained[:, None], root / (1 + root)
    loss = grid.r / (1 + np.sqrt(1 - grid.r))  # 1 - sqrt(s)
    rules = [
        gauss_rule(
            np.log1p(a[at] * loss) - np.log1p(-b[at] * loss), grid.posterior(odds[at])[1], size
        )
        for at in grid.blocks(len(odds))
    ]
    nodes, weights = (np.vstack(part) for part in zip(*rules, strict=True))
    loss = np.minimum(np.expm1(nodes) / (a + b * np.exp(nodes)), 1.0)
    return loss * (2 - loss), weights


def _stretch(k: Floats, spare: float) -> Floats:
    """Makes t - 1 a multiple of the F statistic, with F = 1 at the start of an octave.

    The multiple keeps the stretch near spare/k, the scale on which h bends.
    """
    residual_df = np.maximum(spare - k, 1)
    multiple = 2 ** np.round(np.log2(1 + spare / residual_df)) - 1
    return np.where(k > 0, multiple * residual_df / np.maximum(k, 1), 0.0)


def _inverse_df(df: Floats) -> Floats:
    return np.where(df > 2, 1 / np.maximum(df - 2, 1), 0.0)


def _best_g_moments(k: int, spare: float, odds: Floats) -> Floats:
    """Local empirical Bayes. Its kink at F = 1 falls between two pieces of the table."""
    r = 1 / np.maximum(odds * (spare - k) / k, 1.0)
    return np.column_stack([k / 2 * np.log(r) - spare / 2 * np.log1p(odds * r), r, r * r])
