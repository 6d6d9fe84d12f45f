"""Finds the terms whose estimates are infinite, and the fits that failed."""

from collections.abc import Iterator

import numpy as np

from bayesavg.core.arrays import Bools, Ints
from bayesavg.core.errors import Notice, quoted
from bayesavg.priors.coefficients import Criterion, Normal
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.families.generalised import Generalised
from bayesavg.regression.families.newton import FAILED, SEPARATED, WALD

_INSPECTED, _EXPLAINED = 256, 8
_LEAST_WALD_SHARE = 0.2


def separating_terms(analysis: Analysis, status: int = SEPARATED) -> tuple[list[int], float]:
    """The terms that give fits this status, and the probability of the best such models."""
    family, space, sample = analysis.family, analysis.space, analysis.posterior.sample
    if isinstance(family, Gaussian) or isinstance(analysis.prior, Normal):
        return [], 0.0

    def are_separated(models: Ints) -> Bools:
        flags = np.zeros(len(models), dtype=bool)
        for rows, columns in space.by_column_count(models):
            flags[rows] = family.fit(columns).results["status"] == status
        return flags

    # A submodel can be separated only if its supermodels are, so one fit usually settles it.
    best = sample.models[:_INSPECTED][sample.probability[:_INSPECTED] > 1e-6]
    if not len(best) or not best.size:
        return [], 0.0
    union = np.unique(best[best >= 0])[None]
    can_fit = (
        space.columns_in(union)[0] <= min(space.max_columns, 100)
        and not family.geometry.may_be_aliased
    )
    if can_fit and status == SEPARATED and not are_separated(union)[0]:
        return [], 0.0
    flagged, culprits = are_separated(best), set()
    for model in best[flagged][:_EXPLAINED]:
        blocks = set(model.tolist()) - {-1}
        for block in sorted(blocks, key=lambda each: analysis.posterior.inclusion[each]):
            rest = np.array([sorted(blocks - {block})], dtype=np.int64)
            blocks -= {block} if rest.size and are_separated(rest)[0] else set()
        culprits |= {term for block in blocks for term in analysis.blocks.members[block]}
    return sorted(culprits), float(sample.probability[: len(best)] @ flagged)


def convergence_notices(analysis: Analysis, family: Generalised) -> Iterator[Notice]:
    encoder, (terms, share) = analysis.design.encoder, separating_terms(analysis)
    if terms:
        fault = (
            "the partial likelihood is monotone"
            if family.risk_sets
            else "they separate the outcome"
        )
        statistic = (
            ""
            if isinstance(analysis.prior, Criterion)
            else ", with the likelihood ratio for the Wald statistic's lost part"
        )
        yield Notice(
            f"Separation: the estimates for {quoted(encoder.terms[t].label for t in terms)} are "
            f"infinite, because {fault}, in models that hold at least {min(share, 1):.1%} of the "
            f"probability. Their evidence comes from the likelihood's supremum{statistic}. Their "
            f"coefficients are finite only under a {Normal()} prior, so trust the signs and not "
            "the sizes.",
            "separation",
            doubtful=share > 1e-3,
        )
    elif (
        family.model.approximation == WALD and (share := _nearly_separated(analysis, family)) > 0.25
    ):
        yield Notice(
            f"Near separation: in models that hold at least {share:.0%} of the probability, the "
            f"Wald statistic is far below the likelihood ratio. {analysis.prior} then overrates "
            'large models. Compare with prior="normal".',
            "separation",
            doubtful=True,
        )
    if family.failures:
        failing = [encoder.terms[t].label for t in separating_terms(analysis, FAILED)[0]]
        cause = "a monotone likelihood" if family.risk_sets else "separation"
        yield Notice(
            f"Newton's method did not converge in {sum(family.failures):,} fits. They were scored "
            f"at the best likelihood reached, and their coefficients are unreliable. Look for "
            f"extreme values or {cause} in {quoted(failing) if failing else 'the data'}.",
            "convergence",
            doubtful=True,
        )


def _nearly_separated(analysis: Analysis, family: Generalised) -> float:
    """The probability of the best models whose Wald statistic has mostly collapsed."""
    sample, share = analysis.posterior.sample, 0.0
    for rows, columns in analysis.space.by_column_count(sample.models[:_EXPLAINED]):
        results = family.fit(columns).results
        ratio = 2 * results["base"]
        share += sample.probability[rows] @ (results["wald"] < _LEAST_WALD_SHARE * ratio - 1)
    return float(share)
