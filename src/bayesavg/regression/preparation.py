"""From a design and the user's choices to an analysis that is ready to search."""

from dataclasses import dataclass, replace

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.tasks import Runner
from bayesavg.priors.coefficients import (
    CoefficientPrior,
    Dimensions,
    GlobalEmpiricalBayes,
    ZellnerSiow,
)
from bayesavg.priors.evidence import largest_model, tabulate_evidence
from bayesavg.priors.models import BetaBinomial, ModelPrior, Uniform
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.empirical_bayes import best_g
from bayesavg.regression.families.gaussian import Gaussian, reduce_data
from bayesavg.regression.formula import Design
from bayesavg.regression.search.exact import refuse_if_too_large
from bayesavg.regression.space import ModelSpace
from bayesavg.regression.structure import Blocks, Constraints, arrange_blocks, build_space

_AMPLE_DF = 20
"""Beta-binomial(1, 1) finds signal in noise when the full model's residual degrees of freedom are
fewer than this, and fewer than its columns."""


@dataclass(frozen=True)
class Choices:
    """None stands for "auto"."""

    prior: CoefficientPrior | None
    model_prior: ModelPrior | None
    constraints: Constraints
    max_hours: float
    seed: int


def prepare(design: Design, choices: Choices, runner: Runner) -> tuple[Analysis, list[Notice]]:
    blocks = arrange_blocks(design, choices.constraints)
    flat, candidates = _column_order(design, blocks)
    data = Dimensions(len(design.rows.x), len(flat) + 1, len(candidates))
    if data.rows < data.flat_columns + 3:
        raise InputError(
            f"Only {data.rows} complete rows are left. At least {data.flat_columns + 3} are "
            "needed: 3 more than the intercept and the forced-in columns."
        )
    prior, notices = choices.prior or ZellnerSiow(), [*design.notices, *blocks.notices]
    model_prior = choices.model_prior or _default_model_prior(design, blocks, data, notices)
    space = build_space(
        design, blocks, model_prior, choices.constraints, largest_model(prior, data)
    )
    refuse_if_too_large(space, data, runner.workers, choices.max_hours)

    family = reduce_data(design, flat, candidates, runner)
    if space.dilution:
        own = space.dilution * _own_log_determinants(design, blocks, space, family)
        space = replace(space, log_odds=space.log_odds - own)
    evidence = tabulate_evidence(prior, data, space.column_counts(), family.least_unexplained)
    analysis = Analysis(
        design, blocks, space, family, prior, model_prior, evidence, runner, choices.seed
    )
    if isinstance(prior, GlobalEmpiricalBayes):
        at = analysis.with_g
        analysis = at(
            best_g(family, space, lambda g: at(g).sample, lambda g: at(g).averages.log_mass)
        )
    return analysis, notices


def _column_order(design: Design, blocks: Blocks) -> tuple[Ints, Ints]:
    """The design's flat columns, and its candidate columns in search order."""
    starts = np.cumsum([0, *(len(term.columns) for term in design.encoder.terms)]).tolist()
    flat = np.flatnonzero(blocks.of_term < 0).tolist()
    candidates = [term for members in blocks.members for term in members]
    first, second = (
        np.array([j for term in terms for j in range(starts[term], starts[term + 1])], dtype=int)
        for terms in (flat, candidates)
    )
    return first, second


def _default_model_prior(
    design: Design, blocks: Blocks, data: Dimensions, notices: list[Notice]
) -> ModelPrior:
    if design.listed is not None:
        return Uniform()
    terms = len(blocks.free)
    residual_df = data.rows - data.flat_columns - data.candidate_columns
    if terms < 2 or residual_df >= min(data.candidate_columns, _AMPLE_DF):
        return BetaBinomial(1, 1)
    prior = BetaBinomial(1, terms)
    notices.append(
        Notice(
            f"With {data.candidate_columns:,} candidate columns for {data.rows:,} rows, the "
            f"default model prior is {prior}, which favours small models. The usual "
            "beta-binomial(1,1) would favour models that fit noise.",
            "model-prior",
        )
    )
    return prior


def _own_log_determinants(
    design: Design, blocks: Blocks, space: ModelSpace, family: Gaussian
) -> Floats:
    """Taking these out orthonormalises each term, so that a factor's baseline does not matter."""
    totals, start = np.zeros(len(space)), 0
    for block, members in enumerate(blocks.members):
        for width in (len(design.encoder.terms[term].columns) for term in members):
            if width > 1:
                totals[block] += family.log_determinant(slice(start, start + width))
            start += width
    return totals
