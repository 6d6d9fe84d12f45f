"""The Bayes factor for a special case of a model, from the larger model's draws alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesavg.api import arguments
from bayesavg.api.evidence import samples
from bayesavg.api.evidence.bayes_factor import BayesFactor
from bayesavg.api.evidence.samples import Sample
from bayesavg.core.arrays import Floats
from bayesavg.core.checks import one_of
from bayesavg.core.errors import InputError
from bayesavg.core.scales import SCALES
from bayesavg.marginal.drawn import disagreement
from bayesavg.marginal.prior import Prior
from bayesavg.marginal.savage_dickey import log_ratio

_MOST_PARAMETERS = 3


def savage_dickey(draws: Any, prior: Any, at: Any = 0.0, scale: str = "jeffreys") -> BayesFactor:
    """The Bayes factor for fixing parameters at a value, against leaving them free.

    It is the posterior density there over the prior density. That holds if the other parameters'
    prior in the smaller model is the larger model's, given this value.

    Parameters
    ----------
    draws
        From the larger model: those of the tested parameters, as `evidence_from_draws` takes them,
        or (chain, draw) for a single one. With a dict for `prior`, named draws may hold others.
    prior
        The tested parameter's marginal prior, from scipy.stats. For two or three independent
        parameters, a list or a dict of them.
    at
        The tested value, or one for each parameter. It may be a bound of the prior.
    scale
        "jeffreys" or "kass-raftery".
    """
    scale, joint = one_of("scale", scale, list(SCALES)), Prior(prior)
    given = prior.values() if isinstance(prior, Mapping) else prior
    priors = list(given) if np.iterable(given) else [given]
    are_plain = all(hasattr(each, "ppf") and hasattr(each, "logpdf") for each in priors)
    if not are_plain or joint.size != len(priors) or joint.size > _MOST_PARAMETERS:
        raise InputError(
            f"prior must be at most {_MOST_PARAMETERS} continuous distributions of one number, "
            "such as scipy.stats.norm(0, 1). For more, compare the two models' evidences."
        )
    if joint.size == 1 and not hasattr(draws, "columns") and getattr(draws, "ndim", 0) == 2:
        draws = np.asarray(draws) if draws.shape[1] == 1 else np.asarray(draws)[..., None]
    sample = samples.arranged(samples.read_sample(draws, joint.layout.names), joint.layout)
    samples.check_inside(sample, joint.transform)
    samples.check_continuous(sample)
    point = _point(at, sample, priors)
    found, doubts = log_ratio(sample.values, priors, point), disagreement(sample.values)
    notices = [*found.notices, *doubts]
    converged = not any(each.doubtful for each in notices)
    arguments.warn_of(notices)
    fixed, free = sample.layout.show(point), "the larger model"
    return BayesFactor(fixed, free, found.log_evidence, found.error, converged, scale, notices)


def _point(at: Any, sample: Sample, priors: list[Any]) -> Floats:
    if isinstance(at, Mapping):
        at = [at.get(name) for name in sample.layout.names]
    point = samples.real_numbers("at", at)
    if point.shape not in ((), (len(priors),)) or not np.isfinite(point).all():
        raise InputError(f"at must be a finite number, or one for each parameter; got {at!r}.")
    point = np.broadcast_to(point, len(priors))
    for prior, value in zip(priors, point, strict=True):
        if not (support := prior.support())[0] <= value <= support[1]:
            raise InputError(f"at is {value:g}, outside the prior's range. Test a value within it.")
    return point
