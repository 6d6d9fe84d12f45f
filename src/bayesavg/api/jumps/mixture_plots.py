"""`MixtureFit.plot`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from bayesavg.api.arguments import checked_level
from bayesavg.core.errors import InputError
from bayesavg.plots import chains, mixtures

if TYPE_CHECKING:
    from bayesavg.api.jumps.mixture_result import MixtureFit

_MOST_PAIRED, _REPLICATES = 300, 200


@dataclass(frozen=True)
class MixturePlots:
    """Each method returns its axes. `column` defaults to the first."""

    mixture: "MixtureFit"

    def components(self, ax: Axes | None = None) -> Axes:
        """The probability of each number of components, with its error and its prior."""
        fit = self.mixture
        return mixtures.counts(fit.components, fit.components_error, fit.prior_components, ax)

    def density(
        self,
        column: str | None = None,
        level: float = 0.95,
        k: int | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The averaged density of one column, with its band, over a histogram."""
        name = column or self.mixture.data.columns[0]
        table = self.mixture.density(None, level, columns=name, k=k)
        return mixtures.density(table, self.mixture.data[name], level, ax)

    def contours(
        self,
        x: str | None = None,
        y: str | None = None,
        k: int | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The averaged density of two columns, over the data. They default to the first two."""
        fit, columns = self.mixture, self.mixture.data.columns
        others = [name for name in columns if name not in (x, y)]
        names = [name or (others.pop(0) if others else "") for name in (x, y)]
        if not all(names) or names[0] == names[1]:
            raise InputError("Contours need two different columns. For one, use plot.density.")
        edges = [fit._grid(fit._place(name))[::4] for name in names]
        grid = np.stack(np.meshgrid(*edges), axis=-1)
        heights = fit.density(grid.reshape(-1, 2), columns=names, k=k)["mean"].to_numpy()
        return mixtures.contours(grid, heights.reshape(grid.shape[:2]), fit.data[names], ax)

    def co_clustering(self, k: int | None = None, ax: Axes | None = None) -> Axes:
        """The probability that two rows share a component, with like rows side by side."""
        data = self.mixture.data
        rows = data.sample(min(len(data), _MOST_PAIRED), random_state=0).sort_values(
            data.columns[0]
        )
        label = f"Rows, in order of {data.columns[0]}"
        if data.shape[1] > 1:
            nearest = self.mixture.membership(rows, k=k).to_numpy().argmax(axis=1)
            rows, label = rows.iloc[nearest.argsort(kind="stable")], "Rows, by likeliest component"
        return mixtures.pairs(self.mixture.co_clustering(rows, k=k).to_numpy(), label, ax)

    def dic(self, ax: Axes | None = None) -> Axes:
        """DIC by number of components, with its Monte Carlo error."""
        return mixtures.criterion(self.mixture.dic(), ax)

    def check(
        self,
        column: str | None = None,
        level: float = 0.95,
        k: int | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """One column's distribution function, over the band of those of replicated data."""
        fit = self.mixture
        place = fit._place(column or fit.data.columns[0])
        copies = fit.replicate(min(_REPLICATES, max(10, 10**7 // fit.data.size)), k=k)[..., place]
        return mixtures.check(fit.data.iloc[:, place], copies, checked_level(level), ax)

    def trace(self, ax: Axes | None = None) -> Axes:
        """The number of components along each chain."""
        trace = self.mixture.trace.to_numpy().T
        return chains.traces(trace, "Number of components", ax, step_label="Sweep")
