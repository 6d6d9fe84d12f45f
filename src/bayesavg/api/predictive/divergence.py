"""`ba.divergence`: how far apart two posteriors or predictive distributions are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.api import arguments
from bayesavg.api.predictive import inputs
from bayesavg.api.predictive.score import fixed
from bayesavg.core.arrays import Floats
from bayesavg.core.checks import one_of, whole_number
from bayesavg.core.errors import InputError, Notice, quoted, unknown_name
from bayesavg.io.draws import UNNAMED, Variable, read_variables
from bayesavg.predictive.divergences import distances, most_telling
from bayesavg.report.document import Document, Summarised, Table

MEASURES = ("kl", "reverse_kl", "jensen_shannon", "hellinger")
_FEWEST_DRAWS = 200
_DRAWS_OF_A_FIT = 20_000
_MOST_CELLS = 2**27
_MOST_UNCOVERED = 0.02
_MOST_SHOWN = 30

Sample = dict[Any, Floats]
Orders = dict[frozenset[Any], Any]
"""The order in which each set of dimensions was first met."""


@dataclass(frozen=True, repr=False, eq=False)
class Divergence(Summarised):
    """`kl` is KL(first || second), in nats like `jensen_shannon`. `hellinger` lies in [0, 1]."""

    table: pd.DataFrame
    """The divergences between the marginal distributions of each quantity."""
    error: pd.DataFrame
    """The Monte Carlo standard errors of `table`."""
    joint: pd.DataFrame | None
    """Lower bounds for all quantities together, with their errors. They are tight if both are
    normal. None for one quantity, or too few draws."""
    notices: list[Notice]

    def summary(self) -> Document:
        shown = (
            self.table.nlargest(_MOST_SHOWN, "hellinger")
            if len(self.table) > _MOST_SHOWN
            else self.table
        )
        legend = f"The largest Monte Carlo error is {self.error.max().max():.2g}."
        legend += f" {len(self.table) - len(shown):,} closer ones are in .table." * (
            shown is not self.table
        )
        tables = [Table("Each quantity", shown.map(fixed, digits=3), legend)]
        if self.joint is not None:
            tables.append(Table("All together, at least", self.joint.map(fixed, digits=3)))
        return Document.of("Divergences between two distributions", tables, self.notices)


def divergence(
    first: Any,
    second: Any,
    of: str = "posterior",
    *,
    variables: str | Sequence[str] = (),
    new: Any = None,
    seed: int = 0,
) -> Divergence:
    """The Kullback-Leibler, Jensen-Shannon and Hellinger divergences between two models.

    Parameters
    ----------
    first, second
        Draws: arrays (draw,), (draw, quantity) or (chain, draw, quantity), or anything that
        `read_draws` takes. Or two of `Fit` or of `Distribution`.
    of
        ``"posterior"`` compares parameters, and ``"predictive"`` new observations.
    variables
        Which to compare. The default is all that the models share.
    new
        For fits: the rows to predict, if not their own.
    """
    is_predictive = one_of("of", of, ["posterior", "predictive"]) == "predictive"
    wanted, seed = arguments.names("variables", variables), whole_number("seed", seed, 0)
    if new is not None and not (is_predictive and inputs.is_fit(first) and inputs.is_fit(second)):
        raise InputError('new is for two fits, with of="predictive".')
    responses = {m._analysis.design.encoder.response for m in (first, second) if inputs.is_fit(m)}
    if is_predictive and len(responses) > 1:
        raise InputError(f"The fits predict different things: {quoted(sorted(responses))}.")
    samples, orders = [], Orders()
    for number, (name, model) in enumerate({"first": first, "second": second}.items()):
        with inputs.naming_model(name):
            samples.append(_sample(model, is_predictive, wanted, new, 2 * seed + number, orders))
    result = _compare(samples[0], samples[1], together=not hasattr(first, "mixture"))
    arguments.warn_of(result.notices)
    return result


def _sample(
    model: Any, is_predictive: bool, wanted: list[str], new: Any, seed: int, orders: Orders
) -> Sample:
    def choose(names: list[str], _: bool) -> list[str]:
        for name in set(wanted) - set(names):
            raise unknown_name("variable", name, names)
        return wanted or [name for name in names if not name.endswith("__")]

    if inputs.is_fit(model) and not is_predictive:
        table = model.draws(_DRAWS_OF_A_FIT, seed)
        return {name: table[name].to_numpy() for name in choose(list(table.columns), True)}
    if inputs.is_fit(model):
        return _predictions(model, new, seed)
    if hasattr(model, "mixture") and hasattr(model, "crps"):
        table = model.sample(_draws_for(len(model)), seed).dropna()
        return _by_label(table.index, table.to_numpy().T)
    if isinstance(model, pd.DataFrame):
        model = {str(name): column for name, column in model.items()}
    group = "posterior_predictive" if is_predictive else "posterior"
    sample: Sample = {}
    for variable in read_variables(model, group, choose):
        sample |= _elements(variable, orders)
    for name, draws in sample.items():
        if len(draws) < _FEWEST_DRAWS or not np.isfinite(draws).all():
            raise InputError(
                f"{str(name)!r} needs at least {_FEWEST_DRAWS} draws, all finite; it has "
                f"{len(draws):,}. An array's axes are (draw, quantity) or (chain, draw, quantity)."
            )
    return sample


def _elements(variable: Variable, orders: Orders) -> Sample:
    values = np.atleast_1d(variable.values)
    lead = 2 if variable.has_axes or values.ndim > 2 or _is_by_chain(values) else 1
    shape, prefix = values.shape[lead:], "" if variable.name == UNNAMED else variable.name
    columns = values.reshape(int(np.prod(values.shape[:lead])), int(np.prod(shape))).T.astype(float)
    if not shape:
        return {prefix or 0: columns[0]}
    labels: Any = list(np.ndindex(shape)) if variable.labels is None else variable.labels
    if isinstance(labels, pd.MultiIndex):  # Both models then name an element alike.
        labels = labels.reorder_levels(orders.setdefault(frozenset(labels.names), labels.names))
    places = [",".join(map(str, each)) if isinstance(each, tuple) else each for each in labels]
    names: list[Any] = [f"{prefix}[{each}]" for each in places] if prefix else places
    if not prefix and variable.labels is None and len(shape) == 1:
        names = list(range(shape[0]))
    return dict(zip(names, columns, strict=True))


def _is_by_chain(values: Any) -> bool:
    return bool(values.ndim == 2 and len(values) <= 16 and values.shape[1] >= _FEWEST_DRAWS / 2)


def _draws_for(rows: int) -> int:
    if rows * 2000 > _MOST_CELLS:
        raise InputError(
            f"At most {_MOST_CELLS // 2000:,} rows can be compared. Pass some of them."
        )
    return min(max(2**23 // max(rows, 1), 2000), _DRAWS_OF_A_FIT)


def _by_label(index: "pd.Index[Any]", draws: Floats) -> Sample:
    if not index.is_unique:
        raise InputError("The rows need distinct labels. Use reset_index().")
    return dict(zip(index, np.ascontiguousarray(draws.T), strict=True))


def _predictions(fit: Any, new: Any, seed: int) -> Sample:
    from bayesavg.api.regression import prediction
    from bayesavg.regression.replicates import Replicator

    if fit.family == "cox":
        raise InputError('A Cox model has no density for a time. Use of="posterior".')
    index, rows = prediction.encode(fit._analysis, fit._training, prediction.NewData(new), True)
    source = Replicator.of(fit._analysis, rows, _draws_for(len(rows.x)), seed)
    return _by_label(index[rows.complete], source.responses(slice(None), slice(None)))


def _compare(first: Sample, second: Sample, together: bool) -> Divergence:
    names, notices = [name for name in first if name in second], []
    if not names:
        raise InputError(
            f"No quantity is shared: one has {quoted(first, 5)}, the other {quoted(second, 5)}."
        )
    if unshared := [name for name in first | second if name not in first or name not in second]:
        text = f"Only one model has {quoted(unshared, 5)}, so those are left out."
        notices.append(Notice(text, "unshared"))
    found = [distances(first[name], second[name]) for name in names]
    index = pd.Index(names, name="quantity", tupleize_cols=False)
    table, error = (pd.DataFrame([each[i] for each in found], index, MEASURES) for i in (0, 1))
    if len(apart := index[[each.uncovered > _MOST_UNCOVERED for each in found]]):
        text = (
            f"For {quoted(apart, 5)} one model has draws where the other has none, so the larger "
            "KL divergence is too low and may be infinite. Use jensen_shannon or hellinger."
        )
        notices.insert(0, Notice(text, "overlap", doubtful=True))
    sizes, joint = [{len(sample[name]) for name in names} for sample in (first, second)], None
    is_ample = min(sizes[0] | sizes[1]) >= max(10 * len(names) ** 2, 2 * _FEWEST_DRAWS)
    if together and len(names) > 1 and is_ample and len(sizes[0]) == len(sizes[1]) == 1:
        both = (np.column_stack([sample[name] for name in names]) for sample in (first, second))
        whole = distances(*most_telling(*both))
        # No margin can differ more than the whole does.
        is_low, widest = whole.values < table.max().to_numpy(), table.to_numpy().argmax(axis=0)
        margins = [each.to_numpy()[widest, range(len(MEASURES))] for each in (table, error)]
        joint = pd.DataFrame(np.where(is_low, margins, whole[:2]), ["estimate", "error"], MEASURES)
    return Divergence(table, error, joint, notices)
