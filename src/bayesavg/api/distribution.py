"""Predictive distributions, with a label for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesavg.api.arguments import interval_level
from bayesavg.core.arrays import Floats
from bayesavg.core.checks import whole_number
from bayesavg.core.components import Gamma
from bayesavg.core.distributions import Mixture
from bayesavg.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_VALUES = 500_000_000


@dataclass(frozen=True, repr=False, eq=False)
class Distribution:
    """A predictive distribution for each row of a table.

    `quantile`, `cdf`, `exceedance` and `density` take a number, and give a Series; or a list, and
    give a column for each value; or a Series with a value for each row. The scores take one
    observation for each row. A row with no forecast gives NaN.
    """

    mixture: Mixture
    index: "pd.Index[Any]"
    name: str = "y"
    """The quantity that is forecast."""

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Any) -> Self:
        """Some rows: by position, as with `iloc`, or by a mask."""
        rows = self._per_row(rows).astype(bool) if isinstance(rows, pd.Series) else rows
        positions = np.atleast_1d(np.arange(len(self))[rows])
        return type(self)(self.mixture.take(positions), self.index[positions], self.name)

    @property
    def mean(self) -> "pd.Series[float]":
        return self._series(self.mixture.mean(), "mean")

    @property
    def sd(self) -> "pd.Series[float]":
        return self._series(self.mixture.sd(), "sd")

    @property
    def median(self) -> "pd.Series[float]":
        return self._series(self.mixture.quantile(0.5), "median")

    def quantile(self, probability: Any) -> Any:
        """The least value at which `cdf` reaches `probability`."""
        given = _numbers(probability, "probability")
        if not ((given > 0) & (given < 1)).all():
            raise InputError("A quantile's probability must lie strictly between 0 and 1.")
        return self._evaluate(self.mixture.quantile, probability, "quantile")

    def cdf(self, x: Any) -> Any:
        """The probability of `x` or less."""
        return self._evaluate(self.mixture.cdf, x, "cdf")

    def exceedance(self, x: Any) -> Any:
        """The probability of more than `x`."""
        return self._evaluate(self.mixture.exceedance, x, "exceedance")

    def density(self, x: Any) -> Any:
        """The density at `x`. At zero, a distribution with a mass there gives that mass."""
        return self._evaluate(self.mixture.density, x, "density")

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """mean, sd, median, and the central interval's lower and upper ends."""
        ends = self.mixture.quantile(_ends(level)[:, None])
        columns = {"mean": self.mixture.mean(), "sd": self.mixture.sd()}
        columns |= {"median": self.mixture.quantile(0.5), "lower": ends[0], "upper": ends[1]}
        return pd.DataFrame(columns, self.index)

    def sample(self, count: int = 1000, seed: int = 0) -> pd.DataFrame:
        """A column for each of `count` draws. The rows are drawn independently."""
        self._check_size(whole_number("count", count, 1))
        return pd.DataFrame(self.mixture.sample(count, whole_number("seed", seed, 0)).T, self.index)

    def crps(self, observed: Any) -> "pd.Series[float]":
        """The continuous ranked probability score, in the data's units. Lower is better."""
        return self._series(self.mixture.crps(self._per_row(observed)), "crps")

    def log_density(self, observed: Any) -> "pd.Series[float]":
        """The logarithmic score. Higher is better."""
        return self._series(self.mixture.log_density(self._per_row(observed)), "log_density")

    def pit(self, observed: Any, seed: int = 0) -> "pd.Series[float]":
        """`cdf` at each observation, drawn uniformly over any jump at zero."""
        seed = whole_number("seed", seed, 0)
        return self._series(self.mixture.pit(self._per_row(observed), seed), "pit")

    @property
    def plot(self) -> "DistributionPlots":
        return DistributionPlots(self)

    def __repr__(self) -> str:
        return f"{self._title()}\n{self[:10].table()}"

    def _repr_html_(self) -> str:
        from html import escape

        return f"<p>{escape(self._title())}</p>{self[:10].table().to_html()}"

    def _title(self) -> str:
        shown = ", the first 10 shown" if len(self) > 10 else ""
        return f"Distributions of {self.name} with 95% intervals ({len(self):,} in all{shown})"

    def _series(self, values: Floats, name: str) -> "pd.Series[float]":
        return pd.Series(values, self.index, name=name)

    def _evaluate(self, function: Callable[[Floats], Floats], x: Any, name: str) -> Any:
        points = _numbers(x, f"The argument of {name}")
        if isinstance(x, pd.Series) or points.ndim == 0:
            return self._series(function(self._per_row(x)), name)
        self._check_size(len(points))
        return pd.DataFrame(function(points[:, None]).T, self.index, points)

    def _per_row(self, values: Any) -> Floats:
        if isinstance(values, pd.Series) and not values.index.equals(self.index):
            if not (values.index.is_unique and self.index.isin(values.index).all()):
                raise InputError(
                    "The Series' index does not match the forecasts'. Align them, or pass "
                    ".to_numpy() to match rows by position."
                )
            values = values.reindex(self.index)
        numbers = _numbers(values, "Each row's value")
        if numbers.ndim and len(numbers) != len(self):
            raise InputError(f"There are {len(self):,} forecasts, but {len(numbers):,} values.")
        return np.broadcast_to(numbers, len(self))

    def _check_size(self, columns: int) -> None:
        if columns * len(self) > _MOST_VALUES:
            raise InputError(
                f"{columns:,} values for each of {len(self):,} rows is more than {_MOST_VALUES:,}. "
                "Ask for fewer, or take some rows first, as in forecast[:1000]."
            )


