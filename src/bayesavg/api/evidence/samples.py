"""Reads posterior draws and their bounds, in the forms that users hold them."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError, quoted, unknown_name
from bayesavg.io import chain_files
from bayesavg.io.draws import UNNAMED, has_groups, read_variables
from bayesavg.marginal.layout import Layout
from bayesavg.marginal.transforms import Box, Simplex, Stack, Transform, spans

LEAST_DRAWS = 100
_LEAST_PER_CHAIN = 8
_CHAIN_COLUMNS = ("chain", ".chain", "chain__")
_COUNTER_COLUMNS = ("draw", ".draw", ".iteration")
_MOST_WALKERS, _MOST_COMPARED = 2000, 20_000
_COLLINEAR, _FAR = 1e-10, 1e9


@dataclass(frozen=True)
class Sample:
    values: Floats
    """(chain, draw, parameter)."""
    layout: Layout

    @property
    def rows(self) -> Floats:
        return self.values.reshape(-1, self.values.shape[-1])

    def show(self, draw: int) -> str:
        return self.layout.show(self.rows[draw])


def read_sample(draws: Any, wanted: Sequence[str] = ()) -> Sample:
    """If named draws have any of the `wanted` variables, the rest are not read."""
    if chain_files.paths_of(draws) or has_groups(draws) or hasattr(draws, "data_vars"):
        sample = _from_source(draws, wanted)
    elif isinstance(draws, Mapping):
        sample = _from_mapping({name: draws[name] for name in _chosen(list(draws), wanted)})
    elif hasattr(draws, "columns"):
        sample = _from_frame(draws, wanted)
    else:
        sample = _from_array(draws)
    _check_size(sample.values)
    if not (finite := np.isfinite(sample.rows)).all():
        draw = int(finite.all(axis=1).argmin())
        raise InputError(f"Draw {draw} is not finite: {sample.show(draw)}. Check the sampler.")
    return Sample(_untangled(sample.values), sample.layout)


def _untangled(values: Floats) -> Floats:
    """One chain that is really several in turn, as an ensemble's flattened walkers are, as those.

    Each draw then follows the one a round earlier far more closely than it does its neighbour.
    """
    chains, length, size = values.shape
    rounds = np.arange(2, min(length // _LEAST_PER_CHAIN, _MOST_WALKERS) + 1)
    if chains > 1 or not len(rounds := rounds[length % rounds == 0]):
        return values
    first = values[0, :_MOST_COMPARED, 0]
    signs = np.sign(first - np.median(first))
    near, *far = (signs[lag:] @ signs[:-lag] / (len(signs) - lag) for lag in (1, *rounds))
    if max(far) < max(near, 0) + 0.25 + 3 / math.sqrt(length):
        return values
    return np.ascontiguousarray(values.reshape(-1, rounds[np.argmax(far)], size).swapaxes(0, 1))


def real_numbers(what: str, given: Any) -> Floats:
    try:
        if not np.iscomplexobj(given):
            return np.asarray(given, float)
    except TypeError, ValueError:
        pass
    raise InputError(f"{what} must be real numbers, in chains of one length; got {given!r:.80}.")


def _chosen(names: list[str], wanted: Sequence[str]) -> list[str]:
    """Names that end in two underscores are a sampler's own."""
    found = [name for name in names if name in wanted or str(name).partition("[")[0] in wanted]
    return found or [name for name in names if not str(name).endswith("__")]


def _from_source(source: Any, wanted: Sequence[str]) -> Sample:
    """A trace, or a sampler's files."""
    found = read_variables(source, "posterior", lambda names, _: _chosen(names, wanted))
    if [each.name for each in found] == [UNNAMED]:
        return _from_array(found[0].values)
    by_chain = all(each.has_axes for each in found)
    return _from_mapping({each.name: each.values for each in found}, by_chain)


def _from_array(draws: Any) -> Sample:
    values = real_numbers("The draws", draws)
    if not 1 <= values.ndim <= 3:
        raise InputError(
            "The draws must have shape (draw,), (draw, parameter) or (chain, draw, parameter); "
            f"got {values.shape}."
        )
    values = values[None, :, None] if values.ndim == 1 else np.array(values, ndmin=3, copy=None)
    return Sample(values, Layout(("theta",), (values.shape[2:],), keyed=False))


