"""`ba.mixture`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.api import arguments
from bayesavg.api.jumps import measurements
from bayesavg.api.jumps.mixture_result import MixtureFit
from bayesavg.api.running import resuming
from bayesavg.core.arrays import Floats
from bayesavg.core.checks import number_between, one_of, whole_number
from bayesavg.core.errors import InputError, Notice, quoted, unknown_name
from bayesavg.core.tasks import Runner
from bayesavg.io.output import FilePath
from bayesavg.jumps.mixtures import plan, sampler
from bayesavg.jumps.mixtures.prior import MixturePrior
from bayesavg.jumps.mixtures.sample import Sample
from bayesavg.jumps.rounds import Controls
from bayesavg.priors import models, spelling

MOST_COMPONENTS = 200


def mixture(
    x: Any,
    columns: arguments.Names = (),
    *,
    method: str = "split-merge",
    prior: MixturePrior | None = None,
    model_prior: str | models.ModelPrior | Sequence[float] = "uniform",
    min_components: int = 1,
    max_components: int = 30,
    resolution: float | Mapping[str, float] | None = None,
    prior_only: bool = False,
    precision: float | None = None,
    chains: int = 4,
    max_steps: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: FilePath | None = None,
    progress: bool = True,
) -> MixtureFit:
    """Average over normal mixtures with any number of components.

    Parameters
    ----------
    x
        Numbers, an array with a row for each observation, a data frame, a file's path or a
        bundled data set's name.
    columns
        The columns to describe. The default is all that hold numbers.
    method
        ``"split-merge"``, by reversible jump, or ``"birth-death"``, in continuous time.
    prior
        On the components. The default is Richardson and Green's (1997).
    model_prior
        On the number of components: ``"uniform"``, ``"poisson(1)"``, or a weight for each number
        from `min_components` to `max_components`.
    resolution
        The unit that the values were rounded to, or a unit for each column by name. By default
        it is read from the gaps around tied values.
    prior_only
        Switch the likelihood off. The data then only set the prior's scale.
    precision
        Sampling stops when the standard error of every number's probability is below this. The
        default is 0.005 for one column of up to 1,000 rows, 0.025 past 10,000 rows, and else 0.01.
    max_steps
        The most sweeps, over all chains. The default is a minute or two of work.
    seed
        One seed gives one answer, wherever the work runs.
    workers, executor, checkpoint, progress
        As in `fit`.
    """
    one_of("method", method, list(plan.METHODS))
    if not isinstance(prior := MixturePrior() if prior is None else prior, MixturePrior):
        raise InputError(f"prior must be a MixturePrior; got {prior!r}.")
    log_prior = _log_prior(model_prior, min_components, max_components)
    names = list(dict.fromkeys(arguments.names("columns", columns)))
    data, notices = measurements.usable(measurements.read(x, names), names)
    sample = Sample.of(data.to_numpy(), _resolution(resolution, data))
    sample = sample.without_rows() if prior_only else sample
    if whole_number("chains", chains, 2) > 64:
        raise InputError(f"chains must be at most 64; got {chains}.")
    steps = max(sampler.default_steps(sample), 2_000 * chains) if max_steps is None else max_steps
    precision = sampler.default_precision(sample) if precision is None else precision
    job = sample, prior, log_prior, method, Controls(precision, steps, chains, seed)
    with resuming(Runner.of(workers, progress, executor), checkpoint, ("mixture", job)) as runner:
        visits, doubts = sampler.sample_posterior(*job, runner)
    notices += doubts if prior_only else _about_ties(sample, data) + doubts
    if not prior_only and min_components < max_components:
        notices += _about_the_cap(visits.probability[max_components], max_components)
    arguments.warn_of(notices)
    return MixtureFit(data, sample, visits, log_prior, method, notices)


def _log_prior(given: Any, least: int, most: int) -> Floats:
    whole_number("max_components", most, whole_number("min_components", least, 1))
    if most > MOST_COMPONENTS:
        raise InputError(f"max_components must be at most {MOST_COMPONENTS}; got {most}.")
    counts, logs = range(least, most + 1), np.full(most + 2, -math.inf)
    if isinstance(given, str | models.ModelPrior):
        match spelling.model_prior("uniform" if given == "auto" else given):
            case models.Uniform():
                logs[counts] = 0.0
            case models.Poisson(rate=rate):
                logs[counts] = [k * math.log(rate) - math.lgamma(k + 1) for k in counts]
            case other:
                raise InputError(f"A mixture's model_prior is uniform or poisson; got {other}.")
    elif np.shape(given) == (len(counts),):
        logs[counts] = np.log([number_between("Each weight in model_prior", w, 0) for w in given])
    else:
        raise InputError(f"model_prior needs a weight for each of {least} to {most} components.")
    return logs


def _resolution(given: float | Mapping[str, float] | None, data: pd.DataFrame) -> Floats:
    """Zero where it is not known."""
    if not isinstance(given, Mapping):
        given = {} if given is None else dict.fromkeys(data.columns, given)
    units = pd.Series(0.0, data.columns)
    for name, unit in given.items():
        if name not in data:
            raise unknown_name("column", name, list(data.columns))
        span = data[name].max() - data[name].min()
        units[name] = number_between(f"The resolution of {name!r}", unit, 0, span)
    return np.asarray(units, float)


def _about_ties(sample: Sample, data: pd.DataFrame) -> list[Notice]:
    notices = []
    if len(rounded := data.columns[np.flatnonzero(sample.widths.any(axis=0))]):
        text = f"Rounded or tied values of {quoted(rounded)} are treated as intervals."
        notices.append(Notice(text, "rounded"))
    for name, heaped in zip(data.columns, sample.heaps.T, strict=True):
        if (heaps := data[name][heaped].value_counts()).empty:
            continue
        text = (
            f"Column {name!r} repeats some values far more than their neighbours, "
            f"such as {heaps.index[0]:g} ({heaps.iloc[0]:,} times). The data cannot give the width "
            "of a component there, so it was kept from shrinking to a point. If those values are "
            "codes or limits, leave them out; if they are coarsely rounded, give the resolution."
        )
        notices.append(Notice(text, "heaped", doubtful=True))
    return notices


def _about_the_cap(probability: float, most: int) -> list[Notice]:
    text = (
        f"The most components allowed, {most}, have probability {probability:.2f}, so the limit "
        "shapes the result. Raise max_components, unless you meant it."
    )
    return [Notice(text, "at-limit", doubtful=True)] if probability > 0.05 else []
