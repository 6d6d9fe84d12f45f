"""Mixes the predictions of weighted models. Each function takes (weight, prediction) by model."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesavg.api.distribution import Distribution
from bayesavg.api.predictive import inputs
from bayesavg.core.arrays import Ints
from bayesavg.core.checks import whole_number
from bayesavg.core.components import Normal
from bayesavg.core.distributions import Mixture
from bayesavg.core.errors import InputError
from bayesavg.io.chain_files import paths_of
from bayesavg.io.draws import UNNAMED, Variable, has_groups, read_variable

Weighted = Mapping[Any, tuple[float, Any]]

_MOST_CELLS = 2**29
_GROUP = "posterior_predictive"


def draw_count(count: int, rows: int) -> int:
    if whole_number("count", count, 1) * rows > _MOST_CELLS:
        raise InputError(f"Draws times rows can be at most {_MOST_CELLS:,}. Ask for fewer.")
    return count


def allot(weights: NDArray[Any], count: int, random: np.random.Generator) -> Ints:
    """Whole numbers that sum to `count`, each within one of its share and right on average."""
    ends = np.floor(np.cumsum(weights)[:-1] * count + random.random()).clip(0, count)
    return np.asarray(np.diff(ends, prepend=0, append=count), dtype=np.int64)


def own_draws(model: Any, variable: str | None) -> Variable:
    """The predictive draws that came with a model's log-likelihood."""
    found = (
        read_variable(model, _GROUP, variable, inputs.USUAL_NAMES[_GROUP])
        if has_groups(model) or paths_of(model)
        else None
    )
    if found is None or found.name == UNNAMED or inputs.is_log_lik(found.name):
        raise InputError('Pass each model\'s predictive draws, as in draws({"a": a, "b": b}).')
    return found


def given_draws(source: Any, variable: str | None) -> Variable:
    return read_variable(source, _GROUP, variable, inputs.USUAL_NAMES[_GROUP])


def mix_draws(
    models: Weighted, read: Callable[[Any], Variable], count: int | None, seed: int
) -> NDArray[Any]:
    samples, found = {}, []
    for name, (_, source) in models.items():
        with inputs.naming_model(name):
            found.append(read(source))
            samples[name] = _flat(found[-1], found[0])
    (lead, first), weights = next(iter(samples.items())), np.array([w for w, _ in models.values()])
    for name, sample in samples.items():
        if sample.shape[1:] != first.shape[1:]:
            raise InputError(
                f"A draw of {str(lead)!r} has shape {first.shape[1:]}, and one of {str(name)!r} "
                f"has {sample.shape[1:]}. All must predict the same rows, with the draws first."
            )
    sizes = np.array([len(sample) for sample in samples.values()])
    if count is None:
        count = int(min((sizes / weights).min() + 1e-9, sizes.max()))
    count = draw_count(count, first[0].size)
    random = np.random.default_rng(whole_number("seed", seed, 0))
    parts = [
        sample[np.resize(random.permutation(len(sample)), share)]
        for sample, share in zip(samples.values(), allot(weights, count, random), strict=True)
    ]
    return np.concatenate(parts)[random.permutation(count)]


def _flat(found: Variable, lead: Variable) -> NDArray[Any]:
    """By (draw, ...), with labelled elements laid out as those of `lead`."""
    values = np.atleast_1d(found.values)
    if (ordered := found.ordered_as(lead.labels)) is not found:
        values = ordered.values.reshape(*values.shape[:2], *lead.values.shape[2:])
    if not values.size or not np.isfinite(values).all():
        raise InputError("The predictive draws must be finite, and there must be some.")
    return values.reshape(-1, *values.shape[2:]) if found.has_axes or values.ndim > 2 else values


def mix_distributions(models: Weighted) -> Distribution:
    parts = {}
    for name, (_, prediction) in models.items():
        with inputs.naming_model(name):
            parts[name] = _as_distribution(prediction)
    lead, first = next(iter(parts.items()))
    for name, part in parts.items():
        if not part.index.equals(first.index):
            raise InputError(f"{str(lead)!r} and {str(name)!r} predict different rows. Align them.")
        if type(part.mixture.components) is not type(first.mixture.components):
            raise InputError(
                f"{str(lead)!r} and {str(name)!r} have distributions of different families. Mix "
                "samples of them with draws()."
            )
    shares, mixtures = [w for w, _ in models.values()], [part.mixture for part in parts.values()]
    weights = np.hstack([w * each.weights for w, each in zip(shares, mixtures, strict=True)])
    weights[np.isnan(weights).any(axis=1)] = np.nan
    zeros = [w * m.zero for w, m in zip(shares, mixtures, strict=True) if m.zero is not None]
    zero = np.sum(zeros, axis=0) if zeros else None
    return Distribution(Mixture(weights, _joined(mixtures), zero), first.index, first.name)


def _joined(mixtures: list[Mixture]) -> Any:
    first: Any = mixtures[0].components
    joined = {}
    for field in dataclasses.fields(first):
        values = [getattr(each.components, field.name) for each in mixtures]
        if field.type not in (float, "float"):
            shaped = zip(values, mixtures, strict=True)
            joined[field.name] = np.hstack([np.broadcast_to(v, m.weights.shape) for v, m in shaped])
        elif len(set(values)) > 1:
            raise InputError(f"The distributions differ in {field.name}. Mix samples with draws().")
    return dataclasses.replace(first, **joined)


def _as_distribution(prediction: Any) -> Distribution:
    if isinstance(prediction, Distribution):
        return prediction
    if not isinstance(prediction, pd.DataFrame | Mapping) or not {"mean", "sd"} <= set(prediction):
        raise InputError(
            "A prediction must be a table with a mean and an sd, or a Distribution. For draws use "
            "draws(), and for a table of point predictions use table @ comparison.weights."
        )
    mean, sd = (inputs.numbers(name, prediction[name]).reshape(-1, 1) for name in ("mean", "sd"))
    if len(sd) not in (1, len(mean)) or (sd <= 0).any() or np.isinf(mean + sd).any():
        raise InputError("Each finite mean needs a positive, finite sd.")
    missing = np.isnan(mean + sd)
    index = prediction["mean"].index if isinstance(prediction["mean"], pd.Series) else None
    normals = Normal(np.where(missing, 0.0, mean), np.where(missing, 1.0, sd))
    mixture = Mixture(np.where(missing, np.nan, 1.0), normals)
    return Distribution(mixture, pd.RangeIndex(len(mean)) if index is None else index)