def _from_mapping(draws: Mapping[str, Any], by_chain: bool = False) -> Sample:
    arrays = {name: real_numbers(f"The draws of {name!r}", each) for name, each in draws.items()}
    if not arrays or min(each.ndim for each in arrays.values()) == 0:
        raise InputError("A dict of draws needs an array of draws for each parameter.")
    # No sample is as short as the usual number of chains.
    by_chain |= all(each.ndim > 1 and len(each) < LEAST_DRAWS for each in arrays.values())
    chains = [each if by_chain else each[None] for each in arrays.values()]
    if len({each.shape[:2] for each in chains}) > 1:
        shapes = ", ".join(f"{name!r} {each.shape}" for name, each in arrays.items())
        raise InputError(
            f"The draws must all start with (draw) or all with (chain, draw); got {shapes}."
        )
    flat = [each.reshape(*each.shape[:2], math.prod(each.shape[2:])) for each in chains]
    layout = Layout(tuple(arrays), tuple(each.shape[2:] for each in chains), keyed=True)
    return Sample(np.concatenate(flat, axis=2), layout)


def _from_frame(frame: Any, wanted: Sequence[str]) -> Sample:
    """A column, or a level of the index, may number the chains."""
    if isinstance(frame, pd.DataFrame) and set(frame.index.names) & set(_CHAIN_COLUMNS):
        frame = frame.reset_index()
    if len(set(labels := list(frame.columns))) < len(labels):
        raise InputError(f"Each column of draws needs its own name; got {quoted(labels)}.")
    skipped = (*_CHAIN_COLUMNS, *_COUNTER_COLUMNS)
    names = _chosen([name for name in labels if name not in skipped], wanted)
    values = _from_mapping({name: frame[name].to_numpy() for name in names}).values
    if chain := next((name for name in _CHAIN_COLUMNS if name in labels), None):
        codes = pd.factorize(frame[chain].to_numpy(), use_na_sentinel=False)[0]
        values, lengths = values[:, np.argsort(codes, kind="stable")], np.bincount(codes)
        if len(set(lengths)) == 1:  # Unequal chains count as one long one.
            values = values.reshape(len(lengths), -1, len(names))
    return Sample(values, Layout(tuple(names), ((),) * len(names), keyed=False))


def _check_size(values: Floats) -> None:
    chains, length, size = values.shape
    if chains * length < LEAST_DRAWS or not size:
        raise InputError(
            f"At least {LEAST_DRAWS} draws are needed; got {chains * length:,}, of {size:,} "
            "parameters. Chains of a single parameter need the shape (chain, draw, 1)."
        )
    if chains > length or length < _LEAST_PER_CHAIN:
        raise InputError(
            f"The draws read as {chains:,} chains of {length:,} draws. If they are (draw, chain, "
            "parameter), as emcee's are, pass draws.swapaxes(0, 1)."
        )


def arranged(sample: Sample, layout: Layout) -> Sample:
    """As a model lays out its parameters: by name if both have names, and otherwise in order."""
    have, want = sample.layout.columns, layout.columns
    places = {name: place for place, name in enumerate(have)}
    if missing := [name for name in want if name not in places]:
        if all(each.keyed or each.names != ("theta",) for each in (layout, sample.layout)):
            raise InputError(f"The draws lack {quoted(missing)}. They have {quoted(have)}.")
        if len(have) != len(want):
            raise InputError(
                f"The model has {len(want)} parameters, and the draws have {len(have)}."
            )
        return Sample(sample.values, layout)
    if extra := sorted(set(have) - set(want)):
        raise InputError(
            f"The draws have {quoted(extra)}, which the model lacks. Check its shapes."
        )
    return Sample(sample.values[..., [places[name] for name in want]], layout)


