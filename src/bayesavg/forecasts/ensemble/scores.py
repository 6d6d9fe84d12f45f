"""Scores of calibrated forecasts and of the raw ensemble, row by row."""

from collections.abc import Sequence

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.autocorrelation import effective_size
from bayesavg.core.distributions import Mixture, crps_of_samples

_FEWEST_DATES = 6


def score_rows(
    mixture: Mixture, raw: Floats, observed: Floats, level: float, thresholds: Sequence[float]
) -> dict[str, Floats]:
    """For each score, an array (calibrated or raw, row). `raw` is (row, member), NaN if absent."""
    probabilities = np.array([[1 - level], [1], [1 + level]]) / 2
    both = mixture.quantile(probabilities), _raw_quantiles(raw, probabilities)
    lower, median, upper = np.stack(both, axis=1)
    scores = {
        "crps": np.array([mixture.crps(observed), crps_of_samples(raw, observed)]),
        "absolute_error": abs(median - observed),
        "coverage": 1.0 * ((lower <= observed) & (observed <= upper)),
        "width": upper - lower,
    }
    for threshold in thresholds:
        votes = (raw > threshold).sum(axis=1) / (~np.isnan(raw)).sum(axis=1)
        chances = np.array([mixture.exceedance(threshold), votes])
        scores[f"brier > {threshold:.12g}"] = (chances - (observed > threshold)) ** 2
    return scores


def rank_counts(raw: Floats, observed: Floats) -> Floats:
    """How often the observation has each rank, in rows with every member. Ties share equally."""
    raw = raw[:, ~np.isnan(raw).all(axis=0)]
    complete, ranks = ~np.isnan(raw).any(axis=1), raw.shape[1] + 1
    gaps = raw[complete] - observed[complete, None]
    lowest, highest = (gaps < 0).sum(axis=1)[:, None], (gaps <= 0).sum(axis=1)[:, None]
    possible = (lowest <= np.arange(ranks)) & (np.arange(ranks) <= highest)
    return np.asarray((possible / (highest - lowest + 1)).sum(axis=0))


def error_of_mean(values: Floats, dates: Ints) -> float:
    """A standard error that allows for rows of one date, and neighbouring dates, being alike.

    `dates` numbers the dates in order, without gaps.
    """
    totals = np.bincount(dates, values - values.mean())
    if (count := len(totals)) < _FEWEST_DATES:
        return np.nan
    worth = min(float(effective_size(totals[None, :])), count)
    return float(np.sqrt(totals @ totals * count / max(worth - 1, 1)) / len(values))


def _raw_quantiles(raw: Floats, probabilities: Floats) -> Floats:
    """Member i of m is taken as the quantile at i / (m + 1)."""
    ordered, rows = np.sort(raw, axis=1), np.arange(len(raw))
    last = (~np.isnan(raw)).sum(axis=1) - 1
    place = np.clip(np.round(probabilities * (last + 2) - 1, 9), 0, last)
    below, above = (
        ordered[rows, np.floor(place).astype(int)],
        ordered[rows, np.ceil(place).astype(int)],
    )
    return np.asarray(below + place % 1 * (above - below))
