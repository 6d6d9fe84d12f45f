"""The result of `ba.check`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesavg.api.arguments import checked_level
from bayesavg.api.predictive.score import fixed
from bayesavg.core.arrays import Floats
from bayesavg.core.checks import one_of
from bayesavg.core.errors import Notice
from bayesavg.report.document import Document, Facts, Summarised, Table
from bayesavg.report.numbers import significant

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVELS = (0.5, 0.8, 0.9, 0.95)


@dataclass(frozen=True, repr=False, eq=False)
class Check(Summarised):
    """Posterior predictive checks. `print` it for a summary."""

    table: pd.DataFrame
    """By statistic: its observed value; the mean and interval of its replicates; `p_value`, the
    chance that a replicate is larger; and the Monte Carlo `error` of that."""
    replicated: pd.DataFrame
    """Each statistic of each replicate."""
    observed: "pd.Series[float]"
    pit: "pd.Series[float]"
    """Each observation's rank in its predictive distribution: uniform if the model is right."""
    leave_one_out: bool
    """Whether each observation was left out for `pit` and `coverage`."""
    examples: Floats
    """A few replicates, by (replicate, observation)."""
    notices: list[Notice]

    def coverage(self, levels: float | Sequence[float] = _LEVELS) -> pd.DataFrame:
        """The share of the observations inside central predictive intervals, with its se."""
        wanted = np.array([checked_level(each) for each in np.ravel(levels).tolist()])
        reach = np.sort(np.abs(2 * self.pit.to_numpy() - 1))
        columns = {"coverage": np.searchsorted(reach, wanted, "right") / len(reach)}
        columns["se"] = np.sqrt(wanted * (1 - wanted) / len(reach))
        return pd.DataFrame(columns, pd.Index(wanted, name="level"))

    @property
    def plot(self) -> "CheckPlots":
        return CheckPlots(self)

    def summary(self) -> Document:
        facts = {"Observations": f"{len(self.pit):,}", "Replicates": f"{len(self.replicated):,}"}
        cells = self.table.map(significant)
        cells[["p_value", "error"]] = self.table[["p_value", "error"]].map(fixed, digits=3)
        legend = "p_value: the chance that a replicate is larger. Near 0 or 1 it shows a misfit."
        title = f"Coverage of {'leave-one-out' if self.leave_one_out else 'in-sample'} intervals"
        tables = [
            Table("Statistics of the data and of their replicates", cells, legend),
            Table(title, self.coverage().map(fixed, digits=3)),
        ]
        return Document.of("Posterior predictive checks", [Facts(facts), *tables], self.notices)


@dataclass(frozen=True)
class CheckPlots:
    check: Check

    def replicates(self, ax: "Axes | None" = None) -> "Axes":
        """The data's distribution function over those of some replicates."""
        from bayesavg.plots.checks import replicates

        return replicates(self.check.observed, self.check.examples, ax)

    def statistic(self, name: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """One statistic among its replicates. The default is the one that fits worst."""
        from bayesavg.plots.checks import statistic

        table = self.check.table
        worst = (table["p_value"] - 0.5).abs().idxmax()
        name = one_of("statistic", worst if name is None else name, list(table.index))
        seen, p_value = table["observed"][name], table["p_value"][name]
        return statistic(self.check.replicated[name], seen, p_value, ax)

    def pit(self, bins: int = 10, ax: "Axes | None" = None) -> "Axes":
        """A histogram of `pit`. A U means that the intervals are too narrow."""
        from bayesavg.plots.calibration import pit_histogram

        return pit_histogram(self.check.pit.to_numpy(), bins, ax)

    def coverage(self, ax: "Axes | None" = None) -> "Axes":
        """The coverage of central intervals at every level."""
        from bayesavg.plots.checks import coverage

        shares = self.check.coverage(np.arange(1, 200) / 200)["coverage"]  # type: ignore[arg-type]
        return coverage(shares, len(self.check.pit), ax)
