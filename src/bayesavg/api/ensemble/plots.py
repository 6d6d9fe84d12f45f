"""The figures of a calibrated ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesavg.api.distribution import Distribution, draw_density
from bayesavg.api.ensemble.base import Calibrated
from bayesavg.api.ensemble.cases import Cases
from bayesavg.api.ensemble.rolling import RollingEnsemble
from bayesavg.core.arrays import Ints
from bayesavg.core.checks import whole_number
from bayesavg.core.errors import InputError
from bayesavg.io.dates import show_date
from bayesavg.plots import forecasts, style, weights


@dataclass(frozen=True)
class EnsemblePlots:
    """Each returns its axes. `new` is as in `predict`."""

    fit: Any

    def weights(self, station: Any = None, lead: Any = None, ax: Axes | None = None) -> Axes:
        """The members' weights: over time, after a rolling fit.

        Where stations or leads have their own, choose one, or see their average.
        """
        table = self.fit.weights
        if not isinstance(self.fit, RollingEnsemble):
            return weights.weights(list(table.index), table.to_numpy(), label="Weight", ax=ax)
        for name, wanted in (("station", station), ("lead", lead)):
            if wanted is not None and name in table.index.names:
                table = table[self._layout.picks(table.index.get_level_values(name), name, wanted)]
        label = "Weight" if table.index.get_level_values("date").is_unique else "Mean weight"
        return forecasts.weights(
            table.groupby("date").mean().rename_axis(None), ylabel=label, ax=ax
        )

    def density(
        self, row: int | None = None, new: Any = None, level: float = 0.95, ax: Axes | None = None
    ) -> Axes:
        """One row's predictive density, its members' parts and their raw forecasts.

        `row` is a position. The default is the latest row that has a forecast.
        """
        cases, whole, rows = self._forecasts(new)
        if row is None:
            row = int(rows[-1])
        if not whole_number("row", row, -len(whole)) < len(whole):
            raise InputError(f"row must be a position below {len(whole):,}; got {row}.")
        members = pd.DataFrame(cases.forecasts, columns=list(self._layout.members))
        ax = draw_density(whole, row, cases.observed[row], level, ax, members)
        place = [] if cases.times is None else [show_date(cases.times[row])]
        place += [] if cases.stations is None else [style.literal(cases.stations[row])]
        ax.set_title(", ".join(place), loc="left", fontsize="medium")
        return ax

    def fan(
        self,
        station: Any = None,
        lead: Any = None,
        new: Any = None,
        levels: Sequence[float] = (0.5, 0.8, 0.95),
        ax: Axes | None = None,
    ) -> Axes:
        """One station's forecasts over time, with the observations."""
        cases, whole, rows = self._forecasts(new)
        for name, wanted in (("station", station), ("lead", lead)):
            if name in cases.labels():
                rows = rows[self._layout.picks(cases.labels()[name][rows], name, wanted)]
            elif wanted is not None:
                raise InputError(f"The fit has no {name}s to choose from. Name their column.")
        index = cases.index[rows] if cases.times is None else cases.times[rows].rename(None)
        if cases.times is not None and not index.is_unique:
            raise InputError("A fan chart needs one row a date. Name the stations, and choose one.")
        series = Distribution(whole.mixture.take(rows), index, whole.name)
        return series.plot.fan(cases.observed[rows], levels, ax)

    def pit(self, bins: int = 10, ax: Axes | None = None) -> Axes:
        """The PIT histogram of the calibrated forecasts."""
        cases, whole, _ = self._forecasts(None)
        return whole.plot.pit(cases.observed, bins, ax)

    def ranks(self, ax: Axes | None = None) -> Axes:
        """The rank histogram of the raw ensemble."""
        fit: Calibrated = self.fit
        return fit.verify().plot.ranks(ax)

    @property
    def _layout(self) -> Any:
        return self.fit._layout

    def _forecasts(self, new: Any) -> tuple[Cases, Distribution, Ints]:
        """Also the rows that have a forecast, in order of time."""
        cases = self.fit._read(new)
        whole = Distribution(self.fit._mixture(cases), cases.index, self._layout.observed)
        order = np.arange(len(whole)) if cases.times is None else cases.times.argsort(kind="stable")
        rows = order[~np.isnan(whole.mixture.weights[order, 0])]
        if not len(rows):
            raise InputError("No row has a forecast, so there is nothing to plot.")
        return cases, whole, rows