def read_bounds(bounds: Any, sample: Sample) -> Transform:
    """One bound for everything, a bound for each column, or a dict of them by name."""
    layout = sample.layout
    if not isinstance(bounds, Mapping):
        return _transform("bounds", bounds, sample.rows)
    for name in bounds:
        if name not in layout.names:
            raise unknown_name("parameter in bounds", name, [str(each) for each in layout.names])
    parts: list[Transform] = []
    places = spans([math.prod(shape) for shape in layout.shapes])
    for name, shape, place in zip(layout.names, layout.shapes, places, strict=True):
        bound, what = bounds.get(name), f"bounds[{name!r}]"
        groups = math.prod(shape[:-1]) if isinstance(bound, str) else 1
        parts += [_transform(what, bound, x) for x in np.hsplit(sample.rows[:, place], groups)]
    return Stack(parts)


def _transform(what: str, bound: Any, draws: Floats) -> Transform:
    size = draws.shape[1]
    if isinstance(bound, str) and bound == "simplex":
        return Simplex(size)
    pairs = [bound] * size if _is_pair(bound) else list(bound) if np.iterable(bound) else []
    if len(pairs) != size or not all(map(_is_pair, pairs)):
        raise InputError(
            f'{what} must be a pair (lower, upper), a list of {size} such pairs, or "simplex". '
            f"None stands for no bound. Got {bound!r:.200}."
        )
    lower, upper = zip(*((None, None) if pair is None else pair for pair in pairs), strict=True)
    box = Box(
        [-math.inf if end is None else end for end in lower],
        [math.inf if end is None else end for end in upper],
    )
    # A bound such as 1e20 stands for none, and measuring from it would round the draws away.
    columns = np.ascontiguousarray(draws.T)
    least, most = columns.min(axis=1), columns.max(axis=1)
    is_far = np.minimum(least - box.lower, box.upper - most) / _FAR > most - least
    return Box(np.where(is_far, -math.inf, box.lower), np.where(is_far, math.inf, box.upper))


def _is_pair(bound: Any) -> bool:
    if not isinstance(bound, tuple | list | np.ndarray) or not np.iterable(bound):
        return bound is None
    has_number = any(isinstance(end, numbers.Real) for end in bound)
    are_ends = all(end is None or isinstance(end, numbers.Real) for end in bound)
    return len(bound) == 2 and are_ends and (has_number or all(end is None for end in bound))


def check_inside(sample: Sample, transform: Transform) -> None:
    if not (inside := transform.contains(sample.rows)).all():
        draw = int(inside.argmin())
        raise InputError(
            f"Draw {draw} is outside the bounds: {sample.show(draw)}. Check the bounds, and that "
            "the draws are of the parameters themselves and not of their transforms."
        )


def check_continuous(sample: Sample) -> None:
    """A proposal needs a density, which a constant or a count does not have."""
    rows, columns = sample.rows, np.array(sample.layout.columns)
    suspects = np.flatnonzero((rows[0] == rows[-1]) | (rows[0] == rows[0].round()))
    for name, draws in zip(columns[suspects], rows.T[suspects], strict=True):
        if (draws == draws[0]).all():
            raise InputError(f"{name} is {draws[0]:g} in every draw. Leave constants out.")
        if (draws == draws.round()).all() and 2 * len(np.unique(draws)) < len(draws):
            raise InputError(
                f"{name} takes only whole values, such as {draws[0]:g}. Sum discrete parameters "
                'out of the density, or use method="chib".'
            )


def check_enough(count: int, dimension: int) -> None:
    if count < 4 * dimension:
        raise InputError(
            f"{count:,} draws are too few for {dimension:,} parameters: at least "
            f"{4 * dimension:,} are needed, and {40 * dimension:,} would be better."
        )


def check_independent(free: Floats, names: list[str] | None) -> None:
    """Refuse rows of draws that lie in a plane. `names` label the columns, where they can."""
    centred = free - free[0]
    centred -= centred.mean(axis=0)
    products = centred.T @ centred
    lengths = np.sqrt(products.diagonal()) + np.finfo(float).tiny
    sizes, directions = np.linalg.eigh(products / lengths / lengths[:, None])
    if sizes[0] < _COLLINEAR:
        tied = np.abs(directions[:, 0]) > 1e-3
        which = quoted(np.array(names)[tied]) if names else "Some parameters"
        raise InputError(
            f"{which} cannot vary freely in the draws. Leave out derived quantities, and give "
            'shares that sum to one the bound "simplex". Centre predictors that are far from '
            "zero. If the chain is stuck, run it again."
        )
