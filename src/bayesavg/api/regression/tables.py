"""A regression's results about models and terms, with labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.core.scales import evidence_label
from bayesavg.core.tasks import Report
from bayesavg.regression import hypotheses, spread
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.credible_sets import credible_sets
from bayesavg.regression.families.gaussian import DENSE_COLUMNS
from bayesavg.regression.families.least_squares import Fits
from bayesavg.regression.space import ModelSpace

_MODELS_PER_TASK = 2**13


@dataclass(frozen=True)
class Hypothesis:
    """A statement about which terms are in. The Bayes factor is None if the prior settles it."""

    statement: str
    posterior: float
    prior: float
    prior_odds: float
    bayes_factor: float | None
    log_bayes_factor: float | None
    evidence: str
    error: float = 0.0
    """The Monte Carlo standard error of `posterior`."""

    def __str__(self) -> str:
        error = f" (error {self.error:.4f})" if self.error else ""
        factor = "" if self.bayes_factor is None else f" Bayes factor {self.bayes_factor:.4g},"
        return (
            f"{self.statement}: posterior probability {self.posterior:.4f}{error}, prior "
            f"{self.prior:.4f} (odds {self.prior_odds:.4g}),{factor} {self.evidence}."
        )


@dataclass(frozen=True)
class Search:
    """`error` and `r_hat` are the largest over the terms. `effective_size` is the draws' least."""

    method: str
    steps: int | None = None
    error: float = 0.0
    r_hat: float | None = None
    effective_size: float | None = None
    unvisited: float | None = None
    """Adaptive sampling's estimate of the posterior mass that it never met."""
    converged: bool = True


def search(analysis: Analysis) -> Search:
    if (errors := analysis.posterior.errors) is None:
        return Search("exact" if analysis.before_window is None else "window")
    return Search(
        errors.method,
        errors.steps,
        float(errors.inclusion.max(initial=0)),
        None if errors.r_hat is None else float(errors.r_hat.max(initial=1)),
        errors.effective_size,
        errors.unvisited,
        not any(notice.doubtful for notice in errors.notices),
    )


def term_index(analysis: Analysis) -> "pd.Index[str]":
    return pd.Index([term.label for term in analysis.design.encoder.terms], name="term")


def by_term(analysis: Analysis, by_block: Floats, forced: float, name: str) -> "pd.Series[float]":
    values = np.append(np.clip(by_block, 0, 1), forced)[analysis.blocks.of_term]
    values[sorted(analysis.blocks.forced)] = forced
    return pd.Series(values, term_index(analysis), name=name)


def labels_of(analysis: Analysis, model: Ints) -> tuple[str, ...]:
    return _labels(analysis, model[None])[0]


def _labels(analysis: Analysis, models: Ints) -> list[tuple[str, ...]]:
    """Each model's terms, with the forced ones, in the formula's order."""
    blocks, terms = analysis.blocks, analysis.design.encoder.terms
    used, place = np.unique(models, return_inverse=True)
    groups = [set(blocks.members[block]) - blocks.forced if block >= 0 else () for block in used]
    members = np.full((len(used), max(map(len, groups), default=0)), len(terms))
    for row, group in zip(members, groups, strict=True):
        row[: len(group)] = list(group)
    forced = np.tile(np.array([*blocks.forced], dtype=np.int64), (len(models), 1))
    chosen = np.sort(np.hstack([members[place].reshape(len(models), -1), forced]))
    names = np.array([term.label for term in terms], dtype=object)
    counts, labels = (chosen < len(terms)).sum(axis=1), np.empty(len(models), dtype=object)
    labels.fill(())
    for count in np.unique(counts[counts > 0]):
        by_place = names[chosen[counts == count, :count].T].tolist()
        labels[counts == count] = np.fromiter(zip(*by_place, strict=True), dtype=object)
    return list(labels)


def best_models(analysis: Analysis, count: int) -> pd.DataFrame:
    sample = analysis.best(count)
    models = sample.models[: min(count, sample.ranked)]
    parts = np.array_split(models, math.ceil(len(models) / _MODELS_PER_TASK))
    scored = analysis.problem.runner.map(partial(_scores, analysis), parts, "Listing", len(models))
    log_bf, quality, shrinkage = np.hstack([*scored])
    columns = {
        "terms": [terms for part in parts for terms in _labels(analysis, part)],
        "probability": sample.probability[: len(models)],
        "log_bayes_factor": log_bf,
        "size": (models >= 0).sum(axis=1) + _flat_terms(analysis),
        "wald" if analysis.family.dimensions.newton_rows else "r_squared": quality,
        "shrinkage": shrinkage,
    }
    return pd.DataFrame(columns)


