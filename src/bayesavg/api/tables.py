"""A regression's results about models and terms, with labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Floats, Ints
from bayesavg.regression import hypotheses
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.prior_mass import Mass
from bayesavg.regression.space import ModelSpace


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

    def __str__(self) -> str:
        factor = "" if self.bayes_factor is None else f" Bayes factor {self.bayes_factor:.4g},"
        return (
            f"{self.statement}: posterior probability {self.posterior:.4f}, prior {self.prior:.4f} "
            f"(odds {self.prior_odds:.4g}),{factor} {self.evidence}."
        )


def term_index(analysis: Analysis) -> "pd.Index[str]":
    return pd.Index([term.label for term in analysis.design.encoder.terms], name="term")


def by_term(analysis: Analysis, by_block: Floats, forced: float, name: str) -> "pd.Series[float]":
    values = np.append(np.clip(by_block, 0, 1), forced)[analysis.blocks.of_term]
    values[sorted(analysis.blocks.forced)] = forced
    return pd.Series(values, term_index(analysis), name=name)


def labels_of(analysis: Analysis, model: Ints) -> tuple[str, ...]:
    blocks, terms = analysis.blocks, analysis.design.encoder.terms
    members = blocks.forced.union(*(blocks.members[block] for block in model[model >= 0].tolist()))
    return tuple(terms[term].label for term in sorted(members))


def best_models(analysis: Analysis, count: int) -> pd.DataFrame:
    sample = analysis.best(count)
    models = sample.models[: min(count, sample.ranked)]
    log_bf, r_squared, shrinkage = np.zeros((3, len(models)))
    for rows, columns in analysis.space.by_column_count(models):
        u = analysis.family.fit(columns).unexplained
        log_bf[rows], r, _ = analysis.evidence.score(columns.shape[1], u)
        r_squared[rows], shrinkage[rows] = 1 - u, 1 - r
    columns_ = {
        "terms": [labels_of(analysis, model) for model in models],
        "probability": sample.probability[: len(models)],
        "log_bayes_factor": log_bf,
        "size": (models >= 0).sum(axis=1) + _flat_terms(analysis),
        "r_squared": r_squared,
        "shrinkage": shrinkage,
    }
    return pd.DataFrame(columns_)


def sizes(analysis: Analysis) -> pd.DataFrame:
    shares = {"prior": analysis.prior_shares.size, "posterior": analysis.averages.size}
    table = pd.DataFrame(shares).rename_axis("size")
    table.index += _flat_terms(analysis)
    return table


def joint_inclusion(analysis: Analysis) -> pd.DataFrame:
    averages, index, block = analysis.averages, term_index(analysis), analysis.blocks.of_term
    joint = np.block([[averages.joint, averages.inclusion[:, None]], [averages.inclusion, 1.0]])
    return pd.DataFrame(joint[np.ix_(block, block)].clip(0, 1), index, index)


def inclusion_bayes_factors(analysis: Analysis, matched: bool) -> pd.DataFrame:
    def weigh_prior(space: ModelSpace) -> Mass | None:
        return analysis.prior_shares if space is analysis.space else analysis.weigh_prior(space)

    everything = [[analysis.space]] * len(analysis.space)
    odds = np.full((len(analysis.space) + 1, 2), math.nan)
    for block, spaces in enumerate(hypotheses.matched_spaces(analysis) if matched else everything):
        odds[block, 0] = hypotheses.log_inclusion_odds(weigh_prior, spaces, block)
        if math.isfinite(odds[block, 0]):
            odds[block, 1] = hypotheses.log_inclusion_odds(analysis.weigh, spaces, block)
    prior, posterior = odds[analysis.blocks.of_term].T
    is_open = np.isfinite(prior)
    prior, posterior = prior[is_open], posterior[is_open]
    columns = {
        "prior": _probability(prior),
        "posterior": _probability(posterior),
        "bayes_factor": _exp(posterior - prior),
        "log_bayes_factor": posterior - prior,
        "evidence": [hypotheses.jeffreys_label(each) for each in posterior - prior],
    }
    return pd.DataFrame(columns, term_index(analysis)[is_open])


def hypothesis(analysis: Analysis, names: Sequence[str], quantifier: str) -> Hypothesis:
    """`quantifier` is "any" or "all"."""
    encoder = analysis.design.encoder
    terms = [encoder.find(name) for name in names]
    blocks = sorted({int(analysis.blocks.of_term[term]) for term in terms})
    statement = f"{quantifier.capitalize()} of {', '.join(encoder.terms[t].label for t in terms)}"
    sign, free = 1 if quantifier == "all" else -1, [block for block in blocks if block >= 0]
    if free != blocks and quantifier == "any":
        prior = math.inf
    else:
        prior = sign * hypotheses.log_odds_of_all(
            analysis.weigh_prior, analysis.space, free, sign > 0
        )
    if math.isinf(prior):
        certain = float(prior > 0)
        return Hypothesis(
            statement, certain, certain, math.exp(prior), None, None, "settled by the prior"
        )
    posterior = sign * hypotheses.log_odds_of_all(analysis.weigh, analysis.space, free, sign > 0)
    after, before = _probability(np.array([posterior, prior])).tolist()
    odds, factor = _exp(np.array([prior, posterior - prior])).tolist()
    label = hypotheses.jeffreys_label(posterior - prior)
    return Hypothesis(statement, after, before, odds, factor, posterior - prior, label)


def _flat_terms(analysis: Analysis) -> int:
    return int(np.count_nonzero(analysis.blocks.of_term < 0))


def _probability(log_odds: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))


def _exp(logs: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(logs))
