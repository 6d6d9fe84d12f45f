"""Leave-one-out densities of a linear average, in closed form.

Given the model and g, y is multivariate t, so each y_i given the rest is Student t. With leverage
h, residual e and squared scale v on df degrees of freedom, and z^2 = e^2 / (v (1 - h)),

    p(y_i | rest) = G(df/2) / G((df-1)/2) sqrt((1 - h) / (pi df v)) (1 - z^2/df)^((df-1)/2)

The models and g are then weighted without y_i: 1/p(y_i | rest) is the posterior mean of 1/p above.
Under a criterion such as BIC, the weights without y_i follow from each residual sum of squares.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.priors.coefficients import Criterion
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.formula import Rows
from bayesavg.regression.students import Students, chunks, functions_of, students, thinned

_MODEL_ROWS = 2**22
"""Models times rows that can be afforded. Beyond it the lighter models are thinned."""
_FEWEST_MODELS = 128
_MANY_ROWS, _FEW_NODES = 2000, 7
"""One row among so many hardly moves g, so few nodes will do. An outlier strains them."""
_CELLS_PER_CHUNK = 2**18
_MOST_STRAIN = 20.0
"""By how many times leaving out a row may cut the effective number of the components."""
_FULL_LEVERAGE = 1e-10


class LeftOut(NamedTuple):
    elpd: Floats
    p: Floats
    strained: Ints
    """Rows whose absence moves the posterior beyond its sample of models and of g, worst first."""
    monte_carlo_error: float
    """Of the other rows' sum."""


def leave_one_out(analysis: Analysis, rows: Rows) -> LeftOut:
    """`rows` are those that were fitted."""
    assert rows.y is not None
    most_nodes = _FEW_NODES if len(rows.y) > _MANY_ROWS else None
    mixture = thinned(analysis, max(_FEWEST_MODELS, _MODEL_ROWS // len(rows.y)), most_nodes)
    parts = mixture.parts
    nodes = np.concatenate([np.full(len(part.weight), part.nodes.shape[1]) for part in parts])
    precisions = np.ones(len(rows.y)) if rows.weights is None else rows.weights
    weight, variance = np.hstack([(part.weight, part.variance) for part in parts])
    most_strain = _MOST_STRAIN if nodes.max() > 1 or variance.any() else math.inf
    columns, pull = [], np.zeros(nodes.sum())
    cells = sum(part.inverse[..., :1].size for part in parts) + len(pull)
    for at in chunks(len(rows.y), max(16, _CELLS_PER_CHUNK // cells)):
        mixed = students(analysis, mixture, functions_of(analysis, rows, at))
        left_out, kept, remaining = _log_densities(mixed, rows.y[at, None], precisions[at, None])
        elpd, shifts, given_row = _averaged(analysis, mixed, left_out, remaining)
        strain = shifts**2 @ mixed.weight
        columns.append([elpd, _log_average(kept, mixed.weight)[0] - elpd, strain])
        pull += (shifts - given_row)[strain <= most_strain].sum(axis=0) * mixed.weight
    elpd, p, strain = np.hstack(columns)
    influence = np.add.reduceat(pull, np.cumsum(nodes) - nodes) / np.maximum(weight, 1e-300)
    strained = np.flatnonzero((strain > most_strain) & np.isfinite(elpd))
    strained = strained[np.argsort(-strain[strained], kind="stable")]
    return LeftOut(elpd, p, strained, math.sqrt(variance @ influence**2))


def _averaged(
    analysis: Analysis, mixed: Students, left_out: Floats, remaining: Floats
) -> tuple[Floats, Floats, Floats | float]:
    """Each row's log density; the factors by which leaving it out changes the components' weights;
    and those factors once its density has been multiplied in again."""
    prior, data = analysis.prior, analysis.family.dimensions
    if not isinstance(prior, Criterion):
        log_inverse, shifts = _log_average(-left_out, mixed.weight)
        return -log_inverse, shifts, 1.0
    k, fewer = data.df - mixed.df, data._replace(rows=data.rows - 1)
    changes = np.log(mixed.noise * mixed.df) + prior.penalty(data, k) - prior.penalty(fewer, k)
    changes = np.where(left_out > -math.inf, changes - fewer.rows * remaining, -math.inf) / 2
    log_total, shifts = _log_average(changes, mixed.weight)
    log_joint, given_row = _log_average(changes + left_out, mixed.weight)
    return log_joint - np.where(log_total > -math.inf, log_total, 0.0), shifts, given_row


def _log_densities(mixed: Students, y: Floats, precision: Floats) -> tuple[Floats, Floats, Floats]:
    """Of each y under each component, given the other rows and given all of them; and the log of
    the share of the residual sum of squares that remains without it."""
    from scipy.special import gammaln

    df, leverage, variance = mixed.df, mixed.leverage * precision, mixed.noise / precision
    squares, log_scale = (
        (y - mixed.location) ** 2 / (variance * df),
        np.log(math.pi * df * variance),
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        spare = np.where(leverage < 1 - _FULL_LEVERAGE, 1 - leverage, 0.0)
        remaining = np.log1p(-np.minimum(squares / spare, 1 - 1e-16))
        shape = (df - 1) * remaining
        left_out = gammaln(df / 2) - gammaln((df - 1) / 2) + (np.log(spare) - log_scale + shape) / 2
    shape = (df + 1) * np.log1p(squares / (1 + leverage))
    kept = gammaln((df + 1) / 2) - gammaln(df / 2) - (np.log1p(leverage) + log_scale + shape) / 2
    return np.where((spare > 0) & (df > 1), left_out, -math.inf), kept, remaining


def _log_average(logs: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The log of each row's weighted mean of exp(logs), and each term over that mean."""
    peaks = logs.max(axis=1, keepdims=True, where=weight > 0, initial=-math.inf)
    terms = np.exp(np.subtract(logs, peaks, out=np.zeros_like(logs), where=logs < peaks))
    means = terms @ weight
    return peaks[:, 0] + np.log(means), terms / np.maximum(means, 1e-150)[:, None]
