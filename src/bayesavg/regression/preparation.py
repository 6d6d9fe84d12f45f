"""From a design and the user's choices to an analysis that is ready to search."""

from dataclasses import dataclass, replace

import numpy as np

from bayesavg.core.arrays import Ints
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.tasks import Runner
from bayesavg.priors.coefficients import (
    BIC,
    CoefficientPrior,
    Dimensions,
    GlobalEmpiricalBayes,
    Normal,
    Robust,
    ZellnerSiow,
)
from bayesavg.priors.evidence import Scorer, largest_model
from bayesavg.priors.models import BetaBinomial, Dilution, ModelPrior, Uniform
from bayesavg.priors.slabs import SSVS, NormalGamma, Slab
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.empirical_bayes import with_best_g
from bayesavg.regression.families.family import Family
from bayesavg.regression.families.gaussian import DENSE_COLUMNS
from bayesavg.regression.families.generalised_setup import (
    Counting,
    build_generalised,
    dimensions_of,
    rarer_outcomes,
)
from bayesavg.regression.families.penalties import penalise
from bayesavg.regression.families.reduction import reduce_data
from bayesavg.regression.families.responses import Response
from bayesavg.regression.formula import Design
from bayesavg.regression.search.exact import refuse_if_too_large
from bayesavg.regression.search.problem import Problem, Settings
from bayesavg.regression.search.window import find_window
from bayesavg.regression.space import Listed
from bayesavg.regression.structure import Blocks, Constraints, arrange_blocks, build_space

_AMPLE_DF = 20
"""Beta-binomial(1, 1) finds signal in noise when the full model's residual degrees of freedom are
fewer than this, and fewer than its columns."""
_EVENTS_PER_COLUMN = 3
"""It does so too with fewer events than this, as noise then comes close to separating them."""


@dataclass(frozen=True)
class Choices:
    """None stands for "auto"."""

    response: Response
    counting: Counting
    prior: CoefficientPrior | None
    model_prior: ModelPrior | None
    constraints: Constraints
    settings: Settings


def prepare(design: Design, choices: Choices, runner: Runner) -> tuple[Analysis, list[Notice]]:
    """`set_up`, and then the searches that settle the problem itself: for g, and for the window."""
    analysis, notices = set_up(design, choices, runner)
    if isinstance(analysis.prior, GlobalEmpiricalBayes):
        analysis = replace(analysis, problem=with_best_g(analysis.problem))
    if choices.settings.method != "window":
        return analysis, notices
    models, notice = find_window(analysis.problem)
    window = replace(analysis.space, listed=Listed(models, np.zeros(len(models))))
    return replace(analysis.within(window), before_window=analysis.space), [notice, *notices]


def set_up(design: Design, choices: Choices, runner: Runner) -> tuple[Analysis, list[Notice]]:
    blocks = arrange_blocks(design, choices.constraints)
    order, term_widths = _column_order(design, blocks)
    candidates = int(term_widths.sum())
    data = Dimensions(design.n_rows, len(order) - candidates + 1, candidates)
    if data.rows < data.flat_columns + 3:
        raise InputError(
            f"Only {data.rows} complete rows are left. At least {data.flat_columns + 3} are "
            "needed: 3 more than the intercept and the forced-in columns."
        )
    response, notices = choices.response, [*design.notices, *blocks.notices]
    is_linear = response.family == "gaussian"
    prior = choices.prior or {"gaussian": ZellnerSiow, "cox": BIC}.get(response.family, Robust)()
    if not is_linear:
        data = dimensions_of(design.rows, response, choices.counting, data)
    model_prior = choices.model_prior or _default_model_prior(
        design, choices, blocks, data, notices
    )
    if (most_columns := largest_model(prior, data)) < 0:
        raise InputError(f"With n = {data.rows:g}, {prior} can score no model. Use another prior.")
    space = build_space(design, blocks, model_prior, choices.constraints, most_columns)
    _check_prior(prior, model_prior, data)
    if choices.settings.method == "exact":
        refuse_if_too_large(space, data, runner.capacity, choices.settings.max_hours)

    family: Family
    if is_linear:
        family = penalise(reduce_data(design, order, term_widths, data, runner), prior)
        if family.geometry.is_wide:  # It has overwritten the columns, so none may read them.
            design = replace(design, rows=replace(design.rows, x=design.rows.x[:, :0]))
    else:
        columns = order, term_widths
        family = build_generalised(
            design, columns, response, choices.counting, prior, space.dilution, runner
        )
    scorer = Scorer(prior, data, family.least_unexplained)
    problem = Problem(family, space, scorer, choices.settings, runner)
    return Analysis(design, blocks, model_prior, problem), notices


def _check_prior(prior: CoefficientPrior, model_prior: ModelPrior, data: Dimensions) -> None:
    if isinstance(prior, Slab if data.newton_rows else Normal):
        kind, other = (
            ("linear", "normal")
            if data.newton_rows
            else ("generalised linear and Cox", "normal-gamma")
        )
        raise InputError(
            f"The {prior.spelling} prior is for {kind} models. Its counterpart is {other}."
        )
    if isinstance(prior, NormalGamma | SSVS) and isinstance(model_prior, Dilution):
        raise InputError(
            f"The dilution prior cannot be combined with {prior.spelling}. Use a g-prior or "
            "uniform-slab with it, or another model prior."
        )
    if isinstance(prior, SSVS) and data.candidate_columns > DENSE_COLUMNS:
        raise InputError(
            f"ssvs keeps every column in every model, so it handles up to {DENSE_COLUMNS:,}; this "
            f"formula has {data.candidate_columns:,}. Use normal-gamma, whose spike is zero."
        )


def _column_order(design: Design, blocks: Blocks) -> tuple[Ints, Ints]:
    """The flat columns, then the candidates in search order; the candidate terms' widths."""
    starts = np.cumsum([0, *(len(term.columns) for term in design.encoder.terms)]).tolist()
    candidates = [term for members in blocks.members for term in members]
    terms = [*np.flatnonzero(blocks.of_term < 0).tolist(), *candidates]
    order = [j for term in terms for j in range(starts[term], starts[term + 1])]
    return np.array(order, dtype=np.int64), np.diff(starts).astype(np.int64)[candidates]


def is_scarce(design: Design, choices: Choices, data: Dimensions) -> bool:
    """Whether the largest models have so few rows, or events, to spare that they can fit noise."""
    columns = data.flat_columns + data.candidate_columns
    rare = rarer_outcomes(design.rows, choices.response, choices.counting)
    has_few_events = rare is not None and rare < _EVENTS_PER_COLUMN * columns
    return has_few_events or data.rows - columns < min(data.candidate_columns, _AMPLE_DF)


def _default_model_prior(
    design: Design, choices: Choices, blocks: Blocks, data: Dimensions, notices: list[Notice]
) -> ModelPrior:
    if design.listed is not None:
        return Uniform()
    if (terms := len(blocks.free)) < 2 or not is_scarce(design, choices, data):
        return BetaBinomial(1, 1)
    rare = rarer_outcomes(design.rows, choices.response, choices.counting)
    what = f"n = {data.rows:,.0f}"
    what += "" if rare in (None, data.rows) else f", with {rare:,.0f} of the rarer outcome"
    prior = BetaBinomial(1, terms)
    notices.append(
        Notice(
            f"With {data.candidate_columns:,} candidate columns for {what}, the "
            f"default model prior is {prior}, which favours small models. The usual "
            "beta-binomial(1,1) would favour models that fit noise.",
            "model-prior",
        )
    )
    return prior