@dataclass(frozen=True)
class DistributionPlots:
    """The figures of a `Distribution`. Each returns its axes."""

    distribution: Distribution

    def fan(
        self, observed: Any = None, levels: Sequence[float] = (0.5, 0.8, 0.95), ax: Any = None
    ) -> "Axes":
        """The median and central intervals over the index."""
        from bayesavg.plots import forecasts

        whole = self.distribution
        order = whole.index.argsort() if whole.index.dtype.kind in "Mif" else slice(None)
        observed = None if observed is None else whole._per_row(observed)[order]
        whole = whole[order]
        quantile = whole.mixture.quantile
        ends = {level: quantile(_ends(level)[:, None]) for level in np.atleast_1d(levels).tolist()}
        return forecasts.bands(
            whole.median.rename("Median"),
            {level: (lower, upper) for level, (lower, upper) in ends.items()},
            observed,
            ylabel=whole.name,
            ax=ax,
        )

    def density(
        self, row: int = 0, observed: float | None = None, level: float = 0.95, ax: Any = None
    ) -> "Axes":
        """The density of the row at this position."""
        return draw_density(self.distribution, row, observed, level, ax)

    def pit(self, observed: Any, bins: int = 10, ax: Any = None) -> "Axes":
        """A histogram of `pit`, which is flat when the forecasts are calibrated."""
        from bayesavg.plots.calibration import pit_histogram

        return pit_histogram(self.distribution.pit(observed).to_numpy(), bins, ax)


def draw_density(
    whole: Distribution,
    row: int,
    observed: float | None,
    level: float,
    ax: Any,
    members: pd.DataFrame | None = None,
) -> "Axes":
    """One row's density. `members` names the components, and holds their raw forecasts."""
    from bayesavg.plots import forecasts

    if not -len(whole) <= whole_number("row", row, -len(whole)) < len(whole):
        raise InputError(f"row must be a position below {len(whole):,}; got {row}.")
    one = whole[row].mixture
    if np.isnan(one.weights).any():
        raise InputError(f"Row {row} has no forecast. Choose another row.")
    zero, power = None if one.zero is None else float(one.zero[0]), 1.0
    if isinstance(one.components, Gamma):  # Rain's density is a spike, but its root's is not.
        power = one.components.power
        one = replace(one, components=replace(one.components, power=1.0))
    dry = min(zero or 0, 1 - 1e-6)
    reach = one.quantile(dry + (1 - dry) * np.array([[0.0005], [0.9995]]))[:, 0]
    points = np.linspace(reach[0], reach[1], 400)[:, None]
    grid = pd.Index(points[:, 0] ** (1 / power), name=whole.name)
    total, parts, raw = pd.Series(one.density(points)[:, 0], grid), None, None
    if members is not None:
        present = members.iloc[row].notna().to_numpy()
        each = one.weights * np.exp(one.components.log_density(points))
        parts = pd.DataFrame(each, grid, members.columns).loc[:, present]
        raw = members.iloc[row].to_numpy()[present]
    lower, upper = one.quantile(_ends(level)[:, None])[:, 0] ** (1 / power)
    marks: dict[str, Any] = {"members": raw, "observed": observed, "zero": zero, "power": power}
    return forecasts.density(total, parts, interval=(level, lower, upper), ax=ax, **marks)


def _ends(level: float) -> Floats:
    level = interval_level(level) or 0.95
    return np.array([(1 - level) / 2, (1 + level) / 2])


def _numbers(values: Any, what: str) -> Floats:
    try:
        numbers = np.asarray(values, float)
    except TypeError, ValueError:
        numbers = None
    if numbers is None or values is None or numbers.ndim > 1:
        raise InputError(f"{what} must be a number, or a list or Series of numbers.")
    return numbers
