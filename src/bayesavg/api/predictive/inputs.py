"""Reads what users pass as draws by observation, and names the observations in messages."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesavg.api import arguments
from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError
from bayesavg.io.draws import (
    UNNAMED,
    Variable,
    find_in_group,
    read_variable,
    read_variables,
)
from bayesavg.predictive.blocks import NotFinite

if TYPE_CHECKING:
    from bayesavg.api.regression.fit import Fit

AXES = ("chain", "draw", "observation")
FEWEST_DRAWS = 20
USUAL_NAMES = {
    "log_likelihood": ("log_lik", "loglik", "log_likelihood", "loglikelihood", "log.lik"),
    "posterior_predictive": ("y_rep", "yrep", "y.rep"),
}
_MOST_CHAINS_UNASKED = 8
_PROBED, _FEWEST_TO_JUDGE = 256, 10
_FEW_DRAWS = 100
"""Fewer rows than this, with ten times as many columns, are surely the observations."""

Names = str | Sequence[str] | None


class Pointwise(NamedTuple):
    values: NDArray[Any]
    """(chain, draw, observation)."""
    labels: "pd.Index[Any] | None"
    observed: Floats | None
    """The data, if the source holds them."""
    name: str

    def ordered_as(self, labels: "pd.Index[Any] | None") -> NDArray[Any]:
        return Variable(self.values, self.labels).ordered_as(labels).values


def is_fit(model: object) -> "TypeGuard[Fit]":
    """Without importing the regression code, which users of draws do not need."""
    return hasattr(model, "_analysis")


def pointwise_draws(
    source: Any,
    group: str = "log_likelihood",
    variable: Names = None,
    axes: Sequence[str] | None = None,
    **reading: Any,
) -> Pointwise:
    if isinstance(source, Pointwise):
        return source
    if not isinstance(variable, str | None):
        names = arguments.names("variable", variable)
        return _joined([pointwise_draws(source, group, name, axes, **reading) for name in names])
    found = read_variable(source, group, variable, USUAL_NAMES[group], **reading)
    values = _arranged(found, axes)
    if values.shape[0] * values.shape[1] < FEWEST_DRAWS or not values.shape[2]:
        raise InputError(
            f"There are {values.shape[0] * values.shape[1]} draws of {values.shape[2]:,} "
            f"observations. At least {FEWEST_DRAWS} draws are needed, and thousands are usual. "
            "The axes must be (chain, draw, observation): if they are swapped, give axes=."
        )
    is_guessed = axes is None and not found.has_axes
    if is_guessed and _looks_swapped(values, group == "log_likelihood"):
        raise InputError(
            f"The axes look swapped: an array of shape {found.values.shape} was read as "
            f"{values.shape[0]:,} chains of {values.shape[1]:,} draws of {values.shape[2]:,} "
            'observations. Give their order, as in axes=("draw", "chain", "observation") '
            "(--axes), or transpose the array to (chain, draw, observation)."
        )
    observed = observed_beside(source, found.name, found.labels, values.shape[2])
    return Pointwise(
        values, found.labels if axes is None or found.has_axes else None, observed, found.name
    )


def _joined(parts: list[Pointwise]) -> Pointwise:
    """The observations of several variables, one after another."""
    if len({part.values.shape[:2] for part in parts}) != 1:
        raise InputError("variable must list some variables, all with the same chains and draws.")
    if len(parts) == 1:
        return parts[0]
    labels = [name for part in parts for name in _element_names(part)]
    known = [part.observed for part in parts if part.observed is not None]
    observed = np.concatenate(known) if len(known) == len(parts) else None
    values = np.concatenate([part.values for part in parts], axis=2)
    return Pointwise(values, pd.Index(labels), observed, UNNAMED)


def _element_names(part: Pointwise) -> list[str]:
    """They do not depend on the order of the dimensions."""
    labels = pd.RangeIndex(part.values.shape[2]) if part.labels is None else part.labels
    if not isinstance(labels, pd.MultiIndex):
        return [f"{part.name}[{label}]" for label in labels]
    pairs = (sorted(map("{}={}".format, labels.names, label, strict=True)) for label in labels)
    return [f"{part.name}[{', '.join(each)}]" for each in pairs]


def observed_beside(
    source: Any, name: str | None, labels: "pd.Index[Any] | None", count: int
) -> Floats | None:
    """The data that the source holds for these observations, in their order."""
    data = find_in_group(source, "observed_data", name)
    if data is None or data.values.size != count:
        return None
    return data.ordered_as(labels).values.astype(float).ravel()


def log_lik_beside(
    source: Any, replicates: Pointwise, axes: Sequence[str] | None
) -> NDArray[Any] | None:
    """The log-likelihood that the source holds for the same draws of the same observations."""

    def choose(names: list[str], _: bool) -> list[str]:
        return [name for name in names if is_log_lik(name)]

    found = find_in_group(source, "log_likelihood", replicates.name)
    if found is None and replicates.name != UNNAMED:
        with contextlib.suppress(InputError):  # There is no such group.
            named = read_variables(source, "log_likelihood", choose)
            found = next((each for each in named if is_log_lik(each.name)), None)
    if found is None or found.values.size != replicates.values.size:
        return None
    return _arranged(found.ordered_as(replicates.labels), axes)


def is_log_lik(name: str) -> bool:
    return name.casefold() in USUAL_NAMES["log_likelihood"]


def _arranged(found: Variable, axes: Sequence[str] | None) -> NDArray[Any]:
    values = found.values
    if axes is not None and not found.has_axes:
        axes = [each.strip() for each in axes.split(",")] if isinstance(axes, str) else list(axes)
        if len(axes) == 2 and values.ndim == 3 and len(values) == 1:
            values = values[0]
        if len(axes) != values.ndim or set(axes) != set(AXES[-max(2, len(axes)) :]):
            raise InputError(
                'axes must name "draw", "observation" and any "chain", one for each axis of the '
                f"array, whose shape is {values.shape}; got {axes!r}."
            )
        values = values.transpose([axes.index(name) for name in AXES[-len(axes) :]])
    if values.ndim < 2:
        raise InputError(
            "The draws need the axes (chain, draw, observation) or (draw, observation); got the "
            f"shape {values.shape}. Keep a value for each observation, and do not sum them."
        )
    if values.ndim == 2 and not found.has_axes:
        return values[None]
    return values.reshape(*values.shape[:2], int(np.prod(values.shape[2:])))


def _looks_swapped(values: NDArray[Any], is_log_lik: bool) -> bool:
    """Observations differ in how well they are predicted, while draws are much alike."""
    chains, length, count = values.shape
    if chains > max(length, _MOST_CHAINS_UNASKED):
        return True
    probe = values[:_PROBED, :: 1 + length // _PROBED, :: 1 + count // _PROBED]
    if not is_log_lik:
        return False
    if chains > _MOST_CHAINS_UNASKED and count <= _MOST_CHAINS_UNASKED:
        means = probe.mean(axis=1)  # Real chains agree on these, and real observations do not.
        return bool(means.mean(axis=1).var() > max(10 * means.mean(axis=0).var(), probe.var() / 5))
    if chains == 1 and length < _FEW_DRAWS and count >= 10 * length:
        return True
    return count >= _FEWEST_TO_JUDGE and _rows_are_observations(probe[0], length < count)


def _rows_are_observations(table: NDArray[Any], is_wide: bool) -> bool:
    """Whether the rows differ in their means, while the columns do no more than by chance.

    Draws differ too under a vague error variance, so a tall table's rows must also vary in spread.
    """
    if min(table.shape) < 2 or not np.isfinite(table := table.astype(float)).all():
        return False
    by_row, by_column = table.mean(axis=1), table.mean(axis=0)
    spreads = (table - by_row[:, None] - by_column).var(axis=1)
    rest = spreads.mean()
    rows_differ = by_row.var() > rest / 4 > 1e-9 * by_row.var()
    columns_agree = len(table) * by_column.var() < 4 * rest
    return bool(rows_differ and columns_agree and (is_wide or spreads.std() > 0.7 * rest))


def are_positions(labels: "pd.Index[Any]") -> bool:
    return labels.equals(pd.RangeIndex(len(labels)))


def observation_name(position: int, labels: "pd.Index[Any] | None") -> str:
    if labels is None or are_positions(labels):
        return f"observation {position + 1} (index {position})"
    return f"observation {str(labels[position])!r} (index {position})"


def observation_names(positions: Iterable[int], labels: "pd.Index[Any] | None") -> str:
    listed = list(positions)
    named = ", ".join(observation_name(position, labels) for position in listed[:3])
    return named + (f" and {len(listed) - 3:,} more" if len(listed) > 3 else "")


@contextlib.contextmanager
def naming_observations(
    labels: "pd.Index[Any] | None", what: str = "log-likelihood"
) -> Iterator[None]:
    try:
        yield
    except NotFinite as error:
        value, chain, draw, position = error.args
        raise InputError(
            f"The {what} of {observation_name(position, labels)} is {value} at draw {draw + 1} of "
            f"chain {chain + 1}. Every value must be finite: look for missing data, or for an "
            "overflow where it is computed."
        ) from None


def numbers(what: str, given: Any) -> Floats:
    try:
        if given is not None and not isinstance(given, str):
            return np.asarray(given, dtype=float)
    except TypeError, ValueError:
        pass
    raise InputError(f"{what} must be numbers; got {type(given).__name__}.")


def observed_values(given: Any) -> tuple[Floats, "pd.Index[Any] | None"]:
    """The data as one finite vector, with any labels."""
    values = numbers("observed", given).ravel()
    labels = given.index if isinstance(given, pd.Series) else None
    for position in np.flatnonzero(~np.isfinite(values))[:1].tolist():
        raise InputError(
            f"The value of {observation_name(position, labels)} is {values[position]}. Leave out "
            "the observations that are missing."
        )
    return values, labels


def log_mean(log_values: Floats) -> Floats:
    """Over the first axis. A column of -inf gives -inf."""
    peaks = np.nan_to_num(log_values.max(axis=0), posinf=0, neginf=0)
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(peaks + np.log(np.exp(log_values - peaks).mean(axis=0)))


def check_log_densities(values: Floats, labels: "pd.Index[Any] | None", first: int = 0) -> None:
    """-inf is a density of zero, and is allowed."""
    for position in np.flatnonzero(~(values < np.inf))[:1].tolist():
        raise InputError(
            f"The log density of {observation_name(first + position, labels)} is "
            f"{values[position]}. Correct it, or leave that observation out of every model."
        )


@contextlib.contextmanager
def naming_model(name: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Model {str(name)!r}: {error}") from None
