"""A parameter or a prediction, pooled over several models' draws."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from bayesavg.api import arguments
from bayesavg.api.arguments import checked_level
from bayesavg.api.evidence.result import Evidence
from bayesavg.api.evidence.samples import real_numbers
from bayesavg.api.weighting import Comparison
from bayesavg.core.arrays import Floats
from bayesavg.core.checks import number_between, whole_number
from bayesavg.core.errors import InputError, quoted, unknown_name
from bayesavg.marginal.averages import chain_variance
from bayesavg.marginal.drawn import unit_of

_NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Pool:
    names: "pd.Index[str]"
    weights: Floats
    errors: Floats
    """Of the log evidences."""
    values: list[Floats]
    """For each model: (draw, quantity)."""
    labels: "pd.Index[Any]"

    @classmethod
    def of(
        cls,
        models: Mapping[str, Evidence],
        weights: "pd.Series[float]",
        errors: "pd.Series[float]",
        of: Any,
        missing: float | None,
    ) -> "Pool":
        kept = weights > _NEGLIGIBLE
        names = weights.index[kept]
        if callable(of) or isinstance(of, Mapping):
            tables = [_computed(name, models[name], of) for name in names]
        else:
            columns = _columns(models, arguments.names("of", of))
            tables = [_named(name, models[name], columns, missing) for name in names]
        for name, table in zip(names, tables, strict=True):
            if not table.columns.equals(tables[0].columns):
                raise InputError(
                    f"Every model must give the same quantities: {names[0]!r} gives "
                    f"{quoted(tables[0].columns)}, and {name!r} gives {quoted(table.columns)}."
                )
        values = [table.to_numpy() for table in tables]
        shares = np.asarray(weights[kept] / weights[kept].sum(), np.float64)
        return cls(names, shares, np.asarray(errors[kept], np.float64), values, tables[0].columns)

    def table(self, level: float) -> pd.DataFrame:
        unit = unit_of(np.concatenate(self.values))
        values = [each / unit for each in self.values]
        means = np.array([each.mean(axis=0) for each in values])
        within = np.array([each.var(axis=0) for each in values])
        mean = self.weights @ means
        noise = [[_variance_of_mean(column) for column in each.T] for each in values]
        # Models drawn with one seed err together, so their errors add and their variances do not.
        from_draws = self.weights @ np.sqrt(noise)
        from_weights = error_of_mean(self.weights, self.errors, means)
        sizes = [len(each) for each in values]
        lower, upper = np.quantile(
            np.concatenate(values),
            [(1 - level) / 2, (1 + level) / 2],
            axis=0,
            method="inverted_cdf",
            weights=np.repeat(self.weights / sizes, sizes),
        )
        columns = {
            "mean": mean,
            "sd": np.sqrt(self.weights @ (within + (means - mean) ** 2)),
            "lower": lower,
            "upper": upper,
            "error": np.hypot(from_weights, from_draws),
        }
        return pd.DataFrame(columns, self.labels).mul(unit, axis=0)

    def sample(self, count: int, rng: Generator) -> pd.DataFrame:
        sizes = np.array([len(each) for each in self.values])
        models = rng.choice(len(sizes), count, p=self.weights)
        rows = (np.cumsum(sizes) - sizes)[models] + rng.integers(sizes[models])
        return pd.DataFrame(np.concatenate(self.values)[rows], self.names[models], self.labels)


class Averaged(Comparison):
    """Posterior probabilities of models that each have draws to average."""

    weight_label = "Posterior probability"

    def average(self, of: Any, level: float = 0.95, missing: float | None = None) -> pd.DataFrame:
        """A parameter or a prediction, averaged over the models and over each one's draws.

        Parameters
        ----------
        of
            A parameter's name, or a list of names. Or a function that takes one draw, as the
            model's likelihood does, and returns a number or an array. Or a dict that gives each
            model its own function, or its own array of values with a row for each draw.
        level
            The probability between `lower` and `upper`.
        missing
            The value of a named parameter in a model that lacks it, such as 0 for a coefficient.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower`, `upper`, and the Monte Carlo `error` of the mean.
        """
        level = checked_level(level)
        return self._pool(of, missing).table(level)

    def draws(
        self, of: Any, count: int = 4000, missing: float | None = None, seed: int = 0
    ) -> pd.DataFrame:
        """Draws from the average over models, indexed by the model of each. See `average`."""
        rng = np.random.default_rng(whole_number("seed", seed, 0))
        return self._pool(of, missing).sample(whole_number("count", count, 1), rng)

    @abstractmethod
    def _pool(self, of: Any, missing: float | None) -> Pool: ...


def error_of_mean(weights: Floats, errors: Floats, values: Floats) -> Floats:
    """What the errors of the log evidences do to weights @ values, to first order."""
    counts = weights > _NEGLIGIBLE  # So an unknown error spoils only what it can change.
    slopes = weights[counts, None] * (values - weights @ values)[counts]
    return np.asarray(np.sqrt(errors[counts] ** 2 @ slopes**2))


def _variance_of_mean(draws: Floats) -> float:
    return chain_variance(draws[None]) if len(draws) > 1 else 0.0


def _draws(name: str, model: Evidence) -> pd.DataFrame:
    if model.draws is None:
        raise InputError(
            f"Model {name!r} has no posterior draws, since {model.method} makes none. Estimate its "
            "evidence with the default method."
        )
    return model.draws


def _columns(models: Mapping[str, Evidence], wanted: list[str]) -> list[str]:
    """The name of a vector stands for all its columns."""
    known = dict.fromkeys(column for each in models.values() for column in each.layout.columns)
    found: list[str] = []
    for name in wanted or [""]:
        if not (matches := [each for each in known if each == name or each.startswith(f"{name}[")]):
            raise unknown_name("parameter", name, list(known))
        found += matches
    return list(dict.fromkeys(found))


def _named(name: str, model: Evidence, columns: list[str], missing: float | None) -> pd.DataFrame:
    lacking = [column for column in columns if column not in model.layout.columns]
    if lacking and missing is None:
        raise InputError(
            f"Model {name!r} has no {quoted(lacking)}. Give the value that it takes there, as in "
            "missing=0."
        )
    value = number_between("missing", missing or 0.0, -math.inf)
    draws = pd.DataFrame(index=[0]) if lacking == columns else _draws(name, model)
    return draws.reindex(columns=columns, fill_value=value)


def _computed(name: str, model: Evidence, of: Any) -> pd.DataFrame:
    if isinstance(of, Mapping) and name not in of:
        raise InputError(f"of needs a function, or values, for model {name!r}.")
    given = of[name] if isinstance(of, Mapping) else of
    labels = getattr(given, "columns", None)
    if callable(given):
        given = [given(draw) for draw in model.layout.each(_draws(name, model).to_numpy())]
        labels = given[0].index if isinstance(given[0], pd.Series) else None
    values = np.atleast_1d(real_numbers(f"The values for model {name!r}", given))
    if not values.size or not np.isfinite(values).all():
        raise InputError(f"The values for model {name!r} must be finite numbers, one or more.")
    return pd.DataFrame(values.reshape(len(values), -1), columns=labels)