def _scores(analysis: Analysis, models: Ints, report: Report) -> Floats:
    """Each model's log Bayes factor, its R^2 or Wald statistic, and its shrinkage."""
    family, scores = analysis.family, np.zeros((3, len(models)))
    for rows, columns in analysis.space.by_column_count(models):
        fits, evidence = family.fit(columns, report), analysis.problem.evidence(columns.shape[1])
        if isinstance(fits, Fits):
            plain = fits if family.geometry is family else family.geometry.fit(columns)
            quality = 1 - np.where(plain.aliased, fits.unexplained, plain.unexplained)
        else:
            quality = fits.results["wald"]
        scores[:, rows] = fits.log_bf(evidence), quality, 1 - evidence.look_up(fits.k, fits.odds)[1]
    return scores


def sizes(analysis: Analysis) -> pd.DataFrame:
    shares = {"prior": analysis.prior_shares.size, "posterior": analysis.posterior.size}
    table = pd.DataFrame(shares).rename_axis("size")
    table.index += _flat_terms(analysis)
    return table


def joint_inclusion(analysis: Analysis, names: Sequence[str]) -> pd.DataFrame:
    terms = chosen_terms(analysis, names)
    blocks, place = np.unique(np.append(-1, analysis.blocks.of_term[terms]), return_inverse=True)
    inclusion = analysis.posterior.inclusion[blocks[1:]]
    joint = np.block(
        [
            [1.0, inclusion],
            [inclusion[:, None], spread.joint_inclusion(analysis.posterior, blocks[1:])],
        ]
    )
    index = term_index(analysis)[terms]
    return pd.DataFrame(joint[np.ix_(place[1:], place[1:])].clip(0, 1), index, index)


def chosen_terms(analysis: Analysis, names: Sequence[str]) -> list[int]:
    """The terms for a table over pairs: all of them, unless some are named."""
    encoder = analysis.design.encoder
    if not names and len(encoder.columns) > 2 * DENSE_COLUMNS:
        raise InputError(
            f"A table over all pairs of {len(encoder.columns):,} columns would be too large. Name "
            "the terms, as in terms=fit.inclusion.nlargest(20).index."
        )
    return [encoder.find(name) for name in names] or list(range(len(encoder.terms)))


def diagnostics(analysis: Analysis) -> pd.DataFrame:
    posterior, errors = analysis.posterior, analysis.posterior.errors
    error = np.zeros(len(posterior.inclusion)) if errors is None else errors.inclusion
    r_hat = np.ones(len(error)) if errors is None or errors.r_hat is None else errors.r_hat
    spread_ = posterior.inclusion * posterior.exclusion
    size = np.divide(spread_, error**2, out=np.full(len(error), math.inf), where=error**2 > 0)
    columns = {"error": (error, 0.0), "r_hat": (r_hat, 1.0), "effective_size": (size, math.inf)}
    by_name = {name: np.append(*each)[analysis.blocks.of_term] for name, each in columns.items()}
    return pd.DataFrame(by_name, term_index(analysis))


def sets(analysis: Analysis, level: float, least_correlation: float) -> pd.DataFrame:
    members, terms = analysis.blocks.members, analysis.design.encoder.terms
    rows = [
        (
            tuple(terms[t].label for block in each.blocks for t in members[block]),
            each.probability,
            each.correlation,
        )
        for each in credible_sets(analysis, level, least_correlation)
    ]
    return pd.DataFrame(rows, columns=["terms", "probability", "correlation"])


