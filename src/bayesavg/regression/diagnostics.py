"""What users should know about a finished analysis."""

from collections.abc import Iterator

import numpy as np

from bayesavg.core.errors import Notice, quoted
from bayesavg.priors.coefficients import FixedG, GlobalEmpiricalBayes
from bayesavg.priors.slabs import UniformSlab
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.families.generalised import Generalised
from bayesavg.regression.separation import convergence_notices
from bayesavg.regression.structure import sub_terms

_EXACT_FIT = 1e-15


def diagnose(analysis: Analysis, heredity: str | None) -> Iterator[Notice]:
    if analysis.posterior.errors:
        yield from analysis.posterior.errors.notices
    yield from _aliasing(analysis)
    yield from _narrow_slab(analysis)
    if isinstance(analysis.family, Gaussian):
        yield from _exact_fit(analysis, analysis.family)
    else:
        yield from convergence_notices(analysis, analysis.family)
        yield from _overdispersion(analysis, analysis.family)
    yield from _baselines(analysis, heredity)
    if not analysis.has_finite_variance:
        yield Notice(
            f"Under {analysis.prior}, the largest models leave fewer than 3 residual degrees of "
            "freedom. They are overrated, and make the standard deviations infinite. Set max_size, "
            "or use the default prior.",
            "few-rows",
            doubtful=True,
        )
    if isinstance(analysis.prior, GlobalEmpiricalBayes) and analysis.shared_g == 0 < len(
        analysis.space
    ):
        yield Notice(
            "Empirical Bayes found no signal and chose g = 0. Every coefficient is then zero, and "
            "the inclusion probabilities are those of the prior.",
            "no-signal",
            doubtful=True,
        )


def _aliasing(analysis: Analysis) -> Iterator[Notice]:
    family = analysis.family if isinstance(analysis.family, Gaussian) else analysis.family.geometry
    space, encoder = analysis.space, analysis.design.encoder
    candidates = family.order[family.dimensions.flat_columns - 1 :]
    if len(aliased := np.sort(candidates[family.aliased_columns])):
        yield Notice(
            f"Aliased columns: {quoted(encoder.columns[j] for j in aliased)}. Each is constant, or "
            "a combination of other columns. Models that contain such a combination get no weight.",
            "aliased",
        )
    if space.most_columns > space.max_columns and not analysis.posterior.errors:
        yield Notice(
            f"With {family.dimensions.rows:,} rows, models of more than {space.max_columns:,} "
            "candidate columns are aliased or cannot be scored, and get no weight.",
            "wide",
        )
    if (is_never := analysis.posterior.inclusion == 0).any():
        is_constant = space.sum_by_block(1.0 * (family.own_roots[0] == 0)) > 0
        if isinstance(analysis.family, Generalised) and analysis.family.risk_sets:
            for rows, columns in space.by_column_count(np.flatnonzero(is_never)[:, None]):
                is_constant[np.flatnonzero(is_never)[rows]] = analysis.family.fit(columns).aliased
        is_never &= is_constant | (
            not analysis.posterior.errors and analysis.prior_shares.inclusion == 0
        )
        never = np.flatnonzero(is_never)
        terms = sorted(term for block in never for term in analysis.blocks.members[block])
        if terms:
            yield Notice(
                f"No allowed model contains {quoted(encoder.terms[t].label for t in terms)}, so "
                "an inclusion probability of 0 says nothing about the data. The cause is aliasing "
                "(a column that is constant, overall or within strata, or an empty cell) or a "
                "constraint.",
                "never-included",
                doubtful=True,
            )


def _exact_fit(analysis: Analysis, family: Gaussian) -> Iterator[Notice]:
    data = family.dimensions
    threshold = max(_EXACT_FIT, 64 * family.rounding)
    if family.least_unexplained > threshold:
        return
    columns = analysis.best_columns
    is_saturated = columns.shape[1] == data.rows - data.flat_columns
    if is_saturated or family.fit(columns).unexplained[0] > threshold:
        return
    text = (
        f"The fit is exact: the best model leaves no error in {analysis.design.encoder.response!r}."
    )
    if isinstance(analysis.prior, FixedG):
        yield Notice(f"{text} Check that no predictor was computed from it.", "exact-fit")
    else:
        yield Notice(
            f"{text} Under {analysis.prior} its evidence is infinite, so the Bayes factors and "
            "standard deviations shown reflect rounding. Check that no predictor was computed "
            "from the response, or use a fixed g such as unit-information.",
            "exact-fit",
            doubtful=True,
        )


def _overdispersion(analysis: Analysis, family: Generalised) -> Iterator[Notice]:
    if family.response.family == "poisson":
        ratio, df = family.overdispersion(analysis.best_columns[0])
        if ratio > max(1.5, 1 + 5 * (2 / df) ** 0.5):
            yield Notice(
                f"In the best model, the counts vary {ratio:.3g} times as much as Poisson counts "
                "would, so the evidence for every term is overstated. Use "
                'family="negative-binomial", and check that any offset is on the log scale.',
                "overdispersion",
                doubtful=True,
            )


def _narrow_slab(analysis: Analysis) -> Iterator[Notice]:
    if isinstance(prior := analysis.prior, UniformSlab) and len(analysis.space):
        posterior = analysis.posterior
        inclusion = np.repeat(posterior.inclusion, analysis.space.widths)
        size_if_in = np.sqrt((posterior.mean**2 + posterior.variance) / np.maximum(inclusion, 0.05))
        if 2 * size_if_in.max() > prior.half_width:
            yield Notice(
                f"Standardised slopes reach about {size_if_in.max():.2g}, so {prior} does not "
                "cover the likelihood, and models with collinear terms are overrated. Widen the "
                "slab, or use normal-gamma.",
                "narrow-slab",
                doubtful=True,
            )


def _baselines(analysis: Analysis, heredity: str | None) -> Iterator[Notice]:
    terms = analysis.design.encoder.terms
    if heredity == "strong" or analysis.space.listed is not None:
        return
    if affected := [terms[term].label for term in sub_terms(terms) if terms[term].categorical]:
        yield Notice(
            f"Without strong heredity, {quoted(affected)} can enter without all its parents, and "
            "the results then depend on each factor's baseline level.",
            "baseline",
        )
