"""Residuals from the model-averaged linear predictor."""

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.families.cox import risks_at
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.formula import Rows
from bayesavg.regression.outcomes import inverse_link

_CELLS_PER_CHUNK = 2**22


def linear_predictor(analysis: Analysis, rows: Rows) -> Floats:
    """Its posterior mean, with any offset."""
    parts = []
    for x in np.array_split(rows.x, 1 + rows.x.size // _CELLS_PER_CHUNK):
        functions = analysis.family.linear(np.ones(len(x)), x)
        parts.append(
            functions.centre + functions.scale * (functions.slopes @ analysis.posterior.mean)
        )
    return np.concatenate(parts) + (0.0 if rows.offset is None else rows.offset)


def residuals(analysis: Analysis, rows: Rows, eta: Floats) -> Floats:
    """Of the fit's own rows: Pearson's, in the response's units if linear; martingale for Cox."""
    family = analysis.family
    assert rows.y is not None
    if isinstance(family, Gaussian):
        return np.asarray((rows.y - eta) * (1.0 if rows.weights is None else np.sqrt(rows.weights)))
    if family.risk_sets is not None:
        return risks_at(family.likelihood, eta[None])[1]
    mean, name = inverse_link(family.response, eta), family.response.family
    variance = mean = np.maximum(mean, 1e-150)
    if name == "binomial":
        trials = 1.0 if rows.trials is None else rows.trials
        mean, variance = trials * mean, trials * mean * np.maximum(1 - mean, 1e-16)
    elif name != "poisson":
        dispersion = family.fit(analysis.best_columns).dispersion[0]
        variance = mean**2 / dispersion + (0.0 if name == "gamma" else mean)
    return np.asarray((rows.y - mean) / np.sqrt(variance))