def inclusion_bayes_factors(analysis: Analysis, matched: bool) -> pd.DataFrame:
    everything = [[analysis.space]] * len(analysis.space)
    odds = np.full((len(analysis.space) + 1, 3), math.nan)
    for block, spaces in enumerate(hypotheses.matched_spaces(analysis) if matched else everything):
        odds[block, 0] = hypotheses.log_inclusion_odds(analysis.weigh_prior, spaces, block, matched)
        if math.isfinite(odds[block, 0]):
            odds[block, 1] = hypotheses.log_inclusion_odds(analysis.weigh, spaces, block, matched)
            odds[block, 2] = _error(analysis, odds[block, 1], spaces, block)
    prior, posterior, error = odds[analysis.blocks.of_term].T
    is_open = np.isfinite(prior) & ~np.isnan(posterior)
    prior, posterior = prior[is_open], posterior[is_open]
    bounded = _bounded(analysis, posterior)
    columns = {
        "prior": _probability(prior),
        "posterior": _probability(posterior),
        "error": error[is_open],
        "bayes_factor": _exp(bounded - prior),
        "log_bayes_factor": bounded - prior,
        "evidence": [
            _label(analysis, *each) for each in zip(bounded - prior, posterior, strict=True)
        ],
    }
    return pd.DataFrame(columns, term_index(analysis)[is_open])


def hypothesis(analysis: Analysis, names: Sequence[str], quantifier: str) -> Hypothesis:
    """`quantifier` is "any" or "all"."""
    encoder, space = analysis.design.encoder, analysis.space
    terms = [encoder.find(name) for name in names]
    blocks = sorted({int(analysis.blocks.of_term[term]) for term in terms})
    statement = f"{quantifier.capitalize()} of {', '.join(encoder.terms[t].label for t in terms)}"
    free = [block for block in blocks if block >= 0]

    def log_odds(weigh: hypotheses.Weigh) -> float:
        if len(free) == 1:
            return hypotheses.log_inclusion_odds(weigh, [space], free[0])
        odds = hypotheses.log_odds_of_all(weigh, space, free, are_in=quantifier == "all")
        return odds if quantifier == "all" else -odds

    prior = math.inf if free != blocks and quantifier == "any" else log_odds(analysis.weigh_prior)
    if math.isinf(prior):
        if not analysis.prior_mass.is_exact and not space.required[free].any() and free == blocks:
            raise InputError(
                f"{statement}: the prior makes this too nearly certain, or impossible, for its "
                "simulated probability to give a Bayes factor. Test fewer terms at a time."
            )
        certain = float(prior > 0)
        return Hypothesis(
            statement, certain, certain, math.exp(prior), None, None, "settled by the prior"
        )
    posterior = log_odds(analysis.weigh)
    after, before = _probability(np.array([posterior, prior])).tolist()
    log_factor = float(_bounded(analysis, np.array(posterior))) - prior
    odds, factor = _exp(np.array([prior, log_factor])).tolist()
    error = _error(analysis, posterior, [space], free[0] if len(free) == 1 else None)
    label = _label(analysis, log_factor, posterior)
    return Hypothesis(statement, after, before, odds, factor, log_factor, label, error)


def _error(
    analysis: Analysis, log_odds: float, spaces: Sequence[ModelSpace], block: int | None
) -> float:
    """The Monte Carlo error of a probability within `spaces`: of `block`, or another event."""
    if not (errors := analysis.posterior.errors):
        return 0.0
    if block is not None and spaces[0] is analysis.space:
        return float(errors.inclusion[block])
    sample = analysis.sample
    inside = np.any([space.has_the_shape(sample.models) for space in spaces], axis=0)
    per_draw = sample.variance[inside].sum() / max(sample.weight[inside].sum() ** 2, 1e-300)
    spread_ = float(_probability(np.array([log_odds, -log_odds])).prod()) if inside.any() else 0.0
    return min(math.sqrt(max(spread_, per_draw) * per_draw), 0.5)


def _bounded(analysis: Analysis, log_odds: Floats) -> Floats:
    """A sampler that never saw one side shows only that the odds pass its number of draws."""
    if not analysis.posterior.errors:
        return log_odds
    bound = -math.log(min(max(float(analysis.sample.variance.sum()), 1e-6), 0.5))
    return np.where(np.isinf(log_odds), np.sign(log_odds) * bound, log_odds)


def _label(analysis: Analysis, log_factor: float, log_odds: float) -> str:
    if math.isfinite(log_odds):
        return evidence_label(log_factor)
    if analysis.posterior.errors:
        return (
            "true in every draw: at least this"
            if log_odds > 0
            else "false in every draw: at most this"
        )
    return f"{'true' if log_odds > 0 else 'false'} throughout the window"


def _flat_terms(analysis: Analysis) -> int:
    return int(np.count_nonzero(analysis.blocks.of_term < 0))


def _probability(log_odds: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))


def _exp(logs: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(logs))
